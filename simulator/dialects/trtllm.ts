import type { Engine } from "../core/engine.ts";
import { Refusal } from "../core/refusal.ts";
import {
  type Admission,
  type Candidate,
  type Dialect,
  modelList,
  pythonError,
  statedLimit,
} from "./dialect.ts";
import { unknownField } from "./openai.ts";

const OWN_FIELDS = "ignore_eos min_tokens top_k min_p repetition_penalty stop_token_ids " +
  "add_special_tokens skip_special_tokens response_format";

/** It serves one model under any name, and lowers the output limit to fit. */
function admit(candidate: Candidate, { settings }: Engine): Admission {
  const unknown = unknownField(candidate, OWN_FIELDS.split(" "));
  if (unknown) {
    throw new Refusal(400, `[{'type': 'extra_forbidden', 'loc': ('body', '${unknown}')}]`);
  }
  const room = settings.maxModelLen - candidate.prompt.ids.length;
  if (room > 0) return { room };
  throw new Refusal(400, `The prompt is longer than max_seq_len (${settings.maxModelLen}).`);
}

export const trtllm: Dialect = {
  get: {
    "/v1/models": ({ settings }) =>
      modelList([settings.model], () => ({ owned_by: "tensorrt_llm" })),
  },
  // It has no key of its own: this is a proxy in front of it.
  guards: () => true,
  unauthorizedBody: { error: "unauthorized" },
  takesTokenIds: true,
  honours: ["ignore_eos", "min_tokens", "add_special_tokens"],
  maxTokens: statedLimit,
  admit,
  errorBody: (refusal) => ({ object: "error", ...pythonError(refusal) }),
  // The stream just ends.
  errorEvents: () => "",
  stream: {
    role: { content: null },
    reasoningField: "reasoning_content",
    finishAlone: { chat: false, completions: false },
    continuousUsage: true,
  },
  cachedTokens: "never",
};
