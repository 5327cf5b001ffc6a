// A dataset as sessions: each conversation, each list of turns, or the rows that share an id.
import { isMap } from "../../../../shared/collections.ts";
import { unsentSentences } from "../../../../shared/content/dataset_reading.ts";
import { type Fields, mediaOf } from "../../../../shared/content/request.ts";
import type { Plan } from "../../../../shared/plan/schema.ts";
import { readsDataset } from "../../../../shared/plan/traits.ts";
import { generates } from "../../../../shared/plan/values/apis.ts";
import { constantOf } from "../../../../shared/plan/values/distribution.ts";
import type { Warning } from "../../../../shared/warning.ts";
import { fileError } from "../../../io/files.ts";
import { recordOptionsOf, sourceOf } from "../../datasets/dataset.ts";
import { withPlanToken } from "../../hub/settings.ts";
import { describeMedia } from "../../media/row_media.ts";
import { BadRecord, fieldOf, isBlank, looseName, shown } from "../../records/source_record.ts";
import { datasetFiles, fileRecords } from "../../sources/dataset_files.ts";
import { promptTraceOf } from "../../traces/plan_trace.ts";
import { type CorpusOpener, type CorpusOptions, filled } from "../session_corpus.ts";
import { SpooledCorpus } from "../text/spooled_corpus.ts";
import { LeftOut, located, OPENING_ROWS, RowGroups } from "./row_groups.ts";
import { RowTimes } from "./row_times.ts";
import { hasLinks, type Script, scriptOf, SESSION_NAMES, type SourceRow } from "./script.ts";
import { addTree, BadRow, inRow } from "./session_tree.ts";
import { StepReader } from "./step_reader.ts";

class DatasetSessions implements Disposable {
  readonly reader: StepReader;
  readonly leftOut = new LeftOut();
  readonly times = new RowTimes();
  rows = 0;
  readonly #groups = new RowGroups<SourceRow>();
  readonly #idName: string | undefined;
  /** Conversations that another starts, and whether any session has got to them. */
  readonly #children = new Map<string, boolean>();

  constructor(private readonly corpus: SpooledCorpus, plan: Plan, name: string) {
    this.reader = new StepReader(plan, name);
    this.#idName = plan.data.columns?.session && looseName(plan.data.columns.session);
  }

  [Symbol.dispose](): void {
    this.#groups[Symbol.dispose]();
  }

  get hasIds(): boolean {
    return this.#groups.size > 0;
  }

  get hasSessions(): boolean {
    return this.hasIds || this.corpus.outline.mostCalls > 1;
  }

  get idNames(): string[] {
    return this.#idName ? [this.#idName] : SESSION_NAMES;
  }

  async add(row: SourceRow): Promise<void> {
    const { value, place } = row;
    const rank = this.rows++;
    const id = this.idNames.map((name) => fieldOf(value, [name])).find((it) => !isBlank(it));
    if (typeof id === "object") {
      return this.leftOut.add("row", place, `its session is ${shown(id)}`);
    }
    if (hasLinks(value)) this.#noteLinks(row);
    else if (id === undefined) return await this.#play(`row ${rank + 1}`, [row], rank);
    this.#groups.add(String(id ?? `row ${rank + 1}`), row, rank);
  }

  /** Plays the conversations that had to wait for the file's end. */
  async finish(): Promise<void> {
    for (const { id, rank } of this.#groups.sessions()) {
      if (!this.#children.has(id)) await this.#play(id, this.#groups.rowsOf(id)!, rank);
    }
    // A conversation that no root leads to is in a cycle or below one. Playing it reports the
    // cycle.
    for (const [id, isReached] of this.#children) {
      const rows = isReached ? undefined : this.#groups.rowsOf(id);
      if (rows) await this.#play(id, rows, 0);
    }
  }

  #noteLinks(row: SourceRow): void {
    try {
      const { steps, companions } = this.#script([row]);
      const started = steps.flatMap(({ branches }) => branches.map(({ child }) => child));
      for (const child of [...started, ...companions]) this.#children.set(child, false);
    } catch (error) {
      throw error instanceof BadRow ? fileError(error.place, null, `${error.message}.`) : error;
    }
  }

  #script(rows: readonly SourceRow[]): Script {
    return inRow(rows[0]!.place, () => scriptOf(rows, this.times, this.#idName));
  }

  async #play(id: string, rows: readonly SourceRow[], rank: number): Promise<void> {
    const { place } = rows[0]!;
    const builder = this.corpus.builder();
    const childScript = (child: string): Script | undefined => {
      const found = this.#groups.rowsOf(child);
      this.#children.set(child, true);
      return found && this.#script(found);
    };
    try {
      const leaveOut = this.corpus.leaveOutAt(place);
      addTree(id, this.#script(rows), {
        reader: this.reader,
        builder,
        leaveOut,
        scriptOf: childScript,
      });
      await describeMedia(mediaOf(builder.entries.map(({ message }) => message)));
    } catch (error) {
      if (!(error instanceof BadRecord)) throw error;
      const where = error instanceof BadRow ? error.place : place;
      // Skipping one row of a graph would change the load of the others, so it is an error.
      if (this.#children.size > 0) throw fileError(where, null, `${error.message}.`);
      return this.leftOut.add(rows.length > 1 ? "session" : "row", where, error.message);
    }
    this.corpus.add(builder.finish(id, place), rank);
  }
}

/** Only the file can tell that it holds sessions, so these are not among the plan's scopes. */
function* idleKeys({ data }: Plan): Generator<Warning> {
  const idle = (key: string, why: string): Warning => (
    { code: "key_ignored", message: `data.${key} has no effect: ${why}.` }
  );
  if (data.input_distribution) {
    yield idle("input_distribution", "no turn of a session is left out or cut to a length");
  }
  if (data.output_distribution && constantOf(data.output_distribution) === null) {
    yield idle("output_distribution", "it filters no turn that has a recorded reply or length");
  }
  if (data.truncation === "drop") {
    yield idle("truncation", "a turn that is too long loses its oldest exchanges, and is sent");
  }
}

async function fill(
  corpus: SpooledCorpus,
  plan: Plan,
  { hub, onEncoding }: CorpusOptions,
): Promise<SpooledCorpus | null> {
  const source = sourceOf(plan.data);
  const { name, files } = await datasetFiles(source, withPlanToken(hub, plan));
  using sessions = new DatasetSessions(corpus, plan, name);
  const { leftOut, reader: { mapper }, times } = sessions;
  const options = recordOptionsOf(plan.data, mapper, onEncoding);
  const isHeader = (cells: string[]): boolean =>
    mapper.table.isHeader(cells) || cells.some((it) => sessions.idNames.includes(looseName(it)));
  const table = { ...options.table, isHeader };
  for await (const { name: file, records } of fileRecords(files, { ...options, table })) {
    hub.signal?.throwIfAborted();
    for (const record of records) {
      const where = located(files.length > 1 ? `${name}/${file}` : name, record);
      const value: Fields = isMap(record.value) ? record.value : { prompt: record.value };
      if (record.problem !== undefined) leftOut.add("row", where.place, record.problem);
      else await sessions.add({ ...where, value });
    }
    if (sessions.rows >= OPENING_ROWS && !sessions.hasSessions) break;
  }
  const named = plan.data.columns?.session;
  if (named && !sessions.hasIds) {
    const remedy = "Set data.columns.session to the column of session ids.";
    throw fileError(name, null, `no row has a column ${shown(named)}. ${remedy}`);
  }
  if (!sessions.hasSessions) return null;
  await sessions.finish();
  if (mapper.missingColumn !== null) throw fileError(name, null, mapper.missingColumn);
  corpus.warn(...leftOut.finish(name, corpus.count), ...times.warnings, ...idleKeys(plan));
  const unsent = unsentSentences(mapper.reading).join(" ");
  if (unsent) {
    corpus.warn({ code: "sessions_altered", message: `Parts of turns are not sent. ${unsent}` });
  }
  return corpus.finish(`Conversations in ${name}`);
}

/** Null too for data in which each row is one request. It also takes a trace whose rows hold text. */
export const openDatasetSessions: CorpusOpener = async (given, options) => {
  const { type } = given.data;
  if (!generates(given.api) || type === "requests" || type === "visionarena") return null;
  const trace = promptTraceOf(given.data);
  const plan: Plan = trace
    ? { ...given, data: { ...given.data, type: "file", path: trace.file } }
    : given;
  if (!readsDataset(plan)) return null;
  const corpus = await filled(new SpooledCorpus(options), (corpus) => fill(corpus, plan, options));
  if (corpus && trace) corpus.plan = plan;
  return corpus;
};
