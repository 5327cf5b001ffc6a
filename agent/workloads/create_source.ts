import { RunError } from "../../shared/errors.ts";
import { readsDataset } from "../../shared/plan/traits.ts";
import { generates, takesMessages } from "../../shared/plan/values/apis.ts";
import { runsSessions } from "../../shared/plan/load_section.ts";
import type { Calibration } from "../../shared/protocol/preparation.ts";
import { APIS } from "../api/registry.ts";
import { MediaPrompts, type TextWorkload } from "../media/media_prompts.ts";
import { Prices } from "../media/prices.ts";
import { type CalibrationData, calibrationDataSchema } from "../prompts/calibration_data.ts";
import { chatEnvelope, textEnvelope } from "../prompts/envelope.ts";
import type { Prompt, PromptContext } from "../prompts/prompt_source.ts";
import type { SessionSource } from "../prompts/session_prompts.ts";
import { WordPool } from "../prompts/word_pool.ts";
import type { Workload, WorkloadContext } from "../prompts/workload.ts";
import {
  canAskServer,
  type CountText,
  estimator,
  localMeter,
  serverMeter,
} from "../tokens/meter.ts";
import { PieceCounter } from "../tokens/piece_counter.ts";
import { runAtOnce, TimeSlicer } from "../tokens/time_slicer.ts";
import { DatasetPrompts, type RowTools } from "./dataset/dataset_prompts.ts";
import type { RowMeters } from "./dataset/row_aligner.ts";
import { generatedLists, ListWriter } from "./pooled/input_lists.ts";
import { inputTerms } from "./pooled/input_terms.ts";
import { PooledRows } from "./pooled/pooled_rows.ts";
import { sampleOf } from "./prompt_sample.ts";
import { sessionPromptsOf } from "./session_sources.ts";
import { Conversations } from "./synthetic/conversations.ts";
import { Corpus } from "./synthetic/corpus.ts";
import { RandomPrompts } from "./synthetic/random_prompts.ts";
import { replayScript } from "./synthetic/replay_script.ts";
import { SharedPrefix } from "./synthetic/shared_prefix.ts";

/** Longer texts would hold up the event loop if they were encoded in one go. */
const LONGEST_PLAIN_TEXT = 200_000;

interface Tools {
  readonly slicer: TimeSlicer;
  readonly pieces: PieceCounter | null;
  /** By the tokenizer, or else by estimate. */
  readonly count: CountText;
  readonly earlierRequests: Map<number, number>;
}

async function rowMeters(
  context: PromptContext,
  data: CalibrationData,
  { slicer, pieces, count }: Tools,
): Promise<RowMeters> {
  const { tokenizer } = context;
  const encode: CountText | null = tokenizer && (async (text) => {
    await slicer.breathe();
    return text.length > LONGEST_PLAIN_TEXT ? count(text) : tokenizer.encode(text).length;
  });
  return {
    quick: await localMeter(context, count, data),
    approximations: () => pieces?.approximations ?? 0,
    plain: encode && await localMeter(context, encode, data),
    server: canAskServer(context) ? serverMeter(context, data) : null,
  };
}

function workloadContextOf(
  { plan, workload, server }: PromptContext,
  calibration: Calibration,
  data: CalibrationData,
): WorkloadContext {
  const { vocabulary, framing, wrapper } = data;
  const pool = new WordPool(vocabulary, plan.load.salt);
  const { form } = APIS[plan.api.type];
  const envelope = takesMessages(plan.api)
    ? chatEnvelope(form)
    : textEnvelope(form, wrapper.before, wrapper.after);
  // A generated prompt's length is the plan's own, however it was counted.
  const exact = calibration.basis !== "estimate" || !readsDataset(plan);
  return { plan, workload, server, pool, framing, envelope, exact };
}

async function createWorkload(
  context: PromptContext,
  calibration: Calibration,
  data: CalibrationData,
  tools: Tools,
  holdRows = (workloadContext: WorkloadContext, rowTools: RowTools): Workload =>
    new DatasetPrompts(context, workloadContext, rowTools),
): Promise<Workload> {
  const { plan, corpus, trace } = context;
  const { earlierRequests } = tools;
  const workloadContext = { ...workloadContextOf(context, calibration, data), earlierRequests };
  const { type, shared_prefix, conversation_replay } = plan.data;
  const prices = new Prices(calibration.media);
  if (readsDataset(plan)) {
    const meters = await rowMeters(context, data, tools);
    const { mismatch } = calibration;
    return holdRows(workloadContext, { meters, mismatch, slicer: tools.slicer, prices });
  }
  const withMedia = (
    createTexts: (context: WorkloadContext) => TextWorkload & Workload,
  ): Workload =>
    context.media?.length
      ? new MediaPrompts(workloadContext, context.media, prices, createTexts)
      : createTexts(workloadContext);
  if (type === "shared_prefix" && shared_prefix) {
    const groups = (context: WorkloadContext): SharedPrefix =>
      new SharedPrefix(context, shared_prefix);
    return shared_prefix.enable_multi_turn_chat
      ? new Conversations(workloadContext, groups(workloadContext))
      : withMedia(groups);
  }
  if (type === "conversation_replay" && conversation_replay) {
    return new Conversations(workloadContext, replayScript(conversation_replay));
  }
  const sliced = corpus === null || type !== "synthetic"
    ? null
    : await Corpus.prepare(corpus, data.corpus, { ...tools, pool: workloadContext.pool });
  const prompts = withMedia((context) => new RandomPrompts(context, trace, sliced));
  if (prompts instanceof RandomPrompts) await tools.slicer.run(prompts.findOverlaps());
  return prompts;
}

/** Requests of embeddings or rerank. Each input is made as the prompt of a completion would be. */
async function createLists(
  context: PromptContext,
  calibration: Calibration,
  data: CalibrationData,
  tools: Tools,
): Promise<Workload> {
  const terms = inputTerms(context, data.framing);
  const pool = new WordPool(data.vocabulary, context.plan.load.salt);
  const writer = new ListWriter(context.plan, terms, pool);
  const workload = await createWorkload(
    terms.context,
    calibration,
    { ...data, framing: terms.framing },
    tools,
    (workloadContext, rowTools) => new PooledRows(terms, workloadContext, rowTools, writer),
  );
  return workload instanceof PooledRows ? workload : generatedLists(workload, writer, pool);
}

/** For the rows of a trace that have only lengths, where others hold their own text. */
function withoutRows(context: PromptContext): PromptContext {
  const { plan } = context;
  return { ...context, plan: { ...plan, data: { ...plan.data, type: "random" } } };
}

/** Sets up one agent's prompts. Makes no call to the server until it is given rows. */
export async function createPromptSource(
  context: PromptContext,
  calibration: Calibration,
): Promise<SessionSource> {
  const { tokenizer, plan, signal } = context;
  const { data } = calibrationDataSchema.safeParse(calibration.details);
  if (data === undefined) {
    throw new RunError("The calibration cannot be read. Run the same version on every agent.");
  }
  const slicer = new TimeSlicer(signal);
  const pieces = tokenizer && new PieceCounter(tokenizer, plan.data.truncation === "left");
  const count: CountText = pieces ? (text) => slicer.run(pieces.count(text)) : estimator(slicer);
  const create = generates(plan.api) ? createWorkload : createLists;
  const tools = { slicer, pieces, count, earlierRequests: new Map<number, number>() };
  const workload = await create(context, calibration, data, tools);
  const preview = workload.preview?.bind(workload) ?? workload.take.bind(workload, 0);
  const generated = context.trace && plan.data.trace && readsDataset(plan)
    ? await create(withoutRows(context), calibration, data, tools)
    : workload;
  function dataset(): DatasetPrompts {
    if (workload instanceof DatasetPrompts) return workload;
    throw new Error(`Data of type ${plan.data.type} takes no rows.`);
  }
  return {
    take: (stage, index) => workload.take(stage, index),
    generate: (stage, index) => generated.take(stage, index),
    spare: () => workload instanceof DatasetPrompts ? workload.spare : null,
    followEarlier: (stage, requests) => void tools.earlierRequests.set(stage, requests),
    adoptConversations(ids: readonly number[], fresh: boolean): void {
      if (workload instanceof Conversations) workload.adopt(ids, fresh);
    },
    dropConversations(ids: readonly number[]): void {
      if (workload instanceof Conversations) workload.drop(ids);
    },
    addRows: (rows, options) => dataset().addRows(rows, options),
    returnRows: (count) => dataset().returnRows(count),
    prepareRows: (rows) => dataset().prepareRows(rows),
    samples: (wanted) =>
      Promise.all(
        Array.from({ length: wanted }, (_, index) => preview(index))
          .flatMap((prompt) => prompt ? [sampleOf(context, data, prompt)] : []),
      ),
    ...runsSessions(plan.load) && {
      sessions: sessionPromptsOf({
        context,
        workloadContext: workloadContextOf(context, calibration, data),
        calibration,
        data,
        slicer,
        meters: () => rowMeters(context, data, tools),
      }),
      sampleOf: (prompt: Prompt) => sampleOf(context, data, prompt),
    },
    countOutput: (text) => pieces && runAtOnce(pieces.count(text)),
  };
}
