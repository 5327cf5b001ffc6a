// A record's request and response travel as raw bytes after the message's JSON. Decoding, escaping
// and encoding them again would cost an agent several times as much as the request itself.
import { z } from "zod";
import { mapOf, parseJson } from "../json.ts";
import { type RequestRecord, requestRecordSchema } from "./request_record.ts";

const size = z.int().nonnegative();
const eventSchema = z.union([z.tuple([size, size]), z.string()]);

/** Where an event's JSON lies in the bytes of its response, or else the JSON itself. */
export type PackedEvent = [start: number, end: number] | string;

export const packedRecordSchema = requestRecordSchema.extend({
  /** Their sizes in bytes. */
  request: size,
  response: size,
  chunks: z.array(eventSchema),
  /** The last event that had a `usage`. */
  usage: eventSchema,
});
export type PackedRecord = z.infer<typeof packedRecordSchema>;

const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

export function eventText(event: PackedEvent, response: Uint8Array): string {
  return typeof event === "string" ? event : decoder.decode(response.subarray(...event));
}

function usageIn(json: string): unknown {
  const event = mapOf(parseJson(json));
  // Responses and Messages wrap the reply in their events.
  return event.usage ?? mapOf(event.response ?? event.message).usage ?? null;
}

export function unpackRecord(
  record: PackedRecord,
  request: Uint8Array,
  response: Uint8Array,
): RequestRecord {
  return {
    ...record,
    request: decoder.decode(request),
    response: decoder.decode(response),
    chunks: record.chunks.map((chunk) => eventText(chunk, response)),
    usage: usageIn(eventText(record.usage, response)),
  };
}

/** `bodies` holds each record's request and then its response. */
export function unpackRecords(
  { records, bodies = new Uint8Array(0) }: { records: PackedRecord[]; bodies?: Uint8Array },
): RequestRecord[] {
  let at = 0;
  const take = (bytes: number): Uint8Array => bodies.subarray(at, at += bytes);
  return records.map((record) => unpackRecord(record, take(record.request), take(record.response)));
}
