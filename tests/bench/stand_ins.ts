// stand_ins.ts BROKER_URL COUNT: that many agents, each on its own connection to the broker. Their
// sessions and pacing are the product's; they send no request, and their measurements are made up.
import type { PreparedLoad } from "../../agent/load/stage_context.ts";
import { Agent } from "../../agent/membership/agent.ts";
import type { Job, Lane } from "../../agent/membership/lane.ts";
import { connectNats } from "../../shared/bus/nats_bus.ts";
import { type Clock, systemClock } from "../../shared/clock.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { CALLS, type Method, type Result } from "../../shared/protocol/calls.ts";
import { VERSION } from "../../shared/version.ts";
import { PROMPT } from "../support/stand_ins/virtual_fleet.ts";
import { CannedRecorder } from "./canned_recorder.ts";

const DIALS_AT_ONCE = 100;

const ANSWERS: { [Name in Method]?: Result<Name> } = {
  probe: {
    server: {
      dialect: "vllm",
      model: "bench",
      contextLimit: null,
      promptLimit: null,
      countsText: true,
      countsChat: true,
      warnings: [],
    },
    exchange: "",
  },
  expect_texts: [],
  round_trips: [],
  calibrate: {
    basis: "server",
    mismatch: false,
    tokenizeCalls: 0,
    probeCompletions: 0,
    warnings: [],
    details: null,
  },
  ready: { transport: "socket", timestamps: "kernel", timestampsReason: null },
};

const TIMER_STEP_MS = 100;
const timers = new Map<number, Set<() => void>>();

/** A thousand agents' own timers would take a whole core, so they ring together, in steps. */
const clock: Clock = {
  now: systemClock.now,
  at(time: number, action: () => void): () => void {
    const ringAt = Math.ceil(Math.max(time, clock.now()) / TIMER_STEP_MS) * TIMER_STEP_MS;
    const actions = timers.get(ringAt) ?? new Set();
    if (!timers.has(ringAt)) {
      timers.set(ringAt, actions);
      systemClock.at(ringAt, () => {
        timers.delete(ringAt);
        actions.forEach((due) => due());
      });
    }
    actions.add(action);
    return () => actions.delete(action);
  },
};

let hasSent = false;

function send(): number {
  if (!hasSent) console.log("sending");
  hasSent = true;
  return clock.now();
}

function loadFor(plan: Plan, lane: Lane): PreparedLoad {
  const options = { plan, clock, countOutput: () => null, send: lane.send.bind(lane) };
  return {
    plan,
    trace: null,
    prompts: { take: () => PROMPT },
    target: { send, cancelAll(): void {} },
    recorders: { open: (order) => new CannedRecorder(order, options) },
  };
}

function createJob(lane: Lane): Job {
  const job = {
    load: null as PreparedLoad | null,
    answer(method: Method, params: unknown): Promise<unknown> {
      if (method === "configure") {
        job.load = loadFor(CALLS.configure.params.parse(params).plan, lane);
      }
      return Promise.resolve(ANSWERS[method] ?? null);
    },
    close(): void {},
  };
  return job;
}

async function start(url: string, at: number): Promise<void> {
  const info = { id: `stand-in-${at}`, region: `region-${at % 4}`, weight: 1, version: VERSION };
  const bus = await connectNats({ url }, () => {});
  new Agent({ info, bus, clock, createJob, log(): void {} });
}

const [url = "", count] = Deno.args;
let started = 0;
await Promise.all(Array.from({ length: DIALS_AT_ONCE }, async () => {
  while (started < Number(count)) await start(url, started++);
}));
console.log("connected");
