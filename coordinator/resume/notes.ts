// What the user is told about resuming: how to do it, and how it affects the results.
import { sumOf } from "../../shared/collections.ts";
import { followsClock } from "../../shared/plan/load_section.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { workloadsOf } from "../../shared/plan/workloads.ts";
import { redactPlan } from "../../shared/plan/safety/secrets.ts";
import { commandFor } from "../../shared/process/command_line.ts";
import { counted, printable, REDACTED } from "../../shared/text.ts";
import type { Warning } from "../../shared/warning.ts";
import { sendsTextAsWritten } from "../data/salt.ts";
import { shellWord } from "../io/shell_word.ts";
import { formatNumber } from "../report/numbers.ts";
import type { Report } from "../report/schema.ts";
import { rowCount } from "./cut_batch.ts";
import type { CutRun } from "./cut_run.ts";

export function resumedText(
  { finished: { stages }, rows }: CutRun,
  verb: string = "Resumed",
): string {
  if (rows) return `${verb} after ${counted(rowCount(rows), "row")}`;
  return `${verb} at stage ${stages.length}`;
}

/** The line that tells how to go on. */
export function resumeHint(folder: string, plans: readonly Plan[], planFile?: string): string {
  const hasSecrets = plans.some((plan) => JSON.stringify(redactPlan(plan)).includes(REDACTED));
  const plan = hasSecrets ? ` ${planFile ? shellWord(planFile) : "PLAN"}` : "";
  return printable(`To finish it: ${commandFor("coordinator")} resume ${shellWord(folder)}${plan}`);
}

function serversOf({ servers }: Pick<Report, "servers">): string {
  return servers.map(({ model, dialect, version }) =>
    `${model} on ${dialect}${version ? ` ${version}` : ""}`
  ).join(", ");
}

/** `now` holds what preparing has found this time. */
export function resumeWarnings(cut: CutRun, plan: Plan, now: Pick<Report, "servers">): Warning[] {
  const { finished: { stages }, rows, report } = cut;
  const [at, hasKept] = [stages.length, stages.length > 0];
  const wasCut = report.stages.length > at && !rows;
  const [before, after] = [serversOf(report), serversOf(now)];
  const isAsWritten = workloadsOf(plan).some((workload) => sendsTextAsWritten(workload.plan));
  const recorded = sumOf(stages, ({ requests }) => requests.planned);
  const all: (Warning | false)[] = [
    rows !== null && rowCount(rows) !== recorded && {
      code: "resumed_rows_differ",
      message: `The batch was resumed after ${counted(rowCount(rows), "row")}, but with the ` +
        `figures of ${
          formatNumber(recorded)
        }: resume.jsonl or completions.jsonl had lost its end. ` +
        "The file gets every row once, and the report's counts are off by the difference.",
    },
    wasCut && isAsWritten && {
      code: "resumed_prompts_repeated",
      message:
        `Stage ${at} sends prompts from a file that its cut try may have sent, so it may hit ` +
        "what that left in the server's cache, unless the cache was emptied (--before-each can do that).",
    },
    hasKept && !rows && followsClock(plan.load) && {
      code: "resumed_without_backlog",
      message: `Stage ${at} was resumed on an idle server, without the requests that stage ` +
        `${at - 1} would have left under way.`,
    },
    hasKept && before !== after && {
      code: "resumed_server_differs",
      message: `The server was ${before} before stage ${at}, and is ${after} from there on.`,
    },
    hasKept && (plan.metrics?.type ?? "default") !== "default" && {
      code: "resumed_server_metrics",
      message:
        `The server's own metrics cover only the stages from ${at} on, where the run was resumed.`,
    },
  ];
  return all.filter((warning) => warning !== false);
}
