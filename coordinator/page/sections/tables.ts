import { isTime, METRICS, TITLED } from "../../../shared/metrics/catalog.ts";
import { cancelledUnasked } from "../../../shared/metrics/request_counts.ts";
import { needsOutput } from "../../../shared/plan/pooling.ts";
import { clip } from "../../../shared/text.ts";
import {
  type Concluded,
  type ConcludedStage,
  leadingResults,
} from "../../judge/conclusions/conclusion.ts";
import { byLoad } from "../../judge/conclusions/knee.ts";
import { missOf } from "../../judge/conclusions/stage.ts";
import {
  ABSENT,
  formatDuration,
  formatNumber,
  formatSeconds,
  formatShape,
  formatShare,
} from "../../report/numbers.ts";
import { formatService, successions } from "../../report/roster.ts";
import type { Report, ReportAgent } from "../../report/schema.ts";
import { SERVER_LATENCY_HEADINGS, serverLatencyRows } from "../../report/server_latencies.ts";
import { QUIET_SECONDS } from "../../results/time/recent.ts";
import type { Marks } from "../charts/marks.ts";
import {
  badge,
  type Column,
  type Content,
  type Markup,
  markup,
  table,
} from "../elements/markup.ts";
import { clock, figure, marked, RESULTS, words } from "./columns.ts";

const MAX_MESSAGE_LENGTH = 500;

function remarks(stage: ConcludedStage, live: boolean, mark: string | undefined): Content {
  if (live && stage.end === null) return badge(stage.warmup ? "warming up" : "running", "plain");
  const { word, tone, reason } = stage.conclusion;
  if (stage.warmup) return badge(word, tone);
  const { lost, unsent } = stage.requests;
  const cancelled = cancelledUnasked(stage.requests);
  return [
    badge(word, tone),
    mark !== undefined && markup`<span class="badge mark">${mark}</span> `,
    stage.client_limited && word !== "client-limited" && badge("client-limited", "doubtful"),
    ...Object.entries({ lost, unsent, cancelled })
      .map(([fate, count]) => count > 0 && badge(`${formatNumber(count)} ${fate}`, "plain")),
    ...stage.thresholds.filter(({ outcome }) => outcome === "missed")
      .map((miss) => markup`<p class="note">${missOf(miss)}</p>`),
    word !== "missed" && reason !== null && markup`<p class="note">${reason}</p>`,
  ];
}

/** A finished search's steps are sorted by their load. */
export function stageTable({ stages, search }: Concluded, live: boolean, marks: Marks): Markup {
  const steps = search && !live ? byLoad(stages) as ConcludedStage[] : [];
  return table<ConcludedStage>(
    "Stages",
    [
      words("Stage", ({ index, shape }) => `${index}: ${formatShape(shape)}`),
      words("Result", (stage) => remarks(stage, live, marks.get(stage.index))),
      figure("Sent/s", formatNumber, (stage) => stage.sent_rate),
      ...RESULTS,
      figure("Cost/M out", formatNumber, (stage) => stage.cost?.per_million_output_tokens),
      figure(
        "Cost/M in",
        formatNumber,
        ({ cost, tokens }) => tokens.output === null ? cost?.per_million_input_tokens : null,
      ),
    ],
    [...stages.filter((stage) => !steps.includes(stage)), ...steps],
    { isWhole: true },
  );
}

export function distributionTable(report: Concluded): Markup {
  const { results: summary, step } = leadingResults(report);
  const scope = step ? `At ${formatShape(step.shape)}` : "All stages";
  type Row = typeof TITLED[number];
  const stats = ["mean", "min", "p50", "p90", "p99", "p99.9", "max"] as const;
  return table<Row>(`Distributions: ${scope}`, [
    words(scope, (metric) => METRICS[metric].title),
    { title: "Samples", cell: (metric) => formatNumber(summary[metric]?.count) },
    ...stats.map((title): Column<Row> => ({
      title,
      cell: (metric) =>
        marked(
          (isTime(metric) ? formatSeconds : formatNumber)(summary[metric]?.[title]),
          summary[metric]?.count ?? Infinity,
          Number(title.slice(1)) || 0,
        ),
    })),
  ], TITLED.filter((metric) => summary.tokens.output !== null || !needsOutput(metric)));
}

export function eventTable(report: Report): Markup {
  return table<Report["events"][number]>("Fleet events", [
    words("Time", ({ time }) => time < 0 ? "before" : formatDuration(time)),
    { ...clock<Report["events"][number]>("Clock", report, ({ time }) => time), words: true },
    words("Event", ({ type }) => badge(type.replaceAll("_", " "), "plain")),
    words("What happened", ({ message }) => clip(message, MAX_MESSAGE_LENGTH)),
  ], report.events);
}

export function serverTable({ server_metrics }: Report): Markup {
  const rows = server_metrics?.stages ?? [];
  return table<typeof rows[number]>("The server's metrics by stage", [
    words("Stage", ({ index, exact }) => [index, " ", !exact && badge("approximate", "plain")]),
    figure("Requests", formatNumber, ({ totals }) => totals.requests),
    figure("Input tokens", formatNumber, ({ totals }) => totals.input_tokens),
    figure("Output tokens", formatNumber, ({ totals }) => totals.output_tokens),
    figure("Mean running", formatNumber, ({ gauges }) => gauges.running?.mean),
    figure("Mean waiting", formatNumber, ({ gauges }) => gauges.waiting?.mean),
    figure("Mean KV cache", formatShare, ({ gauges }) => gauges.kv_cache_usage?.mean),
    figure("Preemptions", formatNumber, ({ totals }) => totals.preemptions),
  ], rows);
}

export function serverLatencyTable({ server_metrics }: Report): Content {
  const rows = serverLatencyRows(server_metrics);
  const columns = SERVER_LATENCY_HEADINGS.map((title, at): Column<string[]> => ({
    title,
    words: at === 0,
    cell: (cells) => cells[at],
  }));
  return rows.length > 0 && table("The server's latencies, from its histograms", columns, rows);
}

function troubleOf(agent: ReportAgent, live: boolean): string | null {
  if (agent.state !== "active") return agent.state;
  if (live && agent.silence > QUIET_SECONDS) return `silent for ${formatDuration(agent.silence)}`;
  return agent.client_limited ? "client-limited" : null;
}

/** Those in trouble come first. */
export function agentTable({ agents }: Report, live: boolean): Markup {
  const rank = (agent: ReportAgent): number => troubleOf(agent, live) === null ? 1 : 0;
  const health = (agent: ReportAgent): Markup => {
    const trouble = troubleOf(agent, live);
    if (trouble === null) return badge("healthy", "good");
    return badge(trouble, agent.state === "lost" ? "bad" : "doubtful");
  };
  const hasChanged = successions(agents).length > 0;
  const served = (agent: ReportAgent): string =>
    formatService(agent) + (agent.replaced ? `, in place of ${agent.replaced}` : "");
  return table<ReportAgent>("Agents", [
    words("Agent", ({ id }) => id),
    words("Health", health),
    words("Region", ({ region }) => region),
    ...hasChanged ? [words<ReportAgent>("Served", served)] : [],
    words("Transport", ({ transport }) => transport ?? ABSENT),
    words(
      "Timestamps",
      ({ timestamps, timestamps_reason: why }) =>
        why ? `${timestamps}: ${why}` : timestamps ?? ABSENT,
    ),
    figure("In flight", formatNumber, (agent) => live ? agent.in_flight : null),
    figure("Succeeded", formatNumber, ({ requests }) => requests.succeeded),
    figure("Failed", formatNumber, ({ requests }) => requests.failed),
    figure("TTFT p99", formatSeconds, ({ ttft }) => ttft?.p99),
    figure("Delay p99", formatSeconds, ({ schedule_delay }) => schedule_delay?.p99),
    figure("Loop lag p99", formatSeconds, ({ event_loop_lag }) => event_loop_lag?.p99),
    figure("Clock ±", formatSeconds, (agent) => agent.clock_uncertainty),
  ], agents.toSorted((a, b) => rank(a) - rank(b)));
}
