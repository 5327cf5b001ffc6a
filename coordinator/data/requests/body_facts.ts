// What measuring must know of a body: how much it asks for, and roughly how long it is.
import type { Recorded } from "../../../shared/content/recorded.ts";
import type { Fields } from "../../../shared/content/request.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { type ApiType, generates } from "../../../shared/plan/values/apis.ts";
import { LIMITS } from "../../../shared/plan/values/fields.ts";

/** Names of the output limit. If a body has several, servers obey the earliest in this list. */
const LIMIT_NAMES = ["n_predict", "max_completion_tokens", "max_output_tokens", "max_tokens"];
const PROMPT_NAMES = "system instructions tools messages prompt input query documents".split(" ");
/** Media and ids, whose length says nothing of their tokens. */
const NOT_TEXT = new Set(
  "image_url video_url audio_url input_audio source file file_data signature encrypted_content type"
    .split(" "),
);
const CHARACTERS_PER_TOKEN = 4;

function countOf(value: unknown): number | null {
  return Number.isSafeInteger(value) && (value as number) > 0 ? value as number : null;
}

/** Without recursion, since a body may be nested deeper than the stack. */
export function guessTokens(body: Fields): number {
  const pending = PROMPT_NAMES.map((name) => body[name]);
  let tokens = 0;
  while (pending.length > 0) {
    const value = pending.pop();
    if (typeof value === "string") tokens += value.length / CHARACTERS_PER_TOKEN;
    else if (typeof value === "number") tokens++;
    else if (Array.isArray(value)) value.forEach((item) => pending.push(item));
    else if (typeof value === "object" && value !== null) {
      for (const key in value) if (!NOT_TEXT.has(key)) pending.push((value as Fields)[key]);
    }
  }
  return Math.ceil(tokens);
}

/** A list of token ids is one input. */
function inputsIn(value: unknown): number {
  return Array.isArray(value) && typeof value[0] !== "number" ? Math.max(1, value.length) : 1;
}

function partsOf(body: Fields, api: ApiType): number {
  if (!generates({ type: api })) return inputsIn(body.input ?? body.documents ?? body.texts);
  return (countOf(body.n) ?? 1) * (api === "completion" ? inputsIn(body.prompt) : 1);
}

export function withPlanFields(body: Fields, { extra_body, omit_fields }: Plan["server"]): Fields {
  const { model: _model, ...extras } = extra_body;
  const sent = { ...body, ...extras };
  for (const name of omit_fields) delete sent[name];
  return sent;
}

/** `body` has the plan's fields. */
export function bodyFacts(body: Fields, api: ApiType): Pick<Recorded, "limit" | "parts"> {
  const limit = countOf(LIMIT_NAMES.map((name) => body[name]).find((it) => (it ?? null) !== null));
  const parts = Math.min(LIMITS.tokens, partsOf(body, api));
  return { limit: limit && Math.min(limit, LIMITS.tokens), parts };
}
