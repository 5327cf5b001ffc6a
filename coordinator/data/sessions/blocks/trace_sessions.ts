// The sessions of a flat trace: Mooncake's, Bailian's or BurstGPT's.
import { setImmediate } from "node:timers/promises";
import { TRACE_OUTPUT_TOKENS } from "../../../../shared/content/trace.ts";
import { PURPOSE, Random } from "../../../../shared/load/random.ts";
import { TIME_UNITS } from "../../../../shared/plan/data_section.ts";
import type { Plan } from "../../../../shared/plan/schema.ts";
import { generates } from "../../../../shared/plan/values/apis.ts";
import { sampleDistribution } from "../../../../shared/plan/values/distribution.ts";
import { type BlocksInput, ID_SPACE } from "../../../../shared/sessions/blocks_input.ts";
import { MOST_CALLS } from "../../../../shared/sessions/session.ts";
import type { Warning } from "../../../../shared/warning.ts";
import { fileError } from "../../../io/files.ts";
import { NotedRows } from "../../traces/noted_rows.ts";
import { promptTraceOf } from "../../traces/plan_trace.ts";
import { readTrace } from "../../traces/trace.ts";
import type { ReadTrace } from "../../traces/trace_builder.ts";
import { type CorpusOpener, filled } from "../session_corpus.ts";
import { BlockCorpus, type BlockSession } from "./block_corpus.ts";
import { BlockEncoder } from "./block_encoder.ts";
import { PrefixIndex } from "./prefix_index.ts";
import { type Links, NO_ROW, TurnLinks } from "./turn_links.ts";

/** The block size for a trace without `hash_ids`: the smallest that servers cache. */
const IMPLIED_BLOCK_TOKENS = 16;
const SESSIONS_AT_ONCE = 1000;

/** Rows are numbered as in the file, without those that it records as failed. */
class TraceSessions {
  readonly #plan: Plan;
  readonly #read: ReadTrace;
  readonly #links: Links;
  /** Where each row is in the trace, which is in order of time. */
  readonly #ranks: Uint32Array;
  readonly #sent = new PrefixIndex();
  readonly #continued = new NotedRows();
  readonly #wholeGaps = new NotedRows();

  constructor(plan: Plan, read: ReadTrace, links: Links) {
    this.#plan = plan;
    this.#read = read;
    this.#links = links;
    this.#ranks = new Uint32Array(links.parents.length);
    for (let rank = 0; rank < this.#ranks.length; rank++) {
      this.#ranks[read.order?.[rank] ?? rank] = rank;
    }
  }

  /** In the order of their first rows' times. */
  *sessions(): Generator<BlockSession> {
    for (let rank = 0; rank < this.#ranks.length; rank++) {
      const row = this.#read.order?.[rank] ?? rank;
      if (this.#links.parents[row] === NO_ROW) yield this.#sessionFrom(row);
    }
  }

  warnings(): Warning[] {
    return [
      ...this.#continued.warnings(
        "trace_history_assumed",
        "The trace has no hash_ids, so a turn that is no shorter than the one before is taken to " +
          "begin with that one's prompt",
      ),
      ...this.#wholeGaps.warnings(
        "trace_times_assumed",
        "The trace does not say when replies ended, so the whole time between two turns is taken " +
          "as a pause after the first one's reply",
        "To shorten pauses, set load.think_time.",
      ),
    ];
  }

  #sessionFrom(root: number): BlockSession {
    const { trace, reading } = this.#read;
    const { parents, lines, treeOf, idOf } = this.#links;
    const place = `${reading.file}:${lines[root]}`;
    const rows = treeOf(root);
    if (rows.length > MOST_CALLS) {
      throw fileError(place, null, `this session has over ${MOST_CALLS} turns. Split it.`);
    }
    const encoder = trace.blockEnds.length > 0 && new BlockEncoder(this.#sent, "global");
    const calls: BlockSession["calls"] = [];
    let parentAt = 0;
    for (const row of rows) {
      // The tree is listed level by level, so parents come in the order of their children.
      while (row !== root && rows[parentAt] !== parents[row]) parentAt++;
      const rank = this.#ranks[row]!;
      const [inputTokens, outputTokens] = [trace.inputTokens[rank]!, this.#output(rank)];
      const [start = 0, end] = [trace.blockEnds[rank - 1], trace.blockEnds[rank]];
      calls.push({
        parents: row === root ? [] : [parentAt],
        pauseMs: this.#pauseOf(row),
        turn: (calls[parentAt]?.turn ?? 0) + 1,
        input: encoder
          ? encoder.encode({ inputTokens, outputTokens, ids: trace.blockIds.subarray(start, end) })
          : { inputTokens, outputTokens, ...this.#implied(row, calls, parentAt) },
      });
    }
    const blockTokens = encoder ? trace.blockTokens : IMPLIED_BLOCK_TOKENS;
    return { id: idOf(root), place, common: { kind: "blocks", blockTokens }, calls };
  }

  /** The blocks of a row without ids: its parent's, if they fit, and then new ones. */
  #implied(row: number, calls: BlockSession["calls"], parent: number): Blocks {
    const tokens = this.#read.trace.inputTokens[this.#ranks[row]!]!;
    const before = calls[parent]?.input;
    const goesOn = before !== undefined && before.inputTokens <= tokens;
    if (goesOn) this.#continued.add(this.#links.lines[row]!);
    const kept = goesOn ? Math.floor(before.inputTokens / IMPLIED_BLOCK_TOKENS) : 0;
    const more = Math.floor(tokens / IMPLIED_BLOCK_TOKENS) - kept;
    return {
      kind: "blocks",
      ...kept > 0 && { from: before!.kept === kept ? before!.from : parent },
      kept,
      added: more > 0 ? [[ID_SPACE.session, calls.length * (2 ** 28 + 1), more]] : [],
    };
  }

  #output(rank: number): number {
    const { data: { output_distribution: lengths }, load } = this.#plan;
    const recorded = this.#read.trace.outputTokens[rank];
    if (recorded || !lengths) return recorded || TRACE_OUTPUT_TOKENS;
    const random = new Random(load.base_seed, PURPOSE.outputLength, rank);
    return sampleDistribution(lengths, random, { shiftLognormal: true });
  }

  #pauseOf(row: number): number {
    const { parents, delays, elapsed, lines } = this.#links;
    const unit = TIME_UNITS[this.#plan.data.trace?.time_unit ?? "ms"];
    if (!Number.isNaN(delays[row])) return delays[row]! * (unit * 1000);
    const parent = parents[row]!;
    if (parent === NO_ROW) return 0;
    const { at } = this.#read.trace;
    const gap = at[this.#ranks[row]!]! - at[this.#ranks[parent]!]!;
    if (gap > 0 && Number.isNaN(elapsed[parent])) this.#wholeGaps.add(lines[row]!);
    return Math.max(0, Math.round((gap - (elapsed[parent] || 0)) * 1e6) / 1e3);
  }
}

type Blocks = Omit<BlocksInput, "inputTokens" | "outputTokens">;

/** Null too for a trace that has no sessions, or whose rows hold their own text. */
export const openTraceSessions: CorpusOpener = async (plan, { hub, onEncoding, onProgress }) => {
  const source = promptTraceOf(plan.data);
  if (!source || !generates(plan.api)) return null;
  const turns = new TurnLinks(source.file);
  const use = { times: false, prompts: "rows", turns } as const;
  const read = await readTrace(source, use, { signal: hub.signal, onEncoding });
  if (!turns.hasSessions || read.reading.with_text > 0) return null;
  const sessions = new TraceSessions(plan, read, turns.finish(read.order ?? null));
  const corpus = new BlockCorpus(plan);
  return await filled(corpus, async () => {
    for (const session of sessions.sessions()) {
      corpus.add(session);
      if (corpus.count % SESSIONS_AT_ONCE !== 0) continue;
      onProgress(corpus.count);
      await setImmediate();
      hub.signal?.throwIfAborted();
    }
    corpus.lacksOutputs = read.lacksOutputs;
    corpus.source = `the ${read.reading.format ?? "plain"} trace ${source.file}`;
    // The trace's own warning of this code says that turns do not wait for replies, but here they
    // do.
    const warnings = read.warnings.filter(({ code }) => code !== "trace_times_assumed");
    corpus.warnings.push(...warnings, ...sessions.warnings());
    if (plan.data.type === "synthetic" && plan.data.corpus_file_path) {
      const message =
        "data.corpus_file_path has no effect: sessions are built from blocks of words.";
      corpus.warnings.push({ code: "key_ignored", message });
    }
    return corpus;
  });
};
