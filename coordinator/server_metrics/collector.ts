import { pause } from "../../shared/clock.ts";
import type { Environment } from "../../shared/environment.ts";
import { followsClock } from "../../shared/plan/load_section.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { secretsOf } from "../../shared/plan/safety/secrets.ts";
import type { Warning } from "../../shared/warning.ts";
import type { ServerMetrics } from "../report/server_metrics_schema.ts";
import { PrometheusSource, settlingSeconds } from "./prometheus_source.ts";
import { ScrapeSource } from "./scrape_source.ts";
import type { ObservedServer, Source, StageTimes } from "./source.ts";
import { summarize } from "./summarize.ts";
import { readingWarnings } from "./warnings.ts";

/** How long an interrupted run may still spend on fetching what there is. */
const GRACE_MS = 2000;

interface ServerMetricsOptions {
  /** Told at the start if the source does not work. The report's warning comes from `finish`. */
  readonly onProblem?: (message: string) => void;
  /** For Google's credentials. Empty by default. */
  readonly env?: Environment;
}

interface RunTimes {
  /** Epoch milliseconds of time 0. */
  readonly startedAt: number;
  /** In order, with times in seconds. */
  readonly stages: readonly StageTimes[];
}

interface CollectedMetrics {
  readonly metrics: ServerMetrics | null;
  /** One at most. */
  readonly warnings: Warning[];
}

/** Gathers the servers' own metrics beside a run. Trouble becomes a warning, never an error. */
export class ServerMetricsCollector {
  readonly #type: ServerMetrics["source"];
  readonly #source: Source;
  readonly #perStage: boolean;
  #works = false;

  constructor(type: ServerMetrics["source"], source: Source, perStage: boolean) {
    this.#type = type;
    this.#source = source;
    this.#perStage = perStage;
  }

  /** Tries the source once; gives a sentence on what is wrong, or null. */
  async open(): Promise<string | null> {
    const problem = await this.#source.open();
    this.#works = problem === null;
    return problem;
  }

  /** Call before the first stage, so that it is not charged with earlier requests. */
  async settle(signal: AbortSignal, onWait: (activity: string) => void): Promise<void> {
    if (this.#works) await this.#source.settle?.(signal, onWait);
  }

  /**
   * Call just before a stage starts and after it has drained, or with `isBusy` where one follows
   * another on the clock. Takes two seconds at worst.
   */
  mark(isBusy = false): Promise<void> {
    return this.#source.mark(isBusy);
  }

  /** The signal ends the wait for Prometheus's next scrape, and soon after, any request. */
  async finish(run: RunTimes, signal: AbortSignal): Promise<CollectedMetrics> {
    const stages = run.stages.map((stage) => ({
      ...stage,
      start: run.startedAt + stage.start * 1000,
      end: run.startedAt + stage.end * 1000,
    }));
    const over = new AbortController();
    function giveUpSoon(): void {
      pause(GRACE_MS, over.signal).then(() => over.abort());
    }
    if (signal.aborted) giveUpSoon();
    else signal.addEventListener("abort", giveUpSoon, { signal: over.signal });
    try {
      if (stages.length === 0) return { metrics: null, warnings: [] };
      const readings = await this.#source.read(stages, signal, over.signal);
      const metrics = summarize(this.#type, readings, run.startedAt);
      return { metrics, warnings: readingWarnings(metrics, readings, this.#perStage) };
    } finally {
      over.abort();
      this.close();
    }
  }

  close(): void {
    this.#source.close();
  }
}

/** Null if the plan asks for no server metrics. Pass the plan with its secrets. */
export async function startServerMetrics(
  plan: Plan,
  servers: readonly ObservedServer[],
  options: ServerMetricsOptions = {},
): Promise<ServerMetricsCollector | null> {
  const { metrics } = plan;
  if (metrics === undefined || metrics.type === "default") return null;
  const { env = (): undefined => undefined } = options;
  const source = metrics.type === "prometheus" && metrics.prometheus
    ? new PrometheusSource(
      metrics.prometheus,
      servers.map(({ info }) => info),
      env,
      secretsOf(plan),
    )
    : new ScrapeSource(plan, servers);
  const collector = new ServerMetricsCollector(
    metrics.type,
    source,
    plan.report.prometheus.per_stage,
  );
  const problem = await collector.open();
  if (problem !== null) options.onProblem?.(`Server metrics: ${problem}`);
  return collector;
}

/**
 * The seconds of pause in which Prometheus scrapes every replica, where stages must be told apart:
 * for their own files, or to keep a warm-up or a sweep's probe out of the summary.
 */
export function minimumStageInterval({ metrics, report, load }: Plan): number {
  if (metrics?.type !== "prometheus" || metrics.prometheus === undefined) return 0;
  if (followsClock(load)) return 0;
  const apart = report.prometheus.per_stage || load.sweep !== undefined ||
    load.stages.some(({ warmup }) => warmup);
  return apart ? settlingSeconds(metrics.prometheus) : 0;
}
