import type { Recorded } from "../../shared/content/recorded.ts";
import type { Content, Fields, RequestOptions } from "../../shared/content/request.ts";
import type { OpenRequests } from "../../shared/metrics/open_requests.ts";
import type { PackedEvent } from "../../shared/metrics/packed_records.ts";
import type { Abandon } from "../../shared/plan/load_section.ts";
import type { Timestamps } from "../../shared/protocol/timestamps.ts";
import type { Warning } from "../../shared/warning.ts";
import type { Failure } from "../http/failures.ts";
import type { ResponseHead } from "../http/response_head.ts";
import type { Arrivals } from "./arrivals.ts";

/** A whole body from a log. */
export interface RecordedBody extends Recorded {
  /** Its members as JSON, without the commas between pieces. `field` is -1 unless a server edits it. */
  readonly pieces: readonly { readonly field: number; readonly bytes: Uint8Array }[];
  /** How many scores it asks for, where the API has such a field. */
  readonly mostItems: number | undefined;
}

/** The part of a request body that differs from prompt to prompt. */
export interface PromptBody {
  /** The value for `max_tokens`. */
  readonly outputTokens: number;
  /** The texts of an embeddings request, or the documents of a rerank. */
  readonly inputs?: number | undefined;
  /** Its tools or its format hold the reply to a grammar. */
  readonly hasGrammar?: boolean | undefined;
  /** Fields that take the place of the plan's, such as `model`. An undefined one is left out. */
  readonly fields?: Fields | undefined;
  /** At least as many bytes as `write` needs. */
  readonly maxBytes: number;
  /** Names the conversation, for session headers. */
  readonly session: string | null;
  /**
   * Writes the prompt's fields as JSON without braces, such as `"prompt":"Hi"`, and returns the
   * offset after them. Writes the same bytes each time, since a request may be retried.
   */
  write(buffer: Uint8Array, offset: number): number;
  /** What `write` writes, in pieces that never change, without a copy of any media. */
  pieces?(): Uint8Array[];
  /** The same prompt with a note in place of each item's base64. */
  brief?(): PromptBody;
  /** Sent in place of all that the plan would build. */
  readonly recorded?: RecordedBody;
}

/** Everything on the wire, kept only when per-request records or circuit breakers need it. */
export interface Capture {
  readonly request: Uint8Array;
  readonly response: Uint8Array;
  /** Each event among the `arrivals`. */
  readonly chunks: readonly PackedEvent[];
  /** The last event that had a `usage`, or an empty text. */
  readonly usage: PackedEvent;
}

/**
 * How one request ended. Times are `performance.now()` values. Its `arrivals` and `capture` are
 * reused: they are valid only during the call of `onReply`.
 */
export interface Reply {
  readonly outcome: "succeeded" | "failed" | "cancelled";
  readonly failure: Failure | null;
  readonly startedAt: number;
  readonly endedAt: number;
  /** If the reply was kept waiting after `[DONE]` for its body to end: when that wait ended. */
  readonly releasedAt?: number | undefined;
  readonly streamed: boolean;
  readonly arrivals: Arrivals;
  /** How many events had text, reasoning or a tool call, and how many a shape that is not known. */
  readonly chunks: number;
  readonly unread: number;
  /** From the server's `usage`, unchecked. The output includes the reasoning. */
  readonly promptTokens: number | null;
  readonly outputTokens: number | null;
  readonly cachedTokens: number | null;
  readonly reasoningTokens: number | null;
  /** Only of embeddings and rerank, which have no output. */
  readonly inputs?: number | undefined;
  /** The answer, if `keepText` asks for it. */
  readonly text: string | null;
  /** Reasoning and tool-call text, kept along with `text`. */
  readonly otherText: string;
  /** The JSON of the events that held tool calls, kept along with `text`. */
  readonly callEvents?: readonly string[] | undefined;
  readonly requestBytes: number;
  /** Sent again because a reused connection turned out closed. */
  readonly retried: boolean;
  /** The address that the request went to, where that is known. */
  readonly address: string | null;
  /** Which of the run's servers was asked, as `cacheServerName` calls it. */
  readonly server?: string;
  /** The value sent in `api.request_id_header`. */
  readonly requestId: string | null;
  /** Null if no reply began. Its headers may hold secrets: read them through `ReplyHeaders`. */
  readonly head: ResponseHead | null;
  readonly capture: Capture | null;
  /** Only where it was `cancelled` because its user hung up: the tokens that had surely come. */
  readonly tokensAtHangUp?: number | undefined;
}

export interface Call {
  readonly prompt: PromptBody;
  /** The LoRA adapter to name in place of the model. */
  readonly adapter: string | null;
  /** When its user hangs up, if this is one who does. */
  readonly abandon?: Abandon | null;
  /** It opens a connection, which no other request uses. */
  readonly newConnection?: boolean;
  /** Set by `send`, where it goes to the region's fallback. */
  failedOver?: boolean;
  /** Called exactly once, and never from inside `send`. It may call `send`. */
  onReply(reply: Reply): void;
}

/** What a reply holds besides its timings and counts. */
export interface CaptureOptions {
  readonly keepText: boolean;
  readonly capture: boolean;
}

export interface TargetOptions extends CaptureOptions {
  /** `kernel` only where `chooseTimestamps` has said so. */
  readonly timestamps?: Timestamps;
  /** Called for each connection opened, ahead of time or not; `tlsMs` is null without TLS. */
  onConnect(connectMs: number, tlsMs: number | null): void;
  /** Hears of each reply just before its caller does. */
  onEnd?(reply: Reply): void;
}

/** One inference server, as the load engine sees it. */
export interface Target {
  readonly transport: "socket" | "fetch";
  /** Starts a request now, and returns its `startedAt`. Never throws and never queues. */
  send(call: Call): number;
  /** Finds the addresses of the server's name, and warns if the load cannot be spread over them. */
  findAddresses(): Promise<Warning[]>;
  /** Opens connections at a measured pace until `count` are idle. Trouble is left to `send`. */
  connectAhead(count: number, signal: AbortSignal): Promise<void>;
  /** Null if nothing is in flight. It is for once a second, and takes a bounded time. */
  openRequests(): OpenRequests | null;
  /** Ends every open request, or those chosen, as `cancelled` before it returns. */
  cancelAll(chosen?: (call: Call) => boolean): void;
  /** Cancels everything and releases every socket and timer. */
  close(): void;
}

/** The server's own token counts. Calls are authenticated, retried and bounded; failure throws. */
export interface ServerCounter {
  /** Tokens of the text alone, without special tokens. Needs `ServerInfo.countsText`. */
  countText(text: string): Promise<number>;
  /** What `usage.prompt_tokens` will say. Needs `countsText`, or `countsChat` for messages. */
  countPrompt(prompt: Content, options?: RequestOptions): Promise<number>;
  /** Sends a one-token completion and returns its `usage.prompt_tokens`, if any. */
  countByCompletion(prompt: Content, options?: RequestOptions): Promise<number | null>;
  /** HTTP calls made to tokenizing routes so far. */
  readonly calls: number;
}
