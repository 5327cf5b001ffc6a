import { z } from "zod";
import { storedWarningSchema } from "../../shared/warning.ts";
import { count, measured } from "../report/results_schema.ts";

export { EXPERIMENT_NAME } from "../formats/report_file.ts";

// The layout of experiment.json. Keys may be added (as optional), never changed.
// Times are seconds, shares are fractions, and what was not measured is null.

export const EXPERIMENT_FORMAT = 1;
export const CONFIDENCE = 0.95;

/** A figure across repeats: Student's interval for its mean, which one run cannot give. */
const intervalSchema = z.object({
  mean: z.number(),
  low: measured,
  high: measured,
  /** The runs that measured it. */
  runs: z.int().positive(),
});
export type Interval = z.infer<typeof intervalSchema>;

/** Both are keyed by the names in results/figures.ts, and leave out what was not measured. */
const figuresSchema = z.record(z.string(), z.number());
const intervalsSchema = z.record(z.string(), intervalSchema);

const runSchema = z.object({
  /** Its turn, from 0, as are `cell` and `repeat`. */
  index: count,
  cell: count,
  repeat: count,
  seed: z.int(),
  salt: z.int(),
  /** The name of its report folder in the experiment's; null if it left no report. */
  folder: z.string().regex(/^\w[\w.-]*$/).nullable(),
  /** Only a `finished` run counts towards its cell. It may still have missed a threshold. */
  outcome: z.enum(["finished", "failed", "interrupted"]),
  exit_code: z.int(),
  verdict: z.string(),
  seconds: z.number(),
  warnings: z.array(storedWarningSchema),
  /** Requests a second: what it served in `stage`, and what it was seen not to exceed, if anything. */
  capacity: z.object({ rate: z.number(), ceiling: measured, stage: count }).nullable(),
  /** Of a search's or a sweep's stage at capacity, and otherwise of all measured stages together. */
  figures: figuresSchema,
  /** Those that measured the server: no warm-up, idle or stopped stage. */
  stages: z.array(z.object({
    index: count,
    load: z.string(),
    closed_loop: z.boolean(),
    /** Only where the agents fell behind. */
    client_limited: z.literal(true).optional(),
    /** Whether the server sustained it within the thresholds; null if it cannot tell. */
    held: z.boolean().nullable(),
    figures: figuresSchema,
  })),
});
export type ExperimentRun = z.infer<typeof runSchema>;

const sizingSchema = z.object({
  rate: z.number(),
  /** These four are for the mean capacity. */
  replicas: z.number(),
  gpus: measured,
  hourly_cost: measured,
  rate_per_replica: z.number(),
  /** The server's limit was not found, so fewer may do. */
  at_most: z.boolean(),
  /** The replicas at the two ends of the capacity's interval. */
  replicas_low: measured,
  replicas_high: measured,
});

const cellSchema = z.object({
  index: count,
  name: z.string(),
  variant: z.string().nullable(),
  /** Its value of each key of the matrix, and what its variant sets. Both are redacted. */
  matrix: z.record(z.string(), z.unknown()),
  settings: z.record(z.string(), z.unknown()),
  /** Cells with the same number get the same workload, so that one of them can be the best. */
  contest: count,
  /** It is a search or a sweep, so its runs choose their own loads. */
  seeks_load: z.boolean(),
  /** Of one replica. */
  gpus: measured,
  hourly_price: measured,
  target_rate: measured,
  /** The `index` of each of its finished runs. */
  runs: z.array(count),
  /** Null unless every finished run showed one. Without a `ceiling` it is only a lower bound. */
  capacity: intervalSchema.extend({ ceiling: intervalSchema.nullable() }).nullable(),
  sizing: sizingSchema.nullable(),
  figures: intervalsSchema,
  /** Each load that its runs were put under. */
  stages: z.array(
    z.object({
      load: z.string(),
      closed_loop: z.boolean(),
      /** Null unless its runs agree. */
      held: z.boolean().nullable(),
      figures: intervalsSchema,
    }),
  ),
});
export type ExperimentCell = z.infer<typeof cellSchema>;

const rulingSchema = z.object({
  contest: count,
  /** A cell's index; null unless the intervals set it apart from all others. */
  winner: count.nullable(),
  text: z.string(),
});
export type Ruling = z.infer<typeof rulingSchema>;

export const experimentSchema = z.object({
  format: z.literal(EXPERIMENT_FORMAT),
  /** Of tokenfleet. */
  version: z.string(),
  id: z.string(),
  label: z.string().nullable(),
  started_at: z.iso.datetime({ offset: true }),
  /** `running` is also what a killed experiment leaves. */
  ending: z.enum(["completed", "running", "interrupted"]),
  exit_code: z.int(),
  /** Every cell is to run this often. */
  repeats: z.int().positive(),
  confidence: z.number(),
  /** The seed of the first repeat, for the cells that set none. */
  seed: z.int(),
  /** What the cells are changes to, as it was written but for its secrets. */
  plan: z.record(z.string(), z.unknown()).optional(),
  warnings: z.array(storedWarningSchema),
  /** What the names of the runs' files start with. */
  file_prefix: z.string().optional(),
  rulings: z.array(rulingSchema),
  cells: z.array(cellSchema).min(1),
  /** Those that have ended, in their order. */
  runs: z.array(runSchema),
});
export type Experiment = z.infer<typeof experimentSchema>;

/** It put the server under load and then failed, as when no request succeeded. */
export function failedUnderLoad({ outcome, stages }: ExperimentRun): boolean {
  return outcome === "failed" && stages.length > 0;
}
