import assert from "node:assert/strict";
import type { Call, Reply } from "../../../agent/api/target.ts";
import { Recorders } from "../../../agent/measure/recorders.ts";
import { Agent } from "../../../agent/membership/agent.ts";
import type { Job, Lane } from "../../../agent/membership/lane.ts";
import type { Prompt } from "../../../agent/prompts/prompt_source.ts";
import { Transcript } from "../../../agent/reply/transcript.ts";
import { StageSessions } from "../../../agent/sessions/stage_sessions.ts";
import { Fleet } from "../../../coordinator/fleet/fleet.ts";
import type { Candidate } from "../../../coordinator/fleet/member.ts";
import { Recruiter } from "../../../coordinator/fleet/recruiter.ts";
import { Shares } from "../../../coordinator/fleet/shares.ts";
import { dealParts, type Sharer } from "../../../coordinator/fleet/stage_parts.ts";
import { StageBooks } from "../../../coordinator/fleet/ledger/stage_books.ts";
import type { StageLedger } from "../../../coordinator/fleet/ledger/stage_ledger.ts";
import { RunState } from "../../../coordinator/results/run_state.ts";
import type { StageFollower } from "../../../coordinator/run/stages/stage_driver.ts";
import { dealConversations } from "../../../coordinator/run/supply/conversations.ts";
import { SessionSupply } from "../../../coordinator/run/supply/session_supply.ts";
import type { Bus } from "../../../shared/bus/bus.ts";
import { sumOf } from "../../../shared/collections.ts";
import type { Trace } from "../../../shared/content/trace.ts";
import { Random } from "../../../shared/load/random.ts";
import { scheduleOf } from "../../../shared/load/schedule.ts";
import type { StageShape } from "../../../shared/load/stage.ts";
import { joinOpen } from "../../../shared/metrics/open_requests.ts";
import { planSchema } from "../../../shared/plan/schema.ts";
import { workloadsOf } from "../../../shared/plan/workloads.ts";
import type { Params } from "../../../shared/protocol/calls.ts";
import { outcomeOf } from "../rows.ts";
import type { Arrival } from "./arrival.ts";
import { corpusOf, type Graph } from "./virtual_sessions.ts";
import { Machine, VirtualTime } from "./virtual_time.ts";

// The product's own agents, pacing, leases and ledger, with a made-up network, server and clock.

interface Network {
  drop: number;
  repeat: number;
  delayMs: number;
  jitterMs: number;
}

interface AgentSpec {
  region?: string;
  weight?: number;
  clockOffsetMs?: number;
  clockRate?: number;
}

interface VirtualAgent extends Candidate {
  machine: Machine;
  agent: Agent;
}

export interface VirtualFleetOptions {
  seed?: number;
  agents: AgentSpec[];
  plan?: object;
  network?: Partial<Network>;
  prompt?: Prompt;
  trace?: Pick<Trace, "at">;
  /** The corpus of every workload, for stages of sessions. */
  graphs?: readonly Graph[] | undefined;
  outageMs?: number;
  /** When a request that is still open last got a token. By default none gets any. */
  lastTokenAt?(arrival: Arrival, now: number): number | null;
  /** How the server answers: changes to an instant, one-token success. */
  answer?(
    arrival: Arrival,
  ): { ms: number; failed?: boolean; tokens?: number; reply?: Partial<Reply> };
}

const NO_ARRIVALS = new Transcript();

export function replyOf(changes: Partial<Reply>): Reply {
  return {
    outcome: "succeeded",
    failure: null,
    startedAt: 0,
    endedAt: 0,
    chunks: 0,
    unread: 0,
    streamed: false,
    arrivals: NO_ARRIVALS,
    promptTokens: 1,
    outputTokens: 1,
    cachedTokens: null,
    reasoningTokens: null,
    text: null,
    otherText: "",
    requestBytes: 1,
    retried: false,
    address: null,
    requestId: null,
    head: null,
    capture: null,
    ...changes,
  };
}

export const PROMPT: Prompt = {
  inputTokens: 1,
  outputTokens: 1,
  maxBytes: 0,
  session: null,
  exact: true,
  line: null,
  truncated: false,
  reused: false,
  turn: null,
  write: (_buffer, offset) => offset,
};

const FAILURE = { label: "Timeout", type: "TimeoutError", message: "late", outOfSockets: false };

export class VirtualFleet {
  readonly time = new VirtualTime();
  readonly coordinator = new Machine(this.time);
  readonly arrivals: Arrival[] = [];
  /** Machines that cannot send, and that cannot receive. */
  readonly mute = new Set<Machine>();
  readonly deaf = new Set<Machine>();
  readonly agents: VirtualAgent[] = [];
  readonly plan;
  readonly fleet: Fleet;
  readonly workloads: (Sharer & { sessions?: SessionSupply | undefined })[];
  readonly corpus;
  /** Of the first workload. */
  readonly shares: Shares;
  readonly state: RunState;
  readonly #random: Random;
  readonly #subscribers = new Map<
    string,
    Set<{ machine: Machine; receive(data: Uint8Array): void }>
  >();
  readonly #open = new Map<Arrival, Machine>();
  #stages = 0;

  constructor(readonly options: VirtualFleetOptions) {
    this.#random = new Random(options.seed ?? 1);
    this.plan = planSchema.parse({
      server: { type: "mock" },
      ...options.plan,
      load: {
        base_seed: 1,
        stages: [{ rate: 1, duration: 1 }],
        ...(options.plan as { load?: object })?.load,
      },
    });
    options.agents.forEach((spec) => this.addAgent(spec));
    this.fleet = new Fleet({
      id: "run",
      bus: this.busOf(this.coordinator),
      clock: this.coordinator,
      leaseMs: this.plan.fleet.lease_seconds * 1000,
      outageMs: options.outageMs,
      candidates: [...this.agents],
    });
    const corpus = this.corpus = options.graphs && corpusOf(options.graphs);
    if (corpus) this.time.links = 200;
    this.workloads = workloadsOf(this.plan).map(({ name, share, plan }) => ({
      workload: name ?? undefined,
      share,
      plan,
      inputs: { trace: options.trace ?? null, sessions: corpus },
      sessions: corpus && new SessionSupply({
        fleet: this.fleet,
        corpus,
        plan,
        state: { workload: name ?? undefined, activity: null },
        onError: assert.ifError,
      }),
      shares: new Shares(plan, this.fleet.members),
    }));
    this.shares = this.workloads[0]!.shares;
    this.state = new RunState(this.plan);
    this.state.enrol(this.fleet.members);
  }

  addAgent(spec: AgentSpec = {}) {
    const machine = new Machine(this.time, spec.clockOffsetMs, spec.clockRate);
    const { region = "here", weight = 1 } = spec;
    const info = { id: `a${this.agents.length}`, region, weight, version: "0" };
    const createJob = (lane: Lane) => this.#job(info.id, machine, lane);
    const bus = this.busOf(machine);
    const agent = new Agent({ info, bus, clock: machine, createJob, log() {} });
    this.agents.push({ ...info, epoch: 0, machine, agent });
    return this.agents.at(-1)!;
  }

  /** From now on, an agent that is added takes this long to prepare, and then fills a vacant place. */
  admitJoiners(prepareMs = 300) {
    this.fleet.observers.add({ onJoined: (joiner) => this.state.enrol([joiner]) });
    new Recruiter(this.fleet, {
      prepare: (joiner) => joiner.call("connect_ahead", prepareMs, this.workloads[0]).then(),
      equip: () => Promise.resolve(),
      onStandby() {},
      onRefused: assert.fail,
    });
  }

  busOf(machine: Machine): Bus {
    const { drop = 0, repeat = 0, delayMs = 1, jitterMs = 0 } = this.options.network ?? {};
    const random = this.#random;
    return {
      maxPayload: 4096,
      publish: (subject, data) => {
        if (this.mute.has(machine)) return;
        for (const { machine: to, receive } of this.#subscribers.get(subject) ?? []) {
          for (let copies = random.uniform() < repeat ? 2 : 1; copies > 0; copies--) {
            if (random.uniform() < drop || this.deaf.has(to)) continue;
            const arrival = this.time.now() + delayMs + jitterMs * random.uniform() ** 4;
            this.time.at(arrival, () => to.run(() => receive(data)));
          }
        }
      },
      subscribe: (subject, receive) => {
        const subscriber = { machine, receive };
        this.#subscribers.set(
          subject,
          (this.#subscribers.get(subject) ?? new Set()).add(subscriber),
        );
        return () => this.#subscribers.get(subject)!.delete(subscriber);
      },
    };
  }

  join() {
    return this.time.until(this.fleet.joined, 60_000);
  }

  /** From now on an agent without a conversation has no prompt. */
  dealConversations(count: number) {
    const dealt = dealConversations(count, this.fleet, this.shares, assert.ifError);
    return this.time.until(dealt, 5000);
  }

  get stagesDealt() {
    return this.#stages;
  }

  /** Of the next stage. */
  scheduleOf(shape: StageShape) {
    const { trace = null } = this.options;
    return scheduleOf(shape, { seed: this.plan.load.base_seed, stage: this.#stages, trace });
  }

  /** Deals the first sessions of the next stage. */
  prime(shape: StageShape) {
    const { signal } = new AbortController();
    const primed = dealParts(this.workloads, shape, this.#stages)
      .map((part) => part.sessions?.prime(this.#stages, part, signal));
    return this.time.until(Promise.all(primed), 120_000);
  }

  start(
    shape: StageShape,
    drainMs = 2000,
    follow?: (ledger: StageLedger) => StageFollower,
    startAt = this.time.now() + this.fleet.leadMs,
    pinsRows = false,
  ) {
    const { fleet, state } = this;
    const stage = this.#stages++;
    const runOffsetMs = startAt - (state.startAt ??= startAt);
    const terms = { stage, reportIndex: stage, shape, startAt, runOffsetMs, drainMs, pinsRows };
    const parts = dealParts(this.workloads, shape, stage);
    const books = new StageBooks(fleet, terms, parts, {
      onDelta(member, delta) {
        state.addDelta(member, delta);
        follower?.onDelta(member, delta);
      },
      onHandover() {},
    });
    parts.forEach((part, at) => part.sessions?.follow(books.ledgers[at]!, part));
    const ledger = books.ledgers[0]!;
    const follower = follow?.(ledger);
    if (follower) fleet.observers.add(follower);
    state.beginStage(books, false);
    const finish = (limitMs = 120_000) =>
      this.time.until(books.ended, limitMs).then(() => {
        if (follower) fleet.observers.delete(follower);
        return state.endStage(books);
      });
    return { books, ledger, startAt, finish };
  }

  #job(agent: string, machine: Machine, lane: Lane): Job {
    const { workload } = lane;
    const { plan, inputs: { trace } } = this.workloads.find((it) => it.workload === workload)!;
    const endings = new Map<Call, (outcome: Reply["outcome"]) => void>();
    const cancelAll = (chosen = (_call: Call) => true) =>
      endings.forEach((end, call) => chosen(call) && end("cancelled"));
    const places = new WeakMap<object, Pick<Arrival, "stage" | "index" | "ordinal" | "call">>();
    const promptFor = (stage: number, index: number, inSession = {}) => {
      const prompt = { ...this.options.prompt ?? PROMPT };
      places.set(prompt, { stage, index, ...inSession });
      return prompt;
    };
    const send = (call: Call) => {
      const running = [...this.#open.values()].filter(({ frozenUntil }) => frozenUntil === 0);
      const arrival: Arrival = {
        agent,
        workload,
        adapter: call.adapter,
        ...places.get(call.prompt)!,
        at: this.time.now(),
        endedAt: null,
        open: running.length + 1,
        outcome: null,
      };
      const { ms, failed, tokens: outputTokens = 1, reply } = this.options.answer?.(arrival) ??
        { ms: 10 };
      const startedAt = machine.now();
      const end = (outcome: Reply["outcome"]) => {
        cancel();
        endings.delete(call);
        this.#open.delete(arrival);
        arrival.outcome = outcome;
        arrival.endedAt = this.time.now();
        const failure = outcome === "failed" ? FAILURE : null;
        call.onReply(
          replyOf({ outcome, failure, outputTokens, startedAt, endedAt: machine.now(), ...reply }),
        );
      };
      const cancel = machine.at(startedAt + ms, () => end(failed ? "failed" : "succeeded"));
      endings.set(call, end);
      this.#open.set(arrival, machine);
      this.arrivals.push(arrival);
      return startedAt;
    };
    const recorders = new Recorders({
      plan,
      clock: machine,
      countOutput: () => null,
      openRequests: () => {
        const ahead = machine.now() - this.time.now();
        const own = [...this.#open.keys()]
          .filter((one) => one.agent === agent && one.workload === workload);
        return joinOpen(own.map((one) => {
          const tokenAt = this.options.lastTokenAt?.(one, this.time.now()) ?? null;
          return { oldestAt: one.at + ahead, lastTokenAt: tokenAt && tokenAt + ahead };
        }));
      },
      send: (it) => lane.send(it),
    });
    let conversations: number | null = null;
    const take = (stage: number, index: number) =>
      conversations === 0 ? null : promptFor(stage, index);
    const addBatch = (rows: { index: number }[]) => {
      const stage = this.#stages - 1;
      lane.stages.latest!.addBatch(
        rows.map(({ index }) => ({ index, prompt: promptFor(stage, index) })),
      );
      return Promise.resolve(outcomeOf({ kept: rows.length }));
    };
    // A request is known by its row's line, so that a row at another's time would show.
    const pin = async ({ stage, floor, rows }: Params<"pin_rows">) => {
      const prepared = rows.map(({ index, row }) => {
        const isUsable = typeof row !== "string" && row.prompt !== "";
        return { index, pinned: isUsable ? promptFor(stage, row.line - 1) : "empty" as const };
      });
      await lane.stages.pin(stage, prepared, floor);
      return outcomeOf({ kept: prepared.filter(({ pinned }) => pinned !== "empty").length });
    };
    const adopt = ({ ids }: { ids: number[] }) => {
      conversations = (conversations ?? 0) + ids.length;
      lane.stages.refill();
      return Promise.resolve(null);
    };
    const sessions = new StageSessions({
      open: (_, { stage, index, ordinal }) =>
        Promise.resolve({
          prompt: (call) => promptFor(stage, index, { ordinal, call }),
          replied() {},
        }),
    });
    return {
      load: { plan, trace, recorders, sessions, prompts: { take }, target: { send, cancelAll } },
      answer: (method, params) => {
        if (method === "adopt_conversations") return adopt(params as { ids: number[] });
        if (method === "drop_conversations") {
          conversations! -= (params as number[]).length;
          return Promise.resolve(null);
        }
        if (method === "batch_rows") return addBatch(params as { index: number }[]);
        if (method === "pin_rows") return pin(params as Params<"pin_rows">);
        if (method === "pin_sessions") {
          return sessions.pin(params as Params<"pin_sessions">).then(() => null);
        }
        // A slow call, which the `load` call makes a blocking one.
        const ms = Number(params);
        return method === "load"
          ? lane.whileAway(() => {
            machine.frozenUntil = this.time.now() + ms;
            return new Promise((resolve) => machine.run(() => resolve(null)));
          })
          : new Promise((resolve) => machine.at(machine.now() + ms, () => resolve(null)));
      },
      close: () => cancelAll(),
    };
  }
}

export async function joined(options: VirtualFleetOptions) {
  const world = new VirtualFleet(options);
  assert.ok(await world.join());
  return world;
}

export function rate(
  perSecond: number,
  duration: number,
  burstiness: number | null = null,
): StageShape {
  return { kind: "rate", rate: perSecond, end_rate: perSecond, duration, burstiness };
}

export function closedLoop(
  concurrency: number,
  end: { num_requests: number } | { duration: number },
): StageShape {
  return { kind: "concurrent", concurrency, num_requests: null, duration: null, ...end };
}

/** How many requests the server had open, on average, between two moments. */
export function meanOpen(arrivals: Arrival[], from: number, to: number) {
  const overlap = ({ at, endedAt }: Arrival) => Math.min(to, endedAt ?? to) - Math.max(from, at);
  return sumOf(arrivals, (arrival) => Math.max(0, overlap(arrival))) / (to - from);
}

export function near(actual: number | null, expected: number, tolerance: number) {
  assert.ok(
    Math.abs(actual! - expected) <= tolerance,
    `${actual} is not within ${tolerance} of ${expected}`,
  );
}
