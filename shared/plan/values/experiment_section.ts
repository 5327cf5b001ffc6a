import { z } from "zod";
import { jsonMap, section } from "./fields.ts";
import { marked } from "./marks.ts";

export const MAX_RUNS = 2000;

/** Until a value stands at its own key, it may be a secret. */
const anyKeys = marked("secret", jsonMap);

/** It is expanded into ordinary plans before any is checked, so no checked plan holds it. */
export const experimentSection = section({
  repeats: z.int().min(1).max(MAX_RUNS).default(1)
    .describe("How many times to run each configuration. A confidence interval needs at least 2."),
  matrix: anyKeys.optional().describe(
    "A list of values for each dotted key, as in `{data.input_distribution: [1000, " +
      "8000]}`. Every combination is run.",
  ),
  variants: anyKeys.optional().describe(
    'Named sets of changes to the plan, as in `{b: {server.base_url: "http://b:8000"}}`. ' +
      "Each is run with every combination of the matrix.",
  ),
});
