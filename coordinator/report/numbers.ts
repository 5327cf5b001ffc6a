import { isIdle, type StageShape } from "../../shared/load/stage.ts";
import { counted } from "../../shared/text.ts";
import type { ThresholdResult } from "./schema.ts";

/** Stands for a number that was not measured. */
export const ABSENT = "-";

const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const THREE_DIGITS = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });

/** Three significant digits, or all the whole ones. */
export function formatNumber(value: number | null | undefined): string {
  if (value === null || value === undefined) return ABSENT;
  return (Math.abs(value) >= 100 ? WHOLE : THREE_DIGITS).format(value);
}

export function formatSeconds(seconds: number | null | undefined): string {
  if (seconds === null || seconds === undefined) return ABSENT;
  if (seconds >= 0.9995) return `${formatNumber(seconds)} s`;
  return `${formatNumber(Math.round(seconds * 1e6) / 1000)} ms`;
}

/** Never rounds up to 100%. */
export function formatShare(share: number | null | undefined): string {
  if (share === null || share === undefined) return ABSENT;
  return share > 0.999 && share < 1 ? ">99.9%" : `${formatNumber(share * 100)}%`;
}

/** "45s", "2m 05s", "3h 20m". */
export function formatDuration(seconds: number): string {
  const whole = Math.max(0, Math.round(seconds));
  const padded = (value: number): string => String(Math.floor(value) % 60).padStart(2, "0");
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${padded(whole)}s`;
  return `${Math.floor(whole / 3600)}h ${padded(whole / 60)}m`;
}

/** "14:05:09", in UTC, for a time in a run that began at `startedAt` epoch milliseconds. */
export function formatTimeOfDay(startedAt: number, time: number): string {
  return new Date(startedAt + time * 1000).toJSON()?.slice(11, 19) ?? ABSENT;
}

export function formatInUnit(value: number | null, unit: ThresholdResult["unit"]): string {
  if (unit === "seconds") return formatSeconds(value);
  return unit === "share" ? formatShare(value) : formatNumber(value);
}

/** "50/s", "10→100/s", "32 at once", "2 sessions/s", "trace ×10", "idle". */
export function formatShape(shape: StageShape): string {
  if (isIdle(shape)) return "idle";
  if (shape.kind === "trace") return `trace ×${formatNumber(shape.speed)}`;
  if (shape.kind === "concurrent" && shape.sessions) {
    return `${counted(shape.concurrency, "session")} at once`;
  }
  if (shape.kind !== "rate") return `${formatNumber(shape.concurrency)} at once`;
  const ramp = shape.end_rate === shape.rate ? "" : `→${formatNumber(shape.end_rate)}`;
  return `${formatNumber(shape.rate)}${ramp}${shape.sessions ? " sessions" : ""}/s`;
}

/** "eu", "ap, eu", "a, b, c, d, e and 7 more". */
export function formatNames(names: readonly (string | number)[], most = 5): string {
  const rest = names.length - most;
  return names.slice(0, most).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}

/** "stage 2", "stages 0, 1, 4", "stages 0, 1, 2, 3, 4 and 7 more". */
export function formatStages(stages: readonly { index: number }[]): string {
  return `stage${stages.length === 1 ? "" : "s"} ${formatNames(stages.map(({ index }) => index))}`;
}

/** An ISO 8601 time as YYYYMMDD-HHMMSS, for the name of a folder. */
export function compactTime(iso: string): string {
  return iso.slice(0, 19).replace(/[-:]/g, "").replace("T", "-");
}

/** For series, which need no more than a chart or its tooltip can show. */
export function toSixDigits(value: number | null | undefined): number | null {
  return value === null || value === undefined ? null : Number(value.toPrecision(6));
}

export function outOf(part: number, whole: number, noun: string): string {
  return `${formatNumber(part)} of ${counted(whole, noun)}`;
}
