import { sumOf } from "../../../shared/collections.ts";
import { clip, printable } from "../../../shared/text.ts";
import { errorCauses } from "../../judge/answers/errors.ts";
import { formatShape } from "../../report/numbers.ts";
import type { Report } from "../../report/schema.ts";
import type { Chart, Line, TimeAxis } from "../elements/chart.ts";
import { styleOf } from "./lines.ts";
import { splitPanels } from "./split_panels.ts";
import { type Reading, timeCharts } from "./time_series.ts";

const LABELLED_EVENTS = ["mark", "failover", "failback"];
const MAX_LABEL_LENGTH = 30;
const MAX_CAUSES = 9;

/** A key of the points, and with "/s" its count over their length. */
function line<Point extends { seconds: number }>(
  label: string,
  color: Line["color"],
  key: keyof Point,
  per?: "/s",
): Reading<Point> {
  return {
    label,
    color,
    dash: color === "muted" ? [5, 4] : undefined,
    of: (point) => typeof point[key] === "number" ? point[key] / (per ? point.seconds : 1) : null,
  };
}

export function timelineCharts(report: Report): Chart[] {
  type Point = Report["timeline"][number];
  const failedOver = report.timeline.some((point) => point.failed_over)
    ? [line<Point>("to the fallback", "second", "failed_over", "/s")]
    : [];
  return timeCharts(
    report.timeline,
    splitPanels(report) ?? [
      ["requests", "Requests a second", "number", [
        line("started", "first", "started", "/s"),
        line("succeeded", "third", "succeeded", "/s"),
        line("failed", "bad", "failed", "/s"),
        ...failedOver,
        line("planned", "muted", "planned", "/s"),
      ]],
      ["in-flight", "Requests in flight", "number", [line("in flight", "first", "in_flight")]],
      ["ttft", "Time to first token", "seconds", [
        line("p50", "first", "ttft_p50"),
        line("p99", "second", "ttft_p99"),
      ]],
      ["latency", "Request latency", "seconds", [
        line("p50", "first", "request_latency_p50"),
        line("p99", "second", "request_latency_p99"),
      ]],
      ["inputs", "Inputs a second", "number", [line("inputs", "third", "inputs", "/s")]],
      ["input", "Input tokens a second", "number", [line("input", "first", "input_tokens", "/s")]],
      ["output", "Output tokens a second", "number", [
        line("output", "third", "output_tokens", "/s"),
      ]],
    ],
  );
}

/** None for a report that was stored before its timeline told the causes apart. */
export function errorCharts(report: Report): Chart[] {
  type Point = Report["timeline"][number];
  if (!report.timeline.some(({ errors }) => errors)) return [];
  const causes = errorCauses(report).slice(0, MAX_CAUSES + 1).map(({ label }) => label);
  const named = causes.slice(0, MAX_CAUSES);
  const readings = named.map((label, at): Reading<Point> => (
    { ...styleOf(label, at), of: ({ errors, seconds }) => (errors?.[label] ?? 0) / seconds }
  ));
  const others: Reading<Point> = {
    label: "other causes",
    color: "muted",
    of: ({ failed, errors, seconds }) =>
      (failed - sumOf(named, (label) => errors?.[label] ?? 0)) / seconds,
  };
  const title = `Failures a second${named.length === 1 ? `: ${readings[0]!.label}` : ", by cause"}`;
  return timeCharts(report.timeline, [
    ["causes", title, "number", causes.length > MAX_CAUSES ? [...readings, others] : readings],
  ]);
}

export function serverCharts({ server_metrics }: Report): Chart[] {
  return timeCharts(server_metrics?.timeline ?? [], [
    ["server-queue", "Requests in the server", "number", [
      line("running", "first", "running"),
      line("waiting", "second", "waiting"),
    ]],
    ["server-cache", "KV cache in use", "share", [line("in use", "first", "kv_cache_usage")]],
    ["server-input", "Input tokens a second", "number", [
      line("input", "first", "input_tokens_per_sec"),
    ]],
    ["server-output", "Output tokens a second", "number", [
      line("output", "third", "output_tokens_per_sec"),
    ]],
  ]);
}

export function timeAxisOf({ timeline, stages, events, started_at }: Report): TimeAxis {
  const point = timeline.at(-1);
  const end = Math.max(
    1,
    point ? point.time + point.seconds : 0,
    ...stages.map((one) => one.end ?? 0),
  );
  return {
    end,
    startedAt: started_at === null ? null : Date.parse(started_at),
    stages: stages.map((one, at) => (
      {
        index: one.index,
        load: one.warmup ? "warm-up" : formatShape(one.shape),
        start: one.start,
        end: Math.min(one.end ?? end, stages[at + 1]?.start ?? end),
      }
    )),
    events: events.map(({ time }) => time),
    labels: events.filter(({ type }) => LABELLED_EVENTS.includes(type)).map((
      { time, type, label = type },
    ) => ({ time, text: printable(clip(label, MAX_LABEL_LENGTH)) })),
  };
}
