import type { Warning, WarningCode } from "../../../shared/warning.ts";
import { CACHE_CHECKS } from "./cache_warnings.ts";
import { type Check, type Evidence, listChecks } from "./evidence.ts";
import { LOAD_CHECKS } from "./load_warnings.ts";
import { MEDIA_CHECKS } from "./media_warnings.ts";
import { PROMPT_CHECKS } from "./prompt_warnings.ts";
import { REPLICA_CHECKS } from "./replica_warnings.ts";
import { REPLY_CHECKS } from "./reply_warnings.ts";
import { SERVER_CHECKS } from "./server_warnings.ts";
import { SESSION_CHECKS } from "./session_warnings.ts";
import { USER_CHECKS } from "./user_warnings.ts";
import { workloadWarnings } from "./workload_warnings.ts";

const CHECKS = {
  ...LOAD_CHECKS,
  ...SESSION_CHECKS,
  ...PROMPT_CHECKS,
  ...CACHE_CHECKS,
  ...MEDIA_CHECKS,
  ...REPLY_CHECKS,
  ...SERVER_CHECKS,
  ...USER_CHECKS,
  ...REPLICA_CHECKS,
};

/**
 * In a mix, only these checks see the whole run. The others run on each workload, since totals
 * would mislead them.
 */
const OF_THE_RUN = new Set(
  Object.keys({ ...LOAD_CHECKS, ...REPLICA_CHECKS })
    .filter((code) => code !== "requests_unsent" && code !== "requests_cancelled"),
);

/** These make figures wrong, or the load other than planned. Gravest first. */
const GRAVE: readonly WarningCode[] = [
  "requests_lost",
  "sessions_lost",
  "requests_uncounted",
  "fleet_outage",
  "client_limited",
  "machine_slept",
  "server_changed",
  "gpt_oss_parser_failed",
  "stream_buffered",
  "usage_impossible",
  "workload_failing",
  "requests_unsent",
  "sessions_unsent",
  "requests_cancelled",
  "sessions_cancelled",
  "replica_slow",
  "abandon_hides_slow",
  "no_back_off",
  "queue_growing",
  "search_ignores_errors",
  "search_steps_short",
  "request_adapted",
  "prompt_length_mismatch",
  "outputs_long",
  "outputs_short",
  "tokens_unseen",
  "unexpected_cache_hits",
];
/** These only tell what was done. Any other code comes between the two lists. */
const SLIGHT: readonly WarningCode[] = [
  "several_choices",
  "output_counted_by_agent",
  "prompts_truncated",
  "rows_dropped",
  "rows_unusable",
  "replies_recorded",
  "requests_retried",
];

function rankOf({ code }: Warning): number {
  return GRAVE.includes(code) ? GRAVE.indexOf(code) : GRAVE.length + 1 + SLIGHT.indexOf(code);
}

/** The warnings that follow from the numbers and the run's own, each once, gravest first. */
export function warningsOf(
  evidence: Evidence,
  workloads: ReadonlyMap<string, Evidence>,
): Warning[] {
  const isOfRun = ([code]: [string, Check]): boolean =>
    workloads.size === 0 || OF_THE_RUN.has(code);
  const ofEach = Object.fromEntries(listChecks(CHECKS).filter((check) => !isOfRun(check)));
  const found = listChecks(CHECKS).filter(isOfRun).flatMap(([code, check]) => {
    const message = check(evidence);
    return message === null ? [] : [{ code, message }];
  });
  const all = [...found, ...workloadWarnings(ofEach, workloads), ...evidence.record.warnings];
  return [...new Map(all.map((warning) => [warning.message, warning])).values()]
    .sort((a, b) => rankOf(a) - rankOf(b));
}
