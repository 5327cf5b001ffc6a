import type { ThresholdResult } from "../../report/schema.ts";

// What the coordinator hands to the browser's chart code, as JSON.

export interface Line {
  readonly label: string;
  /** A colour of the style sheet, or a place from 0 to 1 on the ramp that stands for stages. */
  readonly color: "first" | "second" | "third" | "bad" | "muted" | `region-${number}` | number;
  /** The lengths of its dashes and gaps. */
  readonly dash?: number[];
  /** It is the run's answer. */
  readonly isBold?: boolean;
  /** Null leaves a gap. */
  readonly values: (number | null)[];
}

/** A point that stands for a load. */
export interface Spot {
  /** Written beside it, such as "25/s". */
  readonly label: string;
  /** Points are joined in this order, since throughput falls in overload. */
  readonly order: number;
  /** The load did not hold. */
  readonly isHollow: boolean;
  /** What singles it out, such as "knee". */
  readonly mark?: string;
  /** The ends of its intervals. */
  readonly across?: readonly [number, number];
  readonly up?: readonly [number, number];
}

export interface Chart {
  readonly id: string;
  readonly title: string;
  /** What x is: seconds into the run, a figure of each load, or the nines in a percentile. */
  readonly axis: "time" | "load" | "percentile";
  readonly xTitle?: string;
  readonly yTitle?: string;
  readonly unit: ThresholdResult["unit"];
  /** Ascending. */
  readonly x: number[];
  readonly lines: readonly Line[];
  /** What to call each x, where its value does not say. */
  readonly names?: readonly string[];
  /** One for each x, on an axis of loads. */
  readonly spots?: readonly Spot[];
  /** Places in `x`. Where they are given, these points are joined and no others. */
  readonly frontiers?: readonly (readonly number[])[];
  readonly limit?: { readonly label: string; readonly value: number };
}

/** What all time charts share. */
export interface TimeAxis {
  readonly end: number;
  /** The clock at time 0, in epoch milliseconds. */
  readonly startedAt: number | null;
  readonly stages: readonly { index: number; load: string; start: number; end: number }[];
  readonly events: readonly number[];
  /** The events that are named on the charts, in the order of time. */
  readonly labels: readonly { time: number; text: string }[];
  /** The gaps of a resumed run, in order. The axis and every time on it leave them out. */
  readonly breaks?: readonly { at: number; seconds: number }[];
}

/** The seconds since the run's start that a place on the axis stands for. */
export function elapsedAt({ breaks = [] }: TimeAxis, x: number): number {
  const elapsed = breaks.reduce((sum, { at, seconds }) => x > at ? sum + seconds : sum, x);
  return Math.round(elapsed * 1000) / 1000;
}

export const NO_TIME: TimeAxis = { end: 1, startedAt: null, stages: [], events: [], labels: [] };

export interface Drawings {
  readonly charts: readonly Chart[];
  readonly time: TimeAxis;
}

/** A page's content. A live page replaces the parts that differ from one view to the next. */
export interface View extends Drawings {
  readonly title: string;
  /** HTML, by the id of its element, in the page's order. */
  readonly parts: Readonly<Record<string, string>>;
  /** Nothing more will change. */
  readonly final: boolean;
}
