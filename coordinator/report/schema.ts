import { z } from "zod";
import { mediaCostsSchema } from "../../shared/content/media.ts";
import { inputFileSchema } from "../io/input_files.ts";
import { timestampsSchema } from "../../shared/protocol/timestamps.ts";
import { stageShapeSchema } from "../../shared/load/stage.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { preflightSchema } from "../../shared/protocol/server_info.ts";
import { datasetReadingSchema } from "../../shared/content/dataset_reading.ts";
import { storedWarningSchema } from "../../shared/warning.ts";
import { kneeSchema, searchSchema, sizingSchema } from "../results/answers/schema.ts";
import { exemplarsSchema, replicasSchema } from "./replicas_schema.ts";
import {
  count,
  distribution,
  measured,
  resultsSchema,
  scalarsSchema,
  statisticsSchema,
} from "./results_schema.ts";
import { serverMetricsSchema } from "./server_metrics_schema.ts";
import { traceReadingSchema } from "../results/trace_reading.ts";

// The layout of report.json. It is released: keys may be added (as optional), never changed.
// Times are seconds, shares are fractions, and what was not measured is null.

export const REPORT_FORMAT = 1;

/** Each figure charges the whole price to that kind of token. */
const costSchema = z.object({
  per_million_input_tokens: measured,
  per_million_output_tokens: measured,
  per_million_tokens: measured,
}).nullable();
export type Cost = z.infer<typeof costSchema>;

/** Who ended or limited a stage or a run. */
const limiterSchema = z.enum(["server", "plan", "client", "user", "nobody"]);
export type Limiter = z.infer<typeof limiterSchema>;

const toneSchema = z.enum(["good", "doubtful", "bad", "plain"]);
export type Tone = z.infer<typeof toneSchema>;

const stageConclusionSchema = z.object({
  /** One word, such as `met`, `missed`, `plan-limited` or `partial`. */
  word: z.string(),
  tone: toneSchema,
  limited_by: limiterSchema,
  /** Whether the server sustained the load within the thresholds; null if the stage cannot tell. */
  held: z.boolean().nullable(),
  /** A clause; null where the word says all. */
  reason: z.string().nullable(),
});
export type StageConclusion = z.infer<typeof stageConclusionSchema>;

const conclusionSchema = z.object({
  /** The word that leads `verdict`. */
  word: z.string(),
  tone: toneSchema,
  limited_by: limiterSchema,
  /** The stage that shows what the server can take, if one does. */
  capacity: z.object({ stage: count.nullable(), title: z.string(), detail: z.string() }),
});
export type Conclusion = z.infer<typeof conclusionSchema>;

const thresholdResultSchema = z.object({
  threshold: z.string(),
  /** It is one region's result of a `region:*` threshold, and `threshold` names that region. */
  every_region: z.literal(true).optional(),
  /** The same for `workload:*`. */
  every_workload: z.literal(true).optional(),
  metric: z.string(),
  unit: z.enum(["seconds", "share", "number"]),
  limit: z.number(),
  /** Null without samples. With `within`, it is the figure from the deadline on. */
  observed: measured,
  /** `observed` satisfies the limit, and was measured on nearly all successes. */
  passed: z.boolean(),
  /** What may be concluded from that. */
  outcome: z.enum(["met", "missed", "too_few_samples", "no_verdict"]).optional(),
  /** What qualifies the outcome, as a clause. */
  reason: z.string().nullable().optional(),
  /** Whose doing it is that it was missed, or has no verdict. */
  limited_by: limiterSchema.optional(),
  samples: count.optional(),
  samples_needed: count.optional(),
  /** With `within`: seconds from the stage's start, or its latest mark, until it held for good. */
  recovered_after: measured.optional(),
});
export type ThresholdResult = z.infer<typeof thresholdResultSchema>;

const stageSchema = resultsSchema.extend({
  index: count,
  shape: stageShapeSchema,
  warmup: z.boolean(),
  /** False for a warm-up, an idle stage, and a search's step above the rate it found. */
  judged: z.boolean(),
  start: z.number(),
  end: measured,
  stopped: z.boolean(),
  uncounted: z.boolean(),
  /** The mean rate that the schedule asked for; null in a closed loop. */
  planned_rate: measured,
  /** Requests started, over the schedule's seconds or the time it took to start them if longer. */
  sent_rate: measured,
  cost: costSchema,
  /** With `report.gpus`: output tokens a second for each, from `steady` where there is one. */
  tokens_per_sec_per_gpu: measured.optional(),
  client_limited: z.boolean(),
  client_limited_agents: count,
  /** The first 20. Each message names the figure and the remedy. */
  client_limits: z.array(z.object({ agent: z.string(), cause: z.string(), message: z.string() })),
  /** Seconds that the wait grew by in each second, if it was still growing at the end. */
  queue_growth: measured.optional(),
  thresholds: z.array(thresholdResultSchema),
  conclusion: stageConclusionSchema.optional(),
  /** Where there are several, each has the histograms that `compare` needs. */
  regions: z.record(z.string(), resultsSchema.partial({ histograms: true })),
  /** In a mix. */
  workloads: z.record(z.string(), resultsSchema).optional(),
  /** Only under `per_adapter_stage`. */
  adapters: z.record(z.string(), resultsSchema),
  replicas: replicasSchema,
  exemplars: exemplarsSchema,
});
export type ReportStage = z.infer<typeof stageSchema>;

export const AGENT_STATES = ["active", "leaving", "left", "lost"] as const;

const agentSchema = scalarsSchema.extend({
  id: z.string(),
  region: z.string(),
  weight: z.number(),
  version: z.string(),
  state: z.enum(AGENT_STATES),
  transport: z.enum(["socket", "fetch"]).nullable(),
  /** Null until it is prepared, and in a report from before they were told apart. */
  timestamps: timestampsSchema.nullable().default(null),
  /** Why they are not the kernel's. */
  timestamps_reason: z.string().nullable().default(null),
  /** When it took the place of the agent `replaced`; null for one that was there at the start. */
  joined_at: measured.default(null),
  replaced: z.string().nullable().default(null),
  /** When it left or was given up. */
  gone_at: measured.default(null),
  clock_offset: measured,
  clock_uncertainty: measured,
  in_flight: count,
  silence: z.number(),
  client_limited: z.boolean(),
  ttft: distribution,
  request_latency: distribution,
  schedule_delay: distribution,
  connect_time: distribution,
  event_loop_lag: distribution,
});
export type ReportAgent = z.infer<typeof agentSchema>;

const figuresSchema = z.object({
  started: z.number(),
  succeeded: z.number(),
  failed: z.number(),
  /** The failures by cause, where there were any. */
  errors: z.record(z.string(), z.number()).optional(),
  failed_over: z.number().optional(),
  input_tokens: z.number(),
  output_tokens: measured,
  inputs: z.number().optional(),
  in_flight: z.number(),
  ttft_p50: measured,
  ttft_p99: measured,
  request_latency_p50: measured,
  request_latency_p99: measured,
});

const timelinePointSchema = z.object({
  time: z.number(),
  seconds: z.number(),
  stage: z.int(),
  planned: measured,
  ...figuresSchema.shape,
  regions: z.record(z.string(), figuresSchema).optional(),
  workloads: z.record(z.string(), figuresSchema).optional(),
});

const regionSchema = resultsSchema.extend({
  /** A cheap request's round trip to its own server, on a warm connection, before the load. */
  http_rtt: distribution.optional(),
  /** Where it fails over to: the name is that of the region whose server it is, or else the URL. */
  fallback: z.object({ name: z.string(), http_rtt: distribution }).optional(),
});
export type ReportRegion = z.infer<typeof regionSchema>;

// Plans gain keys between releases, so only the parts that shape the derived files are checked.
const planParts = z.object({
  server: z.object({}),
  api: z.object({}),
  data: z.object({}),
  load: z.object({}),
  fleet: z.object({}),
  report: z.object({
    request_lifecycle: z.object({
      summary: z.boolean(),
      per_stage: z.boolean(),
      per_adapter: z.boolean(),
      percentiles: z.array(z.number().min(0).max(100)).max(1000),
    }),
    prometheus: z.object({}),
  }),
  storage: z.object({ local_storage: z.object({}) }),
});

const runSchema = z.object({
  format: z.literal(REPORT_FORMAT),
  /** Of tokenfleet. */
  version: z.string(),
  id: z.string(),
  /** ISO 8601: time 0 of every other time here. */
  started_at: z.iso.datetime({ offset: true }).nullable(),
  status: z.enum(["complete", "degraded", "aborted", "interrupted"]),
  exit_code: z.int(),
  /** The reason for the status and the exit code, in a sentence. */
  verdict: z.string(),
  conclusion: conclusionSchema.optional(),
  /** `running` marks a checkpoint. */
  ending: z.enum(["completed", "running", "interrupted", "breaker", "deserted", "failed"]),
  warnings: z.array(storedWarningSchema),
  /** Each threshold in the judged stage where it did worst; in a search, at the rate found. */
  thresholds: z.array(thresholdResultSchema.extend({ stage: count.nullable() })),
  search: searchSchema.nullable(),
  /** Null unless the stages show that the server saturated. */
  knee: kneeSchema.nullable().optional(),
  /** With `report.target_rate`, there is one of these two. */
  sizing: sizingSchema.optional(),
  no_sizing_reason: z.string().optional(),
  sweep: z.object({ saturation_rate: z.number() }).nullable(),
  batch: z.object({ file: z.string(), rows: count, redealt: count }).nullable(),
  /** Each time that it was resumed: at which stage, with which salt, and where the report before is. */
  resumes: z.array(
    z.object({ at: z.string(), stage: count, salt: z.int(), earlier_report: z.string() }),
  ).optional(),
  summary: resultsSchema.extend({ cost: costSchema }),
  stages: z.array(stageSchema),
  regions: z.record(z.string(), regionSchema),
  adapters: z.record(z.string(), resultsSchema),
  replicas: replicasSchema,
  /** Those that were clearly slower than their peers in some stage, the slowest first. */
  slow_replicas: z.array(z.string()).optional(),
  goodput_limits: z.record(z.string(), z.number()),
  servers: z.array(z.object({
    base_url: z.string(),
    /** Those whose own server it is. */
    regions: z.array(z.string()).optional(),
    preflight: preflightSchema.optional(),
    dialect: z.string(),
    /** As the server tells it; null if it does not. */
    version: z.string().nullish(),
    model: z.string(),
    context_limit: count.nullable(),
    prompt_limit: count.nullable(),
    media_tokens: mediaCostsSchema.shape.sizes.optional(),
    alignment: z.object({
      basis: z.enum(["server", "tokenizer", "estimate"]),
      mismatch: z.boolean(),
      tokenize_calls: z.int(),
      probe_completions: z.int(),
    }),
  })),
  tokenizer: z.object({
    source: z.string(),
    revision: z.string().nullable(),
    fingerprint: z.object({ sha256: z.string(), library: z.string(), probe_ids: z.array(z.int()) }),
  }).nullable(),
  dataset: z.object({
    name: z.string(),
    /** Of its file, or of the list of the digests of those that were read. See `input_files`. */
    sha256: z.string().nullish(),
    rows: z.record(z.string(), z.int()),
    unusable: z.object({
      count,
      examples: z.array(
        z.object({ line: z.int(), unit: z.literal("row").optional(), reason: z.string() }),
      ),
    }),
    reading: datasetReadingSchema.optional(),
  }).nullable(),
  /** How each of the plan's traces was read. */
  traces: z.array(traceReadingSchema).optional(),
  /** The files that the prompts and times came from, if any. */
  input_files: z.array(inputFileSchema).optional(),
  /** Redacted. */
  plan: z.custom<Plan>((plan) => planParts.safeParse(plan).success, "is not a plan"),
  server_metrics: serverMetricsSchema.nullable(),
  agents: z.array(agentSchema),
  events: z.array(z.object({
    time: z.number(),
    type: z.string(),
    agent: z.string().nullable(),
    message: z.string(),
    /** A mark's own words. */
    label: z.string().optional(),
  })),
  timeline: z.array(timelinePointSchema),
});

const workloadSchema = resultsSchema.extend({
  /** The fraction of the load that the plan gives it. */
  share: z.number(),
  api: z.string(),
  ...runSchema.pick({
    goodput_limits: true,
    servers: true,
    tokenizer: true,
    dataset: true,
    traces: true,
    input_files: true,
  }).shape,
  /** Where there are several. */
  regions: z.record(z.string(), statisticsSchema).optional(),
});
export type ReportWorkload = z.infer<typeof workloadSchema>;

export const reportSchema = runSchema.extend({
  /** In a mix. `goodput_limits` then holds the limits that all workloads have. */
  workloads: z.record(z.string(), workloadSchema).optional(),
});

export type Report = z.infer<typeof reportSchema>;
