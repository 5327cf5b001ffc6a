import { ByteBuffer, CR, decode, findLineFeed, LF, Literal, viewOf } from "../http/bytes.ts";
import { BadReply, serverMessage } from "../http/failures.ts";
import type { EventScanner } from "./event_scanner.ts";
import type { Scan } from "./event_shape.ts";

export const MAX_EVENT_BYTES = 4 * 1024 * 1024;

/** "data" as one word, which a colon follows. */
const DATA = 0x64617461;
/** The same of "even" and "t:", which begin an event's name. */
const EVEN = 0x6576656e;
const T_COLON = 0x743a;
const LETTER_E = 0x65;
const COLON = 0x3a;
const OPENING_BRACKET = 0x5b;
const DONE = "[DONE]";
const DONE_BYTES = Literal.of(DONE);
const SPACE = 0x20;
const FIELD = /^\ufeff?(data|event|error|id|retry|): ?/;

export interface EventSink {
  /** The event's JSON lies from `start` to `end`. */
  onScan(scan: Scan, bytes: Uint8Array, start: number, end: number): void;
  /** An event that the scanner does not know. Throws if it is malformed. */
  onJson(json: string): void;
  onError(message: string): void;
  onDone(): void;
  /** A line that is no part of an event, as when an error comes as plain JSON. */
  onStray(line: string): void;
}

/** The offset after the blank line that ends an event here, or −1. */
function skipEventEnd(bytes: Uint8Array, at: number, end: number): number {
  if (at + 2 <= end && bytes[at] === LF && bytes[at + 1] === LF) return at + 2;
  const crlf = at + 4 <= end && bytes[at] === CR && bytes[at + 1] === LF;
  return crlf && bytes[at + 2] === CR && bytes[at + 3] === LF ? at + 4 : -1;
}

/** The offset after an `event:` line that cannot name an error, or −1. The data repeats the name. */
function skipName(bytes: Uint8Array, view: DataView, start: number, end: number): number {
  let at = start + "event:".length;
  if (at + 2 > end || view.getUint16(start + 4) !== T_COLON) return -1;
  if (bytes[bytes[at] === SPACE ? at + 1 : at] === LETTER_E) return -1;
  for (; at + 4 <= end; at += 4) {
    // Tests four bytes at once: the XOR turns a line feed into zero, and subtracting 1 from that
    // sets its top bit.
    const word = view.getInt32(at, true) ^ 0x0a0a0a0a;
    const found = word - 0x01010101 & ~word & 0x80808080;
    if (found !== 0) return at + (32 - Math.clz32(found & -found) >> 3);
  }
  return -1;
}

/** Splits the body of one reply into server-sent events. */
export class EventStream {
  #partialLine: ByteBuffer | null = null;
  /** Bytes of the event being put together line by line; 0 between events. */
  #eventBytes = 0;
  #data: string | null = null;
  #isError = false;

  /** Without a scanner, every event reaches the sink as JSON text. */
  constructor(private readonly sink: EventSink, private readonly scanner: EventScanner | null) {}

  get heldBytes(): number {
    return this.#eventBytes;
  }

  push(bytes: Uint8Array, start: number, end: number): void {
    let at = start;
    while (at < end) {
      const after = this.#eventBytes === 0 ? this.#scanEvent(bytes, at, end) : -1;
      at = after >= 0 ? after : this.#readLine(bytes, at, end);
    }
  }

  /** The body is over. Its last event may lack the blank line, but a cut one is dropped. */
  end(): void {
    const rest = this.#partialLine?.text().trimEnd() ?? "";
    if (rest.endsWith(DONE)) this.#takeLine(rest);
    else if (rest !== "" && !FIELD.test(rest)) this.sink.onStray(rest);
    this.#dispatch();
  }

  /** The fast path: one whole event of a known shape. Returns the offset after it, or −1. */
  #scanEvent(bytes: Uint8Array, start: number, end: number): number {
    const { scanner } = this;
    const view = viewOf(bytes);
    let at = start + "data:".length;
    if (scanner === null || at >= end) return -1;
    let field = view.getInt32(start);
    if (field === EVEN) {
      const line = skipName(bytes, view, start, end);
      at = line + "data:".length;
      if (line < 0 || at >= end) return -1;
      field = view.getInt32(line);
    }
    if (field !== DATA || bytes[at - 1] !== COLON) return -1;
    if (bytes[at] === SPACE) at++;
    const jsonStart = at;
    const done = bytes[at] === OPENING_BRACKET && DONE_BYTES.isAt(view, at, end);
    at = done ? at + DONE_BYTES.length : scanner.match(bytes, view, at, end);
    const after = at < 0 ? -1 : skipEventEnd(bytes, at, end);
    if (after < 0 || after - start > MAX_EVENT_BYTES) return -1;
    if (done) this.sink.onDone();
    else this.sink.onScan(scanner.scan, bytes, jsonStart, at);
    return after;
  }

  #readLine(bytes: Uint8Array, start: number, end: number): number {
    const lineFeed = findLineFeed(bytes, start, end);
    const after = lineFeed < 0 ? end : lineFeed + 1;
    this.#eventBytes += after - start;
    if (this.#eventBytes > MAX_EVENT_BYTES) {
      throw new BadReply("tooLarge", `an event is longer than ${MAX_EVENT_BYTES} bytes`);
    }
    if (lineFeed < 0 || this.#partialLine !== null) {
      (this.#partialLine ??= new ByteBuffer()).append(bytes, start, lineFeed < 0 ? end : lineFeed);
    }
    if (lineFeed < 0) return after;
    const line = this.#partialLine?.text() ?? decode(bytes, start, lineFeed);
    this.#partialLine = null;
    this.#takeLine(line.endsWith("\r") ? line.slice(0, -1) : line);
    return after;
  }

  #takeLine(line: string): void {
    if (line === "") return this.#dispatch();
    const [prefix = "", field] = FIELD.exec(line) ?? [];
    if (field === undefined) return this.sink.onStray(line);
    const value = line.slice(prefix.length);
    // Older llama.cpp builds put an error in a field of that name.
    if (field === "error" || (field === "event" && value === "error")) this.#isError = true;
    if (field === "data" || field === "error") {
      this.#data = this.#data === null ? value : `${this.#data}\n${value}`;
    }
  }

  #dispatch(): void {
    const isError = this.#isError;
    const data = this.#data?.trim() ?? "";
    this.#data = null;
    this.#isError = false;
    this.#eventBytes = 0;
    if (isError) this.sink.onError(serverMessage(data) || "the server sent an error event");
    else if (data === DONE) this.sink.onDone();
    else if (data !== "") {
      this.sink.onJson(data);
      this.scanner?.learn(data);
    }
  }
}
