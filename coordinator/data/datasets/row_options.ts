// A row's tools and format, and what of a row the plan's API cannot carry.
import { readOptions } from "../../../shared/content/forms/read_options.ts";
import {
  argumentsOf,
  type ChatMessage,
  embeddedJson,
  type Fields,
  type RequestOptions,
} from "../../../shared/content/request.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { type ApiType, takesMessages } from "../../../shared/plan/values/apis.ts";
import { isMap } from "../../../shared/collections.ts";
import type { ToolUse } from "../../../shared/protocol/preparation.ts";
import { BadRecord, isBlank, looseName, shown } from "../records/source_record.ts";
import type { Columns } from "./columns.ts";
import { type LeaveOut, REMEDY } from "./row_notes.ts";

type Option = keyof RequestOptions;

/** The fields that may hold each option, in any API. */
const FIELDS: [Option, string[]][] = [
  ["tools", ["tools", "functions", "function"]],
  ["tool_choice", ["tool_choice", "function_call"]],
  ["parallel_tool_calls", ["parallel_tool_calls"]],
  ["response_format", ["response_format", "text", "output_config"]],
];
const SOURCES = FIELDS.flatMap(([option, fields]) =>
  fields.map((field) => ({ option, field, name: looseName(field) }))
);

const NEEDS_TOOLS: readonly Option[] = ["tool_choice", "parallel_tool_calls"];

/** JSON text counts even if it is broken, so that its row is refused and not sent without it. */
function holdsObjects(value: unknown): boolean {
  const first = Array.isArray(value) ? value[0] : value;
  return typeof first === "string" ? /^\s*(\[\s*"?)?\{\s*\\?["']/.test(first) : isMap(first);
}

/** A dataset may use these names for other things: a list of words, source code, a right answer. */
function holdsOption(field: string, value: unknown): boolean {
  if (field === "tool_choice" || field === "parallel_tool_calls") return true;
  if (field === "text" || field === "output_config") return isMap(Object(value).format);
  if (field !== "function_call") return holdsObjects(value);
  const choice = embeddedJson(value);
  return isMap(choice) ? isBlank(choice.arguments) : choice === "auto" || choice === "none";
}

/** Why the plan keeps a row's option from being sent, as a remedy; null if it does not. */
export function obstacleTo(
  option: Option,
  { api, server }: Pick<Plan, "api" | "server">,
): string | null {
  if (!takesMessages(api)) return REMEDY.chat;
  // In Messages, `parallel_tool_calls` is sent inside `tool_choice`.
  const sentAs = option === "parallel_tool_calls" && api.type === "anthropic_messages"
    ? "tool_choice"
    : option;
  const fields = FIELDS.flatMap(([name, fields]) =>
    name === option || name === sentAs ? fields : []
  );
  const given = fields.find((field) => field in server.extra_body);
  if (given) return `remove server.extra_body.${given}, which takes its place`;
  if (option === "response_format" && api.response_format) {
    return "remove api.response_format, which takes its place";
  }
  const omitted = fields.find((field) => server.omit_fields.includes(field));
  if (omitted) return `take ${omitted} out of server.omit_fields`;
  return NEEDS_TOOLS.includes(option) && !("tools" in server.extra_body)
    ? obstacleTo("tools", { api, server })
    : null;
}

/** The options that the row has and the plan lets through. `tools` is from a column that the plan names. */
export function optionsOf(
  columns: Columns,
  plan: Pick<Plan, "api" | "server">,
  tools: unknown,
): RequestOptions | undefined {
  let fields: Fields | undefined = tools === undefined ? undefined : { tools };
  for (const { option, field, name } of SOURCES) {
    const value = columns.peek(name) ?? "";
    if (value === "" || !holdsOption(field, value)) continue;
    const hasTools = !isBlank(fields?.tools);
    if (option === "tools" && hasTools) continue;
    // Servers refuse a choice among no tools.
    const lacksTools = NEEDS_TOOLS.includes(option) && !hasTools &&
      !("tools" in plan.server.extra_body);
    const remedy = obstacleTo(option, plan) ?? (lacksTools ? "give its row tools" : null);
    if (remedy) columns.leaveOutColumn(name, remedy);
    else {
      const key = option === "tools" ? option : field;
      (fields ??= {})[key] = columns.read(name, option.replaceAll("_", " "));
    }
  }
  const remedy = tools === undefined ? null : obstacleTo("tools", plan);
  if (remedy) {
    columns.leaveOut("the tools", remedy);
    delete fields!.tools;
  }
  return fields && readOptions(fields);
}

/** How the calls so far use tools, with one more call. It is `auto` once any leaves the model to choose. */
export function toolUseWith(
  soFar: ToolUse | undefined,
  { tools, tool_choice }: { tools?: unknown; tool_choice?: unknown } = {},
): ToolUse | undefined {
  if (!tools || soFar === "auto") return soFar;
  return (tool_choice ?? "auto") === "auto" ? "auto" : "chosen";
}

/** Messages has one field for a system prompt, so the plan's takes the place of the row's. */
export function withoutReplacedSystem(
  messages: ChatMessage[],
  { api, server }: Pick<Plan, "api" | "server">,
  leaveOut: LeaveOut,
): ChatMessage[] {
  if (api.type !== "anthropic_messages" || !("system" in server.extra_body)) return messages;
  const others = messages.filter(({ role }) => role !== "system");
  if (others.length < messages.length) {
    leaveOut("the system prompt", "remove server.extra_body.system, which takes its place");
  }
  return others;
}

/** Names what only another API has a place for, and refuses a row that would be sent wrongly. */
export function checkCarried(messages: ChatMessage[], api: ApiType, leaveOut: LeaveOut): void {
  const firstTurn = messages.findIndex(({ role }) => role !== "system");
  for (const [at, message] of messages.entries()) {
    const { role, name, reasoning_content, is_error, media, tool_calls = [] } = message;
    if (is_error && api !== "anthropic_messages") {
      leaveOut("a result's is_error", "set api.type to anthropic_messages");
    }
    if (api === "chat") continue;
    if (name && role !== "tool") leaveOut("a speaker's name", REMEDY.chat);
    if (reasoning_content) leaveOut("reasoning_content in a turn", REMEDY.chat);
    if (media && (role === "system" || role === "assistant")) {
      throw new BadRecord(`the ${role}'s turn has media, which only api.type chat can send`);
    }
    if (api !== "anthropic_messages") continue;
    if (role === "system" && at > firstTurn) {
      leaveOut("a later system turn in its place", REMEDY.chat);
    }
    if (media?.some(({ detail = "auto" }) => detail !== "auto")) {
      leaveOut("an image's detail", REMEDY.chat);
    }
    const broken = tool_calls.find((call) => argumentsOf(call) === null);
    if (broken) {
      throw new BadRecord(`the arguments of ${shown(broken.function.name)} are not a JSON object`);
    }
  }
}
