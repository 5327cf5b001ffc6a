import type { Trace } from "../../../shared/content/trace.ts";
import { InputError } from "../../../shared/errors.ts";
import { RANDOM_INPUT_TOKENS } from "../../../shared/plan/data_section.ts";
import { packingOf } from "../../../shared/plan/pooling.ts";
import { conflictsIn } from "../../../shared/plan/rules.ts";
import { leavesInputsOpen, readsDataset } from "../../../shared/plan/traits.ts";
import { generates } from "../../../shared/plan/values/apis.ts";
import { SINGLE_TEXT_TYPES } from "../../../shared/plan/values/data_types.ts";
import { fixedAt } from "../../../shared/plan/values/distribution_schema.ts";
import { LIMITS } from "../../../shared/plan/values/fields.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import type { Warning } from "../../../shared/warning.ts";
import { fileError, isPipe } from "../../io/files.ts";
import type { TraceReading } from "../../results/trace_reading.ts";
import type { RecordView } from "../datasets/record_view.ts";
import { datasetView } from "./layouts.ts";
import { readTrace, type TraceOptions } from "./trace.ts";
import type { Places, ReadTrace, TraceFile, TraceUse } from "./trace_builder.ts";

/** What a plan's traces come to. */
export interface PlanTrace {
  /** Where the trace's rows hold their own prompts, this plan has the trace as its dataset. */
  readonly plan: Plan;
  readonly trace: Trace;
  /** Of the trace that gives the arrivals; null if none does. */
  readonly places: Places | null;
  /** That trace is the dataset too. */
  readonly isDataset: boolean;
  /** How the dataset's reader is to see the records, if they are a trace's. */
  readonly view: RecordView | undefined;
  readonly lacksOutputs: boolean;
  readonly readings: TraceReading[];
  readonly warnings: Warning[];
}

/** `data.trace`, if the plan's type of data takes its prompts from a trace. */
export function promptTraceOf({ type, trace }: Plan["data"]): Plan["data"]["trace"] {
  return SINGLE_TEXT_TYPES.includes(type) ? trace : undefined;
}

export async function isSameFile(one: string, other: string | undefined): Promise<boolean> {
  if (other === undefined) return false;
  const real = (path: string): Promise<string> => Deno.realPath(path).catch(() => path);
  return await real(one) === await real(other);
}

/**
 * The settings of `load.trace` and `data.trace` together. Null if they name two files or disagree.
 */
function merged(times: TraceFile, lengths: TraceFile): TraceFile | null {
  const keys = ["file", "format", "time_unit", "block_size"] as const;
  const agree = keys.every((key) => (times[key] ?? lengths[key]) === (lengths[key] ?? times[key]));
  return agree ? { ...times, ...lengths } : null;
}

/** The arrivals of `load.trace`, and the prompts of `data.trace`. */
async function readBoth(
  plan: Plan,
  options: TraceOptions,
): Promise<{ timing?: ReadTrace; rows?: ReadTrace; isShared: boolean }> {
  const { load, data } = plan;
  const ignoresOutputs = !generates(plan.api);
  const read = (source: TraceFile, use: TraceUse): Promise<ReadTrace> =>
    readTrace(source, { ...use, ignoresOutputs }, options);
  const lengths = promptTraceOf(data);
  const both = load.trace && lengths && merged(load.trace, lengths);
  const isShared = load.trace !== undefined && readsDataset(plan) &&
    await isSameFile(load.trace.file, data.path);
  const timing = load.trace && await read(both ?? load.trace, {
    times: true,
    prompts: both ? "rows" : isShared ? "dataset" : "none",
    takesPartialRows: leavesInputsOpen(plan),
  });
  if (timing?.givesPrompts) return { timing, rows: timing, isShared: timing.reading.with_text > 0 };
  const rows = lengths && await read(lengths, { times: false, prompts: "rows" });
  return { timing, rows, isShared };
}

/** Only the file can tell these, so they are not among the plan's scopes. */
function* unusedParts(
  { data }: Plan,
  { reading }: ReadTrace,
  isTimed: boolean,
): Generator<Warning> {
  const { with_text, requests, block_size } = reading;
  const source = with_text > 0
    ? "come from the trace's own text"
    : block_size && !data.cache_bust &&
      "are built from the trace's block ids, unless data.cache_bust is set";
  if (source && data.type === "synthetic" && data.corpus_file_path) {
    yield {
      code: "key_ignored",
      message: `data.corpus_file_path has no effect: prompts ${source}.`,
    };
  }
  if (with_text > 0 && with_text < requests && !isTimed) {
    const message = `Only the rows of ${reading.file} that hold text are sent: ${with_text} of ` +
      `${requests}. To send the others too, replay it with load.type trace_replay.`;
    yield { code: "trace_rows_skipped", message };
  }
}

/** Under `data.trace` a row's own lengths stand, as they do in a trace without text. */
function withTraceAsDataset(plan: Plan, { reading, lacksOutputs }: ReadTrace): Plan {
  const { input_distribution: _, output_distribution, corpus_file_path: __, ...data } = plan.data;
  const outputs = (lacksOutputs || !data.trace) && output_distribution && { output_distribution };
  const trace = data.trace ?? plan.load.trace;
  const revised: Plan = {
    ...plan,
    data: { ...data, ...outputs, trace, type: "file", path: reading.file },
  };
  const [conflict] = conflictsIn(revised);
  if (conflict === undefined) return revised;
  throw fileError(
    reading.file,
    null,
    `holds its own prompts, so it is read with data.type file, and ${conflict.path.join(".")} ` +
      `${conflict.message}. To take only its times, give it as load.trace alone and set ` +
      "data.input_distribution.",
  );
}

/** The plan as it is to be run, now that the rows that give its prompts are known. */
function settled(plan: Plan, rows: ReadTrace | undefined): Plan {
  if (rows && rows.reading.with_text > 0) return withTraceAsDataset(plan, rows);
  if (!leavesInputsOpen(plan)) return plan;
  const inputs = rows
    ? { trace: plan.load.trace }
    : { input_distribution: fixedAt(RANDOM_INPUT_TOKENS) };
  return { ...plan, data: { ...plan.data, ...inputs } };
}

/** A file whose rows hold their prompts is read again as the dataset. */
async function checkAsDataset(plan: Plan, file: string, isTimed: boolean): Promise<void> {
  if (await isPipe(file)) {
    const problem = "is a pipe, and a trace that holds its prompts is read twice.";
    throw fileError(file, null, `${problem} Save it as a file, which may be gzipped.`);
  }
  if (isTimed && packingOf(plan) !== undefined) {
    const problem = "has one request on each row, to be sent at that row's time.";
    throw fileError(file, null, `${problem} Remove data.batch_size, which would regroup them.`);
  }
}

/** Null if the plan uses no trace. `log` is the arrivals of a log of requests that times itself. */
export async function readPlanTrace(
  plan: Plan,
  options: TraceOptions,
  log?: ReadTrace,
): Promise<PlanTrace | null> {
  const { timing, rows, isShared } = log
    ? { timing: log, rows: undefined, isShared: true }
    : await readBoth(plan, options);
  const reads = [...new Set([timing, rows])].filter((read) => read !== undefined);
  if (reads.length === 0) return null;
  if (timing && timing.reading.seconds! / plan.load.trace!.speed > LIMITS.seconds) {
    throw new InputError(
      "At this load.trace.speed, replaying the trace would take over a year: raise the speed.",
    );
  }
  const hasText = rows !== undefined && rows.reading.with_text > 0;
  if (!log && (hasText || isShared)) {
    await checkAsDataset(plan, (hasText ? rows : timing!).reading.file, isShared);
  }
  const none = new Uint32Array(0);
  const lengths = rows?.trace ?? { ...timing!.trace, inputTokens: none, outputTokens: none };
  return {
    plan: settled(plan, rows),
    trace: { ...lengths, at: timing?.trace.at ?? new Float64Array(0) },
    places: timing?.places ?? null,
    isDataset: isShared,
    view: hasText || isShared ? datasetView(hasText) : undefined,
    lacksOutputs: rows?.lacksOutputs ?? false,
    readings: reads.map(({ reading }) => reading),
    warnings: [
      ...reads.flatMap(({ warnings }) => warnings),
      ...rows ? unusedParts(plan, rows, rows === timing) : [],
    ],
  };
}
