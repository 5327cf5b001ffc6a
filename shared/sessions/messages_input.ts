import { z } from "zod";
import { recordedSchema } from "../content/recorded.ts";
import { chatMessageSchema, requestOptionsSchema } from "../content/request.ts";

const position = z.int().nonnegative();

const replyLinkSchema = z.object({
  call: position,
  /** Whether the message holds the reply's text: a history may spread one reply over several. */
  hasText: z.boolean(),
  /** For each tool call of the message, its position among the reply's. */
  calls: z.array(position),
});

/** Says which live reply takes the place of a recorded message. */
export type ReplyLink = z.infer<typeof replyLinkSchema>;

const entrySchema = z.object({ message: chatMessageSchema, reply: replyLinkSchema.optional() });
export type Entry = z.infer<typeof entrySchema>;

const extentSchema = z.tuple([position, position]);

/** The start of a prompt: so many whole messages, and so many characters of the next. */
export type Extent = z.infer<typeof extentSchema>;

/** A call that is known by its text. */
export const messagesInputSchema = z.object({
  kind: z.literal("messages"),
  line: z.int(),
  /** Its prompt is the first messages of an earlier call's, and then entries of the session. */
  keeps: z.object({ call: position, messages: position }).optional(),
  adds: z.array(position),
  /** Its position among the session's options. */
  options: position.optional(),
  /** Further fields of the body, such as `model`. */
  fields: z.record(z.string(), z.unknown()).optional(),
  outputTokens: z.int().positive().optional(),
  /** The recorded reply, whose length stands in for `outputTokens`. */
  answer: z.string().optional(),
  /** The `tool_choice` that makes it call a tool, as it did when it was recorded. */
  forces: z.unknown().optional(),
  /** How much of it an earlier call has sent: in this session, and in any before it. */
  seenHere: extentSchema,
  seenBefore: extentSchema,
});
export type MessagesInput = z.infer<typeof messagesInputSchema>;

/** What all such calls of one session have in common. Each message and set of tools is here once. */
export const messagesCommonSchema = z.object({
  kind: z.literal("messages"),
  entries: z.array(entrySchema),
  options: z.array(requestOptionsSchema),
  /** The corpus holds this session more than once, and this is not the first. */
  isCopy: z.boolean().optional(),
});
export type MessagesCommon = z.infer<typeof messagesCommonSchema>;

/** A body from a log: the first `head` and last `tail` characters of the call before, around `text`. */
export const recordedInputSchema = z.object({
  kind: z.literal("recorded"),
  line: z.int(),
  head: position,
  text: z.string(),
  tail: position,
  recorded: recordedSchema,
});
export type RecordedInput = z.infer<typeof recordedInputSchema>;
