import { randomId } from "../../shared/bus/bus.ts";
import { systemClock } from "../../shared/clock.ts";
import type { CacheHabits } from "../../shared/metrics/cache_counts.ts";
import { ReplicaNames } from "../../shared/metrics/groups.ts";
import { followsClock } from "../../shared/plan/load_section.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { redactPlan, secretsOf } from "../../shared/plan/safety/secrets.ts";
import { generates } from "../../shared/plan/values/apis.ts";
import { parseThreshold, type Threshold } from "../../shared/plan/values/threshold.ts";
import { commonGoodputLimits, hasMetric, workloadsOf } from "../../shared/plan/workloads.ts";
import { CLOCK_DRIFT } from "../../shared/protocol/lease.ts";
import type { Delta } from "../../shared/protocol/messages.ts";
import { redact } from "../../shared/text.ts";
import type { Warning } from "../../shared/warning.ts";
import type { StageBooks } from "../fleet/ledger/stage_books.ts";
import type { Member } from "../fleet/member.ts";
import { AgentBooks } from "./agent_books.ts";
import { Notices } from "./notices.ts";
import { Cells, MAX_REPLICAS } from "./cells.ts";
import { type Earlier, type Finished, withEarlierAgents, withEarlierWarnings } from "./earlier.ts";
import type { AgentRecord, Ending, RunRecord, StageRecord, WorkloadFindings } from "./record.ts";
import { StageResults } from "./stage_results.ts";
import { QUIET_SECONDS, RECENT_SECONDS, recentOf } from "./time/recent.ts";
import { Recoveries } from "./time/recovery.ts";
import { Stalls } from "./time/stalls.ts";
import { Timeline } from "./timeline.ts";
import {
  commonFindings,
  NamedWorkloadState,
  noFindings,
  type WorkloadState,
  type Writable,
} from "./workload_state.ts";

type Findings = WorkloadFindings & Pick<RunRecord, "search" | "sweep" | "batch">;

interface LiveStage {
  readonly results: StageResults;
  readonly ledger: StageBooks;
}

/** The wall clock gaining this much means that the machine may have slept. */
const SLEEP_MS = 2000;
/** A second is shown once its deltas have had this long to arrive. */
export const SETTLE_MS = 400;

/** What is known of a run so far. Every part of the run writes here; `record` reads it out. */
export class RunState implements WorkloadState {
  readonly id: string;
  readonly timeline: Timeline;
  readonly findings: Writable<Findings> = {
    ...noFindings(),
    search: null,
    sweep: null,
    batch: null,
  };
  ending: Ending = { kind: "running" };
  activity: string | null = "Starting";
  stageCount: number | null = null;
  program: RunRecord["program"];
  /** The run's time 0 on the coordinator's clock. */
  startAt: number | null = null;

  #plan: Plan;
  readonly #thresholds: readonly Threshold[];
  readonly #replicas = new ReplicaNames(MAX_REPLICAS);
  readonly #cacheHabits = new Map<string, CacheHabits>();
  readonly #secrets: string[];
  readonly #goodputLimits: RunRecord["goodputLimits"];
  readonly #wall: () => number;
  readonly #epoch: number;
  readonly #notices: Notices;
  readonly #workloads: readonly NamedWorkloadState[];
  readonly #agents: AgentBooks;
  readonly #stalls = new Stalls();
  /** Merging a large fleet's window takes tens of milliseconds, and many ask for the record. */
  #window: { key: string; to: number; recent: RunRecord["recent"] } | null = null;
  /** By their index in the report. Stages may end in any order. */
  readonly #finished: StageRecord[] = [];
  /** By the number that their orders and deltas carry, oldest first. */
  readonly #live = new Map<number, LiveStage>();
  #dealt = 0;
  readonly #earlier: Earlier | null;
  /** How many stages, from the first on, have run to their end. */
  #whole = 0;

  constructor(plan: Plan, wall: () => number = Date.now, earlier: Earlier | null = null) {
    this.id = earlier?.id ?? randomId(10);
    this.#earlier = earlier;
    this.#whole = this.#dealt = this.#finished.push(...earlier?.stages ?? []);
    this.findings.sweep = earlier?.sweep ?? null;
    this.#wall = wall;
    this.#epoch = wall() - systemClock.now();
    this.#plan = redactPlan(plan);
    this.#thresholds = plan.thresholds.map(parseThreshold);
    this.timeline = new Timeline(plan.load.request_timeout);
    this.#secrets = secretsOf(plan);
    this.#notices = new Notices(this.#secrets);
    this.#agents = new AgentBooks(earlier?.agents ?? [], followsClock(plan.load));
    this.#goodputLimits = commonGoodputLimits(plan);
    this.#workloads = workloadsOf(plan).flatMap(({ name, share, plan }) =>
      name === null ? [] : new NamedWorkloadState(this, name, share, plan)
    );
  }

  get plan(): Plan {
    return this.#plan;
  }

  /** A log's rows have decided its API. */
  revisePlan(plan: Plan): void {
    this.#plan = redactPlan(plan);
  }

  /** The next stage's index in the report. */
  get stagesDealt(): number {
    return this.#dealt;
  }

  get stagesBegun(): number {
    return this.#stages(systemClock.now()).length;
  }

  /** The finished stages that a resumed run began with. */
  get keptStages(): readonly StageRecord[] {
    return this.#earlier?.stages ?? [];
  }

  /** Milliseconds into the run of a stage that starts at this time. The first sets time 0. */
  offsetOf(startAt: number): number {
    if (this.startAt !== null) return startAt - this.startAt;
    const { startedAt = null, stages = [], timeline = [] } = this.#earlier ?? {};
    // The time before a resume counts, so that the run's times still match a server's log.
    const offsetMs = startedAt === null ? 0 : Math.max(
      this.#epoch + startAt - startedAt,
      1000 * Math.ceil(Math.max(stages.at(-1)?.end ?? 0, timeline.at(-1)?.time ?? 0) + 1),
    );
    this.startAt = startAt - offsetMs;
    this.timeline.beginAt(Math.floor(offsetMs / 1000));
    return offsetMs;
  }

  withoutSecrets(text: string): string {
    return redact(text, this.#secrets);
  }

  /** The state of one workload. That of a plan without workloads is the run's own. */
  of(workload: string | null): WorkloadState {
    return this.#workloads.find((state) => state.workload === workload) ?? this;
  }

  warn(...warnings: readonly Warning[]): void {
    this.warnOf(undefined, warnings);
  }

  warnOf(workload: string | undefined, warnings: readonly Warning[]): void {
    this.#notices.warn(workload, warnings);
  }

  event(type: string, message: string, agent: string | null = null): void {
    this.#notices.event(type, message, agent);
  }

  /** Returns its time in the run; null before the load has begun. */
  mark(text: string): number | null {
    const now = this.#notices.mark(text);
    if (this.startAt === null || now < this.startAt) return null;
    const time = (now - this.startAt) / 1000;
    for (const { results } of this.#live.values()) results.recoveries?.mark(time);
    return time;
  }

  enrol(members: readonly Member[]): void {
    this.#agents.enrol(members);
  }

  setReadiness(member: Member, readiness: AgentRecord["readiness"]): void {
    this.#agents.setReadiness(member, readiness);
  }

  beginStage(ledger: StageBooks, warmup: boolean): void {
    const { load, report } = this.#plan;
    const { terms } = ledger;
    const results = new StageResults(this.#dealt++, warmup, {
      cells: new Cells(
        report.request_lifecycle.max_error_messages,
        this.#replicas,
        this.#cacheHabits,
      ),
      overlaps: followsClock(load),
      workloads: this.#workloads.map(({ workload }) => workload),
      recoveries: new Recoveries(
        this.#thresholds,
        terms.runOffsetMs / 1000,
        ledger.durationMs / 1000,
        this.#workloads.filter(({ plan }) => !hasMetric(plan, "goodput")).map((it) => it.workload),
      ),
    });
    this.#live.set(terms.stage, { results, ledger });
    this.activity = null;
  }

  addDelta(member: Member, delta: Delta): void {
    const { results, ledger } = this.#live.get(delta.stage)!;
    results.add(member, delta, this.#agents.readinessOf(member)?.timestamps);
    // A recovery is the server's, so the replies to earlier stages are part of it.
    for (const { results: { index, recoveries } } of this.#live.values()) {
      if (index >= results.index) recoveries?.add(member.region, delta);
    }
    this.timeline.add(member, results.index, ledger.of(delta.workload)!, delta);
    this.#agents.addDelta(member, delta, results);
    this.#stalls.add(member, results.index, delta);
    if (this.#window && delta.second < this.#window.to) this.#window = null;
  }

  endStage(ledger: StageBooks): StageRecord {
    const { results } = this.#live.get(ledger.terms.stage)!;
    this.#live.delete(ledger.terms.stage);
    if (!results.warmup) this.#agents.endStage(results.index, ledger.counts(ledger.endedAt!));
    results.recoveries?.end(!ledger.wasCutShort);
    const record = this.#finished[results.index] = results.record(ledger, ledger.endedAt!);
    while (this.#finished[this.#whole]?.stopped === false) this.#agents.keepStage(this.#whole++);
    return record;
  }

  /** The stages that have run to their end, and what goes with them. Ask as one has ended. */
  finished(): Finished {
    const { startedAt, agents, events, warnings, sweep } = this.record();
    const stages = this.#finished.slice(0, this.#whole);
    return {
      startedAt,
      stages,
      agents: this.#agents.overKeptStages(agents),
      timeline: [...this.#earlier?.timeline ?? [], ...this.timeline.points(Infinity)],
      events,
      warnings,
      sweep,
    };
  }

  record(): RunRecord {
    const [own, earlier] = [this.#ownRecord(), this.#earlier];
    if (earlier === null) return own;
    const { salt: _own, ...load } = own.plan.load;
    return {
      ...own,
      startedAt: own.startedAt ?? earlier.startedAt,
      plan: {
        ...own.plan,
        load: earlier.salt === undefined ? load : { ...load, salt: earlier.salt },
      },
      agents: withEarlierAgents(earlier.agents, own.agents),
      timeline: [...earlier.timeline, ...own.timeline],
      events: [...earlier.events, ...own.events],
      warnings: withEarlierWarnings(earlier.warnings, own.warnings),
      resumes: earlier.resumes,
    };
  }

  #ownRecord(): RunRecord {
    const now = systemClock.now();
    const zero = this.startAt ?? (this.#earlier?.startedAt ?? this.#epoch + now) - this.#epoch;
    const settled = this.#live.size > 0 ? (now - SETTLE_MS - zero) / 1000 : Infinity;
    const running = [...this.#live.values()].filter(({ results }) => !results.warmup)
      .map(({ ledger }) => ledger.counts(now));
    const workloads = this.#workloads.map((state) => state.record());
    const stages = this.#stages(now);
    const agents = this.#agents.records(running, {
      now,
      startAt: this.startAt,
      epoch: this.#epoch,
    });
    return {
      id: this.id,
      startedAt: this.startAt === null ? null : this.#epoch + this.startAt,
      plan: this.#plan,
      ending: this.ending,
      activity: this.activity,
      ...this.findings,
      ...workloads.length > 0 && { workloads, ...commonFindings(workloads) },
      goodputLimits: this.#goodputLimits,
      stageCount: this.stageCount,
      program: this.program,
      stages,
      agents,
      timeline: this.timeline.points(settled),
      latest: this.timeline.latest(settled),
      ...this.#present(stages, agents, settled),
      events: this.#notices.events(zero),
      warnings: [...this.#notices.warnings(workloads.length), ...this.#sleepWarning(now)],
    };
  }

  /** The window begins no earlier than the load did, since a pause would lower its rates. */
  #present(
    stages: readonly StageRecord[],
    agents: readonly AgentRecord[],
    settled: number,
  ): Pick<RunRecord, "recent" | "waiting"> {
    const stage = stages.findLast(({ end }) => end === null);
    if (stage === undefined) return {};
    const heard = agents.filter(({ goneAt, silence }) =>
      goneAt === null && silence <= QUIET_SECONDS
    );
    const ids = new Set(heard.map(({ id }) => id));
    const waiting = this.#stalls.read(stage.index, ({ id }) => ids.has(id));
    const isUnbroken = stage.overlaps && this.#plan.load.interval === 0;
    const { start } = isUnbroken ? stages[this.keptStages.length]! : stage;
    const to = Math.floor(settled);
    const from = Math.max(to - RECENT_SECONDS, Math.ceil(start - 1e-6));
    if (from >= to) return { waiting };
    const key = [from, to, ...ids].join();
    if (this.#window?.key === key) return { waiting, recent: this.#window.recent };
    const regions = new Map(agents.map(({ region }) => [region, false]));
    for (const { region } of heard) regions.set(region, true);
    const workloads = new Map(
      workloadsOf(this.#plan).map(({ name, plan }) => [name, generates(plan.api)]),
    );
    const recent = recentOf(this.timeline.stretch(from, to), { regions, workloads, waiting });
    this.#window = { key, to, recent };
    return { waiting, recent };
  }

  /** Sleep stops the monotonic clock, so no figure shows the gap. */
  #sleepWarning(now: number): Warning[] {
    const gainedMs = this.#wall() - now - this.#epoch;
    if (gainedMs < SLEEP_MS + now * CLOCK_DRIFT) return [];
    const message = "The coordinator's machine slept during the run, or its clock was set ahead. " +
      "If it slept, the load had a gap that the figures do not show: run again.";
    return [{ code: "machine_slept", message }];
  }

  /** Leaves out the stages that were dealt ahead of their start, or stopped before it. */
  #stages(now: number): StageRecord[] {
    const stages = [...this.#finished];
    const live = [...this.#live.values()];
    for (const { results, ledger } of live) stages[results.index] = results.record(ledger, now);
    const ahead = live.slice(1).find(({ ledger }) => ledger.terms.startAt > now);
    stages.length = ahead?.results.index ?? stages.length;
    // A resumed batch may find that no row was left.
    const isVoid = ({ stopped, requests, shape, index, end }: StageRecord): boolean =>
      requests.planned === 0 && (stopped || (shape.kind === "batch" && index > 0 && end !== null));
    while (stages.length > 0 && isVoid(stages.at(-1)!)) stages.pop();
    return stages;
  }
}
