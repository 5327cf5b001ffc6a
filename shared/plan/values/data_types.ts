/** The values of `data.type` whose prompts are one generated text, of a length that the plan gives. */
export const SINGLE_TEXT_TYPES: readonly string[] = ["mock", "random", "synthetic"];

/** Those whose prompts can take `data.multimodal`. */
export const MULTIMODAL_TYPES: readonly string[] = [...SINGLE_TEXT_TYPES, "shared_prefix"];
