import { z } from "zod";
import { assetSchema } from "../content/media.ts";
import { logRouteSchema } from "../content/recorded.ts";
import { rowSchema } from "../content/rows.ts";
import { TRACE_COLUMNS } from "../content/trace.ts";
import { agentPlanSchema } from "../plan/schema.ts";
import { sessionKeySchema, sessionSchema } from "../sessions/session.ts";
import { timestampsSchema } from "./timestamps.ts";
import { warningSchema } from "../warning.ts";
import { destinationSchema, SIDES } from "./destination.ts";
import {
  calibrationSchema,
  fingerprintSchema,
  promptSampleSchema,
  rowOutcomeSchema,
  toolUseSchema,
} from "./preparation.ts";
import { serverInfoSchema, servingSchema } from "./server_info.ts";

const hash = z.string().regex(/^[0-9a-f]{64}$/);
const nothing = z.null();
const side = z.enum(SIDES);
const knownServer = z.object({ side, server: serverInfoSchema });
const pinnedRow = z.union([rowSchema, z.enum(["empty", "generated"])]);

/** An index's own row; or it has none, and its time stays empty; or its prompt is generated. */
export type PinnedRow = z.output<typeof pinnedRow>;

/** What a coordinator asks of an agent while preparing, in the order it asks. */
export const CALLS = {
  configure: {
    params: z.object({
      plan: agentPlanSchema,
      baseUrl: z.url({ protocol: /^https?$/ }),
      fallback: destinationSchema.optional(),
      clientCertificate: z.object({ cert: z.string(), key: z.string() }).nullable(),
      authorities: z.array(z.string()).readonly().optional(),
      logRoutes: z.array(logRouteSchema).readonly().optional(),
    }),
    result: nothing,
  },
  /** One agent for each server. */
  probe: {
    params: z.object({ side, patient: z.boolean(), mayBeDown: z.boolean() }),
    result: z.union([
      z.object({ server: serverInfoSchema, exchange: z.string() }),
      z.object({ down: z.string().max(4000) }),
    ]),
  },
  /** Names the texts that this run needs, by content, and returns those the agent lacks. */
  expect_texts: { params: z.array(hash), result: z.array(hash) },
  /** The text itself is the message's body. */
  put_text: { params: z.object({ gzip: z.boolean() }), result: nothing },
  load: {
    params: z.object({
      tokenizer: z.object({ tokenizer: hash, config: hash }).nullable(),
      corpus: hash.nullable(),
      trace: z.object({ columns: z.record(z.enum(TRACE_COLUMNS), hash), blockTokens: z.int() })
        .nullable(),
      /** Each text is a file in base64. */
      media: z.array(assetSchema.extend({ hash })).optional(),
    }),
    result: z.object({ fingerprint: fingerprintSchema, maxLength: z.int().nullable() }).nullable(),
  },
  /** One agent for each server. */
  calibrate: {
    params: knownServer.extend({
      tokenizeConcurrency: z.int().positive(),
      toolUse: toolUseSchema.optional(),
    }),
    result: calibrationSchema,
  },
  ready: {
    params: z.object({
      /** The one that prompts are made for. */
      server: serverInfoSchema,
      /** In a region with a fallback. A server that has not answered yet is null. */
      failover: z.object({
        home: serverInfoSchema.nullable(),
        fallback: serverInfoSchema.nullable(),
        isLate: z.boolean(),
      }).optional(),
      tokenizeConcurrency: z.int().positive(),
      calibration: calibrationSchema,
    }),
    result: z.object({
      transport: z.enum(["socket", "fetch"]),
      timestamps: timestampsSchema.default("user"),
      timestampsReason: z.string().max(500).nullable().default(null),
      warnings: z.array(warningSchema).optional(),
    }),
  },
  /** In milliseconds. A few agents of each region. */
  round_trips: { params: knownServer, result: z.array(z.number().nonnegative()).max(100) },
  adopt_conversations: {
    params: z.object({ ids: z.array(z.int()), fresh: z.boolean() }),
    result: nothing,
  },
  /** For a joiner to start anew. */
  drop_conversations: { params: z.array(z.int()), result: nothing },
  add_rows: {
    params: z.object({ rows: z.array(rowSchema), alignAll: z.boolean(), copies: z.boolean() }),
    result: rowOutcomeSchema,
  },
  /** Takes back at most this many unused rows, for another agent. */
  return_rows: { params: z.int().positive(), result: z.array(rowSchema) },
  samples: { params: z.int().positive().max(100), result: z.array(promptSampleSchema) },
  connect_ahead: { params: z.int().nonnegative(), result: nothing },
  /** Between stages, of one agent for each server. */
  serving: { params: knownServer, result: servingSchema.nullable() },
  /** During a batch: rows to send once each. */
  batch_rows: {
    params: z.array(z.object({ index: z.int().nonnegative(), row: rowSchema })),
    result: rowOutcomeSchema,
  },
  /** Before and during a stage with `pinsRows`. No row below `floor` will come any more. */
  pin_rows: {
    params: z.object({
      stage: z.int().nonnegative(),
      floor: z.int().nonnegative(),
      rows: z.array(z.object({ index: z.int().nonnegative(), row: pinnedRow })),
    }),
    result: rowOutcomeSchema,
  },
  /** Before and during a stage of sessions. */
  pin_sessions: {
    params: z.object({
      stage: z.int().nonnegative(),
      sessions: z.array(z.object({ key: sessionKeySchema, session: sessionSchema })),
    }),
    result: nothing,
  },
  /** The first prompt of each, for `coordinator check`. */
  session_samples: {
    params: z.array(z.object({ key: sessionKeySchema, session: sessionSchema })),
    result: z.array(promptSampleSchema),
  },
} as const;

export type Method = keyof typeof CALLS;
export type Params<Name extends Method> = z.output<typeof CALLS[Name]["params"]>;
export type Result<Name extends Method> = z.output<typeof CALLS[Name]["result"]>;
