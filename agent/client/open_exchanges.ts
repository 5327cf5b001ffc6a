import type { OpenRequests } from "../../shared/metrics/open_requests.ts";
import type { HttpExchange } from "./exchange.ts";

/**
 * The survey stops here. With more requests in flight, some reply ends every few seconds, which
 * shows that the server is alive just as a token would.
 */
const MOST_SURVEYED = 1000;
/** Only the oldest streams count: a server that hangs may still send each new request a token. */
const STREAMS_SURVEYED = 3;

/**
 * The exchanges in flight, oldest first. A `Set` would do, but V8 chains its outgrown tables
 * together, which keeps ended requests alive and stretches each collection to tens of milliseconds.
 */
export class OpenExchanges {
  oldest: HttpExchange | null = null;
  /** The most that were ever in flight together. */
  most = 0;
  #count = 0;
  #newest: HttpExchange | null = null;

  add(exchange: HttpExchange): void {
    exchange.older = this.#newest;
    if (this.#newest === null) this.oldest = exchange;
    else this.#newest.newer = exchange;
    this.#newest = exchange;
    if (++this.#count > this.most) this.most = this.#count;
  }

  /** Once for each that was added. */
  remove(exchange: HttpExchange): void {
    const { older, newer } = exchange;
    if (older === null) this.oldest = newer;
    else older.newer = newer;
    if (newer === null) this.#newest = older;
    else newer.older = older;
    exchange.older = exchange.newer = null;
    this.#count--;
  }

  /** Reads what the exchanges keep anyway, so that no token costs more for it. */
  survey(): OpenRequests | null {
    if (this.oldest === null) return null;
    const tokens: number[] = [];
    let exchange: HttpExchange | null = this.oldest;
    for (
      let left = MOST_SURVEYED;
      exchange && left > 0 && tokens.length < STREAMS_SURVEYED;
      left--
    ) {
      const { transcript } = exchange;
      if (transcript.textBytes > 0 && transcript.count > 0) {
        tokens.push(transcript.timeOf(transcript.count - 1));
      }
      exchange = exchange.newer;
    }
    const lastTokenAt = tokens.length > 0 ? Math.max(...tokens) : null;
    return { oldestAt: this.oldest.startedAt, lastTokenAt };
  }

  toArray(): HttpExchange[] {
    const all: HttpExchange[] = [];
    for (let exchange = this.oldest; exchange !== null; exchange = exchange.newer) {
      all.push(exchange);
    }
    return all;
  }
}
