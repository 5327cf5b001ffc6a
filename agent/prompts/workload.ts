import type { Plan } from "../../shared/plan/schema.ts";
import type { ServerInfo } from "../../shared/protocol/server_info.ts";
import type { Framing } from "./calibration_data.ts";
import type { Envelope } from "./envelope.ts";
import type { Prompt } from "./prompt_source.ts";
import type { WordPool } from "./word_pool.ts";

/** What every workload builds its prompts from. */
export interface WorkloadContext {
  readonly plan: Plan;
  /** Its name in a mix. */
  readonly workload?: string | undefined;
  readonly server: ServerInfo;
  readonly pool: WordPool;
  readonly framing: Framing;
  readonly envelope: Envelope;
  /** False where the rows of a dataset are only estimated. */
  readonly exact: boolean;
  /** By stage, the most requests that a stage before it sent. Absent where none did. */
  readonly earlierRequests?: ReadonlyMap<number, number>;
}

export interface Workload {
  take(stage: number, index: number): Prompt | null;
  /** A prompt like the first stage's at `index`, for a workload that `take` would change. */
  preview?(index: number): Prompt | null;
}
