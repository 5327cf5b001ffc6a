import { sumOf } from "../../../shared/collections.ts";
import { promptShapingFields } from "../../../shared/content/prompt_fields.ts";
import { batchSizeOf } from "../../../shared/plan/pooling.ts";
import { sendsRecorded } from "../../../shared/plan/replay_rules.ts";
import { conversationCount, readsDataset } from "../../../shared/plan/traits.ts";
import { generates, takesMessages } from "../../../shared/plan/values/apis.ts";
import { constantOf } from "../../../shared/plan/values/distribution.ts";
import { counted } from "../../../shared/text.ts";
import { hasColumnFor, unsentSentences } from "../../../shared/content/dataset_reading.ts";
import { formatNumber, formatShare, outOf } from "../../report/numbers.ts";
import type { RunRecord } from "../../results/record.ts";
import type { Checks, Evidence } from "./evidence.ts";
import { lengthMismatch } from "./length_mismatch.ts";

/** Tokens that prompts may open with alike by chance, and a guess at a template's opening. */
const COMMON_OPENING = { plain: 4, templated: 40 };
const SPLIT_TOLERANCE = 0.1;

function promptsUnconfirmed({ record, summary: { prompts, requests } }: Evidence): string | null {
  if (prompts.unconfirmed === 0) return null;
  const isEstimate = record.servers.some(({ calibration }) => calibration.basis === "estimate");
  return `The server gave no length for ${
    outOf(prompts.unconfirmed, requests.succeeded, "prompt")
  }; ${isEstimate ? "an estimate" : "the intended length"} stands in.`;
}

function rowsReused({ record, summary: { prompts } }: Evidence): string | null {
  if (prompts.reused === 0) return null;
  // A longer dataset would not help if rows were left over, as when a stage needed more than were
  // prepared for it, or an agent took over from a lost one.
  const started = sumOf(
    record.stages,
    ({ tally: { counters } }) => Math.max(counters.started, counters.inputs),
  );
  const hasMore = (record.dataset?.rows.kept ?? 0) >= started ||
    record.warnings.some(({ code }) => code === "rows_underestimated");
  const reuse = `${counted(prompts.reused, "request")} reused a row of the dataset`;
  if (sendsRecorded(record.plan)) {
    return `${counted(prompts.reused, "request")} repeated a body of the log. A prefix cache may ` +
      `flatter the results${hasMore ? "" : ": use a longer log, or send fewer requests"}.`;
  }
  if (record.plan.data.cache_bust) {
    return `${reuse}, each with its own opening.${
      hasMore ? "" : " For more variety, use more rows."
    }`;
  }
  return `${reuse}. A prefix cache may flatter the results: ` +
    `${hasMore ? "" : "use more rows, or "}set data.cache_bust.`;
}

function promptsCut({ record, summary: { prompts } }: Evidence): string | null {
  if (prompts.truncated === 0) return null;
  const { plan, dataset, servers } = record;
  const fixed = dataset && constantOf(plan.data.input_distribution);
  const goal = fixed
    ? `data.input_distribution (${fixed}) or the context limit`
    : "the context limit";
  const ubatch = !generates(plan.api) &&
    servers.map(({ info }) => info).find((info) =>
      info.dialect === "llamacpp" && (info.promptLimit ?? Infinity) < info.contextLimit! - 1
    );
  if (ubatch && !fixed) {
    return `${counted(prompts.truncated, "request")} had inputs cut to the ${ubatch.promptLimit} ` +
      "tokens that llama.cpp takes at once. Start it with a larger --ubatch-size and --batch-size.";
  }
  const how = conversationCount(plan) > 0 ? " A conversation loses its oldest turns first." : "";
  return `${counted(prompts.truncated, "prompt")} had to be cut to fit ${goal}.${how}`;
}

function repliesRecorded({ record }: Evidence): string | null {
  const count = sumOf(record.stages, ({ tally }) => tally.counters.replies_recorded);
  if (count === 0) return null;
  return `${
    counted(count, "prompt")
  } held a recorded reply, since the live one was empty or lacked ` +
    "a usable tool call. Check that the server has tool calling turned on.";
}

function batchesSmaller(
  { record: { plan }, summary: { inputs, requests } }: Evidence,
): string | null {
  const size = batchSizeOf(plan);
  if (!inputs || sendsRecorded(plan) || inputs >= size * requests.succeeded) return null;
  return `Requests held ${formatNumber(inputs / requests.succeeded)} documents on average, where ` +
    `data.batch_size is ${size}: a row's query is sent with its own documents only.`;
}

function rowsDropped({ record: { dataset, warnings } }: Evidence): string | null {
  if (!dataset?.rows.dropped) return null;
  const refused = warnings.some(({ code }) => ["row_unusable", "rows_memory_full"].includes(code));
  const why = refused ? "that could not be sent" : "as too long";
  return `Left out ${counted(dataset.rows.dropped, "row")} of ${dataset.name} ${why}.`;
}

function unusableRows({ record: { dataset } }: Evidence): string | null {
  if (!dataset?.unusable.count) return null;
  const first = dataset.unusable.examples[0];
  const example = first ? ` (${first.unit ?? "line"} ${first.line}: ${first.reason})` : "";
  return `Skipped ${counted(dataset.unusable.count, "unusable row")} of ${dataset.name}${example}.`;
}

function unsentParts({ record: { dataset } }: Evidence): string | null {
  const reading = dataset?.reading?.();
  if (!reading?.unsent.length) return null;
  return `Parts of the rows of ${dataset!.name} were not sent. ${
    unsentSentences(reading).join(" ")
  }`;
}

function timesLeftEmpty({ summary: { prompts, requests } }: Evidence): string | null {
  const { left_empty = 0 } = prompts;
  if (left_empty === 0) return null;
  return `No request was sent at ${outOf(left_empty, left_empty + requests.planned, "time")} of ` +
    "the trace, because the row for it could not be sent. The other rows kept their own times.";
}

function rowsLate({ record }: Evidence): string | null {
  const late = sumOf(record.stages, ({ tally }) => tally.counters.rows_late);
  if (late === 0) return null;
  return `${counted(late, "row")} reached an agent only after the time for it, which is no fault ` +
    "of the server's. Unless an agent came or went, add agents or lower load.trace.speed.";
}

/** A conversation keeps its adapter, so few of them cannot make every split. */
function splitMissed({ record: { plan, stages } }: Evidence): string | null {
  const splits = plan.load.lora_traffic_split;
  if (splits === undefined || conversationCount(plan) === 0) return null;
  const sentTo = (name: string): number =>
    sumOf(
      stages,
      ({ cells, warmup }) => warmup ? 0 : cells.select({ adapter: name }).counters.started,
    );
  const total = sumOf(splits, ({ name }) => sentTo(name));
  const missed = splits.find(({ name, split }) =>
    Math.abs(sentTo(name) - split * total) > Math.max(SPLIT_TOLERANCE * total, 1)
  );
  if (missed === undefined) return null;
  return `The adapter ${missed.name} got ${formatShare(sentTo(missed.name) / total)} of the ` +
    `requests, where the plan gives it ${
      formatShare(missed.split)
    }, because a conversation keeps ` +
    "one adapter. Use more conversations.";
}

function sharesPrefixes({ plan: { api, data }, traces }: RunRecord): boolean {
  if (data.type === "shared_prefix" || sendsRecorded({ data }) || api.type === "rerank") {
    return true;
  }
  if (data.cache_bust) return false;
  if (data.type === "random" && data.prefix_hit_rate) return true;
  if (data.type === "conversation_replay") return true;
  const isRecorded = traces.some(({ block_size, with_text }) => block_size || with_text);
  return isRecorded || data.columns?.system !== undefined;
}

/** The tokens that every prompt opens with whatever its text: a BOS, the template, a list of tools. */
function commonOpening({ plan, servers }: RunRecord): number {
  const templated = takesMessages(plan.api) || plan.data.use_chat_template;
  const guess = COMMON_OPENING[templated ? "templated" : "plain"];
  const unmeasured = promptShapingFields(plan).length > 0 ? Infinity : 0;
  const overheads = servers.map(({ calibration }) => calibration.overhead ?? unmeasured);
  return Math.max(guess, COMMON_OPENING.plain + Math.max(0, ...overheads));
}

function cacheHits({ record, summary }: Evidence): string | null {
  const { plan } = record;
  const { tokens, requests, inputs, sessions } = summary;
  // A template puts tools first, so rows that have the same ones share a prefix by design.
  const hasTools = hasColumnFor(record.dataset?.reading?.(), "tools");
  const hasTurns = sessions !== undefined &&
    record.stages.some(({ tally }) => tally.bins.along("turn").length > 0);
  if (!tokens.cached || sharesPrefixes(record) || hasTools || hasTurns) return null;
  if (tokens.cached <= (inputs ?? requests.succeeded) * commonOpening(record)) return null;
  const cause = readsDataset(plan) && !plan.data.cache_bust
    ? "Rows start alike, or were sent before: set data.cache_bust."
    : `No two prompts of this run start alike, so if an earlier run had load.base_seed ` +
      `${plan.load.base_seed} too, use another.`;
  return `The server's cache held ${formatShare(tokens.cached / tokens.input)} of the prompt ` +
    `tokens, which flatters ${inputs ? "the latency" : "TTFT"}. ${cause}`;
}

/** Warnings about the prompts that were sent, by code, gravest first. */
export const PROMPT_CHECKS: Checks = {
  prompt_length_mismatch: lengthMismatch,
  unexpected_cache_hits: cacheHits,
  prompt_length_unconfirmed: promptsUnconfirmed,
  lora_split_missed: splitMissed,
  row_parts_unsent: unsentParts,
  rows_late: rowsLate,
  times_left_empty: timesLeftEmpty,
  rows_reused: rowsReused,
  prompts_truncated: promptsCut,
  replies_recorded: repliesRecorded,
  batches_smaller: batchesSmaller,
  rows_dropped: rowsDropped,
  rows_unusable: unusableRows,
};
