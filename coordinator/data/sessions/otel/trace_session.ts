// Turns the spans of one trace into a session.
import { entryOf, isMap } from "../../../../shared/collections.ts";
import { Unreadable } from "../../../../shared/content/forms/unreadable.ts";
import {
  type ChatMessage,
  embeddedJson,
  type Fields,
  replyText,
  type RequestOptions,
} from "../../../../shared/content/request.ts";
import { modelFor } from "../../../../shared/plan/agent_traces/common_keys.ts";
import type { OtelKeys } from "../../../../shared/plan/agent_traces/otel_section.ts";
import type { Plan } from "../../../../shared/plan/schema.ts";
import type { LeaveOut } from "../../datasets/row_notes.ts";
import { obstacleTo } from "../../datasets/row_options.ts";
import { BadRecord, isBlank, shown } from "../../records/source_record.ts";
import { carriedMessages, carriedOptions } from "../text/carried.ts";
import type { InstantReader } from "../text/instants.ts";
import type { History, SessionBuilder } from "../text/session_builder.ts";
import { CallGraph } from "./call_graph.ts";
import {
  attributesOf,
  type CallSpan,
  callSpanOf,
  hasMessages,
  isChat,
  recordedCallOf,
} from "./recorded_call.ts";
import { ReplyIndex } from "./reply_index.ts";

interface TraceTerms {
  readonly plan: Plan;
  readonly keys: OtelKeys;
  readonly instants: InstantReader;
  readonly leaveOut: LeaveOut;
}

function inSpan<Result>(name: string, read: () => Result): Result {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof BadRecord || error instanceof Unreadable)) throw error;
    throw new BadRecord(`span ${name}: ${error.message}`);
  }
}

/** Some instrumentations record a call twice. */
function withoutDoubles(calls: readonly CallSpan[], leaveOut: LeaveOut): CallSpan[] {
  const byTimes = Map.groupBy(calls, ({ startMs, endMs }) => `${startMs} ${endMs}`);
  return [...byTimes.values()].flatMap((alike) => {
    if (alike.length === 1) return alike;
    const distinct = Map.groupBy(alike, ({ attributes }) => JSON.stringify(attributes));
    if (distinct.size < alike.length) {
      leaveOut("a span with the times and attributes of another", "it is taken for the same call");
    }
    return [...distinct.values()].map(([first]) => first!);
  });
}

/** The calls among a trace's spans, in the order of their starts. */
export function callsAmong(spans: unknown, { keys, instants, leaveOut }: TraceTerms): CallSpan[] {
  const list = embeddedJson(spans);
  if (!Array.isArray(list)) {
    throw new BadRecord("it has no list of spans, and no resourceSpans as OTLP has");
  }
  const calls = list.map(embeddedJson).flatMap((span, at) => {
    if (!isMap(span)) throw new BadRecord(`span ${at + 1} is ${shown(span)}, not an object`);
    const name = isBlank(span.span_id) ? String(at + 1) : shown(span.span_id);
    return inSpan(name, () => {
      const attributes = attributesOf(span);
      if (!isChat(span, attributes)) return [];
      if (!hasMessages(attributes)) {
        leaveOut("a call without gen_ai.input.messages", "record the content of messages");
        return [];
      }
      const call = callSpanOf(span, name, attributes, instants);
      return call.failed && !keys.include_errors ? [] : [call];
    });
  });
  return withoutDoubles(calls, leaveOut).sort((a, b) => a.startMs - b.startMs);
}

/** The `tool_choice` that brings about a call like the recorded one; undefined if none can. */
function forcedChoice(reply: ChatMessage | undefined, { tools }: RequestOptions = {}): unknown {
  if (!reply?.tool_calls || !tools) return undefined;
  const { name } = reply.tool_calls[0]!.function;
  const isDefined = tools.some((tool) => Object(tool.function).name === name);
  // A choice names only one function.
  return isDefined && reply.tool_calls.length === 1
    ? { type: "function", function: { name } }
    : "required";
}

/** Adds the calls, with the links that their messages and times show. */
export function addCalls(
  builder: SessionBuilder,
  spans: readonly CallSpan[],
  line: number,
  { plan, keys, leaveOut }: TraceTerms,
): void {
  const graph = new CallGraph(spans);
  const replies = new ReplyIndex();
  /** The calls whose replies the last message of a history holds. */
  const sources = new Map<History, number[]>();
  const isLive = !keys.disable_output_substitution;
  const mayForce = isLive && obstacleTo("tool_choice", plan) === null;

  function extended(history: History, message: ChatMessage): History {
    if (message.role !== "assistant") return builder.extend(history, message);
    const clues = [history, history.entry];
    const linkOf = (): ReturnType<ReplyIndex["linkOf"]> => replies.linkOf(message, clues);
    const longer = builder.extend(history, message, isLive ? linkOf : undefined);
    entryOf(sources, longer, () => {
      const link = longer.reply ?? linkOf();
      const calls = link ? [link.call] : replies.quotedIn(message, clues);
      if (isLive && !link && calls.length > 0) {
        leaveOut("a live reply within a longer message", "the message keeps its recorded text");
      }
      return calls;
    });
    return longer;
  }

  function add(span: CallSpan): void {
    const recorded = recordedCallOf(span, leaveOut);
    const { reply, outputTokens } = recorded;
    const reads = new Set<number>();
    let prompt = builder.empty;
    for (const message of carriedMessages(recorded.messages, plan, leaveOut)) {
      prompt = extended(prompt, message);
      for (const call of sources.get(prompt) ?? []) reads.add(call);
    }
    if (prompt.length === 0) throw new BadRecord("it has no message that can be sent");
    const model = modelFor(keys, recorded.model);
    if (model === undefined && recorded.model && recorded.model !== plan.server.model_name) {
      leaveOut("the recorded model", "the plan's is asked, unless model_mapping names another");
    }
    const { parents, gapMs } = graph.next(reads);
    const options = carriedOptions(recorded.options, plan, leaveOut);
    const answer = reply && !outputTokens && replyText(reply);
    const fields: Fields | undefined = model === undefined ? undefined : { model };
    const call = builder.add({
      line,
      prompt,
      parents,
      follows: [...reads],
      pauseMs: Math.min(Math.round(gapMs * 1000) / 1000, keys.max_wait_ms),
      options,
      fields,
      forces: mayForce ? forcedChoice(reply, options) : undefined,
      ...answer ? { answer } : { outputTokens: outputTokens ?? keys.default_max_tokens },
    });
    if (reply) replies.add(call, reply, [prompt, prompt.entry]);
  }

  for (const span of spans) inSpan(span.id, () => add(span));
}
