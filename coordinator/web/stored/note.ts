// What stands in a submitted run's folder until it has a report, and for good if it never gets one.
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { removeQuietly, writeAtomically } from "../../io/atomic_write.ts";
import { readText } from "../../io/text_file.ts";
import { parseChecked, parseJson } from "../../store/read.ts";
import { BLANK_STATUS, type RunStatus } from "../runs/shown_run.ts";

export const NOTE_NAME = "submitted.json";
const MAX_MEGABYTES = 50;

/** A plan to submit again. */
const reusablePlanSchema = z.object({
  plan: z.string(),
  /** The keys that held secrets, which must be given again. */
  secrets: z.array(z.string()),
});
export type ReusablePlan = z.infer<typeof reusablePlanSchema>;

const noteSchema = z.object({
  submitted_at: z.iso.datetime(),
  kind: z.enum(["run", "experiment"]),
  label: z.string().nullable(),
  model: z.string().nullable(),
  /** Why there is no report. */
  message: z.string(),
  exit_code: z.int(),
  reusable: reusablePlanSchema,
});
export type Note = z.infer<typeof noteSchema>;

export function statusOfNote(id: string, { reusable: _plan, ...facts }: Note): RunStatus {
  return { ...BLANK_STATUS, id, state: "failed", ...facts };
}

export async function writeNote(folder: string, note: Note): Promise<void> {
  await mkdir(folder, { recursive: true });
  await writeAtomically(join(folder, NOTE_NAME), JSON.stringify(noteSchema.parse(note), null, 1));
}

export function removeNote(folder: string): Promise<void> {
  return removeQuietly(join(folder, NOTE_NAME));
}

export async function readNote(file: string): Promise<Note> {
  return parseChecked(file, noteSchema, parseJson(file, await readText(file, MAX_MEGABYTES)));
}
