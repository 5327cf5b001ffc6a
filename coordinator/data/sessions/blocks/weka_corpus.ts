import { basename } from "node:path";
import { entryOf } from "../../../../shared/collections.ts";
import { modelFor, USUAL_MAX_WAIT_MS } from "../../../../shared/plan/agent_traces/common_keys.ts";
import type { WekaKeys } from "../../../../shared/plan/agent_traces/weka_section.ts";
import { orderCalls } from "../../../../shared/sessions/order_calls.ts";
import { clip, counted, printable } from "../../../../shared/text.ts";
import type { Warning } from "../../../../shared/warning.ts";
import { TraceReader, type TraceRecord } from "../../agent_traces/trace_records.ts";
import { withPlanToken } from "../../hub/settings.ts";
import { listed } from "../../records/source_record.ts";
import { type CorpusOpener, filled } from "../session_corpus.ts";
import { BlockCorpus, type BlockSession } from "./block_corpus.ts";
import { BlockEncoder, type RecordedCall } from "./block_encoder.ts";
import { PrefixIndex } from "./prefix_index.ts";
import { type WekaCall, wekaCalls } from "./weka_graph.ts";
import { type WekaAgent, wekaTraceOf } from "./weka_trace.ts";

/** Where a dataset of Weka traces keeps them, beside its statistics. */
const HUB_FILE = "traces.jsonl";
const LONGEST_ID = 200;

/** What is done to requests that cannot be sent as recorded. */
const CHANGES = {
  pause: {
    code: "trace_pauses_cut",
    what: "Pauses over 15 s are cut to that; to keep them, raise max_wait_ms and " +
      "trace_idle_gap_cap_seconds",
  },
  output: {
    code: "trace_outputs_assumed",
    what: "Requests without an output length ask for default_max_tokens, and those with 0 for 1",
  },
  blocks: {
    code: "trace_blocks_uneven",
    what: "Requests whose hash_ids are not one for each whole block keep their length, and share " +
      "only the blocks that they name; check the block size",
  },
} as const;

/** Makes sessions of traces, and keeps count of what it changes. */
class WekaSessions {
  readonly #keys: WekaKeys;
  readonly #sent = new PrefixIndex();
  readonly #kinds = new Map<string | null, number>();
  readonly #changes = new Map<keyof typeof CHANGES, { count: number; first: string }>();
  readonly #unusedMappings: Set<string>;

  constructor(keys: WekaKeys) {
    this.#keys = keys;
    this.#unusedMappings = new Set(Object.keys(keys.model_mapping ?? {}));
  }

  sessionOf({ value, file, place }: TraceRecord, ordinal: number): BlockSession {
    const trace = wekaTraceOf(value);
    const blockTokens = trace.blockTokens ?? this.#keys.default_block_size;
    const calls = wekaCalls(trace.main);
    const names = new Map(calls.map((call, at) => [call, String(at)]));
    const named = calls.toSorted((one, other) => one.start - other.start).map((call) => (
      { call, name: names.get(call)!, after: call.parents.map((parent) => names.get(parent)!) }
    ));
    const ordered = orderCalls(named, place);
    const encoder = new BlockEncoder(this.#sent, trace.scope);
    this.#claimOpenings(encoder, calls, blockTokens);
    return {
      id: clip(trace.id ?? `${basename(file)}#${ordinal}`, LONGEST_ID),
      place,
      common: { kind: "blocks", blockTokens, isAlone: this.#keys.inject_random_session_id },
      calls: ordered.map(({ call: { call }, parents }) => ({
        parents,
        pauseMs: this.#pauseOf(call, place),
        turn: call.turn,
        input: encoder.encode(this.#recorded(call, blockTokens, place)),
      })),
    };
  }

  warnings(): Warning[] {
    const changes = [...this.#changes].map(([change, { count, first }]) => ({
      code: CHANGES[change].code,
      message: `${CHANGES[change].what}: ${counted(count, "request")}, the first in ${first}.`,
    }));
    if (this.#unusedMappings.size === 0 || this.#keys.use_static_model) return changes;
    const message = `model_mapping names ${listed([...this.#unusedMappings])}, which no trace has.`;
    return [...changes, { code: "key_ignored", message }];
  }

  /** An agent's opening is the start of its first request that is long enough to hold it. */
  #claimOpenings(encoder: BlockEncoder, calls: readonly WekaCall[], blockTokens: number): void {
    const opened = new Set<WekaAgent>();
    for (const { agent, request } of calls) {
      const blocks = Math.floor(agent.openingTokens / blockTokens);
      if (blocks === 0 || opened.has(agent) || request.ids.length < blocks) continue;
      opened.add(agent);
      const kind = entryOf(this.#kinds, agent.kind, () => this.#kinds.size);
      encoder.claimOpening(kind, request.ids.slice(0, blocks));
    }
  }

  #pauseOf({ gap, thought }: WekaCall, place: string): number {
    const keys = this.#keys;
    if (keys.ignore_trace_delays) return 0;
    const recorded = Math.round((keys.use_think_time_only ? thought : gap) * 1e6) / 1e3;
    const longest = Math.min(keys.max_wait_ms, 1000 * keys.trace_idle_gap_cap_seconds);
    // Any other limit is the user's own choice.
    if (recorded > longest && longest === USUAL_MAX_WAIT_MS) this.#note("pause", place);
    return Math.min(recorded, longest);
  }

  #recorded({ request }: WekaCall, blockTokens: number, place: string): RecordedCall {
    const { inputTokens, outputTokens, ids, model } = request;
    const most = Math.ceil(inputTokens / blockTokens);
    if (ids.length > most || ids.length < Math.floor(inputTokens / blockTokens)) {
      this.#note("blocks", place);
    }
    if (!outputTokens) this.#note("output", place);
    if (model !== undefined) this.#unusedMappings.delete(model);
    return {
      inputTokens,
      outputTokens: outputTokens ?? this.#keys.default_max_tokens,
      ids: ids.length > most ? ids.slice(0, most) : ids,
      model: modelFor(this.#keys, model),
    };
  }

  #note(change: keyof typeof CHANGES, place: string): void {
    entryOf(this.#changes, change, () => ({ count: 0, first: printable(clip(place, 1000)) }))
      .count++;
  }
}

export const openWekaCorpus: CorpusOpener = async (plan, { hub, onProgress }) => {
  const keys = plan.data.weka_trace_replay;
  if (plan.data.type !== "weka_trace_replay" || !keys) return null;
  const most = keys.hf_dataset_path === undefined ? Infinity : keys.num_dataset_entries;
  const corpus = new BlockCorpus(plan, keys.duplicate_sessions_target);
  const reader = new TraceReader(keys, withPlanToken(hub, plan));
  const sessions = new WekaSessions(keys);
  const { outline } = corpus;
  return await filled(corpus, async () => {
    for await (const record of reader.records(HUB_FILE)) {
      const session = reader.keeps(record) &&
        reader.attempt(record.place, () => sessions.sessionOf(record, outline.sessions));
      if (!session) continue;
      corpus.add(session);
      onProgress(outline.sessions);
      if (outline.sessions >= most) break;
    }
    corpus.warnings.push(...reader.finish(outline.sessions), ...sessions.warnings());
    const notes = [
      outline.sessions >= most && `the first ${most}, as num_dataset_entries says`,
      reader.filtered > 0 && `without ${reader.filtered} that the filter leaves out`,
      corpus.count > outline.sessions && `repeated to make ${corpus.count}`,
    ].filter(Boolean);
    corpus.source = `Weka traces in ${reader.name}${notes.length ? ` (${notes.join("; ")})` : ""}`;
    return corpus;
  });
};
