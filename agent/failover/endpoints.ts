import { InputError, messageOf, RunError } from "../../shared/errors.ts";
import {
  assertTargetAllowed,
  parseAllowedTargets,
  targetsOfAgent,
} from "../../shared/plan/safety/allowed_targets.ts";
import { secretsOf } from "../../shared/plan/safety/secrets.ts";
import type { Params, Result } from "../../shared/protocol/calls.ts";
import { planAt, type Side } from "../../shared/protocol/destination.ts";
import { MAX_NOTICE_PATH, type ServerNotice } from "../../shared/protocol/messages.ts";
import type { ServerInfo } from "../../shared/protocol/server_info.ts";
import type { TimestampChoice } from "../../shared/protocol/timestamps.ts";
import { clip } from "../../shared/text.ts";
import type { ServerCounter, Target, TargetOptions } from "../api/target.ts";
import { HttpTarget } from "../client/http_target.ts";
import { chooseTimestamps } from "../client/timestamps.ts";
import type { Endpoint } from "../http/endpoint.ts";
import { presentable } from "../http/failures.ts";
import { linkOf } from "../http/server_link.ts";
import { ServerDown } from "../probe/listing.ts";
import { askServing, assertReachable, probeServer } from "../probe/probe.ts";
import { measureRoundTrips } from "../probe/round_trips.ts";
import { HttpCounter } from "../probe/server_counter.ts";
import { RecordedTarget } from "../replay/recorded_target.ts";
import { FailoverTarget } from "./failover_target.ts";

function blameFallback(error: unknown): never {
  if (!(error instanceof RunError)) throw error;
  throw new InputError(`A region's fallback_url cannot be used. ${messageOf(error)}`);
}

/** Why a server is down, or null if `reaching` finds it up. Any other trouble is thrown. */
function whyDown(reaching: Promise<void>): Promise<string | null> {
  return reaching.then((): null => null, (error: unknown): string => {
    if (error instanceof ServerDown) return error.problem;
    throw error;
  });
}

/** The servers that one agent sends to: its region's own, and the fallback if there is one. */
export class Endpoints {
  readonly home: Endpoint;
  readonly #fallback: Endpoint | null;
  readonly #signal: AbortSignal;
  readonly #tell: (notice: ServerNotice) => void;
  #homeDown: string | null = null;
  #failover: FailoverTarget | null = null;

  /** Throws unless the operator allows them. */
  constructor(
    { fallback, ...home }: Params<"configure">,
    allowTargets: readonly string[],
    signal: AbortSignal,
    tell: (notice: ServerNotice) => void,
  ) {
    const allowed = parseAllowedTargets(allowTargets);
    for (const url of targetsOfAgent(home.plan, home.baseUrl)) assertTargetAllowed(url, allowed);
    try {
      if (fallback) assertTargetAllowed(fallback.baseUrl, allowed);
    } catch (error) {
      blameFallback(error);
    }
    this.home = home;
    this.#fallback = fallback
      ? { ...home, plan: planAt(home.plan, fallback), baseUrl: fallback.baseUrl }
      : null;
    this.#signal = signal;
    this.#tell = tell;
  }

  get secrets(): string[] {
    return this.#all.flatMap(({ plan }) => secretsOf(plan));
  }

  at(side: Side): Endpoint {
    if (side === "home") return this.home;
    if (this.#fallback === null) throw new Error("this agent was given no fallback");
    return this.#fallback;
  }

  async probe({ side, patient, mayBeDown }: Params<"probe">): Promise<Result<"probe">> {
    try {
      const { server, exchange, isDown } = await probeServer(this.at(side), {
        signal: this.#signal,
        patient,
      });
      return isDown && mayBeDown ? { down: server.preflight!.problem! } : { server, exchange };
    } catch (error) {
      if (mayBeDown && error instanceof ServerDown) return { down: error.problem };
      if (side === "fallback") blameFallback(error);
      throw error;
    }
  }

  /** Throws unless this agent has a server to send to, and a fallback where it must have one. */
  async reach({ server, failover }: Params<"ready">): Promise<void> {
    const signal = this.#signal;
    if (!failover) return await assertReachable(this.home, server, signal);
    const { home, fallback, isLate } = failover;
    const reach = (side: Side, known: ServerInfo): Promise<void> =>
      assertReachable(this.at(side), known, signal, false);
    this.#homeDown = home === null
      ? "it was down at the start"
      : await whyDown(reach("home", home));
    if (this.#homeDown === null && (isLate || fallback === null)) return;
    if (fallback === null) throw new RunError("A region's server and its fallback are both down.");
    await reach("fallback", fallback).catch(blameFallback);
  }

  counterAt(side: Side, server: ServerInfo, concurrency: number): ServerCounter {
    return new HttpCounter(this.at(side), server, {
      concurrency,
      signal: this.#signal,
      onSlow: (path, timeoutMs) =>
        this.#tell({ type: "slow_count", path: clip(path, MAX_NOTICE_PATH), timeoutMs }),
    });
  }

  /** After `reach`. While the load goes to the fallback, so do the calls that count its tokens. */
  counter({ server, failover, tokenizeConcurrency: concurrency }: Params<"ready">): ServerCounter {
    const at = (side: Side, known: ServerInfo): ServerCounter =>
      this.counterAt(side, known, concurrency);
    if (failover?.home === null) return at("fallback", server);
    const home = at("home", server);
    const other = failover?.fallback;
    const countsAlike = other && other.countsText >= server.countsText &&
      other.countsChat >= server.countsChat;
    if (!countsAlike) return home;
    const fallback = at("fallback", other);
    const current = (): ServerCounter => this.#side === "home" ? home : fallback;
    return {
      countText: (text) => current().countText(text),
      countPrompt: (...asked) => current().countPrompt(...asked),
      countByCompletion: (...asked) => current().countByCompletion(...asked),
      get calls(): number {
        return home.calls + fallback.calls;
      },
    };
  }

  chooseTimestamps(): Promise<TimestampChoice> {
    return chooseTimestamps(this.#all, this.#signal);
  }

  /**
   * Call it after `reach`. Without a fallback, the target is returned with no failover around it.
   */
  open(
    { server, failover }: Params<"ready">,
    options: TargetOptions,
  ): Target {
    const Opened = this.home.logRoutes ? RecordedTarget : HttpTarget;
    if (!failover) return new Opened(this.home, server, options);
    return this.#failover = new FailoverTarget({
      servers: failover,
      homeDown: this.#homeDown,
      now: (): number => performance.now(),
      open: (side, found, onEnd) => new Opened(this.at(side), found, { ...options, onEnd }),
      discover: (side) => this.#discover(side),
      tell: this.#tell,
    });
  }

  /** Null while the server is known to be down: asking would only hold up the next stage. */
  async serving({ side, server }: Params<"serving">): Promise<Result<"serving">> {
    if (side === "home" && this.#side !== "home") return null;
    return await askServing(this.at(side), server, this.#signal);
  }

  async roundTrips({ side, server }: Params<"round_trips">): Promise<number[]> {
    if (side === "home" && this.#side !== "home") return [];
    return await measureRoundTrips(this.at(side), server, this.#signal);
  }

  close(): void {
    for (const endpoint of this.#all) linkOf(endpoint).close();
  }

  /** Where the load goes now. */
  get #side(): Side {
    return this.#failover?.side ?? (this.#homeDown === null ? "home" : "fallback");
  }

  get #all(): Endpoint[] {
    return this.#fallback ? [this.home, this.#fallback] : [this.home];
  }

  async #discover(side: Side): Promise<ServerInfo | null> {
    try {
      const options = { signal: this.#signal, waits: false };
      const { server, isDown } = await probeServer(this.at(side), options);
      const { outcome, problem } = server.preflight!;
      if (outcome === "refused" && !isDown) throw new RunError(problem!);
      if (outcome !== "passed") return null;
      this.#tell({ type: "server_found", side, server });
      return server;
    } catch (error) {
      if (error instanceof ServerDown || this.#signal.aborted) return null;
      this.#tell({
        type: "server_unusable",
        side,
        problem: presentable(messageOf(error), this.secrets),
      });
      return null;
    }
  }
}
