import { sum } from "../../../shared/collections.ts";
import type { Report } from "../../report/schema.ts";
import type { Chart } from "../elements/chart.ts";
import { styleOf } from "./lines.ts";
import type { Panel, Reading } from "./time_series.ts";

type Point = Report["timeline"][number];
type Split = "regions" | "workloads";
type Figure = Exclude<keyof NonNullable<Point["regions"]>[string], "errors">;

/** Counts are given for each second. */
function read(
  point: Point,
  figure: Figure,
  name?: string,
  split: Split = "regions",
): number | null {
  const value = (name === undefined ? point : point[split]?.[name])?.[figure] ?? null;
  const isLevel = figure === "in_flight" || /_p\d+$/.test(figure);
  return value === null || isLevel ? value : value / point.seconds;
}

/** Where the requests went: each endpoint is named after the regions whose own it is. */
function endpointReadings({ plan }: Report, regions: readonly string[]): Reading<Point>[] {
  const urlOf = (region: string, key: string): string => {
    const own: Record<string, unknown> = plan.fleet.regions?.[region] ?? {};
    return String(own[key] ?? own.base_url ?? plan.server.base_url).replace(/\/+$/, "");
  };
  const urls = ["base_url", "fallback_url"].flatMap((key) => regions.map((it) => urlOf(it, key)));
  return [...new Set(urls)].map((url) => {
    const owners = regions.filter((region) => urlOf(region, "base_url") === url);
    const guests = regions.filter((region) => urlOf(region, "fallback_url") === url);
    const name = owners.join(", ") || (URL.parse(url)?.host ?? url);
    return {
      ...styleOf(`to ${name}`, urls.indexOf(url)),
      of: (point: Point): number =>
        sum(owners.map((region) => read(point, "started", region) ?? 0)) -
        sum(owners.map((region) => read(point, "failed_over", region) ?? 0)) +
        sum(guests.map((region) => read(point, "failed_over", region) ?? 0)),
    };
  });
}

/** The timeline's charts with a line for each region or workload; null where there are not several. */
function panelsBy(report: Report, split: Split): Panel<Point>[] | null {
  const { timeline } = report;
  const names = split === "workloads"
    ? Object.keys(report.workloads ?? {})
    : [...new Set(timeline.flatMap((point) => Object.keys(point.regions ?? {})))].sort();
  if (names.length < 2) return null;

  function panel(
    id: string,
    title: string,
    figure: Figure,
    ...more: Reading<Point>[]
  ): Panel<Point> {
    const unit: Chart["unit"] = /_p\d+$/.test(figure) ? "seconds" : "number";
    return [id, title, unit, [
      ...more,
      ...names.map((name, at): Reading<Point> => (
        { ...styleOf(name, at), of: (point) => read(point, figure, name, split) }
      )),
    ]];
  }
  const withFleet = (id: string, title: string, figure: Figure, ...more: Reading<Point>[]) =>
    panel(id, title, figure, {
      label: `all ${split}`,
      color: "muted",
      of: (point) => read(point, figure),
    }, ...more);
  const ifAny = (figure: Figure, make: () => Panel<Point>[]): Panel<Point>[] =>
    timeline.some((point) => point[figure]) ? make() : [];
  const byEndpoint: Panel<Point> = [
    "endpoints",
    "Requests a second, by endpoint",
    "number",
    endpointReadings(report, names),
  ];

  return [
    withFleet("requests", "Requests started a second", "started", {
      label: "planned",
      color: "muted",
      dash: [5, 4],
      of: ({ planned, seconds }) => planned === null ? null : planned / seconds,
    }),
    withFleet("successes", "Successes a second", "succeeded"),
    ...ifAny("failed", () => [panel("failures", "Failures a second", "failed")]),
    ...ifAny("failed_over", () => [
      panel("failed-over", "Requests a second sent to a fallback", "failed_over"),
      ...split === "regions" ? [byEndpoint] : [],
    ]),
    withFleet("in-flight", "Requests in flight", "in_flight"),
    withFleet("ttft", "Time to first token, p50", "ttft_p50"),
    withFleet("ttft-p99", "Time to first token, p99", "ttft_p99"),
    withFleet("latency", "Request latency, p50", "request_latency_p50"),
    withFleet("latency-p99", "Request latency, p99", "request_latency_p99"),
    withFleet("inputs", "Inputs a second", "inputs"),
    withFleet("input", "Input tokens a second", "input_tokens"),
    withFleet("output", "Output tokens a second", "output_tokens"),
  ];
}

/** Beside those of the regions, the workloads get only the charts that tell most. */
export function splitPanels(report: Report): Panel<Point>[] | null {
  const [regions, workloads] = [panelsBy(report, "regions"), panelsBy(report, "workloads")];
  if (!regions || !workloads) return regions ?? workloads;
  const beside = workloads.filter(([id]) => /^(successes|failures|.*-p99)$/.test(id))
    .map((
      [id, title, ...rest],
    ): Panel<Point> => [`workload-${id}`, `${title}, by workload`, ...rest]);
  return [...regions, ...beside];
}
