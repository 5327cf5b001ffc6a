// Reads the bodies of a log that has been looked through, as a dataset's rows.
import type { Recorded } from "../../../shared/content/recorded.ts";
import type { Row } from "../../../shared/content/rows.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { fileError } from "../../io/files.ts";
import type { OnEncoding } from "../../io/text_file.ts";
import type { Dataset } from "../datasets/dataset.ts";
import { StreamedDataset } from "../datasets/streamed_dataset.ts";
import { factsOf, recordedMedia } from "../media/row_media.ts";
import { readRecords } from "../records/records.ts";
import { BadRecord, looseName, type Records, type SourceRecord } from "../records/source_record.ts";
import type { TableShape } from "../records/table_records.ts";
import { bodyFacts, guessTokens, withPlanFields } from "./body_facts.ts";
import { BODY_NAMES, type LoggedRequest, loggedRequest } from "./logged_request.ts";

const TABLE: TableShape = {
  isHeader: (cells) => cells.some((cell) => BODY_NAMES.includes(looseName(cell))),
  remedy: "A table of requests needs a column body, request or payload that holds JSON text.",
};
const CHANGED = "has changed since the run began. Replay a copy that nothing writes over.";

export interface LogContents {
  readonly plan: Plan;
  /** The usable rows. Any that the log has gained since are not sent. */
  readonly requests: number;
  /** The numbers of the unusable records, ascending. */
  readonly skipped: Uint32Array;
  readonly unusable: Dataset["unusable"];
  /** Throws if the file is no longer the one that was looked through. */
  readonly requireSame: () => Promise<void>;
}

export function logRecords({ data: { path, format } }: Plan, onEncoding?: OnEncoding): Records {
  return readRecords(path!, { format, fallback: "jsonl", table: TABLE, onEncoding });
}

export async function recordedOf(request: LoggedRequest, { server }: Plan): Promise<Recorded> {
  const { api, body, text, session } = request;
  const sent = withPlanFields(body, server);
  const recorded: Recorded = {
    api,
    session,
    inputTokens: guessTokens(sent),
    ...bodyFacts(sent, api),
  };
  const items = recordedMedia(sent);
  if (items.length > 0 || text.includes("base64")) recorded.media = await factsOf(items);
  return recorded;
}

async function rowOf(record: SourceRecord, plan: Plan): Promise<Row> {
  try {
    const request = loggedRequest(record, plan.api.type);
    return { line: record.line, prompt: request.text, recorded: await recordedOf(request, plan) };
  } catch (error) {
    throw error instanceof BadRecord ? fileError(plan.data.path!, record.line, CHANGED) : error;
  }
}

async function* usableRows(contents: LogContents): AsyncGenerator<Row[]> {
  const { plan, requests, skipped, requireSame } = contents;
  await requireSame();
  let [taken, passed] = [0, 0];
  for await (const batch of logRecords(plan)) {
    const rows: Row[] = [];
    for (const record of batch) {
      if (skipped[passed] === taken + passed) passed++;
      else if (taken++ < requests) rows.push(await rowOf(record, plan));
    }
    yield rows;
    if (taken >= requests) return;
  }
  throw fileError(plan.data.path!, null, CHANGED);
}

export function openLog(contents: LogContents, signal?: AbortSignal): Dataset {
  const rows = new StreamedDataset(contents.plan.data.path!, usableRows(contents), signal);
  return Object.assign(rows, { unusableInAll: contents.unusable });
}
