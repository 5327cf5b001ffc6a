import { z } from "zod";
import { count, measured } from "../report/results_schema.ts";

// The layout of experiment.json. Keys may be added (as optional), never changed.
// Times are seconds, shares are fractions, and what was not measured is null.

export const EXPERIMENT_FORMAT = 1;
export const EXPERIMENT_NAME = "experiment.json";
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

/** Both are keyed by the names in figures.ts, and leave out what was not measured. */
const figuresSchema = z.record(z.string(), z.number());
const intervalsSchema = z.record(z.string(), intervalSchema);

const warningSchema = z.object({ code: z.string(), message: z.string() });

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
  warnings: z.array(warningSchema),
  /** The load that it held, in requests a second, and whether more was seen to be too much. */
  capacity: z.object({ rate: z.number(), is_lower_bound: z.boolean() }).nullable(),
  /** Of a search's step at the load found, and otherwise of all measured stages together. */
  figures: figuresSchema,
  /** Those that measured the server: no warm-up, idle or stopped stage. */
  stages: z.array(z.object({
    index: count,
    load: z.string(),
    /** Whether the server sustained it within the thresholds; null if it cannot tell. */
    held: z.boolean().nullable(),
    figures: figuresSchema,
  })),
});
export type ExperimentRun = z.infer<typeof runSchema>;

const sizeSchema = z.object({ replicas: z.number(), gpus: measured, hourly_cost: measured });

const cellSchema = z.object({
  index: count,
  name: z.string(),
  variant: z.string().nullable(),
  /** Its value of each key of the matrix, and what its variant sets. Both are redacted. */
  matrix: z.record(z.string(), z.unknown()),
  settings: z.record(z.string(), z.unknown()),
  /** Cells with the same number get the same workload, so that one of them can be the best. */
  contest: count,
  /** Of one replica. */
  gpus: measured,
  hourly_price: measured,
  target_rate: measured,
  /** The `index` of each of its finished runs. */
  runs: z.array(count),
  /** Null unless every finished run held some load. */
  capacity: intervalSchema.extend({ is_lower_bound: z.boolean() }).nullable(),
  /** For the mean capacity, and `at_most` for the low end of its interval. */
  sizing: sizeSchema.extend({ rate: z.number(), at_most: sizeSchema.nullable() }).nullable(),
  figures: intervalsSchema,
  /** Each load that its runs were put under. */
  stages: z.array(
    z.object({ load: z.string(), held: z.boolean().nullable(), figures: intervalsSchema }),
  ),
});
export type ExperimentCell = z.infer<typeof cellSchema>;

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
  warnings: z.array(warningSchema),
  cells: z.array(cellSchema).min(1),
  /** Those that have ended, in their order. */
  runs: z.array(runSchema),
});
export type Experiment = z.infer<typeof experimentSchema>;
