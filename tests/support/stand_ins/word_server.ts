// A server in vLLM's shape whose tokens are words, so that expected lengths are plain arithmetic.
import { serveLocally } from "./http_server.ts";

/** One token of a reply: answer text, reasoning, an event without text, or no event at all. */
export type TokenKind = "answer" | "reasoning" | "empty" | "hidden";

export interface WordRequest {
  model: string;
  prompt?: string;
  messages?: { role: string; content: string }[];
  max_tokens: number;
  stream?: boolean;
  [field: string]: unknown;
}

interface WordServerOptions {
  model?: string;
  root?: string;
  tokenKind?(at: number): TokenKind;
  /** Tokens that a completion is billed on top of what `/tokenize` counts. */
  surcharge?(request: WordRequest): number;
  /** Answers in place of `/tokenize`, unless it gives null. */
  refuseTokenize?(): Response | null;
}

export function textsOf({ prompt, messages }: WordRequest): string[] {
  return messages?.map(({ content }) => content) ?? [prompt!];
}

function wordsOf(request: WordRequest): string[] {
  return textsOf(request).flatMap((text) => text.match(/\S+/g) ?? []);
}

function choiceOf(chat: boolean, key: string, answer: string, reasoning: string) {
  const said = { content: answer, ...(reasoning && { reasoning_content: reasoning }) };
  return { index: 0, ...(chat ? { [key]: said } : { text: answer }) };
}

function replyTo(request: WordRequest, kinds: TokenKind[], prompt_tokens: number): Response {
  const chat = request.messages !== undefined;
  const usage = { prompt_tokens, completion_tokens: kinds.length };
  const choice = (key: string, tokens: TokenKind[]) => {
    const count = (kind: TokenKind) => tokens.filter((it) => it === kind).length;
    return choiceOf(chat, key, " yes".repeat(count("answer")), " hm".repeat(count("reasoning")));
  };
  if (!request.stream) {
    const choices = [{ ...choice("message", kinds), finish_reason: "length" }];
    return Response.json({ choices, usage });
  }
  const events = [
    ...kinds.filter((kind) => kind !== "hidden").map((it) => ({
      choices: [choice("delta", [it])],
    })),
    { choices: [{ ...choice("delta", []), finish_reason: "length" }] },
    { choices: [], usage },
  ].map((event) => `data: ${JSON.stringify(event)}\n\n`);
  return new Response(`${events.join("")}data: [DONE]\n\n`, {
    headers: { "content-type": "text/event-stream" },
  });
}

export function startWordServer(options: WordServerOptions = {}) {
  const { model = "words", root, tokenKind = () => "answer", surcharge = () => 0 } = options;
  /** Completions for more than one token: the load, without the probes. */
  const load: (WordRequest & { billed: number })[] = [];
  const probes: WordRequest[] = [];
  async function handle(http: Request): Promise<Response> {
    const { pathname } = new URL(http.url);
    if (pathname === "/v1/models") {
      return Response.json({ data: [{ id: model, root, owned_by: "vllm", max_model_len: 4096 }] });
    }
    if (http.method !== "POST") return new Response("Not Found", { status: 404 });
    const request: WordRequest = await http.json();
    const words = wordsOf(request);
    if (pathname === "/tokenize") {
      return options.refuseTokenize?.() ?? Response.json({ tokens: words.map(() => 1) });
    }
    const billed = words.length + surcharge(request);
    if (request.max_tokens > 1) load.push({ ...request, billed });
    else probes.push(request);
    const kinds = Array.from({ length: request.max_tokens }, (_, at) => tokenKind(at));
    return replyTo(request, kinds, billed);
  }
  const server = serveLocally(handle);
  return {
    url: server.url,
    load,
    probes,
    billed: () => load.map(({ billed }) => billed),
    [Symbol.asyncDispose]: () => server.shutdown(),
  };
}
