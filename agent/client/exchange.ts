import { systemClock } from "../../shared/clock.ts";
import { withoutBase64 } from "../../shared/content/media.ts";
import type { Abandon } from "../../shared/plan/load_section.ts";
import type { ReplyFormat } from "../api/api.ts";
import { withoutMedia } from "./large_body.ts";
import type { BodyWriter } from "../api/request_body.ts";
import type { Call, Reply, TargetOptions } from "../api/target.ts";
import { type Failure, failureOf, presentable } from "../http/failures.ts";
import type { ResponseSink } from "../http/http_parser.ts";
import type { RequestIds } from "../http/request_ids.ts";
import type { ResponseHead } from "../http/response_head.ts";
import type { SessionHeaders } from "../http/session_headers.ts";
import type { EventScanner } from "../reply/event_scanner.ts";
import type { HeldBytes } from "../reply/held_bytes.ts";
import { Patience } from "../reply/patience.ts";
import { PooledReader } from "../reply/pooled_reader.ts";
import { ReplyReader } from "../reply/reply_reader.ts";
import type { Transcript } from "../reply/transcript.ts";
import { WireLog } from "../reply/wire_log.ts";

const MAX_SPARE_LOGS = 256;

/** What all requests to one target share. */
export interface ExchangeContext {
  readonly options: TargetOptions;
  readonly serverName: string;
  readonly streaming: boolean;
  readonly secrets: readonly string[];
  readonly body: BodyWriter;
  readonly sessions: SessionHeaders;
  readonly ids: RequestIds | null;
  readonly format: ReplyFormat;
  /** The most vectors or scores that a request asks for. */
  readonly mostItems: number;
  readonly scanner: EventScanner;
  readonly held: HeldBytes;
  readonly spareLogs: WireLog[];
  /** Hands over the reply, once for each exchange. */
  deliver(exchange: HttpExchange, reply: Reply): void;
}

/** Moves the bytes of exchanges. */
export interface Transport {
  /** Must not end the exchange before it returns; it may throw instead. */
  start(exchange: HttpExchange): void;
  connectAhead(count: number, signal: AbortSignal): Promise<void>;
  close(): void;
}

/** One request, from its start to its one reply, whichever transport carries it. */
export class HttpExchange implements ResponseSink {
  /** Set by the transport: how to stop the request. */
  carrier: { abort(): void } | null = null;
  requestBytes = 0;
  retried = false;
  releasedAt: number | undefined = undefined;
  /** Set by the transport: the address that the request went to, where that is known. */
  address: string | null = null;
  /** Its neighbours in `OpenExchanges`. */
  older: HttpExchange | null = null;
  newer: HttpExchange | null = null;
  #ended = false;
  #heldBytes = 0;
  #patience: Patience | null = null;
  #head: ResponseHead | null = null;
  readonly #id: string | null;
  readonly #log: WireLog | null;
  readonly #reader: ReplyReader;

  constructor(
    readonly call: Call,
    readonly startedAt: number,
    readonly transcript: Transcript,
    private readonly context: ExchangeContext,
  ) {
    this.#id = context.ids?.next() ?? null;
    this.#log = context.options.capture ? context.spareLogs.pop() ?? new WireLog() : null;
    const { format, scanner } = context;
    const { outputTokens, inputs } = call.prompt;
    this.#reader = format.pooling
      ? new PooledReader(
        format,
        { inputs, mostItems: call.prompt.recorded?.mostItems ?? context.mostItems },
        transcript,
        this.#log,
      )
      : new ReplyReader(format, outputTokens, transcript, scanner, this.#log);
    if (context.options.keepText) this.#reader.callEvents = [];
    if (call.abandon) this.#losePatience(call.abandon);
  }

  /** `[DONE]` has come, so the transport may `complete` the request before its body ends. */
  get isComplete(): boolean {
    return this.#reader.isComplete;
  }

  /** The headers that are this request's alone; null if it has none. */
  ownHeaders(): Map<string, string> | null {
    const { sessions, ids } = this.context;
    const headers = sessions.headersFor(this.call.prompt.session);
    return ids === null ? headers : (headers ?? new Map()).set(ids.header, this.#id!);
  }

  onHead(head: ResponseHead): void {
    this.#head = head;
    const { session } = this.call.prompt;
    if (session !== null && head.sessionToken !== null) {
      this.context.sessions.remember(session, head.sessionToken);
    }
    this.#reader.onHead(head, this.context.streaming);
  }

  onBody(bytes: Uint8Array, start: number, end: number, now: number): void {
    // A `PooledReader` logs the body itself, without its vectors.
    if (this.#log !== null && !this.context.format.pooling) this.#log.onBody(bytes, start, end);
    this.#reader.onBody(bytes, start, end, now);
    const logged = this.#log === null ? 0 : this.#log.bytesBeyond(this.call.prompt.outputTokens);
    this.#hold(this.#reader.heldBytes + logged);
  }

  /** A read is used up, and the body goes on. */
  onPause(): void {
    const patience = this.#patience;
    if (patience === null) return;
    patience.read(this.transcript, this.#reader.chunks);
    if (patience.hasRunOut) this.#hangUp();
  }

  /** The body ended properly. */
  complete(now: number): void {
    if (!this.#ended) this.#end(this.#reader.verdict(null), now, false);
  }

  /** The connection broke, or the reply could not be read. */
  breakOff(error: unknown): void {
    if (this.#reader.isComplete) this.complete(performance.now());
    else this.fail(failureOf(error));
  }

  fail(interruption: Failure): void {
    if (this.#ended) return;
    this.carrier?.abort();
    this.#end(this.#reader.verdict(interruption), performance.now(), false);
  }

  cancel(): void {
    if (this.#ended) return;
    this.carrier?.abort();
    this.#end(null, performance.now(), true);
  }

  #hold(bytes: number): void {
    const before = this.#heldBytes;
    this.#heldBytes = bytes;
    if (bytes !== before) this.context.held.change(before, bytes);
  }

  #losePatience(abandon: Abandon): void {
    this.#patience = new Patience(abandon, this.call.prompt.outputTokens);
    if (abandon.after_seconds === undefined) return;
    const hangUpAt = this.startedAt + abandon.after_seconds * 1000;
    this.#patience.cancelTimer = systemClock.at(hangUpAt, (): void => this.#hangUp());
  }

  #hangUp(): void {
    if (this.#ended || this.#reader.isDecided) return;
    this.carrier?.abort();
    this.#end(null, performance.now(), true, this.#patience!.tokens);
  }

  #end(
    failure: Failure | null,
    endedAt: number,
    cancelled: boolean,
    tokensAtHangUp?: number,
  ): void {
    this.#ended = true;
    this.#patience?.cancelTimer?.();
    this.carrier = null;
    this.#hold(0);
    const { transcript, context } = this;
    const reader = this.#reader;
    const log = this.#log;
    const wantsText = context.options.keepText;
    const kept = failure || log ? withoutMedia(this.call) : this.call;
    const mayQuoteMedia = failure !== null && kept !== this.call;
    if (mayQuoteMedia) failure = { ...failure!, message: withoutBase64(failure!.message) };
    context.deliver(this, {
      outcome: cancelled ? "cancelled" : failure === null ? "succeeded" : "failed",
      failure: failure && { ...failure, message: presentable(failure.message, context.secrets) },
      startedAt: this.startedAt,
      endedAt,
      releasedAt: this.releasedAt,
      streamed: reader.isStream,
      arrivals: transcript,
      chunks: reader.chunks,
      unread: reader.unread,
      promptTokens: reader.promptTokens,
      outputTokens: reader.outputTokens,
      cachedTokens: reader.cachedTokens,
      reasoningTokens: reader.reasoningTokens,
      inputs: reader.inputs,
      text: wantsText ? transcript.answer.unescaped() : null,
      otherText: wantsText ? transcript.other.unescaped() : "",
      callEvents: reader.callEvents,
      requestBytes: this.requestBytes,
      retried: this.retried,
      address: this.address,
      server: context.serverName,
      requestId: this.#id,
      head: this.#head,
      capture: log &&
        log.toCapture(context.body.toPassingBytes(kept), context.secrets, mayQuoteMedia),
      tokensAtHangUp,
    });
    log?.clear();
    if (log !== null && context.spareLogs.length < MAX_SPARE_LOGS) context.spareLogs.push(log);
  }
}
