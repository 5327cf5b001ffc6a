import { stringify } from "yaml";
import { clip, counted } from "../../shared/text.ts";
import { answerOf } from "../judge/answers/answer.ts";
import { concluded } from "../judge/conclusions/conclusion.ts";
import { lostWord } from "../judge/conclusions/findings.ts";
import { byLoad } from "../judge/conclusions/knee.ts";
import { formatDuration, formatNames, formatNumber } from "../report/numbers.ts";
import { formatFleet, leadingServers, modelsOf } from "../report/roster.ts";
import type { Report } from "../report/schema.ts";
import { ratio } from "../report/statistics.ts";
import { resumeGapSeconds } from "../results/time/resume_gaps.ts";
import { banner, formatStart, type Headline } from "./elements/banner.ts";
import { chartGrid, chartSection } from "./elements/chart_grid.ts";
import { cacheSection } from "./sections/cache.ts";
import { answerLines, capacity } from "./sections/capacity.ts";
import type { View } from "./elements/chart.ts";
import { checks } from "./sections/checks.ts";
import { type Content, heading, type Markup, markup } from "./elements/markup.ts";
import { datasetSection } from "./sections/dataset.ts";
import { exemplarSection } from "./sections/exemplars.ts";
import { mediaSection } from "./sections/media.ts";
import { adapterSection, regionSection, stagesBy, workloadSection } from "./sections/parts.ts";
import { replicaSection } from "./sections/replicas.ts";
import { percentileCharts, throughputCharts, workloadCharts } from "./charts/stage_charts.ts";
import { sessionSection } from "./sections/sessions.ts";
import {
  agentTable,
  distributionTable,
  eventTable,
  serverLatencyTable,
  serverTable,
  stageTable,
} from "./sections/tables.ts";
import { marksOf } from "./charts/marks.ts";
import { PARETO_TITLE, paretoNote, runPareto } from "./charts/pareto.ts";
import { errorList, errorTable } from "./sections/errors.ts";
import { errorCharts, serverCharts, timeAxisOf, timelineCharts } from "./charts/time_charts.ts";
import { withBreaks } from "./charts/time_breaks.ts";
import { traceLabel, traceText } from "../report/traces.ts";

const MAX_NAME_LENGTH = 120;
const MAX_PLAN_LINES = 2000;
const LOADS_NOTE = "A point for each stage, hollow unless its load was shown to hold.";
const TIMELINE_NOTE = "Bands are stages, and dotted lines are fleet events. " +
  "Times are elapsed, and by the clock in UTC.";

/** The models that were found, or before that, the plan's. */
export function modelOf(found: readonly string[], plan: Report["plan"]): string | null {
  const model = [...new Set(found)].join(", ") || plan.server.model_name;
  return model === undefined ? null : clip(model, MAX_NAME_LENGTH);
}

function modelNames(report: Report): string | null {
  return modelOf(modelsOf(report), report.plan);
}

export function titleOf(word: string, report: Report): string {
  return [word, modelNames(report), "tokenfleet"].filter(Boolean).join(" · ");
}

/** A workload that names no server of its own has the plan's. */
function serverNames(report: Report): string {
  const { server, workloads = [] } = report.plan;
  const names = leadingServers(report).map(({ dialect, base_url }, at) => {
    const own = workloads.find(({ name }) => name === Object.keys(report.workloads ?? {})[at]);
    const isSimulated = (own?.server?.type ?? server.type) === "mock" && !own?.server?.base_url;
    return isSimulated ? "simulated server" : `${dialect} at ${base_url}`;
  });
  return formatNames([...new Set(names)]);
}

export function factsOf(report: Report, seconds: number): Content[] {
  const { summary: { input_tokens, output_tokens, inputs }, agents, stages } = report;
  const model = modelNames(report);
  return [
    report.plan.label && markup`<b>${report.plan.label}</b>`,
    model && markup`<b>${model}</b>`,
    serverNames(report),
    report.workloads && counted(Object.keys(report.workloads).length, "workload"),
    input_tokens && output_tokens &&
    `mean ${formatNumber(input_tokens.mean)} tokens in, ${formatNumber(output_tokens.mean)} out`,
    input_tokens && !output_tokens && !report.workloads &&
    `${report.plan.api.type}, mean ${formatNumber(ratio(inputs ?? null, input_tokens.count))} ` +
      `inputs and ${formatNumber(input_tokens.mean)} tokens a request`,
    agents.length > 0 && formatFleet(agents),
    stages.length > 0 &&
    `${counted(stages.length, "stage")} in ${formatDuration(seconds - resumeGapSeconds(report))}`,
    report.started_at && formatStart(report.started_at),
  ];
}

function setup({ tokenizer, dataset, traces = [], plan, id, version }: Report): Markup {
  const lines = stringify(plan, { aliasDuplicateObjects: false }).split("\n", MAX_PLAN_LINES);
  const sources = [
    `Run ${id}, tokenfleet ${version}.`,
    tokenizer && ` Tokenizer: ${tokenizer.source}.`,
    dataset && ` Dataset: ${dataset.name}.`,
    ...traces.map((trace) => ` ${traceLabel(trace)}: ${traceText(trace)}.`),
  ];
  return markup`${heading("Plan")}<p class="note">${sources}</p>
<details class="card"><summary>With its defaults, without secrets</summary>
<pre>${lines.map((line) => markup`${line}\n`)}</pre></details>`;
}

function serverNote({ server_metrics: metrics }: Report): string {
  const source = metrics?.source === "prometheus" ? "through Prometheus" : "directly";
  return `Read ${source} from ${counted(metrics?.replicas ?? 0, "replica")}, for all its clients.`;
}

/** With `progress` in place of the verdict, the run is shown as still going. */
export function viewOf(stored: Report, progress?: Headline): View {
  const report = concluded(stored);
  const live = progress !== undefined;
  const answer = live || report.stages.length === 0 ? null : answerOf(report);
  const headline = progress ??
    { ...report.conclusion, sentence: report.verdict, extra: answer && answerLines(answer) };
  const time = timeAxisOf(report);
  const marks = live ? new Map() : marksOf(report);
  const throughput = throughputCharts(report, marks);
  const curves = percentileCharts(report, marks, answer?.stage ?? null);
  const [pareto, causes] = [runPareto(report, marks), errorCharts(report)];
  const [timeline, server] = [timelineCharts(report), serverCharts(report)];
  const tails = workloadCharts(report, marks);
  const lost = lostWord(report, live);
  const begun = report.stages.length > 0;
  const parts: Record<string, Content> = {
    verdict: banner(headline, factsOf(report, time.end)),
    capacity: answer && capacity(report, answer),
    checks: begun && checks(report, live),
    throughput: chartSection(
      report.search ? "The search's steps" : "Throughput against latency",
      `${LOADS_NOTE} Where a line turns upward, requests are queueing.`,
      throughput,
    ) ?? (begun && heading("Stages")),
    stages: begun && stageTable(report, live, marks),
    errors: [errorList(report), causes.length > 0 && chartGrid(causes), errorTable(report)],
    workloads: workloadSection(report, lost),
    "workload-tails": chartSection(
      "Each workload's p99",
      "A point for each stage, placed by the whole mix.",
      tails,
    ),
    "stage-workloads": stagesBy(report, "Workload"),
    pareto: chartSection(
      PARETO_TITLE,
      paretoNote(LOADS_NOTE, pareto),
      pareto,
    ),
    percentiles: chartSection(
      "Percentiles",
      `A curve for ${
        (curves[0]?.lines.length ?? 0) < byLoad(report.stages).length
          ? "some of the stages"
          : "each stage"
      }, as far as its samples reach.`,
      curves,
    ),
    distributions: curves.length > 0 && distributionTable(report),
    sessions: sessionSection(report, lost),
    cache: cacheSection(report),
    media: mediaSection(report),
    timeline: chartSection(
      "Timeline",
      TIMELINE_NOTE,
      timeline,
    ),
    events: report.events.length > 0 && eventTable(report),
    regions: regionSection(report, lost),
    "stage-regions": stagesBy(report, "Region"),
    adapters: adapterSection(report, lost),
    replicas: replicaSection(report),
    exemplars: exemplarSection(report),
    server: chartSection("The server's own metrics", serverNote(report), server),
    "server-stages": report.server_metrics && [serverTable(report), serverLatencyTable(report)],
    agents: report.agents.length > 0 && [heading("Agents"), agentTable(report, live)],
    dataset: datasetSection(report),
    plan: setup(report),
  };
  return {
    title: titleOf(headline.word, report),
    parts: Object.fromEntries(
      Object.entries(parts).map(([id, content]) => [id, String(markup`${content}`)]),
    ),
    ...withBreaks(report, {
      charts: [...throughput, ...causes, ...pareto, ...tails, ...curves, ...timeline, ...server],
      time,
    }),
    final: !live,
  };
}
