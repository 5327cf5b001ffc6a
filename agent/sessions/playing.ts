import type { Load } from "../../shared/plan/load_section.ts";
import { type DueCall, SessionGraph } from "../../shared/sessions/graph.ts";
import type { SessionRecord } from "../../shared/sessions/session_record.ts";
import type { Reply } from "../api/target.ts";
import { turnReplyOf } from "../load/rests.ts";
import { believedCachedTokens } from "../measure/usage.ts";
import type { Prompt } from "../prompts/prompt_source.ts";
import type { Playable } from "./held_sessions.ts";

/** A session from its start to its end. */
export class Playing {
  readonly graph: SessionGraph;
  inFlight = 0;
  /** How long its slot stays empty afterwards. */
  restMs = 0;
  /** When its latest reply ended. */
  lastEndAt: number;

  #inputTokens = 0;
  #outputTokens = 0;
  #cachedTokens: number | null = null;

  constructor(
    readonly index: number,
    readonly session: Playable,
    readonly adapter: string | null,
    readonly startedAt: number,
    thinkTime: Load["think_time"],
  ) {
    this.graph = new SessionGraph(session.calls, thinkTime);
    this.lastEndAt = startedAt;
  }

  succeed(call: number, prompt: Prompt, reply: Reply, outputTokens: number): DueCall[] {
    const said = turnReplyOf(prompt, reply, outputTokens);
    const cached = believedCachedTokens(said.promptTokens, reply);
    this.#inputTokens += said.promptTokens ?? prompt.inputTokens;
    this.#outputTokens += outputTokens;
    if (cached !== null) this.#cachedTokens = (this.#cachedTokens ?? 0) + cached;
    this.session.prompts.replied(call, said);
    return this.graph.succeed(call, reply.endedAt);
  }

  record(endedAt: number, runStartAt: number): SessionRecord {
    const { outcome, size: calls, succeeded, failed, skipped } = this.graph;
    return {
      index: this.index,
      id: this.session.id,
      startMs: this.startedAt - runStartAt,
      endMs: endedAt - runStartAt,
      outcome,
      calls,
      succeeded,
      failed,
      skipped,
      inputTokens: this.#inputTokens,
      outputTokens: this.#outputTokens,
      cachedTokens: this.#cachedTokens,
    };
  }
}
