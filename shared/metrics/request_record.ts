import { z } from "zod";
import { type MediaFacts, mediaFactsSchema, type MediaKind, pixelsOf } from "../content/media.ts";
import { REQUEST_TIMES } from "./catalog.ts";
import { identitySchema } from "./exemplars.ts";

export const requestRecordSchema = z.object({
  stage: z.int(),
  index: z.int(),
  outcome: z.enum(["succeeded", "failed", "cancelled"]),
  /** It was cancelled because its user hung up; `output_tokens` is then what had surely come. */
  abandoned: z.boolean().optional(),
  new_connection: z.boolean().optional(),
  failed_over: z.boolean().optional(),
  /** Seconds that its user waited after it had failed. */
  back_off: z.number().optional(),
  /** Seconds since the run's first stage began. A closed loop has no due time. */
  due: z.number().nullable(),
  start: z.number(),
  end: z.number(),
  /** When each event that held a token came. */
  chunk_times: z.array(z.number()),
  /** Its metrics in seconds, as its histograms got them. */
  times: z.partialRecord(z.enum(REQUEST_TIMES), z.number()),
  interleaved: z.boolean(),
  /** The gaps between `chunk_times` are the server's, and entered `chunk_gap`. */
  has_gaps: z.boolean(),
  input_tokens: z.int(),
  cached_tokens: z.int().optional(),
  output_tokens: z.int().nullable(),
  /** The texts of an embeddings request, or the documents of a rerank. */
  inputs: z.int().optional(),
  media: z.array(mediaFactsSchema).readonly().optional(),
  adapter: z.string().nullable(),
  session: z.string().nullable(),
  turn: z.int().optional(),
  ...identitySchema.partial().shape,
  error: z.object({ label: z.string(), error_type: z.string(), error_msg: z.string() }).nullable(),
  request: z.string(),
  response: z.string(),
  chunks: z.array(z.string()),
  usage: z.unknown(),
});

/** One request in full, for the per-request files and for circuit breakers. */
export type RequestRecord = z.infer<typeof requestRecordSchema>;

function instanceOf(item: MediaFacts): Record<string, number | null> {
  const { kind, bytes, width, height, frames = null, seconds = null } = item;
  if (kind === "audio") return { bytes, seconds };
  const aspect_ratio = width && height ? width / height : null;
  return { pixels: pixelsOf(item) || null, bytes, aspect_ratio, ...kind === "video" && { frames } };
}

function mediaMetrics({ media = [] }: RequestRecord, kind: MediaKind): object | null {
  const instances = media.filter((item) => item.kind === kind).map(instanceOf);
  return instances.length === 0 ? null : { count: instances.length, instances };
}

/** inference-perf's `info` object, which its per-request file and its breakers both expose. */
export function inferencePerfInfo(record: RequestRecord): Record<string, unknown> {
  const response = {
    output_tokens: record.output_tokens,
    server_usage: record.usage ?? null,
    ...(record.chunk_times.length > 0 && {
      response_chunks: record.chunks,
      chunk_times: record.chunk_times,
      output_token_times: record.chunk_times,
    }),
  };
  return {
    request_metrics: {
      text: { input_tokens: record.input_tokens },
      image: mediaMetrics(record, "image"),
      video: mediaMetrics(record, "video"),
      audio: mediaMetrics(record, "audio"),
    },
    response_metrics: record.outcome === "succeeded" ? response : null,
    extra_info: {},
    lora_adapter: record.adapter,
    labels: {},
    input_tokens: record.input_tokens,
  };
}
