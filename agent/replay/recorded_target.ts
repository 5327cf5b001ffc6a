import { entryOf, sumOf } from "../../shared/collections.ts";
import { joinOpen, type OpenRequests } from "../../shared/metrics/open_requests.ts";
import type { ApiType } from "../../shared/plan/values/apis.ts";
import type { ServerInfo } from "../../shared/protocol/server_info.ts";
import type { Warning } from "../../shared/warning.ts";
import type { Call, Target, TargetOptions } from "../api/target.ts";
import { chooseTransport, HttpTarget } from "../client/http_target.ts";
import { type Endpoint, endpointFor } from "../http/endpoint.ts";
import { linkOf } from "../http/server_link.ts";
import { RecordedWriter } from "./recorded_body.ts";

/** Sends each recorded request to its own API on one server. Each API has its own connections. */
export class RecordedTarget implements Target {
  readonly transport: Target["transport"];
  readonly #apis = new Map<ApiType, { target: HttpTarget; rows: number }>();

  constructor(endpoint: Endpoint, server: ServerInfo, options: TargetOptions) {
    this.transport = chooseTransport(endpoint);
    for (const { api, rows } of endpoint.logRoutes!) {
      entryOf(this.#apis, api, () => {
        const own = endpointFor(endpoint, api);
        const known = { ...server, ...server.shapes?.[api] };
        const parts = { body: new RecordedWriter(own.plan, known), link: linkOf(endpoint) };
        return { target: new HttpTarget(own, known, options, parts), rows: 0 };
      }).rows += rows;
    }
  }

  send(call: Call): number {
    return this.#apis.get(call.prompt.recorded!.api)!.target.send(call);
  }

  findAddresses(): Promise<Warning[]> {
    return this.#apis.values().next().value!.target.findAddresses();
  }

  async connectAhead(count: number, signal: AbortSignal): Promise<void> {
    const all = sumOf([...this.#apis.values()], ({ rows }) => rows);
    for (const { target, rows } of this.#apis.values()) {
      await target.connectAhead(Math.ceil(count * rows / all), signal);
    }
  }

  openRequests(): OpenRequests | null {
    return joinOpen([...this.#apis.values()].map(({ target }) => target.openRequests()));
  }

  cancelAll(chosen?: (call: Call) => boolean): void {
    for (const { target } of this.#apis.values()) target.cancelAll(chosen);
  }

  close(): void {
    for (const { target } of this.#apis.values()) target.close();
  }
}
