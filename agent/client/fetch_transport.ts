import { reasonOf } from "../../shared/http.ts";
import type { ServerClient } from "../../shared/tls/server_client.ts";
import { bodyPieces } from "./large_body.ts";
import { BadReply, couldNotConnect } from "../http/failures.ts";
import { responseHead } from "../http/response_head.ts";
import type { HttpExchange, Transport } from "./exchange.ts";
import { Receiver } from "./receiver.ts";
import { SLAB_BYTES } from "./request_writer.ts";
import { idleLimitMs, type Route } from "./route.ts";

/** One buffer for each reply. Left to itself, `fetch` allocates 64 KB for every read. */
const READ_BYTES = 8 * 1024;
const IDLE_MS = idleLimitMs(null);

// `fetch` reports everything as a network error. Only its words tell the causes apart.
/** HTTP/2 promises that the server did not act on a stream past a GOAWAY's last, or a refused one. */
const NEVER_TAKEN = /^connection error received: |refused stream before processing/;
const CLOSED = /connection closed|connection reset|broken pipe|socket hang up|ECONNRESET|EPIPE/i;
/**
 * While no request is answered, one that is refused is sent again: once for each request that was
 * ever in flight together, and this many times more.
 */
const SPARE_REFUSALS = 20;

function unreadable(error: unknown): unknown {
  const reason = reasonOf(error);
  if (/message head is too large|header overflow/i.test(reason)) {
    return new BadReply("tooLarge", reason);
  }
  const isInvalid = /invalid (HTTP|content-length)|^Parse Error/i.test(reason);
  return isInvalid ? new BadReply("invalid", reason) : error;
}

function isPooled({ retried, call }: HttpExchange): boolean {
  return !retried && !call.newConnection;
}

/** Requests through `fetch`, for HTTP/2, proxies and hosts without sockets. */
export class FetchTransport implements Transport {
  readonly #pooled: ServerClient;
  /**
   * For a request that wants its own connection, and for a retry, which must not meet another stale
   * connection.
   */
  readonly #unpooled: ServerClient;
  /** `fetch` does not say whether it reused a connection. Until this time, it may have one. */
  #mayReuseUntil = -Infinity;
  #answeredAt = -Infinity;

  constructor(private readonly route: Route) {
    this.#pooled = route.link.newClient(route.keepAlive ? IDLE_MS : 0);
    this.#unpooled = route.link.newClient(0);
  }

  start(exchange: HttpExchange): void {
    const controller = new AbortController();
    const receiver = new Receiver(exchange, controller, this.route.tails);
    this.#perform(exchange, receiver, controller.signal).then(
      (): void => receiver.end(performance.now()),
      (error: unknown): void => receiver.breakOff(error),
    );
  }

  /** `fetch` cannot open a connection without sending a request. */
  connectAhead(): Promise<void> {
    return Promise.resolve();
  }

  close(): void {
    this.#pooled.close();
    this.#unpooled.close();
  }

  async #perform(exchange: HttpExchange, receiver: Receiver, signal: AbortSignal): Promise<void> {
    const response = await this.#request(exchange, signal);
    const { status, headers } = response;
    receiver.onHead(responseHead(status, headers, this.route.context.sessions.tokenHeader));
    const reader = response.body?.getReader({ mode: "byob" });
    // Deno loses the signal once it has collected the `Response`, and would leave the stream open.
    signal.addEventListener("abort", (): void => void reader?.cancel().catch(() => {}));
    let buffer = new ArrayBuffer(READ_BYTES);
    const isKept = this.route.keepAlive && isPooled(exchange) &&
      headers.get("connection") !== "close";
    while (reader !== undefined) {
      const { done, value } = await reader.read(new Uint8Array(buffer));
      if (done) break;
      receiver.onBody(value, 0, value.length, performance.now());
      // After `[DONE]`, the next request may take the connection before this loop sees the end.
      if (isKept && receiver.doneAt >= 0) this.#mayReuseUntil = receiver.doneAt + IDLE_MS;
      receiver.awaitMore();
      buffer = value.buffer;
    }
    if (isKept) this.#mayReuseUntil = performance.now() + IDLE_MS;
  }

  /** Sends again only what the server cannot have taken. */
  async #request(exchange: HttpExchange, signal: AbortSignal): Promise<Response> {
    const { url, link, context, staleWatch, open } = this.route;
    const { call } = exchange;
    // Deno itself would send plain bytes a second time after any close, however late.
    const body = new Blob(
      call.prompt.maxBytes > SLAB_BYTES
        ? bodyPieces(context.body, call) as BlobPart[]
        : [context.body.toBytes(call)],
    );
    exchange.requestBytes = body.size;
    const given = new Map([...this.route.headers, ...exchange.ownHeaders() ?? []]);
    let refusals = 0;
    for (;;) {
      const sentAt = performance.now();
      const address = link.fetchTakesAddresses ? link.addresses.next(sentAt) : null;
      const direct = link.urlAt(url, address);
      const mayBeStale = isPooled(exchange) && sentAt < this.#mayReuseUntil;
      if (mayBeStale) staleWatch.watch(sentAt);
      const headers = [...direct ? new Map([["host", url.host], ...given]) : given];
      exchange.address = direct && address;
      try {
        const client = isPooled(exchange) ? this.#pooled : this.#unpooled;
        const init = { method: "POST", headers, body, signal };
        const response = await client.fetch(direct ?? url, init);
        this.#answeredAt = performance.now();
        link.noteReply(this.#answeredAt - sentAt);
        return response;
      } catch (error) {
        signal.throwIfAborted();
        const reason = reasonOf(error);
        if (this.#answeredAt >= sentAt) refusals = 0;
        if (direct !== null && couldNotConnect(error)) link.addresses.drop(address!);
        else if (mayBeStale && CLOSED.test(reason) && staleWatch.mayHaveCrossed(sentAt)) {
          exchange.retried = true;
        } else if (!NEVER_TAKEN.test(reason) || ++refusals > open.most + SPARE_REFUSALS) {
          if (exchange.retried) this.#mayReuseUntil = -Infinity;
          throw unreadable(error);
        }
      }
    }
  }
}
