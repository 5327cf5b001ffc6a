// V8 compiles code while it runs, and starts again on meeting a path that it has not seen. In a
// stage that would time the first replies late, so the agent first sends a little load to itself.
import { atMost, systemClock } from "../../shared/clock.ts";
import type { StageShape } from "../../shared/load/stage.ts";
import { type Plan, planSchema } from "../../shared/plan/schema.ts";
import type { AgentMessage } from "../../shared/protocol/messages.ts";
import type { ServerInfo } from "../../shared/protocol/server_info.ts";
import { APIS } from "../api/registry.ts";
import type { TargetOptions } from "../api/target.ts";
import { HttpTarget } from "../client/http_target.ts";
import { clocksFor } from "../clocks/clocks.ts";
import { LiveStages } from "../load/live_stages.ts";
import { Recorders } from "../measure/recorders.ts";
import { NO_FRAMING } from "../prompts/calibration_data.ts";
import { textEnvelope } from "../prompts/envelope.ts";
import { WordPool } from "../prompts/word_pool.ts";
import { RandomPrompts } from "../workloads/synthetic/random_prompts.ts";
import { CANNED_TOKENS, CannedServer, LOOPBACK } from "./canned_server.ts";

type Options = Omit<TargetOptions, "onConnect">;

/** A light stage needs its code only loaded; a heavy one needs it optimised. */
const REQUESTS_PER_CONNECTION = 16;
const MOST_REQUESTS = 1500;
const MOST_CONNECTIONS = 64;
const OPEN_LOOP_RATE = 4000;

const SERVER: ServerInfo = {
  dialect: "vllm",
  model: "canned",
  contextLimit: null,
  promptLimit: null,
  countsText: false,
  countsChat: false,
  warnings: [],
};

/** It holds nothing of the run's plan, so no key or prompt is sent. */
function rehearsalPlan(): Plan {
  return planSchema.parse({
    server: { type: "mock" },
    api: { type: "completion" },
    data: {
      type: "random",
      input_distribution: CANNED_TOKENS.input,
      output_distribution: CANNED_TOKENS.output,
    },
    load: { transport: "socket", stages: [{ rate: 1, duration: 1 }] },
    report: { goodput: { constraints: { ttft: 1 } } },
  });
}

function promptsFor(plan: Plan): RandomPrompts {
  const words = [..."abcdefghijklmnopqrstuvwxyz"];
  const pool = new WordPool({ words, openers: words });
  const envelope = textEnvelope(APIS.completion.form);
  return new RandomPrompts(
    { plan, server: SERVER, pool, framing: NO_FRAMING, envelope, exact: true },
    null,
    null,
  );
}

class Rehearsal {
  succeeded = 0;
  readonly #plan = rehearsalPlan();

  constructor(
    readonly baseUrl: string,
    readonly options: Options,
    readonly signal: AbortSignal,
    readonly endsAt: number,
  ) {}

  async run(shape: StageShape, requests: number, slots: number): Promise<void> {
    const plan = this.#plan;
    const clock = systemClock;
    const drained = Promise.withResolvers<void>();
    const send = (message: AgentMessage): void => {
      if (message.type === "drained") drained.resolve();
      if (message.type !== "delta") return;
      for (const { tally } of message.tallies) this.succeeded += tally.counters.succeeded ?? 0;
    };
    const { pacingClock, lagClock } = clocksFor(this.options.timestamps);
    const recorders = new Recorders({ plan, clock: lagClock, countOutput: () => null, send });
    const target = new HttpTarget(
      { plan, baseUrl: this.baseUrl, clientCertificate: null },
      SERVER,
      {
        ...this.options,
        onConnect: (connectMs, tlsMs) => recorders.connected(connectMs, tlsMs),
      },
    );
    const stages = new LiveStages({ clock, maySend: () => true, send });
    stages.begin(
      {
        type: "stage",
        stage: 0,
        reportIndex: null,
        shape,
        startAt: clock.now(),
        runOffsetMs: 0,
        drainMs: this.endsAt - clock.now(),
        grant: { stripes: [{ first: 0, step: 1, end: requests }], slots },
      },
      {
        plan,
        trace: null,
        prompts: promptsFor(plan),
        target,
        recorders,
        pacingClock,
      },
    );
    await atMost(this.endsAt - clock.now(), drained.promise, this.signal);
    stages.close();
    target.close();
  }
}

/** Null where this thread may not listen, or has no descriptor to spare. */
function startServer(): CannedServer | null {
  try {
    // Listening without the permission would stop at a prompt.
    const { state } = Deno.permissions.querySync({ name: "net", host: LOOPBACK });
    return state === "granted" ? new CannedServer() : null;
  } catch {
    return null;
  }
}

/** Runs the code of a stage that will open this many connections. Returns the successes. */
export async function rehearse(
  connections: number,
  options: Options,
  signal: AbortSignal,
  longestMs: number,
): Promise<number> {
  const server = connections > 0 ? startServer() : null;
  if (server === null) return 0;
  const requests = Math.min(MOST_REQUESTS, REQUESTS_PER_CONNECTION * connections);
  const slots = Math.min(MOST_CONNECTIONS, requests / 2);
  const endsAt = systemClock.now() + longestMs;
  const rehearsal = new Rehearsal(server.url, options, signal, endsAt);
  try {
    // Two stages, so that the code is not made to fit the objects of one.
    const rate = OPEN_LOOP_RATE;
    const open = { rate, end_rate: rate, duration: slots / rate, burstiness: null };
    await rehearsal.run({ kind: "rate", ...open }, slots, slots);
    const closed = { concurrency: slots, num_requests: requests, duration: null };
    await rehearsal.run({ kind: "concurrent", ...closed }, requests, slots);
    return rehearsal.succeeded;
  } finally {
    server.close();
  }
}
