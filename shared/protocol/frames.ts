import { z } from "zod";
import { MAX_HEAD_BYTES } from "../bus/bus.ts";
import { LIMITS } from "../plan/values/fields.ts";
import { linkHeaderSchema } from "./link.ts";
import { pack, unpack } from "./packet.ts";

/** Raised whenever a frame or message changes meaning. */
export const PROTOCOL = 4;

/** Ids become parts of subjects, so they hold no dot, space or wildcard. */
const idSchema = z.string().regex(/^[\w-]{1,80}$/);

export const MAX_WEIGHT = 1000;
export const MAX_REGION_LENGTH = 128;

const agentInfoSchema = z.object({
  region: z.string().min(1).max(MAX_REGION_LENGTH),
  weight: z.number().positive().max(MAX_WEIGHT),
  version: z.string().max(40),
});
export type AgentInfo = z.infer<typeof agentInfoSchema> & { id: string };

/**
 * Why a run holds an agent that it does not use yet: as a `spare` in case a member is lost, or for
 * a `vacancy` because one has been. An agent without a hold belongs to its run alone.
 */
const holdSchema = z.enum(["spare", "vacancy"]);
export type Hold = z.infer<typeof holdSchema>;

/** Whether an invitation takes an agent from the run that holds it. */
export function outranks(invitation: Hold | undefined, held: Hold | undefined): boolean {
  const rank = (hold: Hold | undefined): number =>
    hold ? holdSchema.options.indexOf(hold) : Infinity;
  return rank(invitation) > rank(held);
}

const frameSchema = z.discriminatedUnion("type", [
  // From a coordinator.
  z.object({ type: z.literal("roll_call"), idleOnly: z.boolean().optional() }),
  z.object({
    type: z.literal("invite"),
    leaseMs: z.number().positive().max(LIMITS.leaseSeconds * 1000),
    /** How long to keep the run's results, and stay ready to go on, once the lease has run out. */
    outageMs: z.number().nonnegative().max(LIMITS.seconds * 1000).optional(),
    hold: holdSchema.optional(),
  }),
  z.object({ type: z.literal("dismiss") }),
  // From an agent. `epoch` is its wall clock when its monotonic clock read 0.
  agentInfoSchema.extend({
    type: z.literal("hello"),
    busy: z.boolean(),
    epoch: z.number(),
    hold: holdSchema.optional(),
  }),
  z.object({ type: z.literal("gone"), reason: z.string().max(500) }),
  // Both ways, within a run.
  linkHeaderSchema.extend({
    type: z.literal("link"),
    away: z.boolean().optional(),
    /** Its lease ran out, and only the answer to such a frame can renew it. */
    lapsed: z.boolean().optional(),
    hold: holdSchema.optional(),
  }),
]);

/** What travels on the bus. Any frame may be lost, repeated or late. */
export type Frame = z.infer<typeof frameSchema>;
export type FrameOf<Type extends Frame["type"]> = Extract<Frame, { type: Type }>;

/** The part that stays the same in every protocol, so that a stranger can be named. */
const envelopeSchema = z.object({ protocol: z.int(), from: idSchema, frame: z.unknown() });

interface Received {
  readonly protocol: number;
  readonly from: string;
  /** Null if the sender speaks another protocol. */
  readonly frame: Frame | null;
  readonly body: Uint8Array;
}

export function encodeFrame(from: string, frame: Frame, body?: Uint8Array): Uint8Array {
  return pack({ protocol: PROTOCOL, from, frame }, body);
}

/** Null for anything malformed. */
export function decodeFrame(data: Uint8Array): Received | null {
  const packet = unpack(envelopeSchema, data, MAX_HEAD_BYTES);
  if (packet === null) return null;
  const { head: { protocol, from, frame }, body } = packet;
  if (protocol !== PROTOCOL) return { protocol, from, frame: null, body };
  const parsed = frameSchema.safeParse(frame);
  return parsed.success ? { protocol, from, frame: parsed.data, body } : null;
}
