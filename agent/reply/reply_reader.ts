import { isMap } from "../../shared/collections.ts";
import { parseJson } from "../../shared/json.ts";
import type { ReplyFormat } from "../api/api.ts";
import { type CompletionEvent, Kind, type Usage } from "../api/completion_event.ts";
import { errorIn } from "../api/error_body.ts";
import { ByteBuffer, decode } from "../http/bytes.ts";
import { BadReply, type Failure, failure, failureOf, statusFailure } from "../http/failures.ts";
import type { ResponseHead } from "../http/response_head.ts";
import { CacheApart } from "./cache_apart.ts";
import type { EventScanner } from "./event_scanner.ts";
import type { Scan } from "./event_shape.ts";
import { type EventSink, EventStream } from "./event_stream.ts";
import type { Transcript } from "./transcript.ts";

const MEGABYTE = 1024 * 1024;
const MAX_ERROR_BYTES = 64 * 1024;
/** Limits are these plus an allowance for each token asked for. Past them, a reply is endless. */
const SPARE = { bodyBytes: 16 * MEGABYTE, textBytes: MEGABYTE, chunks: 32_768 } as const;
const PER_TOKEN = { bodyBytes: 4096, textBytes: 256, chunks: 2 } as const;

export interface EventObserver {
  /** An event that was parsed in full. */
  onEvent(json: string, isChunk: boolean): void;
  /** One that was scanned, and where its JSON lies in the bytes last given to `onBody`. */
  onScanned(start: number, end: number, isChunk: boolean, hasUsage: boolean): void;
}

/** Turns the body of one reply into arrivals, counts and a verdict. It does no I/O. */
export class ReplyReader implements EventSink {
  chunks = 0;
  unread = 0;
  promptTokens: number | null = null;
  outputTokens: number | null = null;
  cachedTokens: number | null = null;
  reasoningTokens: number | null = null;
  inputs: number | undefined = undefined;
  /** `[DONE]` or the API's last event has come, so nothing is missing even if the connection now breaks. */
  isComplete = false;
  /** Where it is given a list, the JSON of each event with a tool call is added to it. */
  callEvents: string[] | undefined = undefined;

  #head: ResponseHead | null = null;
  #stream: EventStream | null = null;
  /** The body, where it is not a stream. */
  #whole: ByteBuffer | null = null;
  #bodyBytes = 0;
  #mostBodyBytes = MAX_ERROR_BYTES;
  #now = NaN;
  #sawToken = false;
  #finished = false;
  #reported: Failure | null = null;
  /** What was not understood, to quote if the reply holds nothing else. */
  #unreadJson = "";
  #stray = "";
  readonly #cacheApart: CacheApart | null;
  readonly #mostEvents: number;
  readonly #mostTextBytes: number;

  constructor(
    private readonly format: ReplyFormat,
    private readonly tokensAskedFor: number,
    private readonly transcript: Transcript,
    private readonly scanner: EventScanner | null,
    private readonly observer: EventObserver | null,
  ) {
    this.#cacheApart = format.countsCacheApart ? new CacheApart() : null;
    this.#mostEvents = SPARE.chunks + PER_TOKEN.chunks * tokensAskedFor;
    this.#mostTextBytes = SPARE.textBytes + PER_TOKEN.textBytes * tokensAskedFor;
  }

  get isStream(): boolean {
    return this.#stream !== null;
  }

  get heldBytes(): number {
    return this.#stream?.heldBytes ?? this.#whole?.length ?? 0;
  }

  /** The server has refused, reported an error or finished, so nothing is left to hang up on. */
  get isDecided(): boolean {
    const isRefused = this.#head !== null && this.#head.status !== 200;
    return isRefused || this.#reported !== null || this.#finished || this.isComplete;
  }

  onHead(head: ResponseHead, streamAskedFor: boolean): void {
    this.#head = head;
    if (head.status === 200) {
      this.#mostBodyBytes = SPARE.bodyBytes + PER_TOKEN.bodyBytes * this.tokensAskedFor;
    }
    const streamed = head.content === "events" || (head.content === "unknown" && streamAskedFor);
    if (head.status === 200 && streamed) this.#stream = new EventStream(this, this.scanner);
    else this.#whole = new ByteBuffer();
  }

  onBody(bytes: Uint8Array, start: number, end: number, now: number): void {
    this.#now = now;
    const limit = this.#mostBodyBytes;
    const allowedEnd = Math.min(end, start + limit - this.#bodyBytes);
    this.#bodyBytes += allowedEnd - start;
    if (this.#stream !== null) this.#stream.push(bytes, start, allowedEnd);
    else this.#whole?.append(bytes, start, allowedEnd);
    if (allowedEnd < end) throw new BadReply("tooLarge", `the reply is longer than ${limit} bytes`);
  }

  /** Null for a success. `interruption` is what kept the body from ending properly, if anything. */
  verdict(interruption: Failure | null): Failure | null {
    const head = this.#head;
    if (head !== null && head.status !== 200) {
      return statusFailure(head.status, this.#whole?.text() ?? "", head.location);
    }
    if (interruption !== null) return this.#reported ?? interruption;
    try {
      this.#readRest();
    } catch (error) {
      return this.#reported ?? failureOf(error);
    }
    return this.#reported ?? this.#shortcoming();
  }

  onScan(scan: Scan, bytes: Uint8Array, start: number, end: number): void {
    this.observer?.onScanned(start, end, this.#isArrival(scan.kind), scan.hasUsage);
    const { answer, other } = this.transcript;
    if (scan.answerEnd > 0) answer.append(bytes, scan.answerStart, scan.answerEnd);
    if (scan.otherEnd > 0) {
      other.append(bytes, scan.otherStart, scan.otherEnd);
      if (scan.kind !== Kind.reasoning) this.callEvents?.push(decode(bytes, start, end));
    }
    this.#take(scan);
  }

  onJson(json: string): void {
    const event = this.format.parse(json);
    this.observer?.onEvent(json, this.#isArrival(event.kind));
    if (event.kind === Kind.unread) this.#unreadJson ||= json;
    this.transcript.answer.appendText(event.answer);
    this.transcript.other.appendText(event.otherText);
    if (event.otherText !== "" && event.kind !== Kind.reasoning) this.callEvents?.push(json);
    this.#take(event);
    if (event.error !== null) this.onError(event.error);
  }

  /** Reading goes on, so that the connection can be used again. */
  onError(message: string): void {
    this.#reported ??= failure("serverError", message);
  }

  onDone(): void {
    this.isComplete = true;
  }

  onStray(line: string): void {
    if (this.#stray.length < MAX_ERROR_BYTES) this.#stray += `${line}\n`;
  }

  /** After the finish, only text can be a token: gateways add an empty choice to bring `usage`. */
  #isArrival(kind: Kind): boolean {
    if (this.#stream === null || kind === Kind.none) return false;
    if (kind >= Kind.reasoning) return true;
    return !this.#finished && this.transcript.count - this.chunks < this.#mostEvents;
  }

  #take(event: Scan | CompletionEvent): void {
    const { kind } = event;
    // A zero is no count: Ollama puts all-zero usage on every chunk but the last.
    if (event.outputTokens || event.promptTokens || event.cachedTokens || event.cacheWriteTokens) {
      this.#takeUsage(event);
    }
    if (this.#isArrival(kind)) this.transcript.add(kind, this.#now, this.outputTokens ?? 0);
    if (event.finished) this.#finished = true;
    if (event.last) this.isComplete = true;
    if (kind === Kind.unread) this.unread++;
    if (kind < Kind.reasoning) return;
    this.#sawToken = true;
    if (this.#stream === null) return;
    if (
      ++this.chunks > this.#mostEvents ||
      this.transcript.textBytes > this.#mostTextBytes
    ) throw new BadReply("tooLarge", "the stream went on far past the tokens asked for");
  }

  #takeUsage(usage: Usage): void {
    const { promptTokens, outputTokens, reasoningTokens } = usage;
    const apart = this.#cacheApart;
    if (apart !== null) {
      this.promptTokens = apart.wholePrompt(usage);
      this.cachedTokens = apart.read;
    } else if (promptTokens) {
      this.promptTokens = promptTokens;
      this.cachedTokens = usage.cachedTokens ?? this.cachedTokens;
    }
    if (!outputTokens) return;
    // Some APIs count reasoning beside the completion and not in it, as their total shows.
    const withReasoning = outputTokens + (reasoningTokens ?? 0);
    const isBeside = usage.totalTokens === (promptTokens ?? 0) + withReasoning;
    this.outputTokens = isBeside ? withReasoning : outputTokens;
    this.reasoningTokens = reasoningTokens;
  }

  #readRest(): void {
    this.#stream?.end();
    if (this.#stream !== null && this.#stray === "") return;
    const json = (this.#whole?.text() ?? this.#stray).trim();
    if (this.#stream === null) {
      if (json !== "") this.onJson(json);
      this.isComplete = true;
    } else {
      const body = parseJson(json);
      const error = isMap(body) ? errorIn(body, json) : null;
      if (error !== null) this.onError(error);
    }
  }

  #shortcoming(): Failure | null {
    const ended = this.isComplete || this.#finished;
    // Tokens that the server bills but that have no text, such as end-of-text, are still tokens.
    const billed = this.outputTokens !== null && (this.#finished || this.transcript.count > 0);
    if (ended && (this.#sawToken || billed)) return null;
    const sent = this.#sawToken ? "" : this.#unreadJson || this.#stray.trim();
    const words = sent === "" ? "" : `; the server sent: ${sent}`;
    return ended
      ? failure("empty", `the reply held no tokens${words}`)
      : failure("incomplete", `the stream ended without ${this.format.ending}${words}`);
  }
}
