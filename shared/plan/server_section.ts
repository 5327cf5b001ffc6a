import { z } from "zod";
import { API_TYPES } from "./values/apis.ts";
import {
  baseUrl,
  concurrency,
  headerName,
  headerValue,
  inputPath,
  jsonMap,
  list,
  plainText,
  quotedName,
  seconds,
  secret,
  section,
  serverSecret,
  tokenCount,
  tokenizerPath,
  withoutNulls,
} from "./values/fields.ts";
import { marked } from "./values/marks.ts";

const customHeaderName = headerName.refine(
  (name: string): boolean => !/^(content-length|transfer-encoding)$/i.test(name),
  "is worked out for each request: remove it",
);

export const apiSection = section({
  type: z.enum(API_TYPES).default("completion")
    .describe(
      "The API to send to. A `base_url` that ends in an API's endpoint can imply it, as can the `url` in a batch file.",
    ),
  streaming: z.boolean().default(true).describe("Stream replies. TTFT and TPOT need it."),
  headers: marked("headers", z.preprocess(withoutNulls, z.record(customHeaderName, headerValue)))
    .optional()
    .describe("Headers for every request. Their values are treated as secrets."),
  slo_unit: z.enum(["s", "ms", "us"]).default("ms").describe("The unit of the SLO headers."),
  slo_tpot_header: headerName.optional()
    .describe("The entry of `headers` that holds a TPOT goal. Default `x-slo-tpot-UNIT`."),
  slo_ttft_header: headerName.optional()
    .describe("The entry of `headers` that holds a TTFT goal. Default `x-slo-ttft-UNIT`."),
  response_format: section({
    type: z.enum(["json_schema", "json_object"]).default("json_schema")
      .describe("Output that follows a schema, or any JSON."),
    name: plainText.default("structured_output").describe("The schema's name."),
    json_schema: marked("plain", jsonMap).optional().describe("The schema, sent as written."),
  }).optional().describe("Ask for structured output."),
  session_id_header_key: headerName.optional()
    .describe("A header that carries the conversation's id."),
  session_token_header_key: headerName.optional()
    .describe("A reply header to send back on the conversation's later turns."),
  request_id_header: headerName.optional()
    .describe(
      "A header in which each request sends a unique id. If it is `traceparent`, the id " +
        "has the W3C format.",
    ),
});

/** In lower case: the name of the entry of `api.headers` that holds a goal, if one does. */
export function sloHeaderName(api: z.output<typeof apiSection>, goal: "ttft" | "tpot"): string {
  return (api[`slo_${goal}_header`] ?? `x-slo-${goal}-${api.slo_unit}`).toLowerCase();
}

export const DIALECTS = [
  "vllm",
  "sglang",
  "tgi",
  "llamacpp",
  "ollama",
  "trtllm",
  "dynamo",
  "openai",
] as const;

export const serverSection = section({
  type: z.enum(["auto", ...DIALECTS, "mock"])
    .default("auto").describe(
      "The kind of server. `auto` detects it, and `mock` starts the simulator for the run.",
    ),
  base_url: baseUrl.optional().describe(
    "The server's address. It may end in `/v1` or a standard endpoint such as " +
      "`/v1/completions`. Any other endpoint, or one with a query, is used as typed. " +
      "Required, unless the type is `mock` or every region has its own.",
  ),
  model_name: quotedName.optional().describe("The model. Default: the first in `/v1/models`."),
  ignore_eos: z.boolean().default(true)
    .describe("Ask the server to generate the whole output length."),
  api_key: serverSecret.optional().describe("The API key, sent with every request."),
  api_key_header: customHeaderName.optional().describe(
    "The header that carries the key. Default: `Authorization`, as a bearer token, with `api-key` for Azure and `x-api-key` for Messages.",
  ),
  output_limit_field: z.enum(["auto", "max_tokens", "max_completion_tokens"]).default("auto")
    .describe(
      "The request field that limits the reply's length. `auto` uses the one that the " +
        "server obeys.",
    ),
  omit_fields: list(plainText).default(() => [])
    .describe("Fields to leave out of every request body, such as `stream_options`."),
  wait_seconds: seconds.default(0).describe("Seconds to wait for the server to start answering."),
  ca_path: inputPath.optional().describe(
    "Certificates (PEM) to trust besides the public ones: the server's own, or its authority's. Default: `SSL_CERT_FILE`.",
  ),
  verify_tls: z.boolean().default(true)
    .describe("Check the server's certificate. `--insecure` sets it to false."),
  cert_path: inputPath.optional().describe("A client certificate (PEM)."),
  key_path: inputPath.optional().describe("The client certificate's private key (PEM)."),
  max_model_len: tokenCount.optional()
    .describe("The context limit. If the server advertises a smaller one, that applies."),
  extra_body: marked("body", jsonMap).default(() => ({})).describe(
    "Fields added to every request body.",
  ),
  mock: section({
    ttft: seconds.optional().describe("Seconds to the first token."),
    token_gap: seconds.optional().describe("Seconds between tokens."),
    capacity: concurrency.optional().describe("Requests served at once; the rest queue."),
    max_model_len: tokenCount.optional().describe("The simulator's context limit."),
  }).optional().describe("Settings of the simulator that `type: mock` starts."),
});

export const tokenizerSection = section({
  pretrained_model_name_or_path: tokenizerPath.optional()
    .describe(
      "A Hugging Face model, a folder or a `tokenizer.json`. Default: the served model's " +
        "tokenizer, if the run needs one and can find it.",
    ),
  revision: plainText.default("main").describe("The branch, tag or commit on the Hub."),
  token: secret.optional().describe("A Hugging Face token. Default: `HF_TOKEN`."),
  align: z.enum(["auto", "always", "off"]).default("auto")
    .describe(
      "Which prompts to check against the server's `/tokenize`. `auto` starts with a " +
        "sample, `always` checks every prompt, and `off` checks none.",
    ),
  trust_remote_code: z.boolean().optional().describe("No effect: a model's code is never run."),
});
