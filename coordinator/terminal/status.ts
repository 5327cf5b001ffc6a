import { isIdle } from "../../shared/load/stage.ts";
import { counted } from "../../shared/text.ts";
import {
  formatDuration,
  formatNames,
  formatNumber,
  formatSeconds,
  formatShape,
} from "../report/numbers.ts";
import type { RunRecord, StageRecord } from "../results/record.ts";
import type { Recent } from "../results/time/recent.ts";
import { timeLeft } from "./time_left.ts";
import { isPresent, type Trouble, troublesOf } from "./troubles.ts";

/** Where a run stands, in the words of the terminal and of its page. */
export interface Status {
  /** Changes when the run moves on, rather than as time passes. */
  readonly phase: string;
  readonly title: string;
  readonly remaining: string | null;
  /** From 0 to 1, where the stage's length is known. */
  readonly done: number | null;
  /** Of the whole run: null where that is not known, and in words where it adds to `remaining`. */
  readonly secondsLeft: number | null;
  readonly runRemaining: string | null;
  readonly troubles: readonly Trouble[];
  /** Lines of figures. */
  readonly details: readonly (readonly string[])[];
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

function ratesOf(recent: Recent): string[] {
  const { planned_per_second: planned, output_tokens_per_second: tokens } = recent;
  const { inputs_per_second: inputs } = recent;
  return [
    `last ${recent.seconds}s: sent ${formatNumber(recent.sent_per_second)}/s` +
    (planned === null ? "" : ` of ${formatNumber(planned)}/s planned`),
    `${formatNumber(recent.requests_per_second)}/s succeeded`,
    ...tokens === null ? [] : [`${formatNumber(tokens)} tokens/s`],
    ...inputs === null ? [] : [`${formatNumber(inputs)} inputs/s`],
  ];
}

function waitsOf(recent: Recent): string[] {
  const { in_flight, oldest_in_flight: oldest, ttft_p50, tpot_p50 } = recent;
  const [label, name] = ttft_p50 === null
    ? ["latency", "request_latency"] as const
    : ["TTFT", "ttft"] as const;
  const [p50, p99] = [recent[`${name}_p50`], recent[`${name}_p99`]];
  return [
    `${formatNumber(in_flight)} in flight${
      oldest === null ? "" : ` (oldest ${formatSeconds(oldest)})`
    }`,
    ...p50 === null ? [] : [`${label} p50 ${formatSeconds(p50)} p99 ${formatSeconds(p99)}`],
    ...tpot_p50 === null ? [] : [`TPOT p50 ${formatSeconds(tpot_p50)}`],
  ];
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

type Doing = Pick<Status, "phase" | "title" | "remaining" | "done" | "details">;

function inStage(record: RunRecord, stage: StageRecord, clock: number): Doing {
  const { recent, stageCount, stages, agents } = record;
  const place = stageCount === null ? "" : ` (${stage.index + 1} of ${stageCount})`;
  const title = `Stage ${stage.index}${place}: ${formatShape(stage.shape)}` +
    (stage.warmup ? " warm-up" : "");
  return {
    phase: title,
    title,
    ...positionOf(stage, clock, !stage.overlaps || stages.length === stageCount),
    details: [
      ...recent ? [ratesOf(recent), waitsOf(recent)] : [],
      [counted(agents.filter(isPresent).length, "agent"), ...healthOf(stage)],
    ],
  };
}

function outsideStage(title: string, untilNext: number | null): Doing {
  const remaining = untilNext ? `next stage in ${formatDuration(Math.ceil(untilNext))}` : null;
  return { phase: title.replace(/\d[\d,.]*/g, ""), title, remaining, done: null, details: [] };
}

/** `now` is in epoch milliseconds. Null when there is nothing to tell. */
export function statusOf(record: RunRecord, now: number): Status | null {
  const clock = (now - (record.startedAt ?? now)) / 1000;
  const left = timeLeft(record, clock);
  const untilNext = left?.untilNextStage ?? null;
  const stage = record.stages.findLast(({ end }) => end === null);
  const activity = record.activity ?? (!stage && untilNext ? "Pausing between stages" : null);
  const doing = activity !== null
    ? outsideStage(activity, untilNext)
    : stage && inStage(record, stage, clock);
  if (doing === undefined) return null;
  const secondsLeft = left && left.inRun < Infinity ? Math.ceil(left.inRun) : null;
  const hasMore = secondsLeft !== null && record.stages.length !== record.stageCount;
  const troubles = troublesOf(record);
  return {
    ...doing,
    phase: [doing.phase, ...troubles.map(({ code }) => code)].join(" "),
    secondsLeft,
    runRemaining: hasMore ? `run ends in about ${formatDuration(secondsLeft)}` : null,
    troubles,
  };
}
