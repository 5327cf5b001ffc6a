import type { Plan } from "../../shared/plan/schema.ts";
import type { ServerInfo } from "../../shared/protocol/server_info.ts";
import type { Fetch } from "../io/http_call.ts";
import type { Boundary, Ledger } from "./ledger.ts";

export interface ObservedServer {
  readonly baseUrl: string;
  /** Its own, in place of `server.api_key`. */
  readonly apiKey?: string;
  readonly info: ServerInfo;
  /** That of the workload that sends to it, for the headers; by default the run's. */
  readonly plan?: Pick<Plan, "server" | "api">;
  /** Reads from it with that plan's TLS settings. */
  readonly fetch?: Fetch;
}

/** A stage as it ran. */
export interface StageTimes {
  readonly index: number;
  readonly warmup: boolean;
  readonly start: number;
  readonly end: number;
}

/** A stage in epoch milliseconds, with the ledger's state on either side. */
export interface Span extends StageTimes {
  readonly before: Boundary;
  readonly after: Boundary;
}

export interface Readings {
  readonly ledger: Ledger;
  /** Empty if nothing can be reported. */
  readonly spans: readonly Span[];
  /** Sentences for the warning. */
  readonly problems: readonly string[];
}

/** A way to obtain the servers' raw samples. No method rejects because of the other side. */
export interface Source {
  /** Tries it once; gives a sentence on what is wrong, or null. */
  open(): Promise<string | null>;
  /** Lets the server idle until earlier requests can be told from the first stage's. */
  settle?(signal: AbortSignal, onWait: (activity: string) => void): Promise<void>;
  /** Notes a stage's start or end. `isBusy` says that requests are still under way. */
  mark(isBusy: boolean): Promise<void>;
  /** Stages are in order, in epoch milliseconds. `hurry` ends waiting, and `abort` requests. */
  read(stages: readonly StageTimes[], hurry: AbortSignal, abort: AbortSignal): Promise<Readings>;
  close(): void;
}
