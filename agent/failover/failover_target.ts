import { joinOpen, type OpenRequests } from "../../shared/metrics/open_requests.ts";
import type { ServerNotice } from "../../shared/protocol/messages.ts";
import {
  FAILURES_TO_FAIL_OVER,
  type Side,
  SIDES,
  TRIAL_SECONDS,
} from "../../shared/protocol/destination.ts";
import type { ServerInfo } from "../../shared/protocol/server_info.ts";
import type { Warning } from "../../shared/warning.ts";
import type { Call, Reply, Target } from "../api/target.ts";
import { signOf } from "./outage.ts";

const TRIAL_MS = TRIAL_SECONDS * 1000;

export interface FailoverOptions {
  /** Null for a server that was down while the run prepared. At least one is known. */
  readonly servers: Readonly<Record<Side, ServerInfo | null>>;
  /** Why the load starts at the fallback, if it does. */
  readonly homeDown: string | null;
  /** The clock of `Reply.startedAt`. */
  now(): number;
  /** `onEnd` must hear of each reply before its caller does, who may send again at once. */
  open(side: Side, server: ServerInfo, onEnd?: (reply: Reply) => void): Target;
  /** Probes a server that is not known yet; null unless it takes requests. Never rejects. */
  discover(side: Side): Promise<ServerInfo | null>;
  tell(notice: ServerNotice): void;
}

/** Sends to a region's own server, or to its fallback while that is down. Nothing is sent twice. */
export class FailoverTarget implements Target {
  readonly transport: Target["transport"];
  readonly #options: FailoverOptions;
  readonly #targets: Record<Side, Target | null> = { home: null, fallback: null };
  #side: Side = "home";
  #failures = 0;
  /** Requests that started before this time no longer decide whether to switch servers. */
  #newsFrom = -Infinity;
  #trialAt = -Infinity;
  #isDiscovering = false;
  #closed = false;

  constructor(options: FailoverOptions) {
    this.#options = options;
    for (const side of SIDES) {
      const server = options.servers[side];
      if (server !== null) this.#open(side, server);
    }
    if (options.homeDown !== null) this.#failOver(options.homeDown);
    this.transport = this.#current.transport;
  }

  get side(): Side {
    return this.#side;
  }

  send(call: Call): number {
    if (this.#side === "home") return this.#current.send(call);
    const { home } = this.#targets;
    if (this.#takeTrial()) {
      if (home !== null) return home.send(call);
      this.#discover("home", (): void => this.#return());
    }
    call.failedOver = true;
    return this.#current.send(call);
  }

  /** As for a real client, the other server's connections are cold when it is first needed. */
  connectAhead(count: number, signal: AbortSignal): Promise<void> {
    return this.#current.connectAhead(count, signal);
  }

  async findAddresses(): Promise<Warning[]> {
    return (await Promise.all(this.#both.map((target) => target.findAddresses()))).flat();
  }

  openRequests(): OpenRequests | null {
    return joinOpen(this.#both.map((target) => target.openRequests()));
  }

  cancelAll(chosen?: (call: Call) => boolean): void {
    for (const target of this.#both) target.cancelAll(chosen);
  }

  close(): void {
    this.#closed = true;
    for (const target of this.#both) target.close();
  }

  get #current(): Target {
    return this.#targets[this.#side]!;
  }

  get #both(): Target[] {
    return Object.values(this.#targets).filter((target) => target !== null);
  }

  #open(side: Side, server: ServerInfo): void {
    const onEnd = side === "home" ? (reply: Reply): void => this.#heed(reply) : undefined;
    this.#targets[side] = this.#options.open(side, server, onEnd);
  }

  /** A trial that hangs does not put off the next. */
  #takeTrial(): boolean {
    const now = this.#options.now();
    if (now < this.#trialAt) return false;
    this.#trialAt = now + TRIAL_MS;
    return true;
  }

  #heed(reply: Reply): void {
    const sign = signOf(reply);
    if (sign === "nothing" || this.#closed) return;
    const isNews = reply.startedAt >= this.#newsFrom;
    if (this.#side === "fallback") {
      if (isNews && sign === "up") this.#return();
      else if (isNews) this.#newsFrom = reply.startedAt;
    } else if (sign === "up") {
      this.#failures = 0;
    } else if (isNews && ++this.#failures >= FAILURES_TO_FAIL_OVER) {
      const { label, message } = reply.failure!;
      const reason = `${FAILURES_TO_FAIL_OVER} failures in a row, the last ${label}: ${message}`;
      if (this.#targets.fallback !== null) this.#failOver(reason);
      else if (this.#takeTrial()) {
        this.#discover("fallback", (): void => {
          if (this.#failures >= FAILURES_TO_FAIL_OVER) this.#failOver(reason);
        });
      }
    }
  }

  #failOver(reason: string): void {
    this.#side = "fallback";
    this.#newsFrom = this.#trialAt = this.#options.now() + TRIAL_MS;
    this.#options.tell({ type: "failover", reason });
  }

  #return(): void {
    this.#side = "home";
    this.#failures = 0;
    this.#newsFrom = this.#options.now();
    this.#options.tell({ type: "failover", reason: null });
  }

  /**
   * No request can be written for a server that has never been identified, so it is probed first.
   */
  #discover(side: Side, onFound: () => void): void {
    if (this.#isDiscovering) return;
    this.#isDiscovering = true;
    this.#options.discover(side).then((server): void => {
      this.#isDiscovering = false;
      if (server === null || this.#closed) return;
      this.#open(side, server);
      onFound();
    });
  }
}
