import { z } from "zod";
import { LIMITS, list, plainText, section } from "../values/fields.ts";
import { innerOf } from "../values/marks.ts";

const MAX_WORKLOADS = 100;

/** A section's keys without their defaults, so that it holds only what was written. */
function writtenKeysOf<Value>(whole: z.ZodType<Value>): z.ZodType<Partial<Value>> {
  const { shape } = innerOf(whole) as z.ZodObject<Record<string, z.ZodType>>;
  const keys = Object.entries(shape).map(([name, key]) => [
    name,
    key instanceof z.ZodDefault ? z.optional(key.unwrap()).describe(key.description ?? "") : key,
  ]);
  return section(Object.fromEntries(keys)) as z.ZodType<Partial<Value>>;
}

export interface WrittenWorkload<Server, Api, Tokenizer, Data, Goodput> {
  name: string;
  share: number;
  server?: Partial<Server> | undefined;
  api?: Partial<Api> | undefined;
  tokenizer?: Partial<Tokenizer> | undefined;
  /** With all that it takes from the top-level `data`. */
  data: Data;
  goodput?: Goodput | undefined;
}

/** The list of workloads, made of the sections that the top of a plan has. */
export function workloadsSection<Server, Api, Tokenizer, Data, Goodput>(sections: {
  server: z.ZodType<Server>;
  api: z.ZodType<Api>;
  tokenizer: z.ZodType<Tokenizer>;
  data: z.ZodType<Data>;
  goodput: z.ZodType<Goodput>;
}): z.ZodType<WrittenWorkload<Server, Api, Tokenizer, Data, Goodput>[]> {
  return list(section({
    name: plainText.max(64).regex(
      /^[\p{L}\p{N}][\p{L}\p{M}\p{N}_.-]*$/u,
      "must be a word that a threshold can name: use letters, digits, dots, dashes and underscores",
    ).describe("The workload's name in results and thresholds."),
    share: z.number().positive().max(LIMITS.share).default(1)
      .describe("Its part of the load, relative to the other workloads."),
    server: writtenKeysOf(sections.server).optional()
      .describe(
        "Any keys of `server`. A workload on another origin does not inherit the plan's " +
          "credentials.",
      ),
    api: writtenKeysOf(sections.api).optional().describe("Any keys of `api`."),
    tokenizer: writtenKeysOf(sections.tokenizer).optional().describe("Any keys of `tokenizer`."),
    data: sections.data.prefault({})
      .describe(
        "Any keys of `data`. A workload with another `type` inherits only the keys that " +
          "apply to that type.",
      ),
    goodput: sections.goodput.optional()
      .describe("Any keys of `report.goodput`: its own limits for a good request."),
  })).min(1).max(MAX_WORKLOADS);
}
