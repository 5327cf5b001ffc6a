import type { LogRoute } from "../../../shared/content/recorded.ts";
import { InputError, RunError } from "../../../shared/errors.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { planForAgents } from "../../../shared/plan/safety/secrets.ts";
import { shownUrl } from "../../../shared/plan/values/server_url.ts";
import type { Params } from "../../../shared/protocol/calls.ts";
import {
  type Destination,
  fallbackOf,
  homeOf,
  planAt,
  type Side,
  SIDES,
} from "../../../shared/protocol/destination.ts";
import type { Calibration, ToolUse } from "../../../shared/protocol/preparation.ts";
import type { ServerInfo } from "../../../shared/protocol/server_info.ts";
import { printable } from "../../../shared/text.ts";
import type { TlsSettings } from "../../../shared/tls/certificates.ts";
import { TOKENIZE_CALLS_AT_ONCE, withAny } from "../../fleet/calling.ts";
import type { Fleet } from "../../fleet/fleet.ts";
import type { Member } from "../../fleet/member.ts";
import type { ServerRecord } from "../../results/record.ts";
import type { WorkloadState } from "../../results/workload_state.ts";

export interface PreflightOptions {
  /** Waits longer for the preflight's reply. */
  readonly patient?: boolean;
  /** Told of each server's preflight request and reply, also when that stops the run. */
  onExchange?(text: string): void;
}

/** An address with the key and model that are sent there. */
export interface Server extends Destination {
  /** The regions whose own server it is, and those that fall back to it. */
  readonly regions: Record<Side, string[]>;
  /** Null until it has answered a probe. */
  info: ServerInfo | null;
  /** Why it did not answer at the start. */
  down: string | null;
  calibration: Calibration | null;
}

type Limits = Pick<ServerInfo, "contextLimit" | "promptLimit">;

function smallest(limits: readonly (number | null | undefined)[]): number | null {
  const known = limits.filter((limit) => typeof limit === "number");
  return known.length > 0 ? Math.min(...known) : null;
}

/** The servers of a workload: who sends to which, what is known of each, and what agents are told. */
export class Servers {
  readonly #plan: Plan;
  readonly #forAgents: Plan;
  readonly #fleet: Fleet;
  readonly #state: WorkloadState;
  readonly #logRoutes: readonly LogRoute[] | undefined;
  readonly #byDestination = new Map<string, Server>();
  /** The smallest of all, so that any prompt fits any server. */
  #limits: Limits = { contextLimit: null, promptLimit: null };

  constructor(plan: Plan, fleet: Fleet, state: WorkloadState, logRoutes?: readonly LogRoute[]) {
    this.#logRoutes = logRoutes;
    this.#plan = plan;
    this.#forAgents = planForAgents(plan);
    this.#fleet = fleet;
    this.#state = state;
    const regions = new Set(fleet.members.map(({ region }) => region));
    for (const side of SIDES) {
      for (const region of regions) this.of(region, side)?.regions[side].push(region);
    }
  }

  get workload(): string | undefined {
    return this.#state.workload;
  }

  /** Those that have answered, regions' own before those that are only a fallback. */
  get known(): (Server & { info: ServerInfo })[] {
    return [...this.#byDestination.values()].filter((it): it is Server & { info: ServerInfo } =>
      it.info !== null
    );
  }

  of(region: string, side: "home"): Server;
  of(region: string, side: Side): Server | null;
  of(region: string, side: Side): Server | null {
    const destination = (side === "home" ? homeOf : fallbackOf)(this.#plan, region);
    if (destination === null) return null;
    const key = JSON.stringify([destination.baseUrl, destination.apiKey, destination.modelName]);
    if (!this.#byDestination.has(key)) {
      const unknown = { info: null, down: null, calibration: null };
      const regions = { home: [], fallback: [] };
      this.#byDestination.set(key, { ...destination, ...unknown, regions });
    }
    return this.#byDestination.get(key)!;
  }

  /** The agents to ask about a server, and which of their two it is. */
  agentsOf({ regions }: Server): { members: Member[]; side: Side } {
    const side = regions.home.length > 0 ? "home" : "fallback";
    const members = this.#fleet.active.filter(({ region }) => regions[side].includes(region));
    return { members, side };
  }

  /** An agent gets the keys of its region's server and fallback, and no others. */
  configuration(
    { region }: Member,
    { clientCertificate, authorities }: TlsSettings,
  ): Params<"configure"> {
    const home = homeOf(this.#plan, region);
    const plan = planAt(this.#forAgents, home);
    const fallback = fallbackOf(this.#plan, region) ?? undefined;
    return {
      plan,
      baseUrl: home.baseUrl,
      fallback,
      clientCertificate,
      authorities,
      logRoutes: this.#logRoutes,
    };
  }

  /** Throws unless every region has a server that takes requests. */
  async probe(options: PreflightOptions): Promise<void> {
    const all = [...this.#byDestination.values()];
    await Promise.all(all.map((server) => this.#probe(server, options)));
    for (const { baseUrl, regions, down } of all.filter(({ info }) => info === null)) {
      const stranded = regions.home.find((region) => this.of(region, "fallback")!.info === null);
      if (stranded === undefined) continue;
      const fallback = this.of(stranded, "fallback")!;
      throw new RunError(printable(
        `Region ${stranded} can reach neither its server at ${shownUrl(baseUrl)} (${down}) nor ` +
          `its fallback at ${shownUrl(fallback.baseUrl)} (${fallback.down}).`,
      ));
    }
  }

  /** Has one agent for each server learn how it counts tokens. Returns the limits that apply. */
  async calibrate(tokenizerLimit: number | null, toolUse?: ToolUse): Promise<Limits> {
    const { known } = this;
    const contextLimits = known.map(({ info }) => info.contextLimit);
    this.#limits = {
      contextLimit: smallest([this.#plan.server.max_model_len, ...contextLimits]) ?? tokenizerLimit,
      promptLimit: smallest(known.map(({ info }) => info.promptLimit)),
    };
    await Promise.all(known.map(async (server) => {
      const { members, side } = this.agentsOf(server);
      const params = { server: this.#limited(server)!, side, toolUse, ...budgetFor(known.length) };
      server.calibration = await withAny(
        members,
        (member) => member.call("calibrate", params, this),
      );
      this.#state.warn(...server.calibration.warnings);
    }));
    return this.#limits;
  }

  /** After `calibrate`. An agent that `isLate` joins a live run, where its fallback may be down. */
  readiness({ region }: Member, isLate = false): Params<"ready"> {
    const [home, fallback] = [this.of(region, "home"), this.of(region, "fallback")];
    const first = home.info === null ? fallback! : home;
    return {
      server: this.#limited(first)!,
      calibration: first.calibration!,
      ...budgetFor(this.#fleet.members.length),
      ...fallback &&
        { failover: { home: this.#limited(home), fallback: this.#limited(fallback), isLate } },
    };
  }

  /** A server that was down at the start has answered. It gets the prompts made for the other. */
  found(region: string, side: Side, info: ServerInfo): void {
    const server = this.of(region, side)!;
    const { calibration } = this.of(region, side === "home" ? "fallback" : "home")!;
    server.info ??= info;
    server.calibration ??= { ...calibration!, tokenizeCalls: 0, probeCompletions: 0 };
  }

  /** After `calibrate`. Each has its own limits, unless the plan lowers them. */
  records(): ServerRecord[] {
    const { known } = this;
    const isAnyTold = known.some(({ info }) => info.contextLimit !== null);
    return known.map(({ baseUrl, regions, info, calibration }) => {
      const { details: _details, warnings: _warnings, ...summary } = calibration!;
      const contextLimit = isAnyTold
        ? smallest([this.#plan.server.max_model_len, info.contextLimit])
        : this.#limits.contextLimit;
      const own = { ...info, contextLimit, warnings: [] };
      return { baseUrl, regions, info: own, calibration: summary };
    });
  }

  #limited({ info }: Server): ServerInfo | null {
    return info && { ...info, ...this.#limits, warnings: [] };
  }

  async #probe(server: Server, { patient = false, onExchange }: PreflightOptions): Promise<void> {
    const state = this.#state;
    const { members, side } = this.agentsOf(server);
    // A server that is only a fallback must answer now, or a typo would go unnoticed until an outage.
    const mayBeDown = side === "home" &&
      server.regions.home.every((region) => this.of(region, "fallback") !== null);
    const found = await withAny(
      members,
      (one) => one.call("probe", { patient, side, mayBeDown }, this),
    );
    if ("down" in found) return void (server.down = found.down);
    const { server: info, server: { preflight }, exchange } = found;
    onExchange?.(exchange);
    if (preflight?.outcome === "refused") {
      const problem = printable(state.withoutSecrets(preflight.problem ?? ""));
      if (side === "home") throw new RunError(problem + this.#regionalKeys(server));
      throw new InputError(
        `The fallback_url of region ${printable(server.regions.fallback[0]!)} cannot be used. ` +
          `${problem} It is no region's base_url, so no region's api_key is sent to another host.`,
      );
    }
    if (preflight?.problem && !patient) state.event("preflight_unconfirmed", preflight.problem);
    state.warn(...info.warnings);
    server.info = info;
  }

  /** A refusal's advice names keys of `server`. This adds which of them the region overrides. */
  #regionalKeys({ regions: { home: [region] } }: Server): string {
    const own = this.#plan.fleet.regions?.[region!];
    const keys = (["api_key", "model_name"] as const).filter((key) => own?.[key] !== undefined);
    if (keys.length === 0) return "";
    return printable(` For this server, fleet.regions.${region} sets ${keys.join(" and ")}.`);
  }
}

function budgetFor(agents: number): { tokenizeConcurrency: number } {
  return { tokenizeConcurrency: Math.max(1, Math.floor(TOKENIZE_CALLS_AT_ONCE / agents)) };
}
