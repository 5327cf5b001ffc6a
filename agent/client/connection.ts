import { type HeadCache, HttpParser } from "../http/http_parser.ts";
import type { Dialer, Wire, WireListener } from "../http/wire.ts";
import type { HttpExchange } from "./exchange.ts";
import { Receiver } from "./receiver.ts";
import { type RequestWriter, SLAB_BYTES } from "./request_writer.ts";
import { idleLimitMs, type Route } from "./route.ts";
import { Upload } from "./upload.ts";

/**
 * How long a new TLS connection may wait for its first request. A thousand handshakes take seconds,
 * and proxies that terminate TLS wait longer than this.
 */
const UNUSED_TLS_SECONDS = 15;

/** What all connections of a transport share. */
export interface ConnectionOwner {
  readonly route: Route;
  readonly dialer: Dialer;
  readonly writer: RequestWriter;
  readonly heads: HeadCache;
  /** Sends the request on a new connection. */
  redial(exchange: HttpExchange): void;
}

/** The connections to one address, or with null to the name itself. */
export interface Pool {
  readonly address: string | null;
  /** Taken from the end, so that a surplus goes unused and expires. May hold closed ones. */
  idle: Connection[];
}

/** One socket, carrying one request at a time. */
export class Connection implements WireListener {
  /** While idle: when to stop trusting the server to keep it open. */
  expiresAt = NaN;
  closed = false;
  /** Called when a connection opened ahead of need is ready, has failed, or is worth another try. */
  onSettled: ((mayGoOn: boolean) => void) | null = null;
  readonly #wire: Wire;
  readonly #parser: HttpParser;
  #receiver: Receiver | null = null;
  #upload: Upload | null = null;
  #address: string | null;
  #ready = false;
  /** NaN once a byte of the reply has come. */
  #sentAt = NaN;
  #wasOpenBefore = false;
  #isForOneRequest = false;

  constructor(private readonly owner: ConnectionOwner, private readonly pool: Pool) {
    this.#parser = new HttpParser(owner.heads);
    this.#address = pool.address;
    this.#wire = owner.dialer.dial(pool.address, this);
  }

  carry(exchange: HttpExchange, now: number): void {
    const { route } = this.owner;
    this.#receiver = new Receiver(exchange, this, route.tails);
    this.#wasOpenBefore = this.#ready;
    this.#isForOneRequest = exchange.call.newConnection === true;
    if (!this.#ready) return;
    this.#write(exchange, now);
    route.staleWatch.watch(now);
  }

  /** Closes the socket without telling the exchange. */
  abort(): void {
    if (this.closed) return;
    this.closed = true;
    this.#receiver = null;
    this.#wire.close();
    this.#settle(false);
  }

  onReady(): void {
    if (this.closed) return;
    const { addresses, isSecure } = this.owner.route.link;
    if (addresses.areSeveral) this.#address ??= this.#wire.remoteAddress;
    this.#ready = true;
    const exchange = this.#receiver?.exchange;
    if (exchange) return this.#write(exchange, performance.now());
    this.#release(performance.now(), isSecure ? UNUSED_TLS_SECONDS : null);
    this.#settle(true);
  }

  onBytes(bytes: Uint8Array, length: number, at: number): void {
    const receiver = this.#receiver;
    const parser = this.#parser;
    // Bytes that answer no request, such as a 408 on an idle connection.
    if (receiver === null) return this.abort();
    // Such stray bytes may have arrived before the request was sent, and no time may precede that.
    const now = at < this.#sentAt ? this.#sentAt : at;
    if (!Number.isNaN(this.#sentAt)) this.owner.route.link.noteReply(now - this.#sentAt);
    this.#sentAt = NaN;
    let used: number;
    try {
      used = parser.push(bytes, length, now, receiver);
    } catch (error) {
      return receiver.onUnreadable(error);
    }
    if (!parser.isComplete) return receiver.awaitMore();
    // The connection is freed first, so that a request sent from `onReply` can take it.
    this.#free(used === length, now);
    receiver.end(now);
  }

  onClosed(error: Error | null): void {
    const receiver = this.#receiver;
    const parser = this.#parser;
    this.abort();
    if (receiver === null) return;
    const { exchange } = receiver;
    const isUnanswered = exchange !== null && this.#wasOpenBefore && !Number.isNaN(this.#sentAt);
    if (isUnanswered && this.owner.route.staleWatch.mayHaveCrossed(this.#sentAt)) {
      exchange.retried = true;
      this.owner.redial(exchange);
    } else if (error === null && parser.endsAtClose) receiver.end(performance.now());
    else {
      const when = parser.head === null ? "without a reply" : "in the middle of the reply";
      receiver.breakOff(error ?? new Error(`the server closed the connection ${when}`));
    }
  }

  onMisdialled(): void {
    const exchange = this.#receiver?.exchange;
    this.#settle(true);
    this.abort();
    if (exchange) this.owner.redial(exchange);
  }

  #settle(mayGoOn: boolean): void {
    this.onSettled?.(mayGoOn);
    this.onSettled = null;
  }

  #write(exchange: HttpExchange, now: number): void {
    const { writer } = this.owner;
    this.#sentAt = now;
    const { call } = exchange;
    if (call.prompt.maxBytes > SLAB_BYTES) {
      this.#upload = new Upload(this.#wire, writer.writeLarge(call, exchange.ownHeaders()));
    } else {
      this.#wire.write(writer.write(call, exchange.ownHeaders()));
      if (this.#wire.pendingBytes > 0) writer.keepLast();
    }
    exchange.requestBytes = writer.bodyBytes;
    exchange.address = this.#address;
  }

  #free(endedWithRead: boolean, now: number): void {
    const { head } = this.#parser;
    // A server may refuse before it has read the whole request, and would misread the rest.
    const refusedEarly = head?.status !== 200 && this.#wire.pendingBytes > 0 ||
      this.#upload?.isWritten === false;
    this.#upload = null;
    if (!head?.reusable || !endedWithRead || refusedEarly) return this.abort();
    this.#receiver = null;
    this.#parser.reset();
    this.#release(now, head.keepAliveSeconds);
  }

  #release(now: number, keepAliveSeconds: number | null): void {
    if (!this.owner.route.keepAlive || this.#isForOneRequest) return this.abort();
    this.expiresAt = now + idleLimitMs(keepAliveSeconds);
    this.pool.idle.push(this);
  }
}
