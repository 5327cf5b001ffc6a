// Puts OTLP's JSON into the flat form of inference-perf's files.
import { isMap } from "../../../../shared/collections.ts";
import type { Fields } from "../../../../shared/content/request.ts";
import { BadRecord, shown } from "../../records/source_record.ts";

const DEEPEST = 200;

/** Protobuf's JSON may also keep the names in snake case. */
function field(fields: Fields, name: string): unknown {
  return fields[name] ?? fields[name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)];
}

function mapsIn(value: unknown, name: string): Fields[] {
  const list = value ?? [];
  if (Array.isArray(list) && list.every(isMap)) return list;
  throw new BadRecord(`${name} is ${shown(value)}, and must be a list of objects`);
}

function plainValue(typed: unknown, depth: number): unknown {
  if (!isMap(typed)) return typed ?? null;
  if (depth > DEEPEST) throw new BadRecord(`an attribute is nested more than ${DEEPEST} deep`);
  const [array, map] = [field(typed, "arrayValue"), field(typed, "kvlistValue")];
  if (isMap(map)) return plainAttributes(map.values, depth + 1);
  if (isMap(array)) return mapsIn(array.values, "values").map((it) => plainValue(it, depth + 1));
  // A 64-bit integer is written as a string.
  const number = field(typed, "intValue") ?? field(typed, "doubleValue");
  return number === undefined ? Object.values(typed)[0] ?? null : Number(number);
}

/** A list of keys with typed values, as one object. */
export function plainAttributes(list: unknown, depth = 0): Fields {
  return Object.fromEntries(
    mapsIn(list, "attributes").map(({ key, value }) => [key, plainValue(value, depth)]),
  );
}

/** Tempo exports the same under `batches`. */
function resourcesOf(record: Fields): unknown {
  return field(record, "resourceSpans") ?? record.batches;
}

export function isOtlp(record: Fields): boolean {
  return resourcesOf(record) !== undefined;
}

/** A collector may write its logs and metrics to the same file. */
export function isOtherSignal(record: Fields): boolean {
  return (field(record, "resourceLogs") ?? field(record, "resourceMetrics")) !== undefined;
}

export function flatSpans(record: Fields): Fields[] {
  return mapsIn(resourcesOf(record), "resourceSpans").flatMap((resource) => {
    const resource_attributes = plainAttributes(Object(resource.resource).attributes);
    const scopes = field(resource, "scopeSpans") ?? field(resource, "instrumentationLibrarySpans");
    return mapsIn(scopes, "scopeSpans").flatMap(({ spans }) => mapsIn(spans, "spans"))
      .map((span) => ({
        trace_id: field(span, "traceId"),
        span_id: field(span, "spanId"),
        name: span.name,
        start_time_unix_nano: field(span, "startTimeUnixNano"),
        end_time_unix_nano: field(span, "endTimeUnixNano"),
        status: span.status,
        attributes: plainAttributes(span.attributes),
        resource_attributes,
      }));
  });
}
