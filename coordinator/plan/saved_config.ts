// What makes a run's config.yaml more than a plan. What the run found is kept in comments, so that
// the file stays a plain plan for any program that reads it.
import { z } from "zod";
import { fileError } from "../io/files.ts";
import { inputFileSchema } from "../io/input_files.ts";
import type { Draft } from "./draft.ts";

const FOUND = "# found: ";
const PREFACE =
  "# A run of this file warns if it finds other files or models than the saved run did:";
/** Every saved plan spells these out, and people do not. */
const SPELT_OUT = ["load.base_seed", "fleet.lease_seconds", "report.request_lifecycle.percentiles"];

const foundSchema = z.object({
  workload: z.string().optional(),
  models: z.array(z.string()),
  /** Each is a kind of server, with its version if it tells it. */
  servers: z.array(z.string()),
  tokenizer: z.object({ source: z.string(), revision: z.string().nullable(), sha256: z.string() })
    .nullable(),
  input_files: z.array(inputFileSchema).optional(),
});
/** What one workload was run with, beyond what its plan says. */
export type Found = z.infer<typeof foundSchema>;

export interface Saved {
  readonly found?: readonly Found[];
  /** Its files that are now in another place. */
  readonly moved?: readonly (readonly [from: string, to: string])[];
}

export function foundComments(found: readonly Found[]): string {
  return [PREFACE, ...found.map((one) => FOUND + JSON.stringify(one)), ""].join("\n");
}

export function readFound(file: string, text: string): Found[] {
  return text.split("\n").flatMap((line, at) => {
    // A person's own comment may begin with the same word.
    if (!line.startsWith(`${FOUND}{"`)) return [];
    try {
      return foundSchema.parse(JSON.parse(line.slice(FOUND.length)));
    } catch {
      throw fileError(file, at + 1, "this record of the saved run is damaged. Remove the line.");
    }
  });
}

export function isSavedConfig(draft: Draft): boolean {
  return SPELT_OUT.every((key) => draft.get(key) !== undefined);
}

/** It spells out every key, the unset ones as null. People may write these two, or one null. */
export function isSavedByInferencePerf(draft: Draft): boolean {
  const keys = ["report.session_lifecycle", "load.worker_max_tcp_connections"];
  return keys.every((key) => draft.get(key) !== undefined) &&
    ["api", "data"].every((section) => Object.values(draft.get(section) ?? {}).includes(null));
}
