// A server's `usage` is believed unless the request or the reply itself shows that it cannot be true.
import { type Arrivals, Weight } from "../api/arrivals.ts";
import type { Reply } from "../api/target.ts";
import type { Prompt, PromptSource } from "../prompts/prompt_source.ts";

/** What a template, a gateway's system prompt or a linked image may add to a prompt. */
const ADDED_PROMPT_TOKENS = 16_384;
/** Servers cut long prompts, but not to under this many tokens, and this share of them. */
const SHORTEST_CUT = { tokens: 8, share: 1 / 16 } as const;
/** Parsers send an event or two of their own, and some servers bill an end-of-text token. */
const SLACK_TOKENS = 2;
/**
 * More bytes for each token than `usual` is checked further. No vocabulary has a token longer than
 * `most`.
 */
const BYTES_PER_TOKEN = { usual: 12, most: 256 } as const;
/** Another tokenizer may need this many times the tokens for the same text. */
const TOKENIZER_SPREAD = 1.5;
/** No server makes tokens faster for one request, though a cache may return a reply in no time. */
const MOST_TOKENS = { perMs: 10, atOnce: 8192 } as const;

/** `usage.prompt_tokens`, or null if there is none to believe. */
export function believedPromptTokens(prompt: Prompt, reply: Reply): number | null {
  const tokens = reply.promptTokens;
  if (tokens === null || tokens > 2 * reply.requestBytes + ADDED_PROMPT_TOKENS) return null;
  const tooFew = tokens < SHORTEST_CUT.tokens && tokens < prompt.inputTokens * SHORTEST_CUT.share;
  return tooFew || tokens < 0 ? null : tokens;
}

function wordsIn(arrivals: Arrivals): number {
  return arrivals.allText().trim().split(/\s+/).length;
}

/** The output tokens of one success. One object serves them all. */
export class OutputCount {
  tokens = 0;
  /** Those of them that the server calls reasoning. */
  reasoning = 0;
  /** Who counted. Without a `usage` to believe, it is the tokenizer, or else a chunk is a token. */
  by: "server" | "agent" | "chunks" = "server";
  /** The server gave a count that cannot be true. */
  disbelieved = false;

  readonly #countText: PromptSource["countOutput"];
  readonly #weight = new Weight();

  constructor(countText: PromptSource["countOutput"]) {
    this.#countText = countText;
  }

  /** For a reply that has no output. */
  clear(): void {
    this.tokens = this.reasoning = 0;
  }

  /** `limit` is the most that the request allowed. */
  read(reply: Reply, limit: number): void {
    const billed = reply.outputTokens;
    const reasoning = reply.reasoningTokens ?? 0;
    const believed = billed !== null && billed > 0 && !this.#tooFew(reply, billed, limit) &&
      !this.#tooMany(reply, billed, limit);
    const fits = believed && reasoning >= 0 && reasoning <= billed;
    this.disbelieved = billed !== null && !fits;
    this.reasoning = fits ? reasoning : 0;
    if (believed) {
      this.tokens = billed;
      this.by = "server";
      return;
    }
    const counted = this.#countText(reply.arrivals.allText());
    // Tokens that were generated apart may merge when their text is tokenized again.
    this.tokens = Math.max(counted ?? 0, reply.chunks);
    this.by = counted === null ? "chunks" : "agent";
  }

  /** A count that is not the server's is rough, so it must be well off. */
  isShorterThan(asked: number): boolean {
    if (this.by === "server") return this.tokens < asked;
    return this.by === "agent" && this.tokens * TOKENIZER_SPREAD < asked;
  }

  isLongerThan(asked: number, { chunks }: Reply): boolean {
    const sure = this.by === "server" ? this.tokens : Math.max(chunks, this.tokens / 2);
    return sure > asked + SLACK_TOKENS;
  }

  /** Each event with text takes a token, and so does nearly each word. */
  #tooFew({ arrivals, chunks }: Reply, billed: number, limit: number): boolean {
    if (chunks > billed * 1.1 + SLACK_TOKENS) {
      // Unless a gateway has cut the text finer than its tokens, which the tokenizer would confirm.
      // Without one, the limit may: the count is what was asked, and the text is no longer than that.
      const counted = this.#countText(arrivals.allText());
      if (counted !== null) return Math.abs(counted - billed) > billed * 0.1;
      return billed !== limit || arrivals.textBytes > billed * BYTES_PER_TOKEN.usual ||
        wordsIn(arrivals) > billed;
    }
    if (arrivals.textBytes <= billed * BYTES_PER_TOKEN.usual) return false;
    if (arrivals.textBytes > billed * BYTES_PER_TOKEN.most) return true;
    return wordsIn(arrivals) > 2 * billed + SLACK_TOKENS;
  }

  /** A count above the limit, or above what there was time for, needs a reply that is as long. */
  #tooMany(reply: Reply, billed: number, asked: number): boolean {
    const { arrivals, chunks, startedAt, endedAt } = reply;
    const inTime = (endedAt - startedAt) * MOST_TOKENS.perMs;
    const limit = Math.min(asked, MOST_TOKENS.atOnce + inTime);
    if (billed <= limit + SLACK_TOKENS) return false;
    // Some APIs do not hold reasoning to the limit, nor show it; it still takes time.
    const reasoning = Math.min(reply.reasoningTokens ?? 0, inTime);
    const rest = billed - Math.max(reasoning, 0) - SLACK_TOKENS;
    if (rest <= Math.max(limit, arrivals.count)) return false;
    const counted = this.#countText(arrivals.allText());
    arrivals.weigh(0, arrivals.count, this.#weight);
    const byLooks = chunks > 0 ? this.#weight.most : arrivals.textBytes;
    const inText = counted === null ? byLooks : Math.max(counted * TOKENIZER_SPREAD, chunks);
    return rest > inText + arrivals.count - chunks;
  }
}

/** The server's cached tokens, if it gave a count that can be true of a prompt of `counted` tokens. */
export function believedCachedTokens(
  counted: number | null,
  { cachedTokens }: Reply,
): number | null {
  if (counted === null || cachedTokens === null) return null;
  return cachedTokens >= 0 && cachedTokens <= counted ? cachedTokens : null;
}
