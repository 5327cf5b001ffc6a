import { InputError } from "../../shared/errors.ts";
import { readsDataset } from "../../shared/plan/traits.ts";
import { generates, takesMessages } from "../../shared/plan/values/apis.ts";
import type { ServerInfo } from "../../shared/protocol/server_info.ts";
import { counted } from "../../shared/text.ts";
import type { Warning } from "../../shared/warning.ts";
import { promptRoom } from "../api/dialects.ts";
import type { Framing } from "../prompts/calibration_data.ts";
import {
  describeLimit,
  fitLengths,
  largestOf,
  type Lengths,
  smallestOf,
} from "../prompts/lengths.ts";
import type { PromptContext } from "../prompts/prompt_source.ts";
import { describeInputLimit, inputTerms } from "./pooled/input_terms.ts";
import { conversationServer } from "./synthetic/conversations.ts";
import { lengthDistributions } from "./synthetic/random_prompts.ts";

/** With `inputLimit`, the lengths are those of one input among several, and it names their limit. */
type LengthContext = PromptContext & { readonly inputLimit?: string };

/** The longest request that a generated workload can ask for, before any history. */
function longestRequest({ plan }: PromptContext, framing: Framing): Lengths {
  const { type, shared_prefix: prefix, conversation_replay: talk } = plan.data;
  const frame = framing.single + framing.system;
  if (type === "shared_prefix" && prefix) {
    const input = frame + largestOf(prefix.system_prompt_len) + largestOf(prefix.question_len);
    return { input, output: largestOf(prefix.output_len) };
  }
  if (type === "conversation_replay" && talk) {
    const system = talk.shared_system_prompt_len + largestOf(talk.dynamic_system_prompt_len);
    const input = frame + system + largestOf(talk.input_tokens_per_turn);
    return { input, output: largestOf(talk.output_tokens_per_turn) };
  }
  const { input, output } = lengthDistributions(plan, framing.single);
  return { input: largestOf(input), output: largestOf(output) };
}

function* checkFit(
  { plan, inputLimit }: LengthContext,
  server: ServerInfo,
  { input, output }: Lengths,
  overhead: number,
  subject: string,
): Generator<Warning> {
  const fitted = fitLengths(server, input, output, Math.min(input, overhead + 1));
  if (fitted.input === input && fitted.output === output) return;
  const problem = inputLimit === undefined
    ? `${subject} (${input} prompt and ${output} output tokens) does not fit ${
      describeLimit(server)
    }`
    : `An input of ${input} tokens does not fit ${inputLimit}`;
  const sent = inputLimit === undefined ? `${fitted.input} and ${fitted.output}` : fitted.input;
  if (fitted.input > promptRoom(server, fitted.output)) {
    throw new InputError(`${problem}: no room is left for text. Raise the limit.`);
  }
  if (fitted.input < input && plan.data.truncation === "error") {
    throw new InputError(`${problem}. Lower the lengths, or set data.truncation to right.`);
  }
  const drop = plan.data.truncation === "drop"
    ? " Generated prompts are cut even under data.truncation drop, to keep the load as planned."
    : "";
  yield {
    code: "lengths_cut",
    message: `${problem}, and is sent with ${sent}. ` +
      `Others that do not fit are cut likewise.${drop}`,
  };
}

function raised(subject: string, overhead: number): Warning {
  return {
    code: "lengths_raised",
    message: `Special tokens and the template take ${counted(overhead, "token")}, ` +
      `so ${subject} will be sent with ${overhead + 1}.`,
  };
}

function* checkTrace(context: PromptContext, overhead: number): Generator<Warning> {
  const { inputTokens, outputTokens } = context.trace!;
  const short = inputTokens.reduce(
    (rows, tokens) => rows + Number(tokens > 0 && tokens <= overhead),
    0,
  );
  if (short > 0) yield raised(`${counted(short, "shorter row")} of the trace`, overhead);
  const { server } = context;
  const firstWhere = (side: keyof Lengths, wanted: Uint32Array): number =>
    inputTokens.findIndex((input, row) =>
      fitLengths(server, input, outputTokens[row]!)[side] < wanted[row]!
    );
  const cut = firstWhere("input", inputTokens);
  const row = cut >= 0 ? cut : firstWhere("output", outputTokens);
  if (row < 0) return;
  const lengths = { input: inputTokens[row]!, output: outputTokens[row]! };
  yield* checkFit(context, server, lengths, overhead, `Request ${row + 1} of the trace`);
}

function* checkShortest({ plan }: PromptContext, overhead: number): Generator<Warning> {
  const { input_distribution: input, type, use_chat_template } = plan.data;
  if (!input || type === "shared_prefix" || type === "conversation_replay") return;
  // A dataset's `min` only filters, and a lone BOS is no reason to refuse a `min` of 1.
  const strict = !readsDataset(plan) && (takesMessages(plan.api) || use_chat_template);
  const asked = strict ? Math.max(smallestOf(input), 1) : largestOf(input);
  if (asked <= overhead) {
    throw new InputError(
      `data.input_distribution asks for prompts of ${counted(asked, "token")}, but special ` +
        `tokens and the chat template alone take ${overhead}. Ask for at least ${overhead + 1}.`,
    );
  }
  if (!readsDataset(plan) && smallestOf(input) <= overhead) {
    yield raised("shorter prompts", overhead);
  }
}

/** Refuses lengths that cannot be sent, and warns of those that will be changed. */
export function checkLengths(context: LengthContext, framing: Framing, mediaTokens = 0): Warning[] {
  const { plan, trace } = context;
  if (!generates(plan.api)) {
    const terms = inputTerms(context, framing);
    const inputLimit = describeInputLimit(context, terms);
    return checkLengths({ ...terms.context, inputLimit }, terms.framing);
  }
  if (trace && trace.inputTokens.length > 0) return [...checkTrace(context, framing.single)];
  const warnings = [...checkShortest(context, framing.single)];
  if (readsDataset(plan)) return warnings;
  const longest = longestRequest(context, framing);
  const server = conversationServer(plan, context.server);
  const overhead = framing.single + framing.system + mediaTokens;
  const fullest = { ...longest, input: longest.input + mediaTokens };
  const subject = `The longest request${mediaTokens > 0 ? ", with its media" : ""}`;
  return [...warnings, ...checkFit(context, server, fullest, overhead, subject)];
}
