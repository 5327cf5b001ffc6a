// A run's records as lines of text, from which they come back exactly.
import { createHash } from "node:crypto";
import { isMap } from "../../shared/collections.ts";
import { type SparseTally, Tally } from "../../shared/metrics/tally.ts";
import { Cells, type StoredCells } from "../results/cells.ts";
import { Recoveries, type StoredRecoveries } from "../results/time/recovery.ts";

/**
 * Marks a value that JSON cannot hold. A user's key of this name is told apart by not holding a
 * list.
 */
const TAG = "$kind";
const SUM_LENGTH = 16;

function tagged(value: unknown): [string, unknown] | null {
  if (typeof value === "number") return Number.isFinite(value) ? null : ["number", String(value)];
  if (typeof value === "function") return ["getter", value()];
  if (value instanceof Map) return ["map", [...value]];
  if (value instanceof Tally) return ["tally", [value.maxMessages, value.toSparse()]];
  if (value instanceof Cells) return ["cells", value.stored()];
  return value instanceof Recoveries ? ["recoveries", value.stored()] : null;
}

const REVIVERS: Readonly<Record<string, (content: never) => unknown>> = {
  number: Number,
  getter: (value: unknown) => () => value,
  map: (entries: [unknown, unknown][]) => new Map(entries),
  tally([maxMessages, sparse]: [number, SparseTally]): Tally {
    const tally = new Tally(maxMessages);
    tally.add(sparse);
    return tally;
  },
  cells: (stored: StoredCells) => Cells.from(stored),
  recoveries: (stored: StoredRecoveries) => Recoveries.from(stored),
};

function checksumOf(json: string): string {
  return createHash("sha256").update(json).digest("hex").slice(0, SUM_LENGTH);
}

/** A line of JSON that leads with a checksum, so that reading it back needs no schema. */
export function encode(entry: object): string {
  const json = JSON.stringify(entry, (_key, value) => {
    const tag = tagged(value);
    return tag ? { [TAG]: tag } : value;
  });
  return `["${checksumOf(json)}",${json}]\n`;
}

/** Takes a line without its break. Undefined if it is not as it was written. */
export function decode(line: string): unknown {
  const json = line.slice(SUM_LENGTH + 4, -1);
  if (line !== `["${checksumOf(json)}",${json}]`) return undefined;
  return JSON.parse(json, (_key, value) => {
    const tag = isMap(value) && value[TAG];
    return Array.isArray(tag) && Object.hasOwn(REVIVERS, tag[0])
      ? REVIVERS[tag[0]]!(tag[1] as never)
      : value;
  });
}
