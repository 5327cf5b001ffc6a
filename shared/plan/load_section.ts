import { z } from "zod";
import { isMap } from "../collections.ts";
import { traceSection } from "./data_section.ts";
import {
  concurrency,
  duration,
  LIMITS,
  list,
  plainText,
  quotedName,
  rate,
  requestCount,
  seconds,
  section,
  tokenCount,
} from "./values/fields.ts";
import { SEARCH_KEYS, SEARCHED_LOADS, USUAL_LEVELS } from "./values/search.ts";

const rateOrZero = z.number().min(0).max(LIMITS.rate);

const stage = section({
  rate: rateOrZero.optional().describe("Requests a second, for the whole fleet. 0 is idle."),
  end_rate: rateOrZero.optional().describe(
    "The rate at the stage's end. The load ramps linearly from `rate`.",
  ),
  duration: duration.optional().describe("Seconds of sending."),
  burstiness: z.number().min(0.001).max(1000).optional()
    .describe(
      "How bursty `poisson` arrivals are, as the shape of a gamma distribution of the " +
        "gaps. 1 is Poisson, and lower is burstier.",
    ),
  num_requests: requestCount.optional().describe("Requests in a `concurrent` stage."),
  concurrency_level: z.int().min(0).max(LIMITS.concurrency).optional()
    .describe("Requests in flight in a `concurrent` stage, for the whole fleet. 0 is idle."),
  concurrent_sessions: z.int().min(0).max(LIMITS.concurrency).optional().describe(
    "[Sessions](sessions.md) open at once, for the whole fleet. 0 is unlimited.",
  ),
  session_rate: rateOrZero.optional()
    .describe("Sessions begun a second, for the whole fleet. 0 is idle."),
  end_session_rate: rateOrZero.optional()
    .describe("The session rate at the stage's end. The load ramps linearly from `session_rate`."),
  num_sessions: requestCount.optional()
    .describe(
      "Sessions in the stage. Default: as many as fit in `duration`, or without it all " +
        "that remain.",
    ),
  timeout: duration.optional()
    .describe("Seconds after which a stage of sessions sends no more, finished or not."),
  shares: z.record(z.string(), z.number().min(0).max(LIMITS.share)).optional().describe(
    "Each region's share of this stage's load, in place of the region's `share`. A " +
      "region that is left out sends nothing.",
  ),
  warmup: z.boolean().default(false).describe("Keep the stage out of the summary and thresholds."),
});

export type Stage = z.output<typeof stage>;

/** It sends nothing for its duration. */
export function isIdleStage(stage: Stage): boolean {
  const { rate = stage.session_rate, end_rate = stage.end_session_rate, concurrency_level } = stage;
  return (concurrency_level ?? end_rate ?? rate) === 0 && !rate;
}

/** It plays what is left of the corpus, since nothing else says how many sessions it has. */
export function takesTheRest({ num_sessions, duration, ...stage }: Stage): boolean {
  const isUnlimited = stage.concurrent_sessions === 0 && stage.session_rate === undefined;
  return num_sessions === undefined && (duration === undefined || isUnlimited);
}

/** A server may ask for a day, which would leave a stage that counts its requests without an end. */
export const LONGEST_RETRY_AFTER_SECONDS = 60;

const onError = section({
  pause: seconds.default(0).describe("Seconds to wait after any failed request."),
  retry_after: z.boolean().default(false).describe(
    `Wait longer if the reply's \`Retry-After\` says so, up to ${LONGEST_RETRY_AFTER_SECONDS} seconds.`,
  ),
});

const thinkTime = section({
  scale: z.number().min(0).max(1_000_000).default(1)
    .describe("Multiplies every pause. 0 removes them."),
  max: seconds.optional().describe("The longest pause in seconds, after scaling."),
});

const abandon = section({
  share: z.number().min(0).max(1).describe("The chance that a request's user hangs up."),
  after_tokens: tokenCount.optional().describe("Hang up once this many tokens have come."),
  after_seconds: duration.optional().describe("Hang up this long after sending."),
});

export type Abandon = z.output<typeof abandon>;

export function freshSeed(): number {
  return Math.floor(Math.random() * 2 ** 48);
}

export const USUAL_TIMEOUT_SECONDS = 300;
const USUAL_GRACE_SECONDS = 120;
/** A stage's last request may start a little late, and must still get its whole time-out. */
const GRACE_MARGIN_SECONDS = 2;

/** Unless the plan sets the grace too, it outlasts a time-out that the plan sets. */
function withGraceForTimeout(load: unknown): unknown {
  if (!isMap(load) || typeof load.request_timeout !== "number") return load;
  const needed = Math.min(load.request_timeout + GRACE_MARGIN_SECONDS, LIMITS.seconds);
  const grace = load.stage_teardown_grace_seconds ?? Math.max(needed, USUAL_GRACE_SECONDS);
  return { ...load, stage_teardown_grace_seconds: grace };
}

function withoutUsualPause(load: unknown): unknown {
  return isMap(load) && load.drain === false && !load.search
    ? { ...load, interval: load.interval ?? 0 }
    : load;
}

function withSearchedType(load: unknown): unknown {
  if (!isMap(load) || !isMap(load.search)) return load;
  const over = SEARCH_KEYS.find((key) => key === (load.search as { over?: unknown }).over);
  return over ? { ...load, type: load.type ?? SEARCHED_LOADS[over][0] } : load;
}

const writtenLoad = section({
  type: z.enum([
    "constant",
    "poisson",
    "concurrent",
    "trace_replay",
    "batch",
    "trace_session_replay",
  ]).default("constant")
    .describe(
      "`constant` spaces requests evenly and `poisson` at random. `concurrent` keeps a " +
        "fixed number in flight. `trace_replay` follows recorded times, `batch` sends each " +
        "row of a dataset once, and `trace_session_replay` runs [sessions](sessions.md).",
    ),
  stages: list(stage).default(() => []).describe("The stages, run in order."),
  drain: z.boolean().default(true).describe(
    "Wait for a stage's last reply before starting the next stage. With `false`, the " +
      "next starts as soon as this one stops sending.",
  ),
  interval: seconds.default(1)
    .describe("Seconds of pause between stages. With `drain: false` the default is 0."),
  sweep: section({
    type: z.enum(["linear", "geometric"]).describe("How the rates are spaced."),
    num_requests: requestCount.default(2000).describe("Requests in the probe for saturation."),
    timeout: duration.default(60).describe("Seconds the probe may take."),
    num_stages: z.int().min(1).max(LIMITS.listItems).default(5).describe("Stages to run."),
    stage_duration: duration.default(180).describe("Seconds in each stage."),
    saturation_percentile: z.number().min(0).max(100).default(95)
      .describe("The percentile of the probe's completion rates that counts as saturation."),
  }).optional().describe(
    "Used in place of `stages`. A probe measures the rate that saturates the server, and " +
      "stages then step up to that rate.",
  ),
  search: section({
    over: z.enum(SEARCH_KEYS).default("rate")
      .describe("What the search varies. It also sets the default `load.type`."),
    min: rate.optional()
      .describe(
        `The lowest value to try. Default: \`min_rate\`, or ${USUAL_LEVELS.min} for a concurrency.`,
      ),
    max: rate.optional()
      .describe(
        `The highest value to try. Default: \`max_rate\`, or ${USUAL_LEVELS.max} for a concurrency.`,
      ),
    min_rate: rate.default(1).describe("The lowest rate to try, unless `min` is given."),
    max_rate: rate.default(1000).describe("The highest rate to try, unless `max` is given."),
    stage_duration: duration.default(30).describe("Seconds in each step."),
    tolerance: z.number().min(0.001).max(1).default(0.05)
      .describe(
        "Stop when the highest passing and lowest failing values differ by at most this " +
          "fraction of the passing one.",
      ),
  }).optional().describe(
    "Used in place of `stages`. Finds the heaviest load that meets the thresholds.",
  ),
  trace: traceSection.optional()
    .describe("The trace whose arrivals `trace_replay` follows. Default: `data.trace`."),
  concurrency_level: concurrency.optional()
    .describe("Requests in flight in a `batch`, for the whole fleet."),
  base_seed: z.int().default(freshSeed)
    .describe(
      "The same seed gives the same traffic. No seed changes a dataset's order. " +
        "Default: a new one, saved in the report.",
    ),
  salt: z.int().optional().describe(
    "Changes all generated text and media but keeps times and lengths, so that a run " +
      "gets no cache hits from an earlier one. Default: none. Each run of an experiment, " +
      "and a run with `data.cache_bust`, gets a new one.",
  ),
  request_timeout: duration.default(USUAL_TIMEOUT_SECONDS).describe(
    "Seconds before a request fails.",
  ),
  stage_teardown_grace_seconds: seconds.default(USUAL_GRACE_SECONDS)
    .describe(
      "Seconds to wait for replies after a stage's last request, before cancelling them. " +
        "If you set only `request_timeout`, this is raised to outlast it.",
    ),
  on_error: onError.optional().describe(
    "Makes a user of a fixed-concurrency load, or of a conversation, wait after a " +
      "failure. Default: no wait.",
  ),
  think_time: thinkTime.optional()
    .describe("Changes the pauses between a session's requests. Default: as recorded."),
  abandon: abandon.optional().describe("Users who hang up before the reply has ended."),
  new_connection_share: z.number().min(0).max(1).optional()
    .describe("The chance that a request opens a connection of its own. Default: 0."),
  transport: z.enum(["auto", "socket", "fetch"]).default("auto")
    .describe("`socket` is the fast HTTP/1.1 client; `fetch` serves HTTP/2 and proxies."),
  timestamps: z.enum(["auto", "user"]).default("auto").describe(
    "`auto` times replies with the kernel's timestamps where possible. `user` times them " +
      "in the agent, and loads no system library.",
  ),
  num_workers: z.int().min(0).max(LIMITS.agents)
    .transform((workers: number): number => Math.max(workers, 1)).optional()
    .describe("Local agents to start, at most one a core; 0 counts as 1."),
  worker_max_concurrency: concurrency.optional().describe(
    "Caps requests in flight at this times `num_workers` (or times the agents). Default: no cap.",
  ),
  worker_max_tcp_connections: concurrency.optional()
    .describe("No effect: each request in flight has its own connection."),
  lora_traffic_split: list(section({
    name: quotedName.describe("The adapter, sent as the model."),
    split: z.number().min(0).max(1).describe("Its share of the requests. Shares add up to 1."),
  })).optional().describe("Spreads requests over LoRA adapters."),
  circuit_breakers: list(plainText).default(() => []).describe(
    "The names of the top-level `circuit_breakers` to turn on.",
  ),
});

export const loadSection = z.preprocess(
  (load: unknown): unknown => withGraceForTimeout(withoutUsualPause(withSearchedType(load))),
  writtenLoad,
);

export type Load = z.output<typeof loadSection>;

/** The unit of its stages is a session. */
export function runsSessions({ type }: Pick<Load, "type">): boolean {
  return type === "trace_session_replay";
}

/** Its stages begin at fixed times, while replies to earlier ones may still be coming. */
export function followsClock({ drain, stages, sweep }: Load): boolean {
  return drain === false && (stages.length > 1 || sweep !== undefined);
}

/** inference-perf saves a concurrent stage with a rate and a duration that it never used. */
function withoutPlaceholderRate(written: Stage): Stage {
  if (written.rate === undefined || written.num_requests === undefined) return written;
  const { rate: _rate, duration: _duration, ...rest } = written;
  return rest;
}

/** Drops inference-perf's placeholders, and lets the data's trace time a replay. */
export function completeLoad(written: Load, dataTrace: Load["trace"]): Load {
  const load = { ...written };
  if (load.lora_traffic_split?.length === 0) delete load.lora_traffic_split;
  if (load.type === "concurrent") load.stages = load.stages.map(withoutPlaceholderRate);
  if (load.type === "trace_replay") {
    load.stages = [];
    if (dataTrace) load.trace ??= dataTrace;
  }
  return load;
}
