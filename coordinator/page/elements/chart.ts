import type { ThresholdResult } from "../../report/schema.ts";

// What the coordinator hands to the browser's chart code, as JSON.

export interface Line {
  readonly label: string;
  /** A colour of the style sheet, or a place from 0 to 1 on the ramp that stands for stages. */
  readonly color: "first" | "second" | "third" | "bad" | "muted" | `region-${number}` | number;
  /** The lengths of its dashes and gaps. */
  readonly dash?: number[];
  /** Null leaves a gap. */
  readonly values: (number | null)[];
}

export interface Chart {
  readonly id: string;
  readonly title: string;
  /** What x is: seconds into the run, requests a second, or the count of nines in a percentile. */
  readonly axis: "time" | "throughput" | "percentile";
  readonly unit: ThresholdResult["unit"];
  /** Ascending. */
  readonly x: number[];
  readonly lines: readonly Line[];
  /** What to call each x, where its value does not say. */
  readonly names?: readonly string[];
  /** The stage of each x. Points are joined in this order, since throughput falls in overload. */
  readonly stages?: readonly number[];
  readonly limit?: { readonly label: string; readonly value: number };
}

/** What all time charts share. */
export interface TimeAxis {
  readonly end: number;
  readonly stages: readonly { index: number; start: number; end: number }[];
  readonly events: readonly number[];
  /** The events that are named on the charts, in the order of time. */
  readonly labels: readonly { time: number; text: string }[];
}

export interface Drawings {
  readonly charts: readonly Chart[];
  readonly time: TimeAxis;
}

/** A page's content. The dashboard replaces the parts that differ from one view to the next. */
export interface View extends Drawings {
  readonly title: string;
  /** HTML, by the id of its element, in the page's order. */
  readonly parts: Readonly<Record<string, string>>;
  /** Nothing more will change. */
  readonly final: boolean;
}
