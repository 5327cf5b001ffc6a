import type { Plan } from "../../../shared/plan/schema.ts";
import { shownUrl } from "../../../shared/plan/values/server_url.ts";
import { fallbackName } from "../../../shared/protocol/destination.ts";
import { printable } from "../../../shared/text.ts";
import type { FleetObserver } from "../../fleet/fleet.ts";
import { concerns, type Member, type Notice } from "../../fleet/member.ts";
import type { WorkloadState } from "../../results/workload_state.ts";
import { differenceWarnings } from "./server_differences.ts";
import type { Servers } from "./servers.ts";

/** An endpoint that flaps for hours must leave room for other events. */
const MAX_OUTAGES_TOLD = 100;

/** Each agent fails over by itself. This tells when a region's first does, and its last returns. */
export class Failovers implements FleetObserver {
  readonly #plan: Plan;
  readonly #servers: Servers;
  readonly #state: WorkloadState;
  /** For each region in an outage, the agents that send to its fallback. */
  readonly #away = new Map<string, Set<Member>>();
  readonly #outages = new Map<string, number>();

  constructor(plan: Plan, servers: Servers, state: WorkloadState) {
    this.#plan = plan;
    this.#servers = servers;
    this.#state = state;
  }

  onNotice(member: Member, notice: Notice): void {
    const { region } = member;
    if (!concerns(notice, this.#state.workload)) return;
    if (fallbackName(this.#plan, region) === null) return;
    if (notice.type === "failover") {
      if (notice.reason === null) this.#return(member);
      else this.#leave(member, notice.reason);
    } else if (notice.type === "server_found") {
      this.#servers.found(region, notice.side, notice.server);
      const records = this.#state.findings.servers = this.#servers.records();
      this.#state.warn(...differenceWarnings(records));
    } else if (notice.type === "server_unusable") {
      const url = shownUrl(this.#servers.of(region, notice.side)!.baseUrl);
      const message = `The server at ${url} came up, but got no load. ${notice.problem}`;
      this.#state.warn({ code: "server_unusable", message: printable(message) });
    }
  }

  onGone(member: Member): void {
    this.#away.get(member.region)?.delete(member);
  }

  #leave(member: Member, reason: string): void {
    const { region } = member;
    if (!this.#away.has(region)) {
      this.#away.set(region, new Set());
      this.#outages.set(region, (this.#outages.get(region) ?? 0) + 1);
      this.#tell(
        "failover",
        member,
        `failed over to ${fallbackName(this.#plan, region)}: ${reason}`,
      );
    }
    this.#away.get(region)!.add(member);
  }

  #return(member: Member): void {
    const away = this.#away.get(member.region);
    if (!away?.delete(member) || away.size > 0) return;
    this.#away.delete(member.region);
    this.#tell("failback", member, "returned to its own server, where a trial succeeded");
  }

  #tell(type: string, { id, region }: Member, what: string): void {
    if (this.#outages.get(region)! > MAX_OUTAGES_TOLD) return;
    this.#state.event(type, printable(`Region ${region} ${what}.`), id);
  }
}
