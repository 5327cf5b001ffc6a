import assert from "node:assert/strict";
import { join } from "node:path";
import type { Report, ReportStage } from "../../coordinator/report/schema.ts";
import { sum } from "../../shared/collections.ts";
import { testFolder } from "./folder.ts";
import { type Ended, type EntryOptions, type Program, spawnEntry } from "./process.ts";
import { tokenizerFolder } from "./tokenizers.ts";

export type PlanText = Record<string, unknown>;

export interface Finished extends Ended {
  report: Report;
}

export interface CoordinatorOptions extends EntryOptions {
  nats?: { url: string };
  agents?: number;
  args?: string[];
}

/** A small plan against `url`. Each section of `changes` is laid over the section of that name. */
export function planFor(url: string, changes: PlanText = {}): PlanText {
  const plan: PlanText = {
    server: { base_url: url },
    tokenizer: { pretrained_model_name_or_path: tokenizerFolder("gpt2") },
    data: changes.data ?? { type: "random", input_distribution: 16, output_distribution: 4 },
    load: { interval: 0 },
    // Many tests share few cores, so starting up can take long.
    fleet: { wait_seconds: 60 },
  };
  for (const [key, section] of Object.entries(changes)) {
    plan[key] = Array.isArray(section) ? section : { ...plan[key] as object, ...section as object };
  }
  return plan;
}

/** What a stage that runs to its end must send, by arithmetic. Null where the server decides. */
function sizeOf({ shape }: ReportStage) {
  if ("sessions" in shape && shape.sessions) return null;
  if (shape.kind !== "rate") {
    return shape.kind === "concurrent" && shape.duration === null ? shape.num_requests : null;
  }
  return Math.floor((shape.rate + shape.end_rate) / 2 * shape.duration + 1e-6);
}

/** Every request is accounted for, at every level of the report. */
export function assertAddsUp(report: Report) {
  const measured = report.stages.filter(({ warmup }) => !warmup);
  const parts = [
    report.summary,
    ...report.stages,
    ...report.agents,
    ...Object.values(report.regions),
  ];
  for (const { requests: { planned, abandoned = 0, ...fates } } of parts) {
    assert.ok(abandoned <= fates.cancelled);
    assert.ok(Object.values(fates).every((count) => count >= 0), JSON.stringify(fates));
    assert.equal(sum(Object.values(fates)), planned);
  }
  for (const split of [measured, report.agents, Object.values(report.regions)]) {
    for (const [name, count] of Object.entries(report.summary.requests)) {
      const counts = split.map(({ requests }) => requests[name as keyof typeof requests] ?? 0);
      assert.equal(sum(counts), count, name);
    }
  }
  // `unsent` is what remains of `planned`, so the sums above hold even if the other counts are off.
  for (const stage of report.stages) {
    const { succeeded, failed, cancelled, unsent, lost } = stage.requests;
    assert.equal(succeeded, stage.request_latency?.count ?? 0, "successes that were timed");
    const size = sizeOf(stage);
    if (size === null || stage.stopped || stage.end === null) continue;
    assert.equal(
      unsent,
      size - succeeded - failed - cancelled - lost,
      "unsent of the stage's size",
    );
  }
}

/** The real coordinator process on a plan, with a report folder of its own. */
export async function startCoordinator(plan: PlanText, options: CoordinatorOptions = {}) {
  const home = await testFolder();
  const planFile = await home.write("plan.json", JSON.stringify(plan, null, 2));
  const folder = join(home.path, "report");
  const process = spawnEntry("coordinator/main.ts", [
    planFile,
    "--out",
    folder,
    ...options.nats ? ["--nats", options.nats.url] : [],
    "--agents",
    String(options.agents ?? 1),
    ...options.args ?? [],
  ], options);
  const read = (name: string) => Deno.readTextFile(join(folder, name));
  return {
    process,
    folder,
    planFile,
    read,
    async readLines(name: string) {
      return (await read(name)).trimEnd().split("\n").map((line) => JSON.parse(line));
    },
    /** Waits for the end, and checks the exit code and that the counts add up. */
    async finished(code: number): Promise<Finished> {
      const ended = await process.exited;
      assert.equal(ended.code, code, `exit ${ended.code}\n${ended.stdout}\n${ended.stderr}`);
      const report = JSON.parse(await read("report.json").catch(() => assert.fail(ended.stderr)));
      assertAddsUp(report);
      return { ...ended, report };
    },
    async [Symbol.asyncDispose]() {
      await process.close();
      await home[Symbol.asyncDispose]();
    },
  };
}

export type Coordinator = Awaited<ReturnType<typeof startCoordinator>>;

/** Runs a plan to its end, expecting exit `code`. */
export async function runPlan(
  plan: PlanText,
  options: CoordinatorOptions & { code?: number } = {},
) {
  await using coordinator = await startCoordinator(plan, options);
  return await coordinator.finished(options.code ?? 0);
}

export interface AgentOptions extends EntryOptions {
  name?: string;
  region?: string;
  args?: string[];
  /** In place of the broker's own address, to go through a proxy. */
  url?: string;
}

/** Real agent processes, returned once each has reached the broker. */
export async function startAgents(nats: { url: string }, agents: number | AgentOptions[]) {
  const list: AgentOptions[] = Array.isArray(agents)
    ? agents
    : Array.from({ length: agents }, () => ({}));
  const processes: Program[] = list.map((agent, at) =>
    spawnEntry("agent/main.ts", [
      "--nats",
      agent.url ?? nats.url,
      "--name",
      agent.name ?? `agent${at}`,
      ...agent.region ? ["--region", agent.region] : [],
      ...agent.args ?? [],
    ], agent)
  );
  const close = async () => void await Promise.all(processes.map((agent) => agent.close()));
  await Promise.all(processes.map((agent) => agent.waitFor(/ready in region/))).catch(
    async (error) => {
      await close();
      throw error;
    },
  );
  return Object.assign(processes, { [Symbol.asyncDispose]: close });
}
