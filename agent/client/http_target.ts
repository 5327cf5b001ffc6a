import { Alarm, atMost, systemClock } from "../../shared/clock.ts";
import { cacheServerName } from "../../shared/metrics/cache_counts.ts";
import type { OpenRequests } from "../../shared/metrics/open_requests.ts";
import { secretsOf } from "../../shared/plan/safety/secrets.ts";
import { completionUrl } from "../../shared/plan/values/server_url.ts";
import type { ServerInfo } from "../../shared/protocol/server_info.ts";
import type { Warning } from "../../shared/warning.ts";
import { PROFILES } from "../api/dialects.ts";
import { APIS } from "../api/registry.ts";
import { BodyWriter } from "../api/request_body.ts";
import type { Call, Reply, Target, TargetOptions } from "../api/target.ts";
import { CONNECT_WITHIN_MS } from "../http/addresses.ts";
import { commonHeaders, type Endpoint } from "../http/endpoint.ts";
import { failure } from "../http/failures.ts";
import { proxyVariableFor } from "../http/proxy.ts";
import { requestIdsFor } from "../http/request_ids.ts";
import { linkOf, type ServerLink } from "../http/server_link.ts";
import { SessionHeaders } from "../http/session_headers.ts";
import { readingClock } from "../kernel/clocks.ts";
import { KernelDialer } from "../kernel/kernel_dialer.ts";
import { EventScanner } from "../reply/event_scanner.ts";
import { HeldBytes } from "../reply/held_bytes.ts";
import { Transcript } from "../reply/transcript.ts";
import { type ExchangeContext, HttpExchange, type Transport } from "./exchange.ts";
import { FetchTransport } from "./fetch_transport.ts";
import { NodeDialer } from "./node_dialer.ts";
import { OpenExchanges } from "./open_exchanges.ts";
import type { Route } from "./route.ts";
import { SocketTransport } from "./socket_transport.ts";
import { StaleWatch } from "./stale_watch.ts";
import { Tails } from "./tails.ts";

const MAX_SPARE_TRANSCRIPTS = 256;

export function chooseTransport({ plan, baseUrl }: Endpoint): Target["transport"] {
  if (plan.load.transport !== "auto") return plan.load.transport;
  const hasSockets = typeof Deno.connect === "function";
  return hasSockets && proxyVariableFor(baseUrl) === null ? "socket" : "fetch";
}

interface TargetParts {
  readonly body?: BodyWriter;
  readonly link?: ServerLink;
}

export class HttpTarget implements Target {
  readonly transport: Target["transport"];
  readonly #carrier: Transport;
  readonly #route: Route;
  readonly #context: ExchangeContext;
  readonly #timeoutSeconds: number;
  /** All have the same time-out, so one timer for the oldest serves them all. */
  readonly #open = new OpenExchanges();
  readonly #alarm: Alarm;
  readonly #spareTranscripts: Transcript[] = [];
  #closed = false;

  constructor(
    endpoint: Endpoint,
    server: ServerInfo,
    options: TargetOptions,
    { body = new BodyWriter(endpoint.plan, server), link = linkOf(endpoint) }: TargetParts = {},
  ) {
    const { plan } = endpoint;
    this.#timeoutSeconds = plan.load.request_timeout;
    this.#context = {
      options,
      serverName: cacheServerName(endpoint.baseUrl, plan.api.type, server.model),
      streaming: plan.api.streaming,
      secrets: secretsOf(plan),
      body,
      sessions: new SessionHeaders(plan.api),
      ids: requestIdsFor(plan.api),
      format: APIS[plan.api.type],
      mostItems: APIS[plan.api.type].pooling?.mostItems(plan.server.extra_body) ?? Infinity,
      scanner: new EventScanner(APIS[plan.api.type]),
      held: new HeldBytes(),
      spareLogs: [],
      deliver: (exchange: HttpExchange, reply: Reply): void => this.#deliver(exchange, reply),
    };
    this.transport = chooseTransport(endpoint);
    const isStamped = this.transport === "socket" && options.timestamps === "kernel";
    // A reply that has come is read before it can be timed out.
    const clock = isStamped ? readingClock : systemClock;
    this.#alarm = new Alarm(clock, (): void => this.#expireOverdue());
    const route = this.#route = {
      link,
      url: new URL(completionUrl(endpoint.baseUrl, plan.api.type, server.prefix)),
      headers: commonHeaders(endpoint),
      keepAlive: !(plan.api.streaming && PROFILES[server.dialect].closesAfterStream),
      context: this.#context,
      open: this.#open,
      tails: new Tails(this.#open),
      staleWatch: new StaleWatch(link, clock),
    };
    const Dialer = isStamped ? KernelDialer : NodeDialer;
    this.#carrier = this.transport === "socket"
      ? new SocketTransport(route, new Dialer(link, options.onConnect))
      : new FetchTransport(route);
  }

  send(call: Call): number {
    const transcript = this.#spareTranscripts.pop() ?? new Transcript();
    const exchange = new HttpExchange(call, performance.now(), transcript, this.#context);
    this.#start(exchange);
    return exchange.startedAt;
  }

  #start(exchange: HttpExchange): void {
    this.#open.add(exchange);
    if (this.#closed) return void setTimeout((): void => exchange.cancel());
    this.#alarm.ringBy(this.#deadlineOf(exchange));
    try {
      this.#carrier.start(exchange);
    } catch (error) {
      // A timer, not a microtask: a caller that sends again at once must not starve the event loop.
      setTimeout((): void => exchange.breakOff(error));
    }
  }

  async findAddresses(): Promise<Warning[]> {
    const { link, url } = this.#route;
    const isFetch = this.transport === "fetch";
    if (isFetch && proxyVariableFor(url.href) !== null) return [];
    await link.addresses.refresh();
    const { live } = link.addresses;
    if (!isFetch || live.length < 2 || link.urlAt(url, live[0]!) !== null) return [];
    return [{
      code: "addresses_not_spread",
      message:
        `${link.host} has ${live.length} addresses, and the fetch transport may send all the load to one. ` +
        "Set load.transport to socket to spread it.",
    }];
  }

  async connectAhead(count: number, signal: AbortSignal): Promise<void> {
    await atMost(CONNECT_WITHIN_MS, this.findAddresses(), signal);
    return this.#carrier.connectAhead(count, signal);
  }

  openRequests(): OpenRequests | null {
    return this.#open.survey();
  }

  cancelAll(chosen: (call: Call) => boolean = () => true): void {
    for (const exchange of this.#open.toArray()) if (chosen(exchange.call)) exchange.cancel();
  }

  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    this.cancelAll();
    this.#alarm.cancel();
    this.#route.tails.close();
    this.#route.staleWatch.close();
    this.#carrier.close();
  }

  #deliver(exchange: HttpExchange, reply: Reply): void {
    this.#open.remove(exchange);
    this.#context.options.onEnd?.(reply);
    exchange.call.onReply(reply);
    if (this.#spareTranscripts.length === MAX_SPARE_TRANSCRIPTS) return;
    exchange.transcript.clear();
    this.#spareTranscripts.push(exchange.transcript);
  }

  #deadlineOf(exchange: HttpExchange): number {
    return exchange.startedAt + this.#timeoutSeconds * 1000;
  }

  #expireOverdue(): void {
    const now = performance.now();
    for (let exchange = this.#open.oldest; exchange !== null; exchange = this.#open.oldest) {
      if (this.#closed) return;
      if (this.#deadlineOf(exchange) > now) return this.#alarm.ringBy(this.#deadlineOf(exchange));
      const limit = `${this.#timeoutSeconds} s (load.request_timeout)`;
      exchange.fail(failure("timeout", `no complete reply within ${limit}`));
    }
  }
}
