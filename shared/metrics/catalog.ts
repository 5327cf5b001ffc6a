/** A successful request. Times are milliseconds on one clock, and NaN for what did not happen. */
export class Timing {
  dueAt = NaN;
  startedAt = NaN;
  firstTokenAt = NaN;
  firstAnswerAt = NaN;
  endedAt = NaN;
  outputTokens = 0;
  /** A span that shows the server's pace, and the tokens and events that arrived within it. */
  decodeMs = NaN;
  decodeTokens = 0;
  decodeGaps = 0;
  /** The reply holds several completions, and so shows the pace of none. */
  interleaved = false;
}

/** Why a stream may show no TPOT. */
export const NO_TPOT = [
  "one_token",
  "one_chunk",
  "at_once",
  "read_late",
  "tokens_unplaced",
] as const;
export type NoTpot = typeof NO_TPOT[number];

/** The counts in a server's `usage` that are checked. */
export const USAGE_PARTS = ["output", "prompt", "cached"] as const;

/** Histograms hold a ratio in millionths. */
export const RATIO_SCALE = 1e6;

export interface Metric {
  /** In the report. Histograms hold times in nanoseconds. */
  readonly unit: "seconds" | "tokens" | "bytes" | "count" | "ratio";
  /** In the tables that show it, and where a narrow table needs a shorter one. */
  readonly title?: string;
  readonly short?: string;
  /** An API that generates nothing has neither. */
  readonly needs?: "streaming" | "output";
  /** No threshold may name it: a detail of the requests, or the agents' own health. */
  readonly internal?: "detail" | "health";
  /** Goodput may limit it. This describes the limit. */
  readonly goal?: string;
  /** It is of media, so that other runs' reports leave it out. This is its title. */
  readonly media?: string;
  /** It is of sessions, so that other runs' reports leave it out. */
  readonly ofSessions?: true;
  /** It has no distribution. */
  readonly goalOnly?: true;
  /** Milliseconds, or NaN where not measured. Absent if it is not one time for each success. */
  readonly of?: (request: Timing) => number;
}

function per(ms: number, count: number): number {
  return count > 0 ? ms / count : NaN;
}

/** In the report's order. */
export const METRICS = {
  ttft: {
    title: "Time to first token",
    short: "TTFT",
    unit: "seconds",
    needs: "streaming",
    goal: "The limit on the time to the first token.",
    of: (it: Timing): number => it.firstTokenAt - it.startedAt,
  },
  time_to_answer: {
    title: "Time to answer",
    unit: "seconds",
    needs: "streaming",
    of: (it: Timing): number => it.firstAnswerAt - it.startedAt,
  },
  chunk_gap: { title: "Chunk gap", unit: "seconds", needs: "streaming" },
  tpot: {
    title: "Time per output token",
    short: "TPOT",
    unit: "seconds",
    needs: "streaming",
    goal: "The limit on the time for each output token after the first.",
    of: (it: Timing): number => per(it.decodeMs, it.decodeTokens),
  },
  itl: {
    unit: "seconds",
    needs: "streaming",
    goal: "The limit on the mean time between tokens.",
    goalOnly: true,
    of: (it: Timing): number => per(it.decodeMs, Math.max(it.decodeTokens, it.decodeGaps)),
  },
  ntpot: {
    unit: "seconds",
    needs: "output",
    goal: "The limit on the request latency divided by the output tokens.",
    of: (it: Timing): number =>
      it.interleaved ? NaN : per(it.endedAt - it.startedAt, it.outputTokens),
  },
  request_latency: {
    title: "Request latency",
    unit: "seconds",
    goal: "The limit on the time for the whole request.",
    of: (it: Timing): number => it.endedAt - it.startedAt,
  },
  schedule_delay: { title: "Schedule delay", unit: "seconds" },
  ttft_from_due: {
    unit: "seconds",
    needs: "streaming",
    of: (it: Timing): number => it.firstTokenAt - it.dueAt,
  },
  request_latency_from_due: {
    title: "Latency from due time",
    short: "Latency from due",
    unit: "seconds",
    of: (it: Timing): number => it.endedAt - it.dueAt,
  },
  /** From a session's start to its last reply's end, for those that succeeded. */
  session_duration: { unit: "seconds", ofSessions: true },
  /** How long sessions had lasted when their stage's time ended them. */
  cut_session_age: { unit: "seconds", internal: "health", ofSessions: true },
  /** The same as `session_duration`, with the failed ones. The rest are of every session that ended. */
  completed_session_duration: { unit: "seconds", internal: "detail", ofSessions: true },
  session_calls: { unit: "count", internal: "detail", ofSessions: true },
  session_calls_succeeded: { unit: "count", internal: "detail", ofSessions: true },
  session_calls_cancelled: { unit: "count", internal: "detail", ofSessions: true },
  session_input_tokens: { unit: "tokens", internal: "detail", ofSessions: true },
  session_output_tokens: { unit: "tokens", internal: "detail", ofSessions: true },
  session_cached_tokens: { unit: "tokens", internal: "detail", ofSessions: true },
  session_hit_rate: { unit: "ratio", internal: "detail", ofSessions: true },
  connect_time: { unit: "seconds" },
  tls_time: { unit: "seconds" },
  failed_latency: { unit: "seconds", internal: "detail" },
  /** Schedule delay without the waits at a cap: the part that is the agent's own doing. */
  send_lag: { unit: "seconds", internal: "health" },
  event_loop_lag: { unit: "seconds", internal: "health" },
  input_tokens: { title: "Input tokens", unit: "tokens" },
  output_tokens: { title: "Output tokens", unit: "tokens", needs: "output" },
  request_bytes: { unit: "bytes", internal: "detail" },
  failed_input_tokens: { unit: "tokens", internal: "detail" },
  image_count: { unit: "count", internal: "detail", media: "Images in a request that has any" },
  image_pixels: { unit: "count", internal: "detail", media: "Pixels in an image" },
  image_bytes: { unit: "bytes", internal: "detail", media: "Bytes in an image" },
  image_aspect_ratio: {
    unit: "ratio",
    internal: "detail",
    media: "An image's width over its height",
  },
  video_count: { unit: "count", internal: "detail", media: "Videos in a request that has any" },
  video_frames: { unit: "count", internal: "detail", media: "Frames in a video" },
  video_pixels: { unit: "count", internal: "detail", media: "Pixels in a frame" },
  video_bytes: { unit: "bytes", internal: "detail", media: "Bytes in a video" },
  video_aspect_ratio: {
    unit: "ratio",
    internal: "detail",
    media: "A video's width over its height",
  },
  audio_count: {
    unit: "count",
    internal: "detail",
    media: "Audio clips in a request that has any",
  },
  audio_seconds: { unit: "seconds", internal: "detail", media: "Seconds in a clip" },
  audio_bytes: { unit: "bytes", internal: "detail", media: "Bytes in a clip" },
} as const satisfies Record<string, Metric>;

type Name = keyof typeof METRICS;
type NameWith<Trait extends keyof Metric> = {
  [Each in Name]: Trait extends keyof typeof METRICS[Each] ? Each : never;
}[Name];

export type DistributionName = Exclude<Name, NameWith<"goalOnly">>;
export type GoodputKey = NameWith<"goal">;

/** 1 / TPOT. No agent records it: the coordinator derives it from TPOT's histogram. */
export const USER_SPEED = "tokens_per_sec_per_user";

export function metricNamed(name: string): Metric | undefined {
  if (name === USER_SPEED) return { unit: "tokens", needs: "streaming" };
  return Object.hasOwn(METRICS, name) ? METRICS[name as Name] : undefined;
}

export function isTime(name: string): boolean {
  return metricNamed(name)?.unit === "seconds";
}

function namesWhere<Found extends Name>(holds: (metric: Metric) => unknown): readonly Found[] {
  return (Object.keys(METRICS) as Found[]).filter((name) => holds(METRICS[name]));
}

export const DISTRIBUTIONS = namesWhere<DistributionName>((it) => !it.goalOnly);
export const MEDIA_METRICS = namesWhere<NameWith<"media">>((it) => it.media);
export const SESSION_METRICS = namesWhere<NameWith<"ofSessions">>((it) => it.ofSessions);
/** Those that every report has. */
export const USUAL_DISTRIBUTIONS = namesWhere<
  Exclude<DistributionName, NameWith<"media" | "ofSessions">>
>((it) => !it.goalOnly && !it.media && !it.ofSessions);
export const GOODPUT_KEYS = namesWhere<GoodputKey>((it) => it.goal);
export const THRESHOLD_DISTRIBUTIONS = namesWhere<DistributionName>((it) =>
  !it.goalOnly && !it.internal
);
/** The distributions to which each success adds one time. */
export const REQUEST_TIMES = namesWhere<DistributionName & NameWith<"of">>((it) =>
  !it.goalOnly && it.of
);
/** The distributions that tables show. */
export const TITLED = namesWhere<DistributionName & NameWith<"title">>((it) => it.title);
