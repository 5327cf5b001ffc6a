import { z } from "zod";
import { requestCount, seconds, section } from "../values/fields.ts";
import { checkTraceKeys, COMMON_TRACE_KEYS } from "./common_keys.ts";

export const wekaSection = section({
  ...COMMON_TRACE_KEYS,
  trace_idle_gap_cap_seconds: seconds.default(60)
    .describe("The longest pause in seconds. The lower of this and `max_wait_ms` applies."),
  ignore_trace_delays: z.boolean().default(false).describe("Send each request without a pause."),
  use_think_time_only: z.boolean().default(false)
    .describe("Take pauses from `think_time`, and not from the requests' times."),
  default_block_size: z.int().positive().max(1_000_000).default(64)
    .describe("The tokens in a block, for a trace without `block_size`."),
  num_dataset_entries: requestCount.default(100)
    .describe("The most traces to take from `hf_dataset_path`."),
  datagen_workers: z.int().positive().optional().describe(
    "No effect: accepted so that inference-perf's configs load.",
  ),
}).superRefine(checkTraceKeys);

export type WekaKeys = z.output<typeof wekaSection>;
