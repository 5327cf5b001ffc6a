// A checkpoint is a whole report, and beside it a line for each later state with the parts that
// changed. Rewriting a long run's report every few seconds would cost the square of its length.
import { appendFile, readFile } from "node:fs/promises";
import { z } from "zod";
import { sha256 } from "../../shared/sha256.ts";
import { changesOf } from "../formats/report_file.ts";
import { removeQuietly } from "../io/atomic_write.ts";
import type { Report } from "../report/schema.ts";
import { writeError, writeReport } from "./write.ts";

/** A report up to this size is always written whole. */
const SMALL_BYTES = 128 * 1024;
/** These only grow, and most of their entries never change again. */
const LISTS: readonly string[] = ["stages", "agents", "events", "timeline"];

const lineSchema = z.object({
  /** Of the file that the line follows on, since a crash may leave the lines of an older one. */
  sha256: z.string(),
  /** Each is a key of the report, the place in its list if it is one of `LISTS`, and the value. */
  parts: z.array(z.tuple([z.string().regex(/^[a-z]\w*$/), z.int().min(0).nullable(), z.unknown()])),
});

function hashOf(text: string): Promise<string> {
  return sha256(new TextEncoder().encode(text));
}

/** A point of the timeline is never changed, only replaced, and a long run has tens of megabytes of them. */
const pointTexts = new WeakMap<object, string>();

function jsonOf(list: string, item: object): string {
  if (list !== "timeline") return JSON.stringify(item);
  if (!pointTexts.has(item)) pointTexts.set(item, JSON.stringify(item));
  return pointTexts.get(item)!;
}

/** The JSON of each part, under its key and place. */
function partsOf(report: Report): Map<string, string> {
  const parts = new Map<string, string>();
  for (const [key, value] of Object.entries(report)) {
    if (LISTS.includes(key)) {
      (value as object[]).forEach((item, at) => parts.set(`"${key}",${at}`, jsonOf(key, item)));
    } else if (value !== undefined) parts.set(`"${key}",null`, JSON.stringify(value));
  }
  return parts;
}

/** Keeps one checkpoint up to date. Each call must have ended before the next. */
export class CheckpointWriter {
  /** What is on disk, and how many more bytes of changes are worth adding to it. */
  #stored: { sha256: string; parts: Map<string, string>; room: number } | null = null;

  /** Returns the length of what it wrote. */
  async write(path: string, report: Report): Promise<number> {
    const parts = partsOf(report);
    const stored = this.#stored;
    // After a write that failed, only a whole one is sure to leave the files in order.
    this.#stored = null;
    if (stored !== null && stored.parts.keys().every((place) => parts.has(place))) {
      const changed = [...parts].filter(([place, json]) => stored.parts.get(place) !== json)
        .map(([place, json]) => `[${place},${json}]`);
      const line = `{"sha256":"${stored.sha256}","parts":[${changed.join(",")}]}\n`;
      if (line.length <= stored.room) {
        await appendFile(changesOf(path), line, { flush: true }).catch((error: unknown): never => {
          throw writeError(changesOf(path), error);
        });
        this.#stored = { ...stored, parts, room: stored.room - line.length };
        return line.length;
      }
    }
    const text = await writeReport(path, report);
    await removeQuietly(changesOf(path));
    // Changes are appended until they are as large as the report, which keeps the total cost
    // linear.
    const room = text.length;
    if (room > SMALL_BYTES) this.#stored = { sha256: await hashOf(text), parts, room };
    return text.length;
  }
}

export async function removeCheckpoint(path: string): Promise<void> {
  for (const file of [path, changesOf(path), `${path}.tmp`]) await removeQuietly(file);
}

function parseLine(text: string): z.infer<typeof lineSchema> | undefined {
  try {
    return lineSchema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

/** Brings `content`, parsed from the checkpoint's `text`, up to the last whole line of changes. */
export async function applyChanges(
  path: string,
  text: string,
  content: Record<string, unknown>,
): Promise<void> {
  const lines = await readFile(changesOf(path), "utf8").catch((): string => "");
  const hash = await hashOf(text);
  for (const written of lines.split("\n")) {
    const line = parseLine(written);
    if (line?.sha256 !== hash) return;
    for (const [key, at, value] of line.parts) {
      const list = content[key];
      if (at === null) content[key] = value;
      else if (Array.isArray(list) && at <= list.length) list[at] = value;
    }
  }
}
