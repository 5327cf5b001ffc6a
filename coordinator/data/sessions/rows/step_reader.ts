// Reads one step of a script as messages, and adds the calls that it stands for.
import { isMap } from "../../../../shared/collections.ts";
import {
  type ChatMessage,
  embeddedJson,
  type Fields,
  messagesOf,
  replyText,
} from "../../../../shared/content/request.ts";
import { readOptions } from "../../../../shared/content/forms/read_options.ts";
import type { Plan } from "../../../../shared/plan/schema.ts";
import { takesMessages } from "../../../../shared/plan/values/apis.ts";
import { LIMITS } from "../../../../shared/plan/values/fields.ts";
import { RowMapper } from "../../datasets/row_mapper.ts";
import { type LeaveOut, REMEDY } from "../../datasets/row_notes.ts";
import { BadRecord, isBlank, looseName, shown, wholeNumber } from "../../records/source_record.ts";
import { carriedMessages, carriedOptions } from "../text/carried.ts";
import { type History, type SessionBuilder, wholeReply } from "../text/session_builder.ts";
import type { Step } from "./script.ts";

const OPTION_FIELDS = ["tools", "tool_choice", "parallel_tool_calls", "response_format"];
const LIMIT_FIELD = /^max_(completion_|output_)?tokens$/;
/** Fields that `extra` may not set: they would change the measurement, or where a gateway sends. */
const WITHHELD_FIELD =
  /^(messages|prompt|input|system|stream|stream_options|n|api_key|api_base|base_url|(extra_)?headers)$/;

/** Where a conversation stands. */
export interface Position {
  /** Up to and including the latest reply. */
  readonly history: History;
  /** The first message of that history. */
  readonly opening: ChatMessage | undefined;
  /** The call whose reply that is. */
  readonly replied: number | undefined;
  /** What the next call waits for. */
  readonly after: readonly number[];
}

export class StepReader {
  readonly mapper: RowMapper;

  constructor(private readonly plan: Plan, dataset: string) {
    const { prompt, ...others } = plan.data.columns ?? {};
    const columns = looseName(prompt ?? "turns") === "turns" ? others : { ...others, prompt };
    // A completion is made of the messages only when it is sent.
    const api = takesMessages(plan.api) ? plan.api : { ...plan.api, type: "chat" as const };
    this.mapper = new RowMapper({ ...plan, api, data: { ...plan.data, columns } }, dataset);
  }

  add(
    builder: SessionBuilder,
    { record, holds, line, extra }: Step,
    from: Position,
    pauseMs: number,
    leaveOut: LeaveOut,
  ): Position {
    const { plan } = this;
    const { fields, limit, given } = this.#extras(extra, leaveOut);
    const { model } = record!;
    const isOwnModel = holds !== "conversation" && holds !== "either" && typeof model === "string";
    if (isOwnModel && plan.server.model_name === undefined) fields.model ??= model;
    const row = this.mapper.row(record, line);
    if (row.tokenIds) throw new BadRecord("a turn of a session cannot be token ids");
    const outputTokens = limit ?? row.outputTokens;
    if ((outputTokens ?? 0) > LIMITS.tokens) throw new BadRecord("its output length is too large");
    const common = {
      line,
      options: carriedOptions({ ...row.options, ...readOptions(given) }, plan, leaveOut),
      fields: Object.keys(fields).length > 0 ? fields : undefined,
    };
    let messages = carriedMessages([...messagesOf(row.prompt)], plan, leaveOut);
    const repeatsSystem = messages[0]!.role === "system" &&
      messages[0]!.content === from.opening?.content && from.opening.role === "system";
    const isWhole = holds === "prompt" || holds === "either" && (
          messages.some(({ role }) => role === "assistant") ||
          (messages[0]!.role === "system" && !repeatsSystem)
        );
    if (!isWhole && repeatsSystem) messages = messages.slice(1);
    let [prompt, after, last] = [isWhole ? builder.empty : from.history, from.after, from.replied];
    const opening = prompt.length === 0 ? messages[0] : from.opening;
    const call = (length: { answer?: string; outputTokens?: number }): void => {
      const follows = last === undefined ? [] : [last];
      last = builder.add({ ...common, ...length, prompt, parents: after, pauseMs, follows });
      [after, pauseMs] = [[last], 0];
    };
    for (const [at, message] of messages.entries()) {
      const isReply = message.role === "assistant";
      const awaited = ["user", "tool"].includes(messages[at - 1]?.role ?? "");
      if (holds === "conversation" && isReply && awaited) call({ answer: replyText(message) });
      const asked = isReply && holds !== "prompt" ? prompt.latestCall : undefined;
      prompt = builder.extend(
        prompt,
        message,
        () => asked === undefined ? undefined : wholeReply(asked, message),
      );
    }
    call(outputTokens ? { outputTokens } : { answer: row.answer });
    return { history: builder.answered(last!), opening, replied: last, after };
  }

  /** AIPerf merges a turn's `extra` into its body. */
  #extras(extra: unknown, leaveOut: LeaveOut): { fields: Fields; given: Fields; limit?: number } {
    const result: { fields: Fields; given: Fields; limit?: number } = { fields: {}, given: {} };
    const all = isBlank(extra) ? {} : embeddedJson(extra);
    if (!isMap(all)) throw new BadRecord(`its extra is ${shown(extra)}, not an object`);
    const { extra_body, omit_fields, model_name } = this.plan.server;
    for (const [name, value] of Object.entries(all)) {
      const part = `the field ${shown(name)} of extra`;
      if (OPTION_FIELDS.includes(name)) result.given[name] = value;
      else if (LIMIT_FIELD.test(name)) result.limit = wholeNumber(value, name) || undefined;
      else if (WITHHELD_FIELD.test(name)) leaveOut(part, REMEDY.asRecorded);
      else if (
        name in extra_body || omit_fields.includes(name) || (name === "model" && model_name)
      ) {
        leaveOut(part, "the plan's server section has the last word on it");
      } else result.fields[name] = value;
    }
    return result;
  }
}
