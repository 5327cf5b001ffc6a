import type { z } from "zod";
import { isMap } from "../../shared/collections.ts";
import { type InputError, messageOf } from "../../shared/errors.ts";
import { clip } from "../../shared/text.ts";
import { VERSION } from "../../shared/version.ts";
import { fileError } from "../io/files.ts";
import { readText } from "../io/text_file.ts";
import { type Report, REPORT_FORMAT, reportSchema } from "../report/schema.ts";
import { applyChanges } from "./checkpoint.ts";
import { type Damage, damageIn } from "./damage.ts";
import { locateReport } from "./locate.ts";

const MAX_MEGABYTES = 400;
/** To list every problem of a damaged file would take far more memory than the file. */
const TO_FIRST_PROBLEM = { abortEarly: true, reportInput: false };
/** An object takes some 60 bytes of memory, and a real report has one in over 50 characters. */
const DENSE = { objects: 500_000, charactersEach: 16 };

function isTooDense(text: string): boolean {
  let room = Math.max(DENSE.objects, text.length / DENSE.charactersEach);
  for (const opening of "{[") {
    for (let at = text.indexOf(opening); at !== -1; at = text.indexOf(opening, at + 1)) {
      if (--room < 0) return true;
    }
  }
  return false;
}

export function damaged(file: string, [place, problem]: Damage): InputError {
  return fileError(file, null, `is damaged at ${clip(place, 200)}: ${problem}.`);
}

export function parseChecked<Value>(
  file: string,
  schema: z.ZodType<Value>,
  content: unknown,
): Value {
  const parsed = schema.safeParse(content, TO_FIRST_PROBLEM);
  if (parsed.success) return parsed.data;
  const { path, message } = parsed.error.issues[0]!;
  throw damaged(file, [path.join("."), message]);
}

export function parseJson(file: string, text: string): unknown {
  if (isTooDense(text)) throw fileError(file, null, "is damaged: it is mostly empty brackets.");
  try {
    return JSON.parse(text);
  } catch (error) {
    throw fileError(file, null, `is cut off or is not JSON (${messageOf(error)}).`);
  }
}

export function checkFormat(file: string, content: unknown): void {
  const format = isMap(content) ? content.format : undefined;
  if (format === REPORT_FORMAT) return;
  const problem = typeof format === "number" && format > REPORT_FORMAT
    ? `has format ${format}, and tokenfleet ${VERSION} reads format ${REPORT_FORMAT}. Upgrade it.`
    : `is not a tokenfleet report: it lacks "format": ${REPORT_FORMAT}.`;
  throw fileError(file, null, problem);
}

/** The report in a folder; failing that, its checkpoint, which is a partial report. */
export async function readReport(path: string): Promise<Report> {
  const { file, isCheckpoint } = await locateReport(path);
  const text = await readText(file, MAX_MEGABYTES);
  const content = parseJson(file, text);
  checkFormat(file, content);
  if (isCheckpoint && isMap(content)) await applyChanges(file, text, content);
  const report = parseChecked(file, reportSchema, content);
  const [damage] = damageIn(report);
  if (damage) throw damaged(file, damage);
  return report;
}
