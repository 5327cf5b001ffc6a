import { shownUrl } from "../../../shared/plan/values/server_url.ts";
import type { Serving } from "../../../shared/protocol/server_info.ts";
import { printable } from "../../../shared/text.ts";
import type { WorkloadState } from "../../results/workload_state.ts";
import type { Server, Servers } from "./servers.ts";

function differences(before: Serving, now: Serving): string[] {
  const limitsDiffer = before.contextLimit !== null && now.contextLimit !== null &&
    before.contextLimit !== now.contextLimit;
  return [
    ...before.model === now.model ? [] : [`its model from ${before.model} to ${now.model}`],
    ...limitsDiffer ? [`its context limit from ${before.contextLimit} to ${now.contextLimit}`] : [],
  ];
}

/** Notices a server that was restarted with another model or context limit. */
export class ServerChanges {
  readonly #servers: Servers;
  readonly #state: WorkloadState;
  readonly #latest = new Map<Server, Serving>();

  constructor(servers: Servers, state: WorkloadState) {
    this.#servers = servers;
    this.#state = state;
  }

  /**
   * Asks each server through one of its agents. Never fails: a dead server shows in the load.
   * `when` opens the warning.
   */
  async look(when: string): Promise<void> {
    const servers = this.#servers;
    await Promise.all(servers.known.map(async (server) => {
      const { baseUrl, info, info: { serving } } = server;
      const { members: [agent], side } = servers.agentsOf(server);
      const now = serving &&
        await agent?.call("serving", { side, server: info }, servers).catch(() => null);
      if (!serving || !now) return;
      const changed = differences(this.#latest.get(server) ?? serving, now);
      if (changed.length === 0) return;
      this.#latest.set(server, now);
      const message = printable(
        `${when}, the server at ${shownUrl(baseUrl)} changed ${changed.join(" and ")}. ` +
          "Results from then on are of another setup, with prompts made for the first: run again.",
      );
      this.#state.warn({ code: "server_changed", message });
    }));
  }
}
