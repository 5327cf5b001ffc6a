import type { InputFile } from "../io/input_files.ts";
import type { StageShape } from "../../shared/load/stage.ts";
import type { Exemplar, ExemplarKind } from "../../shared/metrics/exemplars.ts";
import type { RequestCounts } from "../../shared/metrics/request_counts.ts";
import type { Span, Tally } from "../../shared/metrics/tally.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import type { Side } from "../../shared/protocol/destination.ts";
import type { Calibration, Fingerprint, RowCounts } from "../../shared/protocol/preparation.ts";
import type { ServerInfo } from "../../shared/protocol/server_info.ts";
import type { Result } from "../../shared/protocol/calls.ts";
import type { CorpusOutline } from "../../shared/sessions/outline.ts";
import type { Warning } from "../../shared/warning.ts";
import type { DatasetReading } from "../../shared/content/dataset_reading.ts";
import type { StopCause } from "../../shared/process/stop_cause.ts";
import type { Search } from "./answers/schema.ts";
import type { Cells } from "./cells.ts";
import type { Figures } from "./time/flow.ts";
import type { Recent } from "./time/recent.ts";
import type { Recoveries } from "./time/recovery.ts";
import type { Waiting } from "./time/stalls.ts";
import type { TraceReading } from "./trace_reading.ts";

// Times here are seconds since the run's first stage began, unless they say otherwise.

/** The results of some part of the load. */
export interface Results {
  readonly requests: RequestCounts;
  readonly tally: Tally;
}

/** A stage's load, or one region's part of it. */
export interface StagePart extends Results {
  /** In an open loop: how much longer replies took at the stage's end than at its start. */
  readonly overrunMs?: number;
}

export interface RegionResults extends StagePart {
  /** The slots that it was dealt. */
  readonly slots?: number;
}

/** One workload's part of a stage, with its own ledger's counts. */
export interface WorkloadResults extends RegionResults {
  /** What it was to send; null if a closed loop had no slot for it. */
  readonly shape: StageShape | null;
  readonly regions: ReadonlyMap<string, RegionResults>;
  readonly uncounted: boolean;
  readonly queueGrowth: number | null;
}

export interface ClientLimit {
  readonly agent: string;
  readonly cause: "event_loop_lag" | "schedule_delay" | "out_of_sockets";
  /** Seconds, at p99, by which it sent or read late. Absent where the harm has no such bound. */
  readonly lag?: number;
  /** Names the agent, the figure and the remedy. */
  readonly message: string;
}

export interface SentExemplar extends Exemplar {
  readonly agent: string;
  readonly region: string;
  readonly workload?: string;
}

export interface StageRecord extends StagePart {
  /** From 0, warm-ups included. A sweep's probe is not a recorded stage. */
  readonly index: number;
  readonly shape: StageShape;
  readonly warmup: boolean;
  readonly start: number;
  /** Null while it runs. Until then, what is due but unreported is counted as `lost`. */
  readonly end: number | null;
  /** Seconds over which its arrivals were planned; null for a closed loop. */
  readonly scheduleSeconds: number | null;
  /** The stages of its run follow on the clock, so its replies may end in a later one. */
  readonly overlaps?: boolean;
  /** Stopped early, by a signal, a breaker or the loss of the fleet. */
  readonly stopped: boolean;
  /** A part of a resumed batch: the rows that were under way at its end count in the next part. */
  readonly undrained?: boolean;
  /**
   * In a closed loop bounded by time, an agent was lost, or left and was not replaced, so the load
   * is not known.
   */
  readonly uncounted: boolean;
  /** Each region's cells, with the ledger's counts: only regions and workloads have unsent and lost. */
  readonly regions: ReadonlyMap<string, RegionResults>;
  /** In a mix: every workload, in the plan's order. */
  readonly workloads?: ReadonlyMap<string, WorkloadResults>;
  /** Where this is one workload's part of a stage: the whole stage. */
  readonly mix?: StageRecord;
  /** Read them through `resultsIn` and `splitBy`. */
  readonly cells: Cells;
  readonly exemplars?: Readonly<Record<ExemplarKind, readonly SentExemplar[]>>;
  readonly recoveries?: Recoveries;
  /** The agents' troubles. The judge decides whether they mattered. */
  readonly clientLimits: readonly ClientLimit[];
  /** Seconds that the server's wait grew by in each second; null if it was not still growing. */
  readonly queueGrowth?: number | null;
  /** Its waits rose by more than chance explains, which is too little to call the server overloaded. */
  readonly fellBehind?: boolean;
  /** By cause: the whole seconds between which requests failed. */
  readonly errorSpans?: ReadonlyMap<string, Span>;
}

/** Its results leave out warm-ups, and its tally holds only a few distributions. */
export interface AgentRecord extends Results {
  readonly id: string;
  readonly region: string;
  readonly weight: number;
  readonly version: string;
  readonly state: "active" | "leaving" | "left" | "lost";
  /** Null until it is prepared. */
  readonly readiness: Omit<Result<"ready">, "warnings"> | null;
  /** For a joiner: when it took its place, and whose that was. */
  readonly joinedAt?: number | null;
  readonly replaced?: string | null;
  readonly goneAt?: number | null;
  /** Its wall clock minus the coordinator's, and half the round trip that measured it. */
  readonly clockOffset: number | null;
  readonly clockUncertainty: number | null;
  readonly inFlight: number;
  /** Seconds since it was last heard. */
  readonly silence: number;
}

/** One second of the run, or several once the run is hours old. */
export interface TimelinePoint extends Figures {
  time: number;
  seconds: number;
  stage: number;
  /** Requests the schedule made due; null in a closed loop. */
  planned: number | null;
  regions?: Record<string, Figures>;
  workloads?: Record<string, Figures>;
}

export interface FleetEvent {
  /** Negative before the first stage. */
  readonly time: number;
  /** Such as `agent_lost`, `agent_left`, `handover`, `broker_down`, `breaker_opened`, `interrupted`. */
  readonly type: string;
  readonly agent: string | null;
  readonly message: string;
  /** A mark's own words. */
  readonly label?: string;
}

export type Ending =
  /** A checkpoint: the run was still going. */
  | { readonly kind: "running" }
  | { readonly kind: "completed" }
  | { readonly kind: "interrupted"; readonly cause: StopCause }
  | { readonly kind: "breaker"; readonly name: string }
  /** Every agent left or was lost, as when the broker is gone for good. */
  | { readonly kind: "deserted" }
  | { readonly kind: "failed"; readonly reason: string };

export interface Route {
  /** Without secrets. */
  readonly url: string;
  /** Why the server did not answer at the start, if it did not. */
  readonly down: string | null;
  readonly roundTripsMs: readonly number[];
}

/** The ways from a region's agents to its servers. */
export interface RouteRecord {
  readonly region: string;
  readonly home: Route;
  readonly fallback: Route | null;
}

export interface ServerRecord {
  readonly baseUrl: string;
  /** The regions whose own server it is, and those that fall back to it. */
  readonly regions: Readonly<Record<Side, readonly string[]>>;
  readonly info: ServerInfo;
  readonly calibration: Omit<Calibration, "details" | "warnings">;
}

export interface DatasetRecord {
  readonly name: string;
  readonly rows: RowCounts;
  readonly unusable: {
    readonly count: number;
    readonly examples: readonly {
      readonly line: number;
      readonly unit?: "row";
      readonly reason: string;
    }[];
  };
  readonly reading?: (() => DatasetReading) | undefined;
}

/** What preparing finds out about a workload. */
export type WorkloadFindings = Pick<
  RunRecord,
  "servers" | "routes" | "tokenizer" | "dataset" | "sessions" | "mediaFiles" | "traces" | "inputs"
>;

/** One workload of a mix. Laid over the run's record, it gives the record of a plain plan. */
export interface WorkloadRecord
  extends WorkloadFindings, Pick<RunRecord, "plan" | "goodputLimits"> {
  readonly name: string;
  readonly share: number;
}

/** One time that a run was taken up again. */
export interface Resumption {
  /** ISO 8601. */
  readonly at: string;
  /** The first stage that it ran. */
  readonly stage: number;
  /** That of the text from there on. */
  readonly salt: number;
  /** The file that holds the report as it was before. */
  readonly earlier_report: string;
}

/** Everything known about a run; every report is derived from it. */
export interface RunRecord {
  readonly id: string;
  /** Epoch milliseconds of time 0; null until the first stage is set. */
  readonly startedAt: number | null;
  /** Already redacted. */
  readonly plan: Plan;
  readonly ending: Ending;
  /** What the run is doing, in words, while it prepares or waits; null during a stage. */
  readonly activity: string | null;
  /** In a mix. The run's own findings are then what its workloads have among them. */
  readonly workloads?: readonly WorkloadRecord[];
  readonly servers: readonly ServerRecord[];
  readonly routes: readonly RouteRecord[];
  readonly tokenizer: {
    readonly source: string;
    readonly revision: string | null;
    readonly fingerprint: Fingerprint;
  } | null;
  readonly dataset: DatasetRecord | null;
  readonly sessions?: { readonly source: string; readonly outline: CorpusOutline };
  /** How many of the user's own files each source of media has, by its key. */
  readonly mediaFiles?: Readonly<Record<string, number>>;
  /** In reading order. */
  readonly inputs?: readonly InputFile[];
  readonly traces: readonly TraceReading[];
  /** The goodput limits in seconds, from the plan and its SLO headers; empty if there are none. */
  readonly goodputLimits: Readonly<Record<string, number>>;
  /** How many stages there will be; null in a search. */
  readonly stageCount: number | null;
  /** All its stages, and the pause between two, once they are known. */
  readonly program?: { readonly shapes: readonly StageShape[]; readonly pauseSeconds: number };
  readonly stages: readonly StageRecord[];
  readonly agents: readonly AgentRecord[];
  readonly timeline: readonly TimelinePoint[];
  /** The last point, with the TTFTs of the replies that ended in it: its own are yet to come. */
  readonly latest?: TimelinePoint;
  /** Only while a stage runs. */
  readonly recent?: Recent;
  readonly waiting?: readonly Waiting[];
  readonly events: readonly FleetEvent[];
  /** From preparing and from the fleet. Those that follow from the numbers are the report's to add. */
  readonly warnings: readonly Warning[];
  readonly resumes?: readonly Resumption[];
  readonly search: Search | null;
  readonly sweep: { readonly saturation_rate: number } | null;
  readonly batch: { readonly file: string; readonly rows: number; readonly redealt: number } | null;
}
