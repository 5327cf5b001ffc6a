import type { Reply } from "../../../agent/api/target.ts";

/** A request as the server saw it, in true time. */
export interface Arrival {
  agent: string;
  workload?: string | undefined;
  adapter?: string | null;
  stage: number;
  index: number;
  /** Of a session: its place in the corpus, and the call's in it. */
  ordinal?: number;
  call?: number;
  at: number;
  endedAt: number | null;
  /** Requests open at that moment on machines that were running, this one included. */
  open: number;
  outcome: Reply["outcome"] | null;
}
