import { z } from "zod";
import { stageShapeSchema } from "../load/stage.ts";
import { stripeSchema } from "../load/stripe.ts";
import { newExemplarsSchema } from "../metrics/exemplars.ts";
import { reportedGroupSchema } from "../metrics/groups.ts";
import { momentSchema } from "../metrics/moment.ts";
import { openRequestsSchema } from "../metrics/open_requests.ts";
import { trendSumsSchema } from "../metrics/queue_trend.ts";
import { packedRecordSchema } from "../metrics/packed_records.ts";
import { sparseTallySchema } from "../metrics/tally.ts";
import { MOST_WANTED } from "../sessions/ahead.ts";
import { sessionRecordSchema } from "../sessions/session_record.ts";
import { SIDES } from "./destination.ts";
import { serverInfoSchema } from "./server_info.ts";

const count = z.int().nonnegative();

/** In a mix, names the workload that a message is about. Each has its own indices in a stage. */
const workload = z.string().max(1000).optional();

const grantSchema = z.object({
  stripes: z.array(stripeSchema),
  /** Further requests the agent may have in flight; null where nothing caps them. */
  slots: count.nullable(),
});
export type Grant = z.infer<typeof grantSchema>;

const stageOrderSchema = z.object({
  type: z.literal("stage"),
  workload,
  /** Counts every stage sent, so it keys schedules and prompts. */
  stage: count,
  /** Its number in the report; null for a sweep's probe, which is left out. */
  reportIndex: count.nullable(),
  shape: stageShapeSchema,
  /** The shared starting instant, on this agent's own clock and on the run's. */
  startAt: z.number(),
  runOffsetMs: z.number(),
  drainMs: z.number().nonnegative(),
  /** Each index has a row or a session of its own, which `pin_rows` or `pin_sessions` brings. */
  pinsRows: z.boolean().optional(),
  /** The most requests that any stage before it sent, whose prompts a cache may still hold. */
  earlierRequests: count.optional(),
  /** In a stage of sessions, whose slots count those: the cap on the agent's requests. */
  mostInFlight: z.int().positive().optional(),
  grant: grantSchema,
});
export type StageOrder = z.infer<typeof stageOrderSchema>;

/**
 * Asks an agent to give a newly joined one this part of its remaining schedule, and these slots.
 */
const cessionSchema = z.object({ id: count, part: z.number().positive().max(1), slots: count });
export type Cession = z.infer<typeof cessionSchema>;

export const coordinatorMessageSchema = z.discriminatedUnion("type", [
  z.object({
    type: z.literal("call"),
    workload,
    id: count,
    method: z.string(),
    params: z.unknown(),
  }),
  // These three are the orders of a stage. Agents count them, to say which ones they have seen.
  stageOrderSchema,
  z.object({ type: z.literal("grant"), workload, stage: count, grant: grantSchema }),
  z.object({ type: z.literal("stop"), workload, stage: count }),
  /** The stage has ended across the fleet, so no further order will name it. */
  z.object({ type: z.literal("forget"), workload, stage: count }),
  z.object({
    /** Asks for this part of the requests it has yet to start, but no more than `most`. */
    type: z.literal("share"),
    workload,
    stage: count,
    part: z.number().positive().max(1),
    most: count.nullable(),
  }),
  cessionSchema.extend({ type: z.literal("cede"), workload, stage: count }),
]);
export type CoordinatorMessage = z.infer<typeof coordinatorMessageSchema>;

/** A batch is dealt more rows as results arrive, so they cannot wait for the second to end. */
export const BATCH_FLUSH_MS = 50;

const batchResultSchema = z.object({
  index: count,
  /** The prompt as sent, where it was cut to fit. */
  sent: z.unknown().optional(),
  completion: z.string().nullable(),
  /** Its reasoning and tool calls, if it has any. */
  otherText: z.string().optional(),
  inputTokens: count.nullable(),
  outputTokens: count.nullable(),
  error: z.string().nullable(),
});
export type BatchResult = z.infer<typeof batchResultSchema>;

const breakerCountSchema = z.object({ name: z.string(), samples: count, hits: count });
export type BreakerCount = z.infer<typeof breakerCountSchema>;

const deltaSchema = z.object({
  type: z.literal("delta"),
  workload,
  stage: count,
  /** The second of the run in which all of this happened. */
  second: count,
  /** The agent's requests in flight, of all stages. Set on a stage's last delta of each second. */
  inFlight: count.nullable(),
  /** With `inFlight`, where there are any. Its times are milliseconds of the run. */
  open: openRequestsSchema.optional(),
  tallies: z.array(z.object({ group: reportedGroupSchema, tally: sparseTallySchema })),
  exemplars: newExemplarsSchema.optional(),
  moments: z.array(momentSchema).optional(),
  trend: trendSumsSchema.optional(),
  breakers: z.array(breakerCountSchema),
  records: z.array(packedRecordSchema),
  /** The records' requests and responses: the packet's body, and no part of its JSON. */
  bodies: z.custom<Uint8Array>((value) => value instanceof Uint8Array).optional(),
  results: z.array(batchResultSchema),
  /** Those that have ended. */
  sessions: z.array(sessionRecordSchema).optional(),
});

/** What an agent has measured since its previous delta. */
export type Delta = z.infer<typeof deltaSchema>;

const handoverSchema = z.object({
  workload,
  stage: count,
  /** It keeps the indices below `cut` from the first `orders` orders, and nothing else. */
  orders: count,
  cut: count,
  /** In a closed loop indices are not sent in order, so those it gives up are listed instead. */
  returned: z.array(stripeSchema),
});
export type Handover = z.infer<typeof handoverSchema>;

export const MAX_NOTICE_PATH = 100;

const serverNoticeSchema = z.discriminatedUnion("type", [
  /** Why the agent now sends to its region's fallback; null when it has returned. */
  z.object({ type: z.literal("failover"), workload, reason: z.string().max(2000).nullable() }),
  // Of a server that was down while the run prepared.
  z.object({
    type: z.literal("server_found"),
    workload,
    side: z.enum(SIDES),
    server: serverInfoSchema,
  }),
  z.object({
    type: z.literal("server_unusable"),
    workload,
    side: z.enum(SIDES),
    problem: z.string(),
  }),
  z.object({
    type: z.literal("slow_count"),
    workload,
    path: z.string().max(MAX_NOTICE_PATH),
    timeoutMs: z.number(),
  }),
]);
export type ServerNotice = z.infer<typeof serverNoticeSchema>;

export const agentMessageSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("result"), id: count, value: z.unknown() }),
  z.object({ type: z.literal("error"), id: count, message: z.string(), badInput: z.boolean() }),
  deltaSchema,
  z.object({
    /** Everything its first `orders` orders asked for is finished and reported. */
    type: z.literal("drained"),
    workload,
    stage: count,
    orders: count,
    /** After a stop: how many of the fleet's requests had fallen due when it took effect. */
    due: count.nullable(),
  }),
  z.object({
    /** In a closed loop: it has an empty slot, nothing to start, and prompts for `room` more. */
    type: z.literal("idle"),
    workload,
    stage: count,
    orders: count,
    room: count.nullable(),
  }),
  z.object({
    /** These come next in its queue, and it has yet to be sent their sessions. */
    type: z.literal("wants_sessions"),
    workload,
    stage: count,
    indices: z.array(count).max(MOST_WANTED),
  }),
  z.object({ type: z.literal("shared"), workload, stage: count, stripes: z.array(stripeSchema) }),
  z.object({
    /** From `cut` on, its first `orders` orders are now `rest`, and `carved` is given up. */
    type: z.literal("ceded"),
    workload,
    stage: count,
    id: count,
    orders: count,
    cut: count,
    carved: z.array(stripeSchema),
    rest: z.array(stripeSchema),
  }),
  z.object({ type: z.literal("freed"), workload, stage: count, id: count, slots: count }),
  z.object({ type: z.literal("tripped"), workload, breaker: z.string().max(1000) }),
  z.object({ type: z.literal("leaving"), handovers: z.array(handoverSchema) }),
  z.object({ type: z.literal("left") }),
  ...serverNoticeSchema.options,
]);
export type AgentMessage = z.infer<typeof agentMessageSchema>;
