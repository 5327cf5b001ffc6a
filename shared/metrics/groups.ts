import { z } from "zod";
import { SESSION_METRICS } from "./catalog.ts";

/** What results can be split by. */
export const DIMENSIONS = ["region", "workload", "adapter", "replica"] as const;
export type Dimension = typeof DIMENSIONS[number];

/** Names a part of the load. A dimension that it leaves out is not known, or not asked about. */
export type Group = { readonly [Name in Dimension]?: string | undefined };

/** In a threshold, it stands for each name of its dimension. */
export const EVERY = "*";

export const MAX_REPLICA_NAME = 100;
/** Stand for the replicas past the limit, and for requests whose reply named none. */
export const OTHER_REPLICAS = "(other)";
export const NO_REPLICA = "(none)";

/** These are known before any reply or span several, and so not by replica. */
export const COUNTED_AT_START = [
  "started",
  "failed_over",
  "held_for_slot",
  "held_for_conversation",
  "held_for_outage",
  "prompts_truncated",
  "rows_reused",
  "replies_recorded",
  "calls_skipped",
  "calls_unsent",
] as const;
export const TIMED_AT_START = [
  "schedule_delay",
  "send_lag",
  "event_loop_lag",
  "connect_time",
  "tls_time",
  ...SESSION_METRICS,
] as const;

/** As an agent reports it. Its region is the coordinator's to add. */
export const reportedGroupSchema = z.object({
  adapter: z.string().max(1000).optional(),
  replica: z.string().max(MAX_REPLICA_NAME).optional(),
});

/** Lets the first `limit` replicas keep their names, and gathers the rest. */
export class ReplicaNames {
  readonly #known = new Set<string>();

  constructor(private readonly limit: number) {}

  admit(name: string): string {
    if (this.#known.has(name) || name === NO_REPLICA || name === OTHER_REPLICAS) return name;
    if (this.#known.size >= this.limit) return OTHER_REPLICAS;
    this.#known.add(name);
    return name;
  }
}
