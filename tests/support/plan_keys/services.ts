import pLimit from "p-limit";
import { COMMON_WORDS } from "../../../agent/prompts/words.ts";
import { pause } from "../../../shared/clock.ts";
import { wekaTraces } from "../block_traces.ts";

// What answers `fetch` in a trial: a slow vLLM that counts words as tokens, a Hub, and side services
// that agree to anything. No socket is behind any of these addresses.

export const SERVER = "https://127.0.0.1:8001";
export const SIDE = "http://localhost:8002";
export const CONTEXT_LIMIT = 200;

export const TOKENIZER_FILES: Record<string, string> = {
  "tokenizer.json": JSON.stringify({
    added_tokens: [],
    normalizer: null,
    pre_tokenizer: { type: "WhitespaceSplit" },
    post_processor: null,
    decoder: { type: "WordPiece", prefix: "##" },
    model: {
      type: "WordPiece",
      unk_token: "[UNK]",
      vocab: Object.fromEntries(["[UNK]", ...COMMON_WORDS.slice(0, 64)].map((it, id) => [it, id])),
    },
  }),
  "tokenizer_config.json": JSON.stringify({
    chat_template: "{% for m in messages %}{{ m.role }} {{ m.content }} {% endfor %}assistant",
  }),
};

// deno-lint-ignore no-explicit-any
type Body = Record<string, any>;

/** Each image, clip or video is one word. */
function textOf(content: string | Body[]): string {
  return Array.isArray(content) ? content.map((it) => it.text ?? " item ").join("") : content;
}

export function promptOf({ prompt, messages, input, query, documents }: Body): string {
  const inputs = input ?? documents?.map((document: string) => `${document} ${query}`);
  return prompt ?? inputs?.join(" ") ??
    `${messages.map((it: Body) => `${it.role} ${textOf(it.content)}`).join(" ")} assistant`;
}

function tokensOf(body: Body) {
  return promptOf(body).match(/\S+/g)?.length ?? 0;
}

/** Two subsets with two splits each. Only which of them is asked for matters. */
const HUB_DATASET_FILES = ["default", "other"]
  .flatMap((subset) => ["train", "other"].map((split) => `${subset}/${split}.jsonl`));

function hubFile(path: string) {
  const name = path.split("/").at(-1)!;
  const text = name === "traces.jsonl" ? JSON.stringify(wekaTraces(1)) : TOKENIZER_FILES[name];
  const headers = { "x-repo-commit": "c".repeat(40), etag: `"${text?.length}"` };
  return text
    ? new Response(text, { headers })
    : new Response("", { status: 404, headers: { ...headers, "x-error-code": "EntryNotFound" } });
}

function inParts(parts: string[], gapMs: number, init: ResponseInit) {
  const stream = new ReadableStream({
    type: "bytes",
    async start(controller) {
      for (const [at, part] of parts.entries()) {
        if (at > 0) await pause(gapMs);
        controller.enqueue(new TextEncoder().encode(part));
      }
      controller.close();
      controller.byobRequest?.respond(0);
    },
  });
  return new Response(stream, init);
}

export class Services {
  readonly #slots = pLimit(2);
  #loadRequests = 0;

  /** Every fourth request of the load fails, each with words of its own. */
  async complete(body: Body, isLoad: boolean, slowMs = 0): Promise<Response> {
    const number = isLoad ? ++this.#loadRequests : 1;
    if (number % 4 === 0) {
      return inParts([JSON.stringify({ error: `Fault ${number}` })], 0, {
        status: 500,
        headers: { "retry-after": "1" },
      });
    }
    if (isLoad) await this.#slots(() => pause(200 + slowMs));
    const inputs: string[] | undefined = body.input ?? body.documents;
    const tokens = body.max_tokens ?? body.max_completion_tokens;
    const usage = { prompt_tokens: tokensOf(body), completion_tokens: tokens };
    function reply(words: number, isLast: boolean) {
      const content = " the".repeat(words);
      // A forced call is cut short, so its arguments are no JSON.
      const called = {
        id: "live",
        function: { name: body.tool_choice?.function?.name, arguments: "{" },
      };
      const calls = called.function.name && isLast && { tool_calls: [called] };
      const text = body.messages
        ? { [body.stream ? "delta" : "message"]: { content, ...calls } }
        : { text: content };
      const choices = [{ index: 0, ...text, finish_reason: isLast ? "length" : null }];
      return JSON.stringify({ choices, ...isLast && { usage } });
    }
    const data = inputs?.map((_, index) => ({ index, embedding: [1], relevance_score: 1 }));
    const parts = body.stream
      ? [`data: ${reply(1, false)}\n\n`, `data: ${reply(tokens - 1, true)}\n\ndata: [DONE]\n\n`]
      : [data ? JSON.stringify({ data, usage }) : reply(tokens, true)];
    const type = body.stream ? "text/event-stream" : "application/json";
    const headers = { "content-type": type, "x-session-token": `token-${number}` };
    return inParts(parts, 10 * (tokens ?? 0), { headers });
  }

  answer({ pathname }: URL, text: string): Response {
    if (pathname.endsWith("/v1/models")) {
      const entry = (id: string) => ({ id, owned_by: "vllm", max_model_len: CONTEXT_LIMIT });
      return Response.json({ data: ["org/first", "org/second", "a", "b", "c"].map(entry) });
    }
    if (pathname === "/tokenize") {
      const count = tokensOf(JSON.parse(text));
      return Response.json({ count, tokens: Array(count).fill(1) });
    }
    if (pathname.startsWith("/api/datasets/") && pathname.includes("/revision/")) {
      const siblings = HUB_DATASET_FILES.map((rfilename) => ({ rfilename }));
      return Response.json({ sha: "c".repeat(40), siblings });
    }
    if (pathname.includes("/resolve/")) return hubFile(pathname);
    if (pathname.endsWith("/metrics")) {
      return new Response(`vllm:request_success_total ${this.#loadRequests}\n`);
    }
    if (pathname.endsWith("/api/v1/query")) return Response.json({ data: query(text) });
    if (pathname === "/token") return Response.json({ access_token: "granted", expires_in: 3600 });
    return Response.json({});
  }
}

/** A Prometheus in which one counter follows the clock. */
function query(form: string) {
  const asked = new URLSearchParams(form);
  if (asked.get("query") === "time()") {
    return { resultType: "scalar", result: [Date.now() / 1000, String(Date.now() / 1000)] };
  }
  const time = Number(asked.get("time"));
  const metric = { __name__: "vllm:request_success_total" };
  return { resultType: "matrix", result: [{ metric, values: [[time, String(time % 1000)]] }] };
}
