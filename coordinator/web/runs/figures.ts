import { samplesFor } from "../../judge/conclusions/ruling.ts";
import type { Concluded } from "../../judge/conclusions/conclusion.ts";
import { formatShape } from "../../report/numbers.ts";
import { ratesOf } from "../../report/results_schema.ts";

/** What a list of runs shows of each: null where it was not measured. Times are in seconds. */
export interface HeadlineFigures {
  /** The stage that they are of, or null if they are of all measured stages together. */
  readonly stage: number | null;
  /** That stage's load, in words. */
  readonly load: string | null;
  /** Whether the two rates leave out the time in which the server filled and drained. */
  readonly steady: boolean;
  readonly requests_per_second: number | null;
  readonly output_tokens_per_second: number | null;
  readonly ttft_p50: number | null;
  readonly ttft_p99: number | null;
  readonly tpot_p50: number | null;
  /** From 0 to 1. */
  readonly error_rate: number | null;
  /** The percentiles above that rest on too few samples to be relied on. */
  readonly too_few_samples: readonly string[];
}

const PERCENTILES = [["ttft", 50], ["ttft", 99], ["tpot", 50]] as const;

/** Of the stage that the report leads with, so that the list and the run's page agree. */
export function headlineFigures({ stages, conclusion, summary }: Concluded): HeadlineFigures {
  const measured = stages.filter(({ warmup }) => !warmup);
  const stage = measured.length === 1
    ? measured[0]
    : measured.find(({ index }) => index === conclusion.capacity.stage);
  const results = stage ?? summary;
  const rates = ratesOf(results);
  return {
    stage: stage?.index ?? null,
    load: stage ? formatShape(stage.shape) : null,
    steady: Boolean(results.steady),
    requests_per_second: rates.requests_per_sec,
    output_tokens_per_second: rates.output_tokens_per_sec,
    ttft_p50: results.ttft?.p50 ?? null,
    ttft_p99: results.ttft?.p99 ?? null,
    tpot_p50: results.tpot?.p50 ?? null,
    error_rate: results.error_rate,
    too_few_samples: PERCENTILES
      .filter(([metric, percent]) => (results[metric]?.count ?? Infinity) < samplesFor(percent))
      .map(([metric, percent]) => `${metric}_p${percent}`),
  };
}
