// tokenfleet as a library: see docs/install.md.
import { agentsAtBroker, localAgents } from "./coordinator/fleet/connection.ts";
import { parsePlan } from "./coordinator/plan/load.ts";
import { absolutePath } from "./coordinator/plan/paths.ts";
import type { RunRecord } from "./coordinator/results/record.ts";
import { Interrupted, Run, type RunOutcome } from "./coordinator/run/run.ts";
import { uploadReport, type UploadResult } from "./coordinator/sinks/upload.ts";
import { brokerSettings } from "./shared/bus/broker_settings.ts";
import { type RequestCounts, sumRequests } from "./shared/metrics/request_counts.ts";
import type { Plan } from "./shared/plan/schema.ts";

export type { Report, ReportStage } from "./coordinator/report/schema.ts";
export { InputError, RunError } from "./shared/errors.ts";

/** What a plan file holds. Its sections are checked when it is run. */
export type PlanInput = { readonly [Section in keyof Plan]?: unknown };

export interface Progress {
  /** What the run is doing while it prepares or waits; null during a stage. */
  readonly activity: string | null;
  /** The latest stage to begin, from 0; null before the first. */
  readonly stage: number | null;
  /** So far, warm-ups included. */
  readonly requests: Readonly<Pick<RequestCounts, "succeeded" | "failed">>;
}

export interface RunOptions {
  /** A broker's WebSocket address. Without one, here or in `env`, agents run in this process. */
  readonly nats?: string;
  /** Stops the run as Ctrl-C does. */
  readonly signal?: AbortSignal;
  /** Called twice a second. If it throws, the run stops and rejects with that error. */
  readonly onProgress?: (progress: Progress) => void;
  /** What relative paths start from. Default: the current directory. */
  readonly cwd?: string;
  /** For `${NAME}` and for broker, Hub and storage credentials. Default: the environment. */
  readonly env?: Readonly<Record<string, string>>;
}

export interface RunResult extends RunOutcome {
  /** One for each remote destination under the plan's `storage`. */
  readonly uploads: readonly UploadResult[];
}

const PROGRESS_MS = 500;

function progressOf({ activity, stages }: RunRecord): Progress {
  const { succeeded, failed } = sumRequests(stages);
  return { activity, stage: stages.at(-1)?.index ?? null, requests: { succeeded, failed } };
}

async function execute(running: Run, { signal, onProgress }: RunOptions): Promise<RunOutcome> {
  const faults: unknown[] = [];
  const timer = setInterval(() => {
    try {
      if (faults.length === 0) onProgress?.(progressOf(running.record()));
    } catch (error) {
      // Thrown from a timer, it would end the caller's process.
      faults.push(error);
      running.interrupt("library");
    }
  }, PROGRESS_MS);
  try {
    const outcome = await running.execute();
    if (faults.length > 0) throw faults[0];
    return outcome;
  } catch (error) {
    throw error instanceof Interrupted ? faults[0] ?? signal?.reason : error;
  } finally {
    clearInterval(timer);
  }
}

/**
 * Runs a plan and writes its report folder. Rejects with an InputError, a RunError or the signal's
 * reason if no stage began. After that it resolves, with the verdict in `report.exit_code`.
 */
export async function run(input: PlanInput, options: RunOptions = {}): Promise<RunResult> {
  const { nats, signal, cwd = Deno.cwd(), env: variables = Deno.env.toObject() } = options;
  const env = (name: string): string | undefined => variables[name];
  const plan = parsePlan(input, { name: "plan", env, cwd });
  const broker = await brokerSettings(nats, {
    env,
    readFile: (path) => Deno.readTextFile(absolutePath(path, cwd)),
  });
  signal?.throwIfAborted();
  const connect = broker ? agentsAtBroker(broker) : localAgents();
  const running = new Run(plan, { connect, cwd, env });
  const interrupt = (): void => running.interrupt("library");
  signal?.addEventListener("abort", interrupt);
  try {
    const outcome = await execute(running, options);
    const { storage } = plan;
    const uploads = await uploadReport({ ...outcome, storage, env: variables, signal });
    return { ...outcome, uploads };
  } finally {
    signal?.removeEventListener("abort", interrupt);
  }
}
