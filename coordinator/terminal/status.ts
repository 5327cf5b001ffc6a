import { sumOf } from "../../shared/collections.ts";
import { isIdle } from "../../shared/load/stage.ts";
import { counted } from "../../shared/text.ts";
import {
  formatDuration,
  formatNames,
  formatNumber,
  formatSeconds,
  formatShape,
} from "../report/numbers.ts";
import type { RunRecord, StageRecord, TimelinePoint } from "../results/record.ts";

/** Where a run stands, in words. */
export interface Status {
  /** Changes when the run moves on, rather than as time passes. */
  readonly phase: string;
  readonly title: string;
  readonly remaining: string | null;
  /** From 0 to 1, where the stage's length is known. */
  readonly done: number | null;
  readonly load: readonly string[];
  readonly health: readonly string[];
}

/** Names the regions that the stage is waiting for, unless that is all of them. */
function waitingIn({ regions }: StageRecord): string {
  const loaded = [...regions].filter(([, { requests }]) => requests.planned > 0);
  // While a stage runs, what is under way counts as lost.
  const names = loaded.filter(([, { requests }]) => requests.lost > 0).map(([name]) => name);
  return names.length > 0 && names.length < loaded.length ? ` in ${formatNames(names.sort())}` : "";
}

function positionOf(
  stage: StageRecord,
  clock: number,
  waits: boolean,
): Pick<Status, "remaining" | "done"> {
  const { shape, requests: { sessions, ...own } } = stage;
  const requests = sessions ?? own;
  const seconds = stage.scheduleSeconds ?? (shape.kind === "concurrent" ? shape.duration : null);
  const total = shape.kind === "concurrent" ? shape.num_requests : null;
  const ended = requests.succeeded + requests.failed + requests.cancelled;
  const elapsed = clock - stage.start;
  if (elapsed < 0) return { remaining: "starting", done: 0 };
  if (total !== null && ended / total >= elapsed / (seconds ?? Infinity)) {
    const remaining = `${
      sessions ? counted(total - ended, "session") : formatNumber(total - ended)
    } to go${waitingIn(stage)}`;
    return { remaining, done: ended / total };
  }
  if (seconds === null) return { remaining: `${formatDuration(elapsed)} so far`, done: null };
  if (elapsed >= seconds && waits && !isIdle(shape)) {
    return {
      remaining: `waiting for the last ${sessions ? "sessions" : "replies"}${waitingIn(stage)}`,
      done: 1,
    };
  }
  return {
    remaining: `${formatDuration(Math.max(0, Math.ceil(seconds - elapsed)))} left`,
    done: elapsed / seconds,
  };
}

function loadOf(point: TimelinePoint | undefined, inFlight: number): string[] {
  const flying = `${formatNumber(inFlight)} in flight`;
  if (point === undefined) return [flying];
  const perSecond = (count: number): string => `${formatNumber(count / point.seconds)}/s`;
  const planned = point.planned === null ? "" : ` of ${perSecond(point.planned)} planned`;
  const sent = `sent ${perSecond(point.started)}${planned}`;
  const times = (name: "ttft" | "request_latency"): string =>
    `p50 ${formatSeconds(point[`${name}_p50`])} p99 ${formatSeconds(point[`${name}_p99`])}`;
  if (point.inputs && point.ttft_p50 === null) {
    return [
      sent,
      flying,
      `inputs ${perSecond(point.inputs)}`,
      `latency ${times("request_latency")}`,
    ];
  }
  return [sent, flying, ...point.ttft_p50 === null ? [] : [`TTFT ${times("ttft")}`]];
}

function healthOf({ requests, tally }: StageRecord): string[] {
  const [commonest] = [...tally.failures].sort((a, b) => b[1].count - a[1].count);
  const cause = commonest ? ` (${tally.failures.size > 1 ? "most: " : ""}${commonest[0]})` : "";
  const { sessions } = requests;
  const open = sessions &&
    tally.counters.sessions_started - sessions.succeeded - sessions.failed - sessions.cancelled;
  return [
    ...open === undefined ? [] : [counted(open, "open session")],
    `${formatNumber(requests.succeeded)} succeeded`,
    ...tally.counters.abandoned > 0 ? [`${formatNumber(tally.counters.abandoned)} abandoned`] : [],
    counted(requests.failed, "error") + cause,
  ];
}

/** `now` is in epoch milliseconds. Null when there is nothing to tell. */
export function statusOf(record: RunRecord, now: number): Status | null {
  const stage = record.stages.findLast(({ end }) => end === null);
  if (record.activity !== null) {
    const title = record.activity;
    const phase = title.replace(/\d[\d,.]*/g, "");
    return { phase, title, remaining: null, done: null, load: [], health: [] };
  }
  if (stage === undefined || record.startedAt === null) return null;
  const clock = (now - record.startedAt) / 1000;
  const point = record.latest;
  const present = record.agents.filter(({ state }) => state === "active" || state === "leaving");
  const place = record.stageCount === null ? "" : ` (${stage.index + 1} of ${record.stageCount})`;
  const isCutOff =
    record.events.findLast(({ type }) => type.startsWith("outage"))?.type === "outage";
  const title = `Stage ${stage.index}${place}: ${formatShape(stage.shape)}` +
    (stage.warmup ? " warm-up" : "");
  if (isCutOff) {
    const health = ["waiting for the agents to get back in touch"];
    return { phase: `${title} cut off`, title, remaining: null, done: null, load: [], health };
  }
  return {
    phase: title,
    title,
    ...positionOf(stage, clock, !stage.overlaps || record.stages.length === record.stageCount),
    load: loadOf(
      point && (stage.overlaps || point.stage === stage.index) ? point : undefined,
      sumOf(present, (agent) => agent.inFlight),
    ),
    health: [counted(present.length, "agent"), ...healthOf(stage)],
  };
}
