// What it means for a threshold to hold `within` a time.
import { holds, type Threshold } from "../../../shared/plan/values/threshold.ts";
import { formatSeconds } from "../../report/numbers.ts";
import type { ThresholdResult } from "../../report/schema.ts";
import type { StageRecord } from "../../results/record.ts";
import type { Recovery } from "../../results/time/recovery.ts";
import { reachOf } from "../causes/client_limits.ts";
import { hiddenOf } from "../causes/hang_ups.ts";
import { isVoiding, type Shortfall } from "../causes/shortfall.ts";
import { noVerdict, REASONS, type Ruling, samplesNeeded, tooFew, unitOf } from "./ruling.ts";

const CAUSES = {
  figure: "it did not hold",
  failures: "over a tenth of the requests failed",
  silence: "no reply came",
} as const;

/** If no reply came after the deadline, it takes this many before it to show that the limit holds. */
const LEAST_SAMPLES = 10;

/** Null if it had not recovered when the stage's load ended. */
function recoveredAfter({ lapse, origin, loadEnd, samples }: Recovery): number | null {
  if (samples === 0 || (lapse !== null && lapse.at + 1 >= loadEnd)) return null;
  return lapse === null ? 0 : Math.round((lapse.at + 1 - origin) * 1000) / 1000;
}

/** Whether the agents' lag could explain the last time that the threshold did not hold. */
function mayBeLag(threshold: Threshold, { lapse }: Recovery, stage: StageRecord): boolean {
  const reach = reachOf(stage);
  if (reach === 0 || lapse === null) return false;
  if (reach === Infinity) return true;
  if (lapse.cause === "failures") return false;
  if (lapse.cause === "figure" && unitOf(threshold) === "seconds") {
    return holds(threshold, lapse.largest - reach);
  }
  // A rate is judged second by second, so even a short lag can move it.
  return threshold.metric !== "error_rate" && stage.clientLimits.some(({ lag = 0 }) => lag > 0.1);
}

/** `whole` is the same threshold judged over the whole stage, whose doubts also apply here. */
export function recoveryResult(
  threshold: Threshold,
  stage: StageRecord,
  shortfall: Shortfall | null,
  whole: ThresholdResult & { readonly gap: string | null },
): ThresholdResult {
  const recovery = stage.recoveries!.of(threshold);
  const { origin, isMarked, loadEnd, lapse, observed } = recovery;
  const within = threshold.within!;
  const after = recoveredAfter(recovery);
  const since = isMarked ? "the mark" : "the stage's start";
  const holdsLate = observed === null
    ? whole.passed || recovery.samples >= LEAST_SAMPLES
    : holds(threshold, observed);
  const isInTime = after !== null && after <= within;
  const passed = isInTime && holdsLate && whole.gap === null;
  const course = after === null
    ? `${lapse ? CAUSES[lapse.cause] : "no reply showed it"} at the stage's end`
    : after === 0
    ? `it held from ${since}`
    : `it had recovered ${formatSeconds(after)} after ${since}`;
  const story = course +
    (isMarked
      ? `; the ${formatSeconds(origin - stage.start)} before the mark were not judged`
      : "");

  function ruleOnPass(): Ruling {
    if (shortfall) return noVerdict(shortfall.limited_by, shortfall.reason);
    if (hiddenOf(stage.tally, threshold.metric) !== null && whole.outcome !== "met") {
      return noVerdict("plan", REASONS.hungUp);
    }
    const few = tooFew(recovery.samples, samplesNeeded(threshold));
    const reason = few === null ? story : `${few}; ${story}`;
    return { outcome: few ? "too_few_samples" : "met", limited_by: "nobody", reason };
  }

  function ruleOnMiss(): Ruling {
    if (
      whole.limited_by === "plan" ||
      (whole.outcome === "no_verdict" && (shortfall || !whole.samples))
    ) {
      return { outcome: whole.outcome!, limited_by: whole.limited_by!, reason: whole.reason! };
    }
    if ((after === null || observed === null) && loadEnd <= origin + within) {
      const left = formatSeconds(Math.max(0, loadEnd - origin));
      return noVerdict("plan", `the load ended ${left} after ${since}, before the time was up`);
    }
    if (after !== null && after > within && after < within + 1) {
      return noVerdict("nobody", `${course}, which is within a second of the limit`);
    }
    if (mayBeLag(threshold, recovery, stage)) {
      return noVerdict("client", REASONS.agentsLate);
    }
    const reason = isInTime ? "it missed over the rest of the stage" : story;
    return { outcome: "missed", limited_by: "server", reason };
  }

  const ruling = shortfall && isVoiding(shortfall)
    ? noVerdict(shortfall.limited_by, shortfall.reason)
    : whole.gap !== null
    ? noVerdict("nobody", whole.gap)
    : passed
    ? ruleOnPass()
    : ruleOnMiss();
  const recovered_after = isInTime && !holdsLate ? null : after;
  const { gap: _, ...figures } = whole;
  return { ...figures, observed, samples: recovery.samples, passed, recovered_after, ...ruling };
}
