import { Buffer } from "node:buffer";
import { errorBodyOf, type Job, type Reply } from "./apis/api.ts";
import type { Engine } from "./core/engine.ts";
import { type Exchange, STREAM_HEADERS } from "./core/http.ts";
import { epochMs, type Outcome } from "./core/log.ts";
import { PromptRandom } from "./core/prompt_random.ts";
import { Refusal } from "./core/refusal.ts";

/** Each is one token in any English vocabulary. */
const WORDS = "the of and to in is that for it with as was on be at by".split(" ")
  .map((word) => ` ${word}`);
/** Keeps an instant or endless stream from holding the event loop. */
const MAX_CHUNKS_PER_WRITE = 256;
/** Keeps the record of an endless stream bounded. */
const MAX_RECORDED_TOKENS = 200_000;

/** One admitted request, from the queue to its last byte. */
export class Generation {
  readonly #engine: Engine;
  readonly #exchange: Exchange;
  readonly #job: Job;
  readonly #reply: Reply;
  /** How many tokens go out before the reply ends or its fault strikes. */
  readonly #lastToken: number;
  readonly #arrival: number;
  /** Every token is due at a fixed distance from this work time, so lateness never adds up. */
  #start = 0;
  #timer: ReturnType<typeof setTimeout> | undefined;
  readonly #random: PromptRandom;
  #reasoning = "";
  /** The events that open the stream, until they are sent. */
  #opening: string;
  #wroteBefore = false;
  #firstTokenAt = 0;
  #lastTokenAt = 0;

  constructor(engine: Engine, exchange: Exchange, job: Job) {
    this.#engine = engine;
    this.#exchange = exchange;
    this.#job = job;
    this.#reply = job.api.reply(job);
    this.#opening = job.request.stream ? this.#reply.opening() : "";
    // Megabytes of media take time to read, which the tokens must not make up for in a burst.
    this.#arrival = engine.clock.at(job.record.media.length > 0 ? epochMs() : exchange.arrivedAt);
    this.#random = new PromptRandom(job.record.promptIds);
    const { fault } = job.settings;
    const cutAt = Math.min(fault?.afterTokens ?? Infinity, job.outputTokens);
    this.#lastToken = fault?.kind === "endless" ? Infinity : cutAt;
  }

  enqueue(): void {
    const { request, dialect } = this.#job;
    this.#exchange.outgoing.once("close", () => this.#end("disconnected"));
    if (request.stream && !dialect.stream.lateHeaders && !this.#failsSilently()) {
      this.#openStream();
      // An instant reply goes out in one write.
      if (this.#job.settings.ttftMs > 0) {
        this.#exchange.outgoing.flushHeaders();
        this.#write(this.#takeOpening());
      }
    }
    this.#engine.totals.requests++;
    this.#engine.slots.enter(this.#begin, this.#arrival);
  }

  #takeOpening(): string {
    const opening = this.#opening;
    this.#opening = "";
    return opening;
  }

  /** A reset or stall before any token sends no byte at all. */
  #failsSilently(): boolean {
    return this.#lastToken === 0 && this.#job.settings.fault?.kind !== "error_event";
  }

  readonly #begin = (freeAt: number): void => {
    const { record } = this.#job;
    if (record.outcome !== "open") return;
    const { totals } = this.#engine;
    this.#start = Math.max(freeAt, this.#arrival);
    record.startedAt = record.arrivedAt + (this.#start - this.#arrival);
    totals.queueTime.observe((this.#start - this.#arrival) / 1000);
    totals.promptTokens += record.promptTokens;
    totals.cachedTokens += record.cachedTokens;
    totals.heldTokens += record.promptTokens;
    this.#advance();
  };

  /** The work time at which the nth token exists. */
  #dueAt(token: number): number {
    const { ttftMs, tokenGapMs } = this.#job.settings;
    return this.#start + ttftMs + Math.max(0, token - 1) * tokenGapMs;
  }

  /** The token count after the next chunk. The first token goes alone. */
  #nextChunkEnd(): number {
    const { record: { outputTokens: sent }, settings, reasoningTokens } = this.#job;
    const end = Math.min(sent === 0 ? 1 : sent + settings.tokensPerChunk, this.#lastToken);
    return sent < reasoningTokens ? Math.min(end, reasoningTokens) : end;
  }

  /** Sends all that is due, then waits for the rest. */
  readonly #advance = (): void => {
    const { record } = this.#job;
    if (record.outcome !== "open") return;
    const now = epochMs();
    let events = "";
    let wait = 0;
    for (let chunks = 0; chunks < MAX_CHUNKS_PER_WRITE; chunks++) {
      const end = this.#nextChunkEnd();
      wait = this.#engine.clock.until(this.#dueAt(end), now);
      if (wait > 0) break;
      if (end > record.outputTokens) events += this.#produce(end, now);
      if (end === this.#lastToken) return this.#conclude(events);
    }
    const delay = Math.max(0, Math.ceil(wait));
    if (this.#write(events)) this.#timer = setTimeout(this.#advance, delay);
    else this.#exchange.socket.once("drain", this.#advance);
  };

  /** Generates up to the `end`th token and returns the events that carry it. */
  #produce(end: number, now: number): string {
    const { record, request, dialect, settings, reasoningTokens } = this.#job;
    const isReasoning = end <= reasoningTokens;
    let text = "";
    while (record.outputTokens < end) text += this.#nextWord(now);
    if (isReasoning && !dialect.stream.reasoningField) return "";
    if (end <= MAX_RECORDED_TOKENS) {
      if (isReasoning) this.#reasoning += text;
      else record.output += text;
      if (request.stream) record.chunkTimes.push(now);
    }
    if (!request.stream) return "";
    return this.#takeOpening() +
      this.#reply.text(text, isReasoning, end === this.#lastToken && !settings.fault);
  }

  #nextWord(now: number): string {
    const { record } = this.#job;
    const { totals } = this.#engine;
    if (record.outputTokens++ === 0) {
      this.#firstTokenAt = now;
      totals.ttft.observe((now - record.arrivedAt) / 1000);
    } else totals.tokenGap.observe((now - this.#lastTokenAt) / 1000);
    this.#lastTokenAt = now;
    totals.outputTokens++;
    return WORDS[(this.#random.next() >>> 24) % WORDS.length]!;
  }

  #openStream(): void {
    if (this.#job.record.status !== null) return;
    this.#job.record.status = 200;
    this.#exchange.outgoing.writeHead(200, STREAM_HEADERS);
  }

  /** False when the client must catch up first. */
  #write(events: string, onWritten?: () => void): boolean {
    if (events === "") {
      onWritten?.();
      return true;
    }
    const { outgoing, socket } = this.#exchange;
    this.#openStream();
    if (!this.#wroteBefore || !outgoing.chunkedEncoding || outgoing.socket !== socket) {
      this.#wroteBefore = true;
      return outgoing.write(events, onWritten);
    }
    // Once the headers are out, framing the chunk here takes one write where node:http takes four.
    return socket.write(`${Buffer.byteLength(events).toString(16)}\r\n${events}\r\n`, onWritten);
  }

  #conclude(events: string): void {
    const { api, dialect, request, record, settings: { fault } } = this.#job;
    if (!fault) {
      this.#countSuccess();
      if (request.stream) {
        this.#endStream(
          events + this.#takeOpening() + this.#reply.closing(record.output, this.#reasoning),
        );
      } else this.#sendWhole(200, this.#reply.whole(record.output, this.#reasoning));
      this.#end("completed", this.#dueAt(this.#lastToken));
    } else if (fault.kind === "error_event") {
      const refusal = new Refusal(500, fault.message);
      if (request.stream) {
        this.#endStream(events + this.#takeOpening() + this.#reply.failure(refusal));
      } else this.#sendWhole(500, JSON.stringify(errorBodyOf(refusal, dialect, api)));
      this.#end("faulted");
    } else if (fault.kind === "reset") {
      this.#write(events, () => this.#reset());
      this.#end("faulted");
    } else this.#write(events);
  }

  #reset(): void {
    const { socket } = this.#exchange;
    // A TLS socket cannot send a reset of its own.
    if ("encrypted" in socket) socket.destroy();
    else socket.resetAndDestroy();
  }

  #endStream(events: string): void {
    const { outgoing, socket } = this.#exchange;
    this.#openStream();
    if (this.#job.settings.closeAfterStream) outgoing.once("finish", () => socket.destroySoon());
    outgoing.end(events);
  }

  #sendWhole(status: number, body: string): void {
    this.#job.record.status = status;
    this.#exchange.outgoing.writeHead(status, {
      "content-type": "application/json",
      "content-length": Buffer.byteLength(body),
    }).end(body);
  }

  #countSuccess(): void {
    const { totals } = this.#engine;
    const { arrivedAt, promptTokens, outputTokens } = this.#job.record;
    totals.successes++;
    totals.latency.observe(((this.#lastTokenAt || epochMs()) - arrivedAt) / 1000);
    totals.promptLength.observe(promptTokens);
    totals.outputLength.observe(outputTokens);
    if (outputTokens < 2) return;
    totals.timePerToken.observe(
      (this.#lastTokenAt - this.#firstTokenAt) / 1000 / (outputTokens - 1),
    );
  }

  /** A finished request frees its slot as of when it was due, so capacity is exact. */
  #end(outcome: Outcome, freeAt: number = this.#engine.clock.now()): void {
    const { record } = this.#job;
    if (record.outcome !== "open") return;
    clearTimeout(this.#timer);
    if (record.startedAt !== null) this.#engine.totals.heldTokens -= record.promptTokens;
    this.#engine.finish(record, outcome);
    this.#engine.slots.leave(this.#begin, freeAt);
  }
}
