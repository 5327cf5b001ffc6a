import { sumOf } from "../../../shared/collections.ts";
import {
  isIdle,
  sessionTermsOf,
  type StageShape,
  unitOfStage,
} from "../../../shared/load/stage.ts";
import { counted } from "../../../shared/text.ts";
import type { Warning } from "../../../shared/warning.ts";
import type { Part, Sharer } from "../../fleet/stage_parts.ts";
import type { StageRecord } from "../../results/record.ts";

/** Rounding is reported if it moves this much of the stage, or halves or doubles a workload. */
const NOTABLE_SHIFT = 0.05;
/** A workload's absence is reported if it lasts for this much of the stage. */
const NOTABLE_ABSENCE = 0.2;

const KEYS = {
  request: { level: "concurrency_level", count: "num_requests", rate: "rate or duration" },
  session: {
    level: "concurrent_sessions",
    count: "num_sessions",
    rate: "num_sessions, session_rate or duration",
  },
} as const;

/** What a stage has too little of, and the key that gives it more. */
function scarceIn(shape: StageShape, dealt: number, workloads: number): [string, string] {
  const unit = unitOfStage(shape);
  if (shape.kind !== "concurrent") return [counted(dealt, unit), KEYS[unit].rate];
  const count = shape.num_requests ?? Infinity;
  return count <= shape.concurrency && count < workloads
    ? [counted(count, unit), KEYS[unit].count]
    : [counted(dealt, "slot"), KEYS[unit].level];
}

function slotsOf({ grants }: Part): number {
  return sumOf([...grants.values()], ({ slots }) => slots ?? 0);
}

function roundingWarnings(
  index: number,
  shape: StageShape,
  workloads: readonly Sharer[],
  parts: readonly Part[],
): Warning[] {
  const amounts = workloads.map(({ workload, share }) => {
    const part = parts.find((it) => it.workload === workload);
    return { workload, share, amount: part ? part.schedule?.count ?? slotsOf(part) : 0 };
  });
  const [total, shares] = [sumOf(amounts, (it) => it.amount), sumOf(amounts, (it) => it.share)];
  const isOff = amounts.some(({ share, amount }) => {
    const [due, dealt] = [share / shares, amount / total];
    return Math.abs(dealt - due) > NOTABLE_SHIFT + 1e-9 || dealt > 2 * due || dealt < due / 2;
  });
  if (!isOff) return [];
  const dealt = amounts.map(({ workload, amount }) => `${workload} ${amount || "none"}`).join(", ");
  const [has, key] = scarceIn(shape, total, workloads.length);
  const what = shape.kind === "concurrent" ? "slots" : `${unitOfStage(shape)}s`;
  return [{
    code: "shares_rounded",
    message: `Stage ${index} has ${has}, too few to divide by the workloads' shares. Its ${what} ` +
      `are dealt as ${dealt}. Raise its ${key} to come closer.`,
  }];
}

function capWarnings(shape: StageShape, workloads: readonly Sharer[]): Warning[] {
  const terms = sessionTermsOf(shape);
  const caps = {
    "load.worker_max_concurrency": shape.kind === "rate" || terms ? workloads[0]!.shares.cap : null,
    concurrent_sessions: terms?.most_open ?? null,
  };
  return Object.entries(caps).filter(([, cap]) => (cap ?? Infinity) < workloads.length)
    .map(([key, cap]) => ({
      code: "cap_raised",
      message: `${key} allows ${cap} at once, but each of the ${workloads.length} workloads is ` +
        "allowed one. Raise it to at least that many.",
    }));
}

/** Says where a stage is too small to be divided as the workloads' shares ask. */
export function partWarnings(
  index: number,
  shape: StageShape,
  workloads: readonly Sharer[],
  parts: readonly Part[],
): Warning[] {
  if (workloads.length < 2 || isIdle(shape)) return [];
  return [...roundingWarnings(index, shape, workloads, parts), ...capWarnings(shape, workloads)];
}

/** In a closed loop that a count ends, the others go on without a workload that is done. */
export function earlyEndWarnings(stage: StageRecord): Warning[] {
  const { index, shape, warmup, stopped, tally: { spans: { starts } }, workloads = [] } = stage;
  if (shape.kind !== "concurrent" || shape.num_requests === null || warmup || stopped) return [];
  const absences = [...workloads].flatMap(([name, { tally: { spans } }]) => {
    const absence = (starts.last - spans.requests.last) / (starts.last - starts.first);
    return absence > NOTABLE_ABSENCE && absence <= 1
      ? `${name} for the last ${Math.round(100 * absence)}%`
      : [];
  });
  if (absences.length === 0) return [];
  return [{
    code: "workload_ended_early",
    message: `Stage ${index} went on without ${absences.join(" and ")}, so the other workloads ` +
      `met less load there. Give it a duration in place of ${KEYS[unitOfStage(shape)].count}.`,
  }];
}
