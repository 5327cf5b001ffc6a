// What the replies' headers showed, or failed to show.
import { sumOf } from "../../../shared/collections.ts";
import { type Metric, METRICS } from "../../../shared/metrics/catalog.ts";
import { NO_REPLICA, OTHER_REPLICAS } from "../../../shared/metrics/groups.ts";
import { counted } from "../../../shared/text.ts";
import { formatNames, formatNumber, formatSeconds, outOf } from "../../report/numbers.ts";
import { MAX_REPLICAS } from "../../results/cells.ts";
import type { RunRecord } from "../../results/record.ts";
import { type SlowReplica, slowReplicas, type Standing } from "../causes/slow_replicas.ts";
import type { Checks, Evidence } from "./evidence.ts";

const MAX_NAMED = 3;
/** Prompts that are this many times as long may explain a replica's times. */
const LONGER = 1.25;

function meanInput({ tally: { histograms: { input_tokens } } }: Standing): number {
  return input_tokens.sum / input_tokens.count;
}

function placeOf(
  { stage, among: { region, workload, adapter } }: SlowReplica,
  record: RunRecord,
): string {
  return [
    record.stages.length > 1 ? ` in stage ${stage.index}` : "",
    stage.regions.size > 1 ? ` from ${region}` : "",
    workload === undefined ? "" : ` for workload ${workload}`,
    adapter === undefined ? "" : ` with adapter ${adapter}`,
  ].join("");
}

function describeSlow(found: SlowReplica, record: RunRecord): string {
  const { slow, peer, metric } = found;
  const longer = meanInput(slow) / meanInput(peer);
  return `Replica ${slow.name} is slow${placeOf(found, record)}: ${
    (METRICS[metric] as Metric).short ?? METRICS[metric].title
  } p50 ` +
    `${formatSeconds(slow.median)} over ${counted(slow.samples, "request")}, against ` +
    `${formatSeconds(peer.median)} over ${formatNumber(peer.samples)} on ${peer.name}.` +
    (longer >= LONGER ? ` Its prompts were ${formatNumber(longer)} times as long.` : "");
}

function slow({ record }: Evidence): string | null {
  const [worst, ...others] = slowReplicas(record.stages);
  if (worst === undefined) return null;
  const names = formatNames(others.map(({ slow }) => slow.name), MAX_NAMED);
  const { api, report } = record.plan;
  return describeSlow(worst, record) + (names && ` Also slow: ${names}.`) +
    (api.request_id_header || report.capture_headers
      ? ""
      : " To find its requests in a log, set api.request_id_header.");
}

function gathered({ record, stages }: Evidence): string | null {
  const requests = sumOf(
    stages,
    ({ replicas }) => replicas?.[OTHER_REPLICAS]?.requests.planned ?? 0,
  );
  if (requests === 0) return null;
  const header = record.plan.report.group_by_header;
  return `There were more than ${MAX_REPLICAS} replicas, so ${counted(requests, "request")} to ` +
    `the later ones count as ${OTHER_REPLICAS}.` +
    (header ? ` Check that ${header} names a replica, and not each request.` : "");
}

/** A gateway's own errors name no replica, so only successes tell. */
function ungrouped({ record, stages }: Evidence): string | null {
  const header = record.plan.report.group_by_header;
  const lacking = sumOf(stages, ({ replicas }) => replicas?.[NO_REPLICA]?.requests.succeeded ?? 0);
  if (header === undefined || lacking === 0) return null;
  const all = sumOf(stages, ({ requests }) => requests.succeeded);
  return `${outOf(lacking, all, "successful request")} had no ${header} header in the reply, and ` +
    `count as ${NO_REPLICA}. Have the gateway add it, or correct report.group_by_header.`;
}

function uncaptured({ record, stages }: Evidence): string | null {
  const replies = stages.flatMap(({ exemplars }) => Object.values(exemplars ?? {}).flat());
  const missing = (record.plan.report.capture_headers ?? []).filter((name) =>
    !replies.some(({ headers }) => Object.hasOwn(headers, name.toLowerCase()))
  );
  if (missing.length === 0 || replies.every(({ error }) => error !== null)) return null;
  return `No exemplar's reply had the header ${missing.join(" or ")}. ` +
    "Have the gateway add it, or correct report.capture_headers.";
}

export const REPLICA_CHECKS: Checks = {
  replica_slow: slow,
  replicas_gathered: gathered,
  replica_header_missing: ungrouped,
  captured_header_missing: uncaptured,
};
