// What an experiment keeps of a run, so that it never holds a report once its run has ended.
import { isMeasuredStage } from "../../../shared/load/stage.ts";
import { EXIT } from "../../../shared/errors.ts";
import { clip } from "../../../shared/text.ts";
import { shownCapacity } from "../../judge/answers/sizing.ts";
import { type Concluded, concluded } from "../../judge/conclusions/conclusion.ts";
import { formatShape } from "../../report/numbers.ts";
import type { Statistics } from "../../report/results_schema.ts";
import type { Cost, Report } from "../../report/schema.ts";
import type { ExperimentRun } from "../schema.ts";

const MAX_MESSAGE_LENGTH = 400;

type Results = Statistics & { cost: Cost };

/** Outside scripts read these names, in experiment.json and summary.csv. */
const FIGURES = {
  requests_per_sec: (it) => it.requests_per_sec,
  input_tokens_per_sec: (it) => it.input_tokens_per_sec,
  output_tokens_per_sec: (it) => it.output_tokens_per_sec,
  steady_requests_per_sec: (it) => it.steady?.requests_per_sec,
  steady_output_tokens_per_sec: (it) => it.steady?.output_tokens_per_sec,
  tokens_per_sec_per_user_p50: (it) => it.tokens_per_sec_per_user?.p50,
  ttft_p50: (it) => it.ttft?.p50,
  ttft_p99: (it) => it.ttft?.p99,
  tpot_p50: (it) => it.tpot?.p50,
  tpot_p99: (it) => it.tpot?.p99,
  request_latency_p50: (it) => it.request_latency?.p50,
  request_latency_p99: (it) => it.request_latency?.p99,
  error_rate: (it) => it.error_rate,
  goodput: (it) => it.goodput,
  cache_hit_rate: (it) => it.cache_hit_rate,
  cost_per_million_tokens: (it) => it.cost?.per_million_tokens,
  succeeded: (it) => it.requests.succeeded,
} satisfies Record<string, (results: Results) => number | null | undefined>;

export type Figure = keyof typeof FIGURES;
export const FIGURE_NAMES = Object.keys(FIGURES) as Figure[];

function figuresOf(results: Results | undefined): ExperimentRun["figures"] {
  return Object.fromEntries(FIGURE_NAMES.flatMap((name) => {
    const value = results && FIGURES[name](results);
    return typeof value === "number" ? [[name, value]] : [];
  }));
}

function capacityOf(report: Concluded): ExperimentRun["capacity"] {
  const capacity = shownCapacity(report);
  if (typeof capacity === "string") return null;
  const { rate, ceiling, stage } = capacity;
  return { rate, ceiling, stage: stage.index };
}

function outcomeOf({ ending, exit_code }: Report): ExperimentRun["outcome"] {
  if (ending === "interrupted" || ending === "running") return "interrupted";
  return ending === "completed" && exit_code !== EXIT.couldNotRun ? "finished" : "failed";
}

export type Findings = Omit<
  ExperimentRun,
  "index" | "cell" | "repeat" | "seed" | "salt" | "folder" | "seconds"
>;

export function findingsOf(stored: Report): Findings {
  const report = concluded(stored);
  const { exit_code, verdict, search, sweep, stages, conclusion } = report;
  const capacity = capacityOf(report);
  const found = stages.find(({ index }) =>
    index === (capacity?.stage ?? conclusion.capacity.stage)
  );
  const measured = stages.filter((stage) => isMeasuredStage(stage) && !stage.stopped);
  return {
    outcome: outcomeOf(report),
    exit_code,
    verdict,
    warnings: report.warnings
      .map(({ code, message }) => ({ code, message: clip(message, MAX_MESSAGE_LENGTH) })),
    capacity,
    figures: figuresOf(search || sweep ? found : report.summary),
    stages: measured.map((stage) => ({
      index: stage.index,
      load: formatShape(stage.shape),
      closed_loop: stage.planned_rate === null,
      ...stage.client_limited && { client_limited: true as const },
      held: stage.client_limited ? null : stage.conclusion!.held,
      figures: figuresOf(stage),
    })),
  };
}

/** Of a run that left no report. */
export function failure(verdict: string): Findings {
  const nothing = { warnings: [], capacity: null, figures: {}, stages: [] };
  return { outcome: "failed", exit_code: EXIT.couldNotRun, verdict, ...nothing };
}
