// The product as its users run it: real processes, with the flags of their tasks.
import assert from "node:assert/strict";
import type { Report } from "../../coordinator/report/schema.ts";
import config from "../../deno.json" with { type: "json" };
import { type ApiType, generates } from "../../shared/plan/values/apis.ts";
import {
  type Coordinator,
  type CoordinatorOptions,
  planFor,
  type PlanText,
  startAgents,
  startCoordinator,
} from "../support/fleet.ts";
import type { TestProcess } from "../support/process.ts";
import { startNats, type TestBroker } from "../support/programs/nats.ts";
import { startOn } from "./machine.ts";

export interface Work {
  readonly url: string;
  readonly api: ApiType;
  readonly inputTokens: number;
  readonly outputTokens: { readonly min: number; readonly max: number };
}

/** Deno flags give a program a process of its own, and so a pid. */
type BenchCoordinator = Coordinator & { process: TestProcess };

export interface BenchFleet extends AsyncDisposable {
  readonly nats: TestBroker;
  readonly agentPids: readonly number[];
  start(plan: PlanText): Promise<BenchCoordinator>;
}

/** Goodput is the one metric that is off unless it is asked for. */
const GOODPUT = { constraints: { ttft: 1, tpot: 0.1 } };
const LATENCY_GOODPUT = { constraints: { request_latency: 1 } };

export function flagsOf(task: keyof typeof config.tasks): string[] {
  return config.tasks[task].split(" ").slice(2, -1);
}

export function shortRequests(url: string, min = 16, max = min): Work {
  return { url, api: "completion", inputTokens: 128, outputTokens: { min, max } };
}

export function planOf(work: Work, load: object, report: object = {}): PlanText {
  const { url, api, inputTokens, outputTokens } = work;
  const hasOutput = generates({ type: api });
  return planFor(url, {
    api: { type: api },
    data: {
      type: "random",
      input_distribution: inputTokens,
      ...hasOutput && { output_distribution: { type: "uniform", ...outputTokens } },
    },
    load,
    report: { goodput: hasOutput ? GOODPUT : LATENCY_GOODPUT, ...report },
  });
}

export function startCoordinatorTask(
  plan: PlanText,
  options: CoordinatorOptions,
): Promise<BenchCoordinator> {
  const started = startCoordinator(plan, { ...options, denoFlags: flagsOf("coordinator") });
  return started as Promise<BenchCoordinator>;
}

/** A broker, and agents on the measured core. */
export async function startFleet(agents = 1, env?: Record<string, string>): Promise<BenchFleet> {
  await using held = new AsyncDisposableStack();
  const nats = held.use(await startNats());
  const options = Array.from({ length: agents }, () => ({ denoFlags: flagsOf("agent"), env }));
  const processes = held.use(await startOn("measured", () => startAgents(nats, options)));
  const resources = held.move();
  return {
    nats,
    agentPids: processes.map((agent) => (agent as TestProcess).pid),
    start: (plan) => startCoordinatorTask(plan, { nats, agents }),
    [Symbol.asyncDispose]: () => resources.disposeAsync(),
  };
}

/** The report of a run that did all its work: a figure from any other would mean nothing. */
export async function flawlessReport(coordinator: Coordinator, work: Work): Promise<Report> {
  const { report } = await coordinator.finished(0);
  const { requests, tokens, errors } = report.summary;
  assert.equal(requests.succeeded, requests.planned, JSON.stringify({ requests, errors }));
  assert.equal(tokens.input, requests.planned * work.inputTokens);
  assert.equal(tokens.short_outputs, 0);
  return report;
}
