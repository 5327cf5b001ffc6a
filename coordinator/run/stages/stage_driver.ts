import { atMost, pause, systemClock } from "../../../shared/clock.ts";
import { RunError } from "../../../shared/errors.ts";
import { unpackRecords } from "../../../shared/metrics/packed_records.ts";
import { type StageShape, unitOfStage } from "../../../shared/load/stage.ts";
import { followsClock } from "../../../shared/plan/load_section.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import type { Delta } from "../../../shared/protocol/messages.ts";
import { counted } from "../../../shared/text.ts";
import type { FleetObserver } from "../../fleet/fleet.ts";
import { StageBooks } from "../../fleet/ledger/stage_books.ts";
import type { StageLedger } from "../../fleet/ledger/stage_ledger.ts";
import type { Member } from "../../fleet/member.ts";
import { dealParts } from "../../fleet/stage_parts.ts";
import type { RequestLog } from "../../formats/request_log.ts";
import type { SessionLog } from "../../formats/session_files.ts";
import type { Ending, StageRecord } from "../../results/record.ts";
import type { Place } from "../../resume/journal.ts";
import { StageResults } from "../../results/stage_results.ts";
import {
  minimumStageInterval,
  type ServerMetricsCollector,
} from "../../server_metrics/collector.ts";
import { earlyEndWarnings, partWarnings } from "./part_warnings.ts";
import { EarlierStages } from "./earlier_stages.ts";
import type { PlannedStage } from "./shapes.ts";
import { type ReadierOptions, StageReadier } from "./stage_readier.ts";
import { StageWatch } from "./stage_watch.ts";

interface DriverOptions extends ReadierOptions {
  readonly requestLog: RequestLog | null;
  readonly sessionLog: SessionLog | null;
  readonly serverMetrics: ServerMetricsCollector | null;
  /** A stage has run to its end. */
  onFinished?(places: readonly Place[]): void;
  /** `reason` is what the run fails with if it has no stage to report. */
  end(ending: Ending, reason?: Error): void;
}

/** Follows one stage beside the report's own bookkeeping. */
export interface StageFollower extends FleetObserver {
  onDelta(member: Member, delta: Delta): void;
}

/** Only a plan without workloads has such stages. */
export type Follow = (ledger: StageLedger) => StageFollower;

/** The wait for a server to say whether it changed. After the last stage it delays no load. */
const LAST_LOOK_MS = 1000;
/**
 * Under `drain: false` agents get each stage one lease in advance, but at most this long, so that
 * a short loss of contact leaves no gap in the load.
 */
const MOST_AHEAD_MS = 60_000;

function pauseAfterStage(plan: Plan): number {
  return Math.max(plan.load.interval, minimumStageInterval(plan));
}

/** Starts each stage at its time, and records it. */
export class StageDriver {
  readonly #earlier = new EarlierStages();
  readonly #options: DriverOptions;
  /** The next stage's number, which seeds its traffic. Probes and skipped stages have one too. */
  #sequence = 0;
  #restUntil = 0;
  readonly #readier: StageReadier;

  constructor(options: DriverOptions) {
    this.#options = options;
    this.#readier = new StageReadier(options);
  }

  /** Runs a stage of the report. Throws the signal's reason if the run ended before or during it. */
  async run(shape: StageShape, follow?: Follow): Promise<StageRecord> {
    return (await this.#runOnClock([{ shape, warmup: false }], follow))[0]!;
  }

  /** Runs stages of the report in order, as `load.drain` says. */
  async runAll(stages: readonly PlannedStage[]): Promise<void> {
    const { prepared: { plan }, state } = this.#options;
    const shapes = [...state.keptStages, ...stages].map(({ shape }) => shape);
    state.program = { shapes, pauseSeconds: pauseAfterStage(plan) };
    if (followsClock(plan.load)) await this.#runOnClock(stages);
    else for (const stage of stages) await this.#runOnClock([stage]);
  }

  /** Passes over a stage or probe whose result is known, so that later stages keep their numbers. */
  skip(): void {
    this.#sequence++;
  }

  /** Runs a stage that is left out of the report. */
  async probe(
    shape: StageShape,
    drainSeconds: number,
    activity: string,
    onDelta?: (delta: Delta) => void,
  ): Promise<StageRecord> {
    const { prepared: { fleet }, state, signal } = this.#options;
    await this.#readier.getReady([shape], this.#sequence, this.#restUntil);
    signal.throwIfAborted();
    state.activity = activity;
    const results = new StageResults(0, true);
    const terms = { shape, reportIndex: null, startAt: systemClock.now() + fleet.leadMs };
    const ledger = this.#deal(terms, drainSeconds, (member, delta) => {
      results.add(member, delta);
      onDelta?.(delta);
    });
    await this.#finish(ledger);
    signal.throwIfAborted();
    return results.record(ledger, ledger.endedAt!);
  }

  /** After the last stage, checks whether the fleet was lost or a server changed during it. */
  lookBack(): Promise<void> {
    const { prepared: { plan, fleet }, state, signal } = this.#options;
    const { unsent, lost } = state.record().stages.at(-1)!.requests;
    if (fleet.desertedAt < Infinity && unsent + lost > 0) this.#desert();
    const when = followsClock(plan.load) ? "While the stages ran" : "During the last stage";
    return atMost(LAST_LOOK_MS, this.#readier.look(when), signal);
  }

  /** Starts each stage when the one before has stopped sending, and waits for all their replies. */
  async #runOnClock(stages: readonly PlannedStage[], follow?: Follow): Promise<StageRecord[]> {
    const { prepared: { plan, fleet }, state, signal, serverMetrics, end } = this.#options;
    await this.#readier.getReady(stages.map(({ shape }) => shape), this.#sequence, this.#restUntil);
    await serverMetrics?.mark();
    signal.throwIfAborted();
    const watch = new StageWatch(plan, state, end);
    const aheadMs = fleet.leadMs + Math.min(MOST_AHEAD_MS, plan.fleet.lease_seconds * 1000);
    const running: Promise<StageRecord>[] = [];
    let startAt = systemClock.now() + fleet.leadMs;
    fleet.observers.add(watch);
    for (const stage of stages) {
      if (running.length > 0) {
        await pause(startAt - aheadMs - systemClock.now(), signal);
        if (signal.aborted) break;
        if (serverMetrics !== null) void this.#markAt(startAt, serverMetrics);
      }
      const { ledger, record } = this.#begin(stage, startAt, watch, follow);
      running.push(record);
      startAt += ledger.durationMs + plan.load.interval * 1000;
    }
    const records = await Promise.all(running);
    fleet.observers.delete(watch);
    watch.finish(systemClock.now());
    await serverMetrics?.mark();
    signal.throwIfAborted();
    return records;
  }

  async #markAt(time: number, serverMetrics: ServerMetricsCollector): Promise<void> {
    const { signal } = this.#options;
    await pause(time - systemClock.now(), signal);
    if (!signal.aborted) await serverMetrics.mark(true);
  }

  #begin(
    { shape, warmup }: PlannedStage,
    startAt: number,
    watch: StageWatch,
    follow?: Follow,
  ): { ledger: StageBooks; record: Promise<StageRecord> } {
    const { prepared: { plan, fleet, workloads }, state, requestLog, sessionLog } = this.#options;
    const terms = { shape, reportIndex: state.stagesDealt, startAt };
    const ledger = this.#deal(terms, plan.load.stage_teardown_grace_seconds, (member, delta) => {
      state.addDelta(member, delta);
      watch.add(delta);
      if (delta.records.length > 0) {
        requestLog?.write(unpackRecords(delta), {
          id: member.id,
          region: member.region,
          workload: delta.workload,
        });
      }
      if (delta.sessions) {
        const origin = { agent: member.id, region: member.region, workload: delta.workload };
        sessionLog?.write(delta.sessions, { stage: terms.reportIndex, ...origin });
      }
      follower?.onDelta(member, delta);
    });
    const follower = follow?.(ledger.ledgers[0]!);
    state.beginStage(ledger, warmup);
    if (follower) fleet.observers.add(follower);
    const record = this.#finish(ledger).then(() => {
      if (follower) fleet.observers.delete(follower);
      const record = state.endStage(ledger);
      state.warn(...earlyEndWarnings(record));
      for (const { workload, keeper, state } of workloads) {
        const { shape, ...own } = workload === undefined
          ? record
          : record.workloads!.get(workload)!;
        if (shape && keeper) state.warn(...keeper.learn({ ...record, ...own, shape }));
      }
      if (!record.stopped && !fleet.isDeserted && shape.kind !== "batch") {
        this.#options.onFinished?.(
          workloads.map(({ rows, sessions }) => ({
            rows: rows?.place,
            sessions: sessions?.order.place,
          })),
        );
      }
      return record;
    });
    return { ledger, record };
  }

  #deal(
    { shape, reportIndex, startAt }: {
      shape: StageShape;
      reportIndex: number | null;
      startAt: number;
    },
    drainSeconds: number,
    onDelta: (member: Member, delta: Delta) => void,
  ): StageBooks {
    const { prepared: { fleet, workloads }, state } = this.#options;
    const runOffsetMs = reportIndex === null ? 0 : state.offsetOf(startAt);
    const stage = this.#sequence++;
    // The readier's division is not reused: agents may have left or joined while it prepared.
    const parts = dealParts(workloads, shape, stage).map((part) => {
      const earlierRequests = this.#earlier.mostSent(part.workload, startAt);
      return { ...part, extras: { ...part.extras, earlierRequests } };
    });
    if (reportIndex !== null) state.warn(...partWarnings(reportIndex, shape, workloads, parts));
    const drainMs = drainSeconds * 1000;
    const pinned = this.#readier.takePinned(stage);
    const pinsRows = pinned && true;
    const terms = { stage, reportIndex, shape, startAt, runOffsetMs, drainMs, pinsRows };
    const ledger = new StageBooks(fleet, terms, parts, {
      onDelta,
      onHandover({ id }, requests, heirs, workload): void {
        if (systemClock.now() < startAt - fleet.leadMs) return;
        const to = counted(heirs.length, "agent");
        state.of(workload ?? null).event(
          "handover",
          `${counted(requests, unitOfStage(shape))} of agent ${id} went to ${to}.`,
          id,
        );
      },
    });
    this.#earlier.add(ledger.ledgers);
    parts.forEach(({ keeper }, at) => keeper?.follow(ledger.ledgers[at]!));
    parts.forEach((part, at) => part.sessions?.follow(ledger.ledgers[at]!, part));
    pinned?.follow(ledger.ledgers[0]!);
    return ledger;
  }

  async #finish(ledger: StageBooks): Promise<void> {
    const { prepared: { plan }, signal } = this.#options;
    const stop = (): void => ledger.stop();
    signal.addEventListener("abort", stop);
    await ledger.ended;
    signal.removeEventListener("abort", stop);
    this.#restUntil = ledger.endedAt! + pauseAfterStage(plan) * 1000;
    if (ledger.wasCutShort && !signal.aborted) this.#desert();
  }

  #desert(): void {
    this.#options.end({ kind: "deserted" }, new RunError("Every agent left or was lost."));
  }
}
