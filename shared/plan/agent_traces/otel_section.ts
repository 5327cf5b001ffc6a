import { z } from "zod";
import { section } from "../values/fields.ts";
import { checkTraceKeys, COMMON_TRACE_KEYS } from "./common_keys.ts";

export const otelSection = section({
  ...COMMON_TRACE_KEYS,
  disable_output_substitution: z.boolean().default(false)
    .describe("Send the recorded replies in later prompts, in place of the live ones."),
}).superRefine(checkTraceKeys);

export type OtelKeys = z.output<typeof otelSection>;
