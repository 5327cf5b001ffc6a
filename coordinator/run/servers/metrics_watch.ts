import https from "node:https";
import tls from "node:tls";
import type { Environment } from "../../../shared/environment.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import type { TlsSettings } from "../../../shared/tls/certificates.ts";
import { ServerClient } from "../../../shared/tls/server_client.ts";
import type { Fetch } from "../../io/http_call.ts";
import type { Report } from "../../report/schema.ts";
import type { RunState } from "../../results/run_state.ts";
import { type ServerMetricsCollector, startServerMetrics } from "../../server_metrics/collector.ts";
import { excessWarnings } from "../../server_metrics/warnings.ts";
import type { ReportFolder } from "../../store/folder.ts";
import type { Servers } from "./servers.ts";

interface WatchedWorkload {
  readonly plan: Plan;
  readonly inputs: { readonly tls: TlsSettings };
  readonly servers: Servers;
}

/** Collects the metrics of a run's servers, and adds them to its report. */
export class MetricsWatch {
  readonly #state: RunState;
  readonly #clients: ServerClient[] = [];
  #collector: ServerMetricsCollector | null = null;

  constructor(state: RunState) {
    this.#state = state;
  }

  /** Null if the plan asks for no server metrics. */
  async start(
    { plan, workloads }: { plan: Plan; workloads: readonly WatchedWorkload[] },
    env: Environment,
    signal: AbortSignal,
  ): Promise<ServerMetricsCollector | null> {
    const state = this.#state;
    const observed = workloads.flatMap(({ plan, inputs, servers }) => {
      const client = new ServerClient({ deno: Deno, https, tls }, inputs.tls);
      this.#clients.push(client);
      const fetch: Fetch = (url, init) => client.fetch(url, init);
      return servers.known.map((server) => ({ ...server, plan, fetch }));
    });
    this.#collector = await startServerMetrics(plan, observed, {
      env,
      onProblem: (message) => state.event("server_metrics_trouble", message),
    });
    await this.#collector?.settle(signal, (activity) => state.activity = activity);
    return this.#collector;
  }

  /** The load's report goes to disk first, so that it survives any trouble with the metrics. */
  async addTo(report: Report, folder: ReportFolder, signal: AbortSignal): Promise<Report> {
    const state = this.#state;
    const { startedAt, stages: all } = state.record();
    const stages = all.slice(state.keptStages.length);
    if (this.#collector === null || stages.length === 0) return report;
    await folder.checkpoint(report);
    state.activity = "Reading the server's metrics";
    // The server cannot tell overlapping stages apart, so here each ends where the next begins.
    const times = stages.map((stage, at) => (
      {
        ...stage,
        end: stage.overlaps && at + 1 < stages.length ? stages[at + 1]!.start : stage.end!,
      }
    ));
    times.at(-1)!.end = stages.reduce((latest, { end }) => Math.max(latest, end!), 0);
    const { metrics, warnings } = await this.#collector.finish(
      { startedAt: startedAt!, stages: times },
      signal,
    );
    const told = [...report.warnings, ...warnings, ...excessWarnings(metrics, report)];
    return { ...report, server_metrics: metrics, warnings: told };
  }

  close(): void {
    this.#collector?.close();
    for (const client of this.#clients) client.close();
  }
}
