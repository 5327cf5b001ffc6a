import { sumOf } from "../../../shared/collections.ts";
import type { ServerInfo } from "../../../shared/protocol/server_info.ts";
import { fitLengths } from "../../prompts/lengths.ts";
import type { Part } from "../../prompts/parts.ts";
import type { WorkloadContext } from "../../prompts/workload.ts";

/** Generated text, named rather than stored. */
export interface Passage {
  readonly salt: number;
  readonly id: number;
  readonly tokens: number;
}

/** One request of a workload that has a system prompt. */
export interface Question {
  readonly system: readonly Passage[];
  readonly question: Passage;
  readonly outputTokens: number;
}

export interface Layout {
  /** Everything before the first user text. */
  readonly head: readonly Part[];
  /** The tokens of system text in it. */
  readonly systemTokens: number;
  readonly question: Passage;
  /** A question has no space before it. */
  readonly questionOpens: boolean;
  /** The whole prompt, without any history. */
  readonly inputTokens: number;
  readonly outputTokens: number;
  readonly truncated: boolean;
}

/**
 * Fits a system prompt and a question to the context. Where they are too long, the question keeps
 * up to half of the room, so that prompts still differ.
 */
export function layOut(
  workloadContext: WorkloadContext,
  server: ServerInfo,
  asked: Question,
  reserved = 0,
): Layout {
  const { pool, envelope, framing } = workloadContext;
  const wantedSystem = sumOf(asked.system, (passage) => passage.tokens);
  const wantedQuestion = Math.max(asked.question.tokens, wantedSystem > 0 ? 0 : 1);
  const frame = reserved + framing.single + (wantedSystem > 0 ? framing.system : 0);
  const wanted = frame + wantedSystem + wantedQuestion;
  const fitted = fitLengths(server, wanted, Math.max(asked.outputTokens, 1), frame + 1);
  const room = fitted.input - frame;
  const questionTokens = Math.min(wantedQuestion, Math.max(room - wantedSystem, room >> 1));
  const head = [wantedSystem > 0 ? envelope.openSystem : envelope.openUser];
  let written = 0;
  for (const { salt, id, tokens } of asked.system) {
    const count = Math.min(tokens, room - questionTokens - written);
    head.push(pool.run(salt, id, count, written === 0));
    written += count;
  }
  if (wantedSystem > 0) head.push(envelope.systemToUser);
  return {
    head,
    systemTokens: written,
    question: { ...asked.question, tokens: questionTokens },
    questionOpens: envelope.chat || written === 0,
    inputTokens: fitted.input,
    outputTokens: fitted.output,
    truncated: fitted.input < wanted,
  };
}
