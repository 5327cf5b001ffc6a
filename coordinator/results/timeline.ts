import { entryOf, sumOf, tabulate } from "../../shared/collections.ts";
import { countDue } from "../../shared/load/schedule.ts";
import { sessionTermsOf } from "../../shared/load/stage.ts";
import type { Delta } from "../../shared/protocol/messages.ts";
import type { Member } from "../fleet/member.ts";
import type { StageLedger } from "../fleet/ledger/stage_ledger.ts";
import type { TimelinePoint } from "./record.ts";
import { type Figures, figuresOf, Flow } from "./time/flow.ts";
import type { Stretch } from "./time/recent.ts";

type TimedStage = Pick<StageLedger, "terms" | "stoppedAt">;

interface Second {
  readonly time: number;
  /** The latest that had begun. */
  stage: number;
  /** Those with a schedule of requests. */
  readonly stages: Set<TimedStage>;
  readonly regions: Map<string, Flow>;
  /** Empty outside a mix. */
  readonly workloads: Map<string, Flow>;
  /** Cached. Null once more has been added to the second. */
  point: TimelinePoint | null;
}

const HOUR = 3600;
/** A first token is reported when its reply ends, so a second stays open for at least this long. */
const LEAST_OPEN_SECONDS = 600;
const MOST_OPEN_SECONDS = HOUR;
/** For each hour of a run, this many seconds of an outage stay single points and are not merged. */
const APART_SECONDS_AN_HOUR = 120;
/** At this many successes a second, a second without one is hardly chance. */
const STEADY_RATE = 7;

/** Points widen as a run ages, which bounds the size of its report. */
function widthAt(second: number): number {
  return second < 2 * HOUR ? 1 : second < 24 * HOUR ? 10 : 60;
}

function plannedIn(from: number, to: number, { terms, stoppedAt }: TimedStage): number {
  const { schedule, runOffsetMs, startAt } = terms;
  const stoppedAfterMs = (stoppedAt ?? Infinity) - startAt;
  const dueBefore = (second: number): number =>
    countDue(schedule!, Math.min(stoppedAfterMs, second * 1000 - runOffsetMs - 1e-6));
  return dueBefore(to) - dueBefore(from);
}

function plannedOver(seconds: readonly Second[], from: number, to: number): number | null {
  const stages = [...new Set(seconds.flatMap((second) => [...second.stages]))];
  return stages.length === 0 ? null : sumOf(stages, (stage) => plannedIn(from, to, stage));
}

type Split = "regions" | "workloads";

function namesIn(seconds: readonly Second[], split: Split): string[] {
  return [...new Set(seconds.flatMap((second) => [...second[split].keys()]))].sort();
}

function flowsIn(seconds: readonly Second[], split: Split, name: string): Flow[] {
  return seconds.flatMap((second) => second[split].get(name) ?? []);
}

function pointOf(seconds: readonly Second[], ttft: "ttft" | "endedTtft" = "ttft"): TimelinePoint {
  const [from, to] = [seconds[0]!.time, seconds.at(-1)!.time + 1];
  const figuresBy = (split: Split): Record<string, Figures> =>
    tabulate(namesIn(seconds, split), (name) => figuresOf(flowsIn(seconds, split, name), ttft));
  return {
    time: from,
    seconds: to - from,
    stage: seconds.at(-1)!.stage,
    planned: plannedOver(seconds, from, to),
    ...figuresOf(seconds.flatMap(({ regions }) => [...regions.values()]), ttft),
    regions: figuresBy("regions"),
    ...seconds.some(({ workloads }) => workloads.size > 0) && { workloads: figuresBy("workloads") },
  };
}

/** Whether some region was down for a part of these seconds, which their sum would blur. */
function holdsOutage(seconds: readonly Second[]): boolean {
  return namesIn(seconds, "regions").some((name) => {
    const flows = flowsIn(seconds, "regions", name);
    const up = flows.filter(({ succeeded, failed }) => succeeded > failed);
    if (up.length === 0 || up.length === flows.length) return false;
    return flows.some(({ succeeded, failed }) => failed > succeeded + 1) ||
      sumOf(up, (flow) => flow.succeeded) >= STEADY_RATE * up.length;
  });
}

/** The fleet's deltas by second and region. Histograms are kept only while more can arrive. */
export class Timeline {
  readonly #closed: TimelinePoint[] = [];
  readonly #open = new Map<number, Second>();
  readonly #openSeconds: number;
  #closedBefore = 0;
  #keptApart = 0;
  #origin = 0;

  /** A reply may take up to `replySeconds`. */
  constructor(replySeconds: number) {
    this.#openSeconds = Math.min(MOST_OPEN_SECONDS, Math.max(LEAST_OPEN_SECONDS, replySeconds));
  }

  /** A resumed run's points widen with the time since this second, not since its first start. */
  beginAt(second: number): void {
    this.#origin = this.#closedBefore = second;
  }

  add(
    { id, region }: Pick<Member, "id" | "region">,
    index: number,
    stage: TimedStage | null,
    delta: Delta,
  ): void {
    const flowsAt = (time: number): Flow[] => {
      const second = this.#secondAt(time);
      second.stage = Math.max(second.stage, index);
      if (stage?.terms.schedule && !sessionTermsOf(stage.terms.shape)) second.stages.add(stage);
      const flows = [entryOf(second.regions, region, () => new Flow())];
      if (delta.workload === undefined) return flows;
      return [...flows, entryOf(second.workloads, delta.workload, () => new Flow())];
    };
    // Counts that come too late land in the earliest second still open, so that they add up.
    for (const flow of flowsAt(Math.max(delta.second, this.#closedBefore))) {
      for (const { tally } of delta.tallies) flow.add(tally);
      if (delta.inFlight !== null) flow.inFlight.set(`${id} ${delta.workload}`, delta.inFlight);
    }
    for (const { second, histograms } of delta.moments ?? []) {
      if (second < this.#closedBefore) continue;
      for (const flow of flowsAt(second)) flow.ttft.add(histograms.ttft);
    }
  }

  /** No delta is expected for the seconds before this one, but for what long replies will tell. */
  closeBefore(second: number): void {
    for (;;) {
      const [from, width] = [this.#closedBefore, widthAt(this.#closedBefore - this.#origin)];
      if (from + width > second - this.#openSeconds) return;
      const seconds = this.#between(from, from + width);
      seconds.forEach(({ time }) => this.#open.delete(time));
      this.#closedBefore += width;
      if (seconds.length > 0) this.#close(seconds);
    }
  }

  /** The points that ended by `second`. */
  points(second: number): TimelinePoint[] {
    return this.#closed.concat(this.#endedBy(second).map((one) => one.point ??= pointOf([one])));
  }

  /** The last of those, but with the TTFTs of the replies that ended in it: its own are yet to come. */
  latest(second: number): TimelinePoint | undefined {
    const last = this.#endedBy(second).at(-1);
    return last && pointOf([last], "endedTtft");
  }

  /** Whole seconds that are still open, `to` not included. */
  stretch(from: number, to: number): Stretch {
    const seconds = this.#between(from, to);
    return {
      seconds: to - from,
      planned: plannedOver(seconds, from, to),
      flows: (split, name) => flowsIn(seconds, split, name),
    };
  }

  #close(seconds: readonly Second[]): void {
    const age = this.#closedBefore - this.#origin;
    const allowance = APART_SECONDS_AN_HOUR * age / HOUR - this.#keptApart;
    const staysApart = seconds.length > 1 && seconds.length <= allowance && holdsOutage(seconds);
    if (staysApart) this.#keptApart += seconds.length;
    if (seconds.length > 1 && !staysApart) this.#closed.push(pointOf(seconds));
    else this.#closed.push(...seconds.map((one) => one.point ?? pointOf([one])));
  }

  #between(from: number, to: number): Second[] {
    return Array.from({ length: to - from }, (_, at) => this.#open.get(from + at) ?? []).flat();
  }

  #endedBy(second: number): Second[] {
    return [...this.#open.values()].filter(({ time }) => time + 1 <= second)
      .sort((a, b) => a.time - b.time);
  }

  #secondAt(time: number): Second {
    const second = this.#open.get(time) ??
      { time, stage: 0, stages: new Set(), regions: new Map(), workloads: new Map(), point: null };
    second.point = null;
    this.#open.set(time, second);
    return second;
  }
}
