import { generates } from "../../../shared/plan/values/apis.ts";
import { workloadsOf } from "../../../shared/plan/workloads.ts";
import { type Content, heading, table } from "../../page/elements/markup.ts";
import { tiles } from "../../page/sections/capacity.ts";
import { marked, words } from "../../page/sections/columns.ts";
import { ABSENT, formatNumber, formatSeconds, formatShare } from "../../report/numbers.ts";
import type { RunRecord } from "../../results/record.ts";
import type { Recent, RecentFigures } from "../../results/time/recent.ts";

type Shown = (figures: RecentFigures) => Content;
type Figure = [title: string, shown: Shown];

function time(metric: "ttft" | "tpot" | "request_latency", percent: 50 | 99): Shown {
  return (figures) => {
    const value = figures[`${metric}_p${percent}`];
    return value === null ? ABSENT : marked(formatSeconds(value), figures.succeeded, percent);
  };
}

/** The plan decides which there are, so that none comes and goes as the samples do. */
function figuresFor(plan: RunRecord["plan"]): Figure[] {
  const apis = workloadsOf(plan).map((workload) => workload.plan.api);
  const streams = apis.some((api) => generates(api) && api.streaming);
  const all: Record<string, Shown | false> = {
    "Sent/s": (it) => formatNumber(it.sent_per_second),
    "Succeeded/s": (it) => formatNumber(it.requests_per_second),
    "Output tokens/s": apis.some(generates) && ((it) => formatNumber(it.output_tokens_per_second)),
    "Inputs/s": !apis.every(generates) && ((it) => formatNumber(it.inputs_per_second)),
    "Errors": (it) => formatShare(it.error_rate),
    "In flight": (it) => formatNumber(it.in_flight),
    "Oldest in flight": (it) => formatSeconds(it.oldest_in_flight),
    "TTFT p50": streams && time("ttft", 50),
    "TTFT p99": streams && time("ttft", 99),
    "TPOT p50": streams && time("tpot", 50),
    "TPOT p99": streams && time("tpot", 99),
    "Latency p50": time("request_latency", 50),
    "Latency p99": time("request_latency", 99),
  };
  return Object.entries(all).flatMap(([title, shown]) => shown ? [[title, shown]] : []);
}

function partTable(kind: string, parts: Recent["regions"], all: readonly Figure[]): Content {
  type Row = [name: string, figures: RecentFigures | null];
  const rows = Object.entries(parts);
  return rows.length > 1 && table<Row>(`Recent figures by ${kind.toLowerCase()}`, [
    words(kind, ([name]) => name),
    ...all.map(([title, shown]) => (
      { title, cell: ([, figures]: Row): Content => figures ? shown(figures) : ABSENT }
    )),
  ], rows);
}

/** Without `recent`, as in a pause, each figure is absent. */
export function recentSection({ recent, plan }: RunRecord): Content {
  const all = figuresFor(plan);
  const planned = recent?.planned_per_second ?? null;
  const note = [
    planned !== null && `The plan asked for ${formatNumber(planned)} requests/s.`,
    "Tokens and times are those of the replies that ended. A dash means no sample.",
  ];
  return [
    heading(
      recent ? `The last ${recent.seconds}s` : "No recent figures",
      note.filter(Boolean).join(" "),
    ),
    tiles(all.map(([title, shown]) => [title, recent ? shown(recent) : ABSENT])),
    recent && partTable("Region", recent.regions, all),
    recent && partTable("Workload", recent.workloads, all),
  ];
}
