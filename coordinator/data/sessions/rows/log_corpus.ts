// A log of requests as sessions: its bodies go as they were recorded, each after the one before.
import { join } from "node:path";
import type { Recorded } from "../../../../shared/content/recorded.ts";
import type { Plan } from "../../../../shared/plan/schema.ts";
import type { RecordedInput } from "../../../../shared/sessions/messages_input.ts";
import { MOST_CALLS, type SessionCall } from "../../../../shared/sessions/session.ts";
import { counted } from "../../../../shared/text.ts";
import { filesIn, inOrder } from "../../../io/folder.ts";
import { fileError, statOrNull } from "../../../io/files.ts";
import { formatOfName } from "../../records/records.ts";
import { BadRecord } from "../../records/source_record.ts";
import { LogCensus } from "../../requests/log_census.ts";
import { logRecords, recordedOf } from "../../requests/log_rows.ts";
import { loggedRequest } from "../../requests/logged_request.ts";
import { planFor } from "../../requests/plan_log.ts";
import { withoutQuotation } from "../../requests/read_log.ts";
import { type CorpusOpener, type CorpusOptions, filled } from "../session_corpus.ts";
import { SpooledCorpus } from "../text/spooled_corpus.ts";
import { LeftOut, type Located, located, OPENING_ROWS, RowGroups } from "./row_groups.ts";
import { RowTimes, type Timing } from "./row_times.ts";

interface LoggedRow extends Located, Timing {
  readonly text: string;
  readonly recorded: Recorded;
}

const SURROGATE = /[\ud800-\udfff]/;

/** What a body has in common with the one before it, at both ends. No character is cut in two. */
function difference(before: string, body: string): Pick<RecordedInput, "head" | "text" | "tail"> {
  const most = Math.min(before.length, body.length);
  let [head, tail] = [0, 0];
  while (head < most && before.charCodeAt(head) === body.charCodeAt(head)) head++;
  while (head + tail < most && before.at(-1 - tail) === body.at(-1 - tail)) tail++;
  while (head > 0 && SURROGATE.test(body[head - 1]!)) head--;
  while (tail > 0 && SURROGATE.test(body.at(-tail)!)) tail--;
  return { head, text: body.slice(head, body.length - tail), tail };
}

function callsOf(rows: readonly LoggedRow[], times: RowTimes): SessionCall[] {
  if (rows.length > MOST_CALLS) {
    throw new BadRecord(`the session has over ${counted(MOST_CALLS, "call")}; split it`);
  }
  return times.paced(rows).map(({ row: { line, text, recorded }, pauseMs }, at, all) => ({
    parents: at === 0 ? [] : [at - 1],
    pauseMs,
    turn: at + 1,
    input: { kind: "recorded", line, recorded, ...difference(all[at - 1]?.row.text ?? "", text) },
  }));
}

/** Null for a file. */
async function logsIn(path: string): Promise<string[] | null> {
  if (!(await statOrNull(path))?.isDirectory) return null;
  const names = (await filesIn(path, false)).filter((it) => /^json/.test(formatOfName(it) ?? ""));
  if (names.length === 0) throw fileError(path, null, "has no .json or .jsonl file.");
  return inOrder(names).map((name) => join(path, name));
}

async function fill(
  corpus: SpooledCorpus,
  plan: Plan,
  { hub, onEncoding }: CorpusOptions,
): Promise<SpooledCorpus | null> {
  const path = plan.data.path!;
  const folder = await logsIn(path);
  const [census, leftOut, times] = [new LogCensus(plan), new LeftOut(), new RowTimes()];
  using groups = new RowGroups<LoggedRow>();
  let [rank, hasSessions] = [0, folder !== null];
  for (const file of folder ?? [path]) {
    for await (
      const batch of logRecords({ ...plan, data: { ...plan.data, path: file } }, onEncoding)
    ) {
      hub.signal?.throwIfAborted();
      if (rank >= OPENING_ROWS && !hasSessions) return null;
      for (const record of batch) {
        const where = located(file, record);
        try {
          const request = loggedRequest(record, plan.api.type);
          const { text, timestamp, session } = request;
          const delay = request.unread.includes("delay") ? Object(record.value).delay : undefined;
          const recorded = await recordedOf(request, plan);
          const id = session ?? (folder ? file.slice(path.length + 1) : `row ${rank + 1}`);
          groups.add(id, { ...where, text, recorded, timestamp, delay }, rank++);
          census.add(request, record.line);
          hasSessions ||= session !== null;
        } catch (error) {
          if (!(error instanceof BadRecord)) throw error;
          leftOut.add("row", where.place, error.message);
        }
      }
    }
  }
  if (!hasSessions) return null;
  for (const { id } of groups.sessions()) {
    const rows = groups.rowsOf(id)!;
    const { place } = rows[0]!;
    try {
      corpus.add({ id, place, calls: callsOf(rows, times) });
    } catch (error) {
      if (!(error instanceof BadRecord)) throw error;
      leftOut.add("session", place, error.message);
    }
  }
  corpus.warn(...leftOut.finish(path, corpus.count), ...census.warnings, ...times.warnings);
  corpus.logRoutes = census.routes;
  corpus.plan = planFor(plan, census.routes);
  return corpus.finish(`Recorded requests in ${path}`);
}

/** Null too for a log without session ids. */
export const openLogSessions: CorpusOpener = async (plan, options) => {
  if (plan.data.type !== "requests") return null;
  return await filled(new SpooledCorpus(options), (corpus) => fill(corpus, plan, options)).catch(
    (error) => {
      throw withoutQuotation(error);
    },
  );
};
