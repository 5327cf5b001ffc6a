import { basename } from "node:path";
import { entryOf } from "../../../../shared/collections.ts";
import { type Fields, mediaOf } from "../../../../shared/content/request.ts";
import type { OtelKeys } from "../../../../shared/plan/agent_traces/otel_section.ts";
import type { Plan } from "../../../../shared/plan/schema.ts";
import { counted, printable } from "../../../../shared/text.ts";
import { Spool } from "../../../io/spool.ts";
import { fileError } from "../../../io/files.ts";
import { TraceReader, type TraceRecord } from "../../agent_traces/trace_records.ts";
import { withPlanToken } from "../../hub/settings.ts";
import { describeMedia } from "../../media/row_media.ts";
import { isBlank, shown } from "../../records/source_record.ts";
import { type CorpusOpener, type CorpusOptions, filled } from "../session_corpus.ts";
import { InstantReader } from "../text/instants.ts";
import { SpooledCorpus } from "../text/spooled_corpus.ts";
import { flatSpans, isOtherSignal, isOtlp } from "./otlp.ts";
import { addCalls, callsAmong } from "./trace_session.ts";

const CONVERSATION = "gen_ai.conversation.id";

type Located = Pick<TraceRecord, "line" | "place">;

/** The spans of one file, which may come in any order and over many lines. They wait on disk. */
class LooseSpans implements Disposable {
  readonly #spool = new Spool<Fields>();
  readonly #traces = new Map<string, { first: Located; spans: number[]; conversation?: string }>();

  constructor(readonly file: string) {}

  [Symbol.dispose](): void {
    this.#spool[Symbol.dispose]();
  }

  add(span: Fields, { line, place }: Located): void {
    const id = String(span.trace_id ?? Object(span.context).trace_id ?? "");
    const trace = entryOf(this.#traces, id, () => ({ first: { line, place }, spans: [] }));
    const conversation = Object(span.attributes)[CONVERSATION];
    if (!isBlank(conversation)) trace.conversation ??= String(conversation);
    trace.spans.push(this.#spool.add(span));
  }

  /** A chat application starts a trace for each turn, so those of one conversation are joined. */
  *traces(): Generator<TraceRecord> {
    const sessions = Map.groupBy(this.#traces, ([id, { conversation }]) => conversation ?? id);
    for (const [id, traces] of sessions) {
      const spans = traces.flatMap(([, trace]) => trace.spans).map((it) => this.#spool.read(it));
      const { first } = traces[0]![1];
      const place = `${first.place}, trace ${shown(id)}`;
      yield { value: { trace_id: id, spans }, file: this.file, line: first.line, place };
    }
  }
}

/**
 * Each object in inference-perf's files is one trace. OTLP's spans are grouped by their trace id.
 */
async function* tracesOf(reader: TraceReader): AsyncGenerator<TraceRecord> {
  let loose: LooseSpans | undefined;
  try {
    for await (const record of reader.records()) {
      const { value, file, place } = record;
      if (loose && loose.file !== file) {
        yield* loose.traces();
        loose[Symbol.dispose]();
        loose = undefined;
      }
      const isSpan = value.spans === undefined && value.attributes !== undefined;
      if (isOtlp(value) || isSpan) {
        loose ??= new LooseSpans(file);
        const spans = isSpan ? [value] : reader.attempt(place, () => flatSpans(value));
        for (const span of spans ?? []) loose.add(span, record);
      } else if (!isOtherSignal(value)) yield record;
    }
    yield* loose?.traces() ?? [];
  } finally {
    loose?.[Symbol.dispose]();
  }
}

async function fill(
  corpus: SpooledCorpus,
  plan: Plan,
  keys: OtelKeys,
  { hub }: CorpusOptions,
): Promise<SpooledCorpus> {
  const reader = new TraceReader(keys, withPlanToken(hub, plan));
  const instants = new InstantReader();
  const callless = { count: 0, first: "" };
  for await (const trace of tracesOf(reader)) {
    if (!reader.keeps(trace)) continue;
    const { value, file, line, place } = trace;
    const terms = { plan, keys, instants, leaveOut: corpus.leaveOutAt(place) };
    const calls = reader.attempt(place, () => callsAmong(value.spans, terms));
    if (calls?.length === 0 && callless.count++ === 0) callless.first = place;
    if (!calls?.length) continue;
    const builder = corpus.builder();
    try {
      addCalls(builder, calls, line, terms);
      await describeMedia(mediaOf(builder.entries.map(({ message }) => message)));
    } catch (error) {
      reader.reject(place, error);
      continue;
    }
    const id = [value.session_id, value.trace_id].find((it) => !isBlank(it)) ?? basename(file);
    corpus.add(builder.finish(String(id), place));
  }
  const noCalls = `${counted(callless.count, "trace")} with no call to replay, the first at ` +
    `${callless.first}. A call is a chat span with gen_ai.input.messages` +
    `${keys.include_errors ? "" : " that did not fail"}.`;
  if (corpus.count === 0 && callless.count > 0) {
    const others = reader.finish(1).map(({ message }) => ` ${message}`).join("");
    throw fileError(reader.name, null, `has ${noCalls}${others}`);
  }
  corpus.warn(...reader.finish(corpus.count));
  if (callless.count > 0) {
    corpus.warn({ code: "traces_skipped", message: printable(`Left out ${noCalls}`) });
  }
  if (instants.hasGuessed) {
    const message = "Some spans' times are plain numbers, and are read as milliseconds.";
    corpus.warn({ code: "trace_time_unit", message });
  }
  return corpus.finish(`OTel traces in ${reader.name}`, keys.duplicate_sessions_target);
}

export const openOtelTraces: CorpusOpener = async (plan, options) => {
  const { type, otel_trace_replay: keys } = plan.data;
  if (type !== "otel_trace_replay") return null;
  return await filled(new SpooledCorpus(options), (corpus) => fill(corpus, plan, keys!, options));
};
