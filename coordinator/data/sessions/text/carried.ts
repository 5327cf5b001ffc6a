// What the plan's API can carry of a recorded call.
import {
  type ChatMessage,
  mediaOf,
  type RequestOptions,
} from "../../../../shared/content/request.ts";
import type { Plan } from "../../../../shared/plan/schema.ts";
import { API_TRAITS, takesMessages } from "../../../../shared/plan/values/apis.ts";
import { type LeaveOut, REMEDY } from "../../datasets/row_notes.ts";
import { checkCarried, obstacleTo, withoutReplacedSystem } from "../../datasets/row_options.ts";
import { BadRecord } from "../../records/source_record.ts";

export function carriedMessages(
  messages: ChatMessage[],
  plan: Plan,
  leaveOut: LeaveOut,
): ChatMessage[] {
  const { type } = plan.api;
  const foreign = mediaOf(messages).find(({ kind }) => !API_TRAITS[type].media.includes(kind));
  if (foreign) {
    throw new BadRecord(`api.type ${type} cannot send its ${foreign.kind}; ${REMEDY.chat}`);
  }
  checkCarried(messages, type, leaveOut);
  if (!takesMessages(plan.api)) leaveOut("the messages' roles and tool calls", REMEDY.chat);
  return withoutReplacedSystem(messages, plan, leaveOut);
}

export function carriedOptions(
  options: RequestOptions = {},
  plan: Plan,
  leaveOut: LeaveOut,
): RequestOptions | undefined {
  const kept = Object.entries(options).filter(([name]) => {
    const remedy = obstacleTo(name as keyof RequestOptions, plan);
    if (remedy) leaveOut(name, remedy);
    return !remedy;
  });
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}
