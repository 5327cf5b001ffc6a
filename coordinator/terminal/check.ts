import { sum, sumOf } from "../../shared/collections.ts";
import { listedSizes } from "../../shared/content/media.ts";
import { arrivalsIn } from "../../shared/load/schedule.ts";
import { isIdle, sessionTermsOf } from "../../shared/load/stage.ts";
import type { Identity } from "../../shared/metrics/exemplars.ts";
import { NO_REPLICA } from "../../shared/metrics/groups.ts";
import { followsClock, runsSessions } from "../../shared/plan/load_section.ts";
import { sendsRecorded } from "../../shared/plan/replay_rules.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { API_TRAITS } from "../../shared/plan/values/apis.ts";
import { shownUrl } from "../../shared/plan/values/server_url.ts";
import { fallbackName } from "../../shared/protocol/destination.ts";
import type { PromptSample } from "../../shared/protocol/preparation.ts";
import { rangeOf } from "../../shared/plan/values/search.ts";
import { counted, printable } from "../../shared/text.ts";
import { costsText } from "../report/media.ts";
import { type DatasetReading, unsentSentences } from "../../shared/content/dataset_reading.ts";
import {
  formatDuration,
  formatNumber,
  formatSeconds,
  formatShape,
  formatShare,
} from "../report/numbers.ts";
import { roundTripOf } from "../report/routes.ts";
import { SEARCH_WORDS } from "../results/answers/search.ts";
import { timestampsText } from "../report/timestamps.ts";
import { traceLabel, traceText } from "../report/traces.ts";
import { plannedUsersText } from "../report/users.ts";
import type { DatasetRecord, Route, RunRecord, ServerRecord } from "../results/record.ts";
import { aboutWorkloads } from "../results/workload_state.ts";
import type { Checked, CheckedWorkload, Split } from "../run/check.ts";
import { corpusTexts } from "./corpus_texts.ts";
import { labelled, page, type Screen } from "./layout.ts";
import { type Line, underLabel } from "./summary_lines.ts";

const LABEL_WIDTH = 11;

const BASES = {
  server: "checked against the server's own counts",
  tokenizer: "counted by the local tokenizer alone",
  estimate: "estimated, not counted",
} as const;

const AS_RECORDED = "as recorded; the server's usage gives the counts";

/** What the preflight showed of the headers that the plan sends and reads. */
function headerLines(identity: Identity, { api, report }: Plan): Line[] {
  const { request_id, replica, headers } = identity;
  const valueOf = (name: string): string =>
    Object.hasOwn(headers, name) ? `${name}: ${headers[name]}` : `${name} was not in the reply`;
  const answered = replica === NO_REPLICA ? "the reply did not have it" : `${replica} answered`;
  const lines = {
    "Request id": request_id && `${api.request_id_header}: ${request_id}`,
    Replicas: report.group_by_header && `named by ${report.group_by_header}; ${answered}`,
    Captured: report.capture_headers?.map((name) => valueOf(name.toLowerCase())).join("; "),
  };
  return Object.entries(lines).flatMap(([label, text]) => text ? [[label, text]] : []);
}

function serverLines({ baseUrl, info, calibration }: ServerRecord, plan: Plan): Line[] {
  const limit = info.contextLimit === null ? "unknown" : counted(info.contextLimit, "token");
  const mismatch = calibration.mismatch ? "; the local tokenizer differs, so all are aligned" : "";
  const { preflight, noIgnoreEos } = info;
  const answer = preflight?.outcome === "passed" ? "accepted" : "not confirmed";
  return [
    [
      "Server",
      `${shownUrl(baseUrl)} (${info.dialect}), model ${info.model}, context limit ${limit}`,
    ],
    ...preflight ? [["Preflight", `${answer}: POST ${preflight.url}`] satisfies Line] : [],
    ...preflight?.identity ? headerLines(preflight.identity, plan) : [],
    ...noIgnoreEos ? [["Replies", noIgnoreEos.message] satisfies Line] : [],
    ["Lengths", sendsRecorded(plan) ? AS_RECORDED : `${BASES[calibration.basis]}${mismatch}`],
    ...calibration.media ? [["Media", costsText(calibration.media)] satisfies Line] : [],
  ];
}

function routeText(route: Route): string {
  if (route.down !== null) return `${route.url}, which is down (${route.down})`;
  const roundTrip = roundTripOf(route);
  return route.url + (roundTrip ? `, ${formatSeconds(roundTrip.p50)} away` : "");
}

function routeLines(routes: RunRecord["routes"], plan: Plan): Line[] {
  return routes.map(({ region, home, fallback }, at) => [
    at === 0 ? "Routes" : "",
    `${region} sends to ${routeText(home)}` +
    (fallback ? `, and falls back to ${fallbackName(plan, region)} at ${routeText(fallback)}` : ""),
  ]);
}

function searchLines({ load: { search } }: Plan): Line[] {
  if (search === undefined) return [];
  const { over, min, max } = rangeOf(search);
  const range = `from ${formatNumber(min)} to ${formatNumber(max)}${SEARCH_WORDS[over].unit}`;
  return [["Search", `${range}, in steps of ${formatSeconds(search.stage_duration)}`]];
}

function timingLines({ load }: Plan): Line[] {
  if (!followsClock(load) || load.sweep) return [];
  const seconds = sumOf(load.stages, ({ duration = 0 }) => duration + load.interval) -
    load.interval;
  const length = load.stages.at(-1)!.duration === undefined
    ? ""
    : `, for ${formatDuration(seconds)}`;
  return [["Stages", `${load.stages.length} follow on the clock${length}`]];
}

function readingLines(reading: DatasetReading): Line[] {
  const uses = [...Map.groupBy(reading.columns, ({ read_as }) => read_as)]
    .map(([use, columns]) => `${columns.map(({ name }) => name).join(", ")}: ${use}`);
  return [
    ...underLabel("Columns", uses),
    ...underLabel("Not sent", unsentSentences(reading)),
  ];
}

function datasetLines({ name, rows, unusable, reading }: DatasetRecord, plan: Plan): Line[] {
  const examples = unusable.examples.map((
    { line, unit = "line", reason },
  ): Line => ["", `${unit} ${line}: ${reason}`]);
  if (sendsRecorded(plan)) {
    return [["Left out", counted(unusable.count, "unusable row")], ...examples];
  }
  const fates = `${rows.kept} kept (${rows.truncated} cut), ${rows.dropped} dropped, ` +
    `${rows.filtered} filtered, ${unusable.count} unusable; the server counted ${rows.verified} ` +
    `and differed on ${rows.mismatched}`;
  return [
    ["Dataset", name],
    ...reading ? readingLines(reading()) : [],
    ["First rows", fates],
    ...examples,
  ];
}

function splitText({ shape, regions, workloads }: Split): string {
  if (isIdle(shape)) return formatShape(shape);
  const whole = sum([...regions.values()]);
  const amountOf = (part: number): string =>
    shape.kind === "concurrent" ? formatNumber(part) : formatShare(part / whole);
  const listed = (parts: ReadonlyMap<string, number>, names: string[]): string[] =>
    names.length < 2 ? [] : [
      names.map((name) => `${name} ${parts.get(name) ? amountOf(parts.get(name)!) : "none"}`)
        .join(", "),
    ];
  const lists = [
    ...listed(workloads, [...workloads.keys()]),
    ...listed(regions, [...regions.keys()].sort()),
  ];
  const count = shape.kind === "rate"
    ? arrivalsIn(shape)
    : "num_requests" in shape && shape.num_requests;
  const size = sessionTermsOf(shape) && count ? `, ${formatNumber(count)} in all` : "";
  return `${formatShape(shape)}${size}${lists.length > 0 ? ": " : ""}${lists.join("; ")}`;
}

/** One workload in one region has nothing to split, though stages of sessions have their counts. */
function splitLines(splits: readonly Split[], { load }: Plan): Line[] {
  const isWhole = splits.every(({ regions, workloads }) => regions.size < 2 && workloads.size < 2);
  if (isWhole && !runsSessions(load)) return [];
  const rest = load.stages.length - splits.length;
  const lines = splits.map((split, at): Line => [`Stage ${at}`, splitText(split)]);
  return rest > 0 ? [...lines, ["", `and ${counted(rest, "more stage")}`]] : lines;
}

function sampleLines(sample: PromptSample, at: number): Line[] {
  const { serverTokens, recorded, outputTokens } = sample;
  const excerpt: Line = ["", sample.excerpt.replace(/\s+/g, " ")];
  if (recorded) {
    const { line, api, bytes } = recorded;
    const limit = outputTokens > 0 ? `, at most ${counted(outputTokens, "token")} out` : "";
    return [
      [`Line ${line}`, `${API_TRAITS[api].title}, ${counted(bytes, "byte")}${limit}`],
      excerpt,
    ];
  }
  const server = serverTokens === null ? "" : ` (the server counts ${formatNumber(serverTokens)})`;
  const cut = sample.truncated ? ", cut to fit" : "";
  const tokens = counted(sample.inputTokens, "token");
  const lengths = sample.inputs === undefined
    ? `${tokens} in${server}, ${formatNumber(sample.outputTokens)} out${cut}`
    : `${tokens} in ${counted(sample.inputs, "input")}${server}${cut}`;
  const media = sample.media?.length ? `; with ${listedSizes(sample.media)}` : "";
  return [[`Prompt ${at + 1}`, lengths + media], excerpt];
}

/** Why each server that has not answered a request cannot be called ready. */
export function unconfirmed({ servers, workloads }: RunRecord): string[] {
  const doubtsOf = ({ info, calibration }: ServerRecord): string | [] =>
    info.preflight?.problem ?? calibration.media?.doubt ?? [];
  return workloads?.flatMap(({ name, servers }) =>
    servers.flatMap(doubtsOf).map((doubt) => aboutWorkloads([name], doubt))
  ) ?? servers.flatMap(doubtsOf);
}

/** Each line as it was on the wire, so that it can be copied. */
export function renderExchange(text: string): string {
  return `${text.trim().split(/\r?\n/).map(printable).join("\n")}\n`;
}

function setupLines({ tokenizer, servers, routes, plan }: RunRecord): Line[] {
  return [
    [
      "Tokenizer",
      tokenizer ? `${tokenizer.source} (${tokenizer.fingerprint.sha256.slice(0, 12)})` : "none",
    ],
    ...servers.flatMap((server) => serverLines(server, plan)),
    ...routeLines(routes, plan),
  ];
}

function dataLines(
  { traces, dataset, sessions, plan }: RunRecord,
  { encodings }: CheckedWorkload,
): Line[] {
  return [
    ...[...encodings].map(([path, name]): Line => ["Encoding", `${name} in ${path}`]),
    ...traces.map((trace): Line => [traceLabel(trace), traceText(trace)]),
    ...dataset ? datasetLines(dataset, plan) : [],
    ...sessions ? underLabel("Sessions", corpusTexts(sessions, plan)) : [],
  ];
}

/** A mix has one for each workload, with all that a plain plan would show of it. */
function workloadBlocks(record: RunRecord, checked: Checked): Line[][] {
  const { workloads = [] } = record;
  return workloads.map((workload, at) => {
    const [own, found] = [{ ...record, ...workload }, checked.workloads[at]!];
    const share = formatShare(workload.share / sumOf(workloads, ({ share }) => share));
    return [
      ["Workload", `${workload.name}, ${share} of the load`],
      ...setupLines(own),
      ...dataLines(own, found),
      ...found.samples.flatMap(sampleLines),
    ];
  });
}

/** What `check` found. */
export function renderCheck(
  record: RunRecord,
  checked: Checked,
  screen: Screen,
  concludes: boolean = true,
): string {
  const { agents } = record;
  const regions = [...new Set(agents.map(({ region }) => region))].join(", ");
  const users = plannedUsersText(record.plan);
  const only = record.workloads ? null : checked.workloads[0]!;
  const findings: Line[] = [
    ["Agents", `${agents.length} in ${regions}`],
    ["Timestamps", timestampsText(agents.flatMap(({ readiness }) => readiness ?? []))],
    ...only ? setupLines(record) : [],
    ...timingLines(record.plan),
    ...searchLines(record.plan),
    ...users ? [["Users", users] satisfies Line] : [],
    ...only ? dataLines(record, only) : [],
  ];
  const block = (lines: Line[]): string[] =>
    lines.flatMap(([label, text]) => labelled(screen, label.padEnd(LABEL_WIDTH), text));
  const doubts = unconfirmed(record);
  const conclusion = doubts.length === 0 ? ["The plan is ready to run. No load was sent."] : [
    ...doubts.map(printable),
    "The plan is valid, but the server has not shown that it can serve it. Check again later.",
  ];
  return page([
    block(findings),
    block(splitLines(checked.splits, record.plan)),
    ...only
      ? [block(only.samples.flatMap(sampleLines))]
      : workloadBlocks(record, checked).map(block),
    concludes ? conclusion : [],
  ]);
}
