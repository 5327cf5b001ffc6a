import { sumOf } from "../../shared/collections.ts";
import { clip } from "../../shared/text.ts";
import type { Warning } from "../../shared/warning.ts";
import { formatNumber } from "../report/numbers.ts";
import type { Report } from "../report/schema.ts";
import type { ServerMetrics } from "../report/server_metrics_schema.ts";
import { exposes, type Measure } from "./catalog.ts";
import { traitsOf } from "./families.ts";
import type { Ledger } from "./ledger.ts";
import type { Readings } from "./source.ts";
import { workloadsOf } from "../../shared/plan/workloads.ts";

/** Many other series are off by default, so their absence is no news. */
const MAIN_MEASURES: readonly Measure[] = [
  "requests",
  "input_tokens",
  "output_tokens",
  "running",
  "waiting",
  "kv_cache_usage",
  "request_latency",
  "time_to_first_token",
];

/** The server's count is far above ours from this multiple on, if by more than a stray request. */
const FAR_ABOVE = 1.5;
const STRAY_REQUESTS = 3;

/** What these kinds of server should expose, and did not. */
function missingIn({ families, measures }: Ledger): Measure[] {
  return MAIN_MEASURES.filter((measure) =>
    !measures.has(measure) && [...families].some((family) => exposes(family, measure))
  );
}

function shortcomingsOf(
  { summary, stages }: ServerMetrics,
  ledger: Ledger,
  perStage: boolean,
): string[] {
  const sentences: string[] = [];
  const missing = summary === null ? [] : missingIn(ledger);
  if (missing.length > 0) {
    sentences.push(`These have no samples and are null: ${missing.join(", ")}.`);
    if (ledger.families.has("trtllm")) sentences.push(traitsOf("trtllm")!.remedy!);
  }
  const blurred = [
    ...summary?.exact === false ? ["the summary"] : [],
    ...stages.filter(({ exact }) => perStage && !exact).map(({ index }) => `stage ${index}`),
  ];
  if (blurred.length > 0) {
    sentences.push(
      `Totals are approximate in ${clip(blurred.join(", "), 300)}: a replica restarted, came ` +
        "late, rounds its counters, or was not read at rest just before and after a stage.",
    );
  }
  return sentences;
}

/** One at most, on what could not be read. */
export function readingWarnings(
  metrics: ServerMetrics | null,
  { ledger, problems }: Readings,
  perStage: boolean,
): Warning[] {
  const sentences = [...problems, ...metrics ? shortcomingsOf(metrics, ledger, perStage) : []];
  if (metrics === null && problems.length === 0) sentences.push("No series had a sample.");
  if (sentences.length === 0) return [];
  const code = metrics ? "server_metrics_incomplete" : "server_metrics_unavailable";
  return [{ code, message: clip(`Server metrics: ${sentences.join(" ")}`, 4000) }];
}

function excessOf(metrics: ServerMetrics, { stages, timeline, plan }: Report): string | null {
  // vLLM counts each choice as a request.
  const choices = Math.max(
    1,
    ...workloadsOf(plan).map((one) => Number(one.plan.server.extra_body?.n) || 1),
  );
  const isFarAbove = (theirs: number, ours: number): boolean =>
    theirs >= FAR_ABOVE * ours * choices && theirs > ours * choices + STRAY_REQUESTS;
  const counted = metrics.summary?.totals.requests ?? 0;
  const measured = stages.filter(({ warmup }) => !warmup);
  const sent = sumOf(measured, ({ requests }) => requests.planned - requests.unsent);
  if (isFarAbove(counted, sent)) {
    return `counted ${formatNumber(counted)} requests where ${formatNumber(sent)} were sent`;
  }
  // Both figures are only samples, so the server's median is compared with our peak.
  const running = metrics.summary?.gauges.running;
  const peak = timeline.reduce((most, point) => Math.max(most, point.in_flight), 0);
  return running && running.count >= 2 && peak > 0 && isFarAbove(running.p50!, peak)
    ? `had ${formatNumber(running.p50)} requests running where ${formatNumber(peak)} were in flight`
    : null;
}

/** One at most, if the server's figures cannot be those of this run's load alone. */
export function excessWarnings(metrics: ServerMetrics | null, report: Report): Warning[] {
  const excess = metrics && excessOf(metrics, report);
  if (excess === null) return [];
  const key = metrics!.source === "scrape" ? "metrics.scrape.urls" : "metrics.prometheus.filters";
  return [{
    code: "server_metrics_exceed_load",
    message: `Server metrics: the server ${excess}. Either it has other clients, or several ` +
      `ranks or prefill pods each report the same requests: if so, narrow ${key}.`,
  }];
}
