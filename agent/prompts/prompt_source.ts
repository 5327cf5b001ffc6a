import type { Asset, MediaFacts } from "../../shared/content/media.ts";
import type { Row } from "../../shared/content/rows.ts";
import type { Trace } from "../../shared/content/trace.ts";
import type { Tokenizer } from "../../shared/content/tokenizer.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import type { PromptSample, RowOutcome, ToolUse } from "../../shared/protocol/preparation.ts";
import type { ServerInfo } from "../../shared/protocol/server_info.ts";
import type { PromptBody, ServerCounter } from "../api/target.ts";

/** What building prompts depends on. */
export interface PromptContext {
  readonly plan: Plan;
  /** Its name in a mix. */
  readonly workload?: string | undefined;
  /** Its `contextLimit` is final: the smallest of the plan's, every server's and the tokenizer's. */
  readonly server: ServerInfo;
  readonly counter: ServerCounter;
  readonly tokenizer: Tokenizer | null;
  readonly corpus: string | null;
  readonly trace: Trace | null;
  readonly media?: readonly Asset[];
  /** For calibration: the dataset's first rows have tools. */
  readonly toolUse?: ToolUse | undefined;
  readonly signal: AbortSignal;
}

/** What a conversation needs of a successful reply. */
export interface TurnReply {
  /** The answer, and the reasoning and tool calls. */
  readonly text: string;
  readonly otherText: string;
  /** As in `Reply`. */
  readonly callEvents?: readonly string[] | undefined;
  /** Events that held any of that text; 0 unless streamed. */
  readonly chunks: number;
  readonly outputTokens: number;
  /** From the server's `usage`, with which history is trimmed more closely. */
  readonly promptTokens: number | null;
}

export interface Turn {
  /** The conversation's number, and how many have had that number before it. */
  readonly conversation: number;
  readonly generation: number;
  /** Milliseconds the conversation rests after this turn's reply, as for a tool call. */
  readonly pauseMs: number;
  /** Called once, after any pause, with null if the request failed. Frees the conversation. */
  finish(reply: TurnReply | null): void;
}

export interface Prompt extends PromptBody {
  /** What the server should report as `usage.prompt_tokens`. */
  readonly inputTokens: number;
  /** `inputTokens` was counted, or is what the plan asks for, so a difference is a finding. */
  readonly exact: boolean;
  /** Where its row starts in the dataset; null for generated text. */
  readonly line: number | null;
  readonly truncated: boolean;
  /** Its dataset row has been sent before. */
  readonly reused: boolean;
  /** It holds a recorded reply where a live one was meant to be. */
  readonly keepsRecorded?: boolean | undefined;
  /** Set when the prompt is a turn of a conversation. */
  readonly turn: Turn | null;
  /** From 1. Absent outside sessions and conversations. */
  readonly turnNumber?: number | undefined;
  /** The part of `inputTokens` that a cache which forgets nothing would hold. Absent where unknown. */
  readonly idealCachedTokens?: number | undefined;
  /** Their tokens are part of `inputTokens`. */
  readonly media?: readonly MediaFacts[] | undefined;
}

export interface RowOptions {
  /** Some agent saw a mismatch: align these rows, and all held rows not yet aligned. */
  readonly alignAll: boolean;
  /** Another agent holds these rows too, so each use counts as reuse. */
  readonly copies: boolean;
}

/** One agent's prompts for one run. */
export interface PromptSource {
  /**
   * The prompt for a request that is due. On the hot path: no tokenizing, no I/O. Null only while
   * every conversation of this agent is busy. In a trace replay, `index` is the trace's row.
   */
  take(stage: number, index: number): Prompt | null;
  /** The prompt of a trace's row that has only lengths, among rows that have text. */
  generate(stage: number, index: number): Prompt | null;
  /** How many more prompts it can give before it would begin to reuse rows; null for any number. */
  spare?(): number | null;
  /** Tells the most requests that any stage before this one sent, which a cache may still hold. */
  followEarlier?(stage: number, requests: number): void;
  /** Makes these conversations (numbered from 0) this agent's. `fresh` starts them with new text. */
  adoptConversations(ids: readonly number[], fresh: boolean): void;
  /** They end here, each after any turn that is under way. */
  dropConversations(ids: readonly number[]): void;
  /** Tokenizes, filters, cuts and aligns dataset rows, yielding to the event loop as it goes. */
  addRows(rows: readonly Row[], options: RowOptions): Promise<RowOutcome>;
  /** Gives up at most `count` rows that no request has used, for another agent to send. */
  returnRows(count: number): Promise<Row[]>;
  /** For a batch or a trace: prepares rows that are not held, giving each its prompt or why it has none. */
  prepareRows(rows: readonly Row[]): Promise<{ prompts: (Prompt | string)[]; outcome: RowOutcome }>;
  /** A few prompts of the first stage, for `coordinator check`. */
  samples(count: number): Promise<PromptSample[]>;
  /** Counts a reply for a server that sends no `usage`; null without a tokenizer. */
  countOutput(text: string): number | null;
}
