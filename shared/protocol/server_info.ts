import { z } from "zod";
import { identitySchema } from "../metrics/exemplars.ts";
import { DIALECTS } from "../plan/server_section.ts";
import { API_TYPES } from "../plan/values/apis.ts";
import { warningSchema } from "../warning.ts";

export type Dialect = typeof DIALECTS[number];

const LIMIT_FIELDS = ["max_tokens", "max_completion_tokens", "max_output_tokens"] as const;
export type LimitField = typeof LIMIT_FIELDS[number];

/** Marks the preflight's requests in a server's access log, at the end of `User-Agent`. */
export const PREFLIGHT_MARK = "(preflight)";

/** How requests must be written for one server. An absent key leaves it to the plan and dialect. */
const requestShapeSchema = z.object({
  /** Between the base URL and the API's routes. */
  prefix: z.enum(["/v1", ""]).optional(),
  limitField: z.enum(LIMIT_FIELDS).optional(),
  /** Fields of tokenfleet's own that the server refuses. */
  omitted: z.array(z.string()).optional(),
  /** The lowest output limit that the server was seen to accept. */
  smallestLimit: z.int().positive().optional(),
});
export type RequestShape = z.infer<typeof requestShapeSchema>;

export const servingSchema = z.object({
  /** The listed model that answers, or else the first few that are listed. */
  model: z.string().max(4000),
  contextLimit: z.int().positive().nullable(),
});

/** What a server says of itself, to be asked again between stages. */
export type Serving = z.infer<typeof servingSchema>;

export const preflightSchema = z.object({
  /** Where the load goes, without secrets. */
  url: z.string(),
  /** `unconfirmed`: the server was busy, failing or slow, which proves nothing either way. */
  outcome: z.enum(["passed", "unconfirmed", "refused"]),
  /** Unless it passed: the cause, the URL and the remedy. */
  problem: z.string().nullable(),
  /** What differs from the request that the plan describes, a sentence each. */
  changes: z.array(z.string()),
  /** Where the plan sends ids or reads headers: what the request and its reply had. */
  identity: identitySchema.optional(),
});
export type Preflight = z.infer<typeof preflightSchema>;

export const serverInfoSchema = requestShapeSchema.extend({
  /** A server that cannot be recognised is spoken to as `openai`, the strictest profile. */
  dialect: z.enum(DIALECTS),
  model: z.string().max(1000),
  version: z.string().max(200).nullish(),
  /** Where the weights came from, if the server says: a name on the Hub or a path. */
  root: z.string().max(1000).nullish(),
  /** Prompt plus output tokens. The server's own; once prepared, the limit the run applies. */
  contextLimit: z.int().positive().nullable(),
  /** A separate limit on the prompt alone, as TGI has. */
  promptLimit: z.int().positive().nullable(),
  /** Whether the server counts plain text, and whole chats, for us. */
  countsText: z.boolean(),
  countsChat: z.boolean(),
  /** Chats, or texts too, are counted by the API's own route and not by `/tokenize`. */
  apiCounts: z.enum(["chats", "all"]).optional(),
  /** For each further API of a log. */
  shapes: z.partialRecord(z.enum(API_TYPES), requestShapeSchema).optional(),
  /** Whether the preflight's reply had `usage`; absent if there was no reply. */
  sendsUsage: z.boolean().optional(),
  /** Null if the server lists no models to this key. */
  serving: servingSchema.nullish(),
  preflight: preflightSchema.optional(),
  /** Why `ignore_eos` is wanted and not sent. It is no fault unless replies turn out short. */
  noIgnoreEos: warningSchema.nullish(),
  warnings: z.array(warningSchema),
});

/** What probing one `base_url` found. */
export type ServerInfo = z.infer<typeof serverInfoSchema>;
