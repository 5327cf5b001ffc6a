import { sumOf } from "../../../shared/collections.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import type { ServerInfo } from "../../../shared/protocol/server_info.ts";
import { promptRoom } from "../../api/dialects.ts";
import { escaped, JoinedPrompt, literal, type Part } from "../../prompts/parts.ts";
import type { Prompt, Turn, TurnReply } from "../../prompts/prompt_source.ts";
import { saltOf, STREAM } from "../../prompts/word_pool.ts";
import type { Workload, WorkloadContext } from "../../prompts/workload.ts";
import { carriedReply } from "./carried_reply.ts";
import { templateOpening } from "./common_prefix.ts";
import { type Layout, layOut, type Passage, type Question } from "./turn_layout.ts";

/** What is said in each conversation. A `generation` is one conversation in the slot `id`. */
export interface Script {
  readonly conversations: number;
  /** The most tokens of its system prompt that an earlier conversation has sent. */
  sharedTokens(id: number, generation: number): number;
  turns(id: number, generation: number): number;
  question(id: number, generation: number, turn: number): Question;
  pauseMs(id: number, generation: number, turn: number): number;
}

interface HistoryEntry {
  readonly question: Passage;
  /** Everything from the end of the question to the start of the next. */
  readonly reply: readonly Part[];
  /** Question, reply and framing: as expected, and at the most. */
  tokens: number;
  bound: number;
  /** The server's `usage` has shown what it costs. */
  confirmed: boolean;
}

interface Conversation {
  readonly id: number;
  readonly generation: number;
  readonly history: HistoryEntry[];
  turn: number;
  /** The length of its latest prompt that got a reply, with which the next one opens. */
  answeredTokens?: number;
}

/** Tokens that can appear where two texts meet. */
const SEAM_TOKENS = 2;
const SPACE = literal(" ");
const RETOKENIZING_MARGIN = 1.25;
/** With no context limit known, history is still not left to grow without end. */
const LONGEST_HISTORY_TOKENS = 1_000_000;

/** The server as conversations see it: `conversation_replay` can set a lower limit. */
export function conversationServer({ data }: Plan, server: ServerInfo): ServerInfo {
  const own = data.type === "conversation_replay" && data.conversation_replay?.max_model_len;
  return own ? { ...server, contextLimit: Math.min(own, server.contextLimit ?? own) } : server;
}

/**
 * A reply read back can take more tokens than were generated, above all where bytes that were no
 * character became U+FFFD. It never takes more than its bytes.
 */
function replyBound(text: string, outputTokens: number, bytes: number): number {
  const replaced = text.match(/[\ufffd\p{Cs}]/gu)?.length ?? 0;
  const likely = Math.ceil(outputTokens * RETOKENIZING_MARGIN) + 3 * replaced + 4;
  return outputTokens > 0 ? Math.min(bytes, likely) : bytes;
}

function totalOf(history: readonly HistoryEntry[], key: "tokens" | "bound"): number {
  return sumOf(history, (exchange) => exchange[key]);
}

/** Replaces the guess at the latest exchange with what the server counted for the whole history. */
function confirm(history: readonly HistoryEntry[], historyTokens: number): void {
  const latest = history.at(-1);
  if (!latest || history.some((exchange) => !exchange.confirmed && exchange !== latest)) return;
  const tokens = historyTokens - totalOf(history, "tokens") + latest.tokens;
  if (tokens <= 0) return;
  Object.assign(latest, { tokens, bound: tokens + SEAM_TOKENS, confirmed: true });
}

/** This agent's conversations, each with at most one request under way. */
export class Conversations implements Workload {
  readonly #workloadContext: WorkloadContext;
  /** Opens each session id, so that a router tells the conversations of two workloads apart. */
  readonly #kind: string;
  readonly #script: Script;
  readonly #server: ServerInfo;
  readonly #owned = new Map<number, Conversation>();
  /** A queue in two stacks: the conversation that has rested longest goes next. */
  #next: Conversation[] = [];
  #rested: Conversation[] = [];

  constructor(workloadContext: WorkloadContext, script: Script) {
    this.#workloadContext = workloadContext;
    const { workload } = workloadContext;
    this.#kind = workload === undefined ? "conversation" : `${workload}-conversation`;
    this.#script = script;
    this.#server = conversationServer(workloadContext.plan, workloadContext.server);
  }

  adopt(ids: readonly number[], fresh: boolean): void {
    // How far a lost agent had got is unknown, so its successor jumps far ahead.
    const generation = fresh ? 2 ** 32 + Math.floor(Math.random() * 2 ** 48) : 0;
    for (const id of ids) {
      if (!this.#owned.has(id)) this.#open(id, generation);
    }
  }

  drop(ids: readonly number[]): void {
    for (const id of ids) this.#owned.delete(id);
    this.#next = this.#next.filter(({ id }) => this.#owned.has(id));
    this.#rested = this.#rested.filter(({ id }) => this.#owned.has(id));
  }

  take(stage: number, index: number): Prompt | null {
    if (this.#next.length === 0) [this.#next, this.#rested] = [this.#rested.reverse(), this.#next];
    const conversation = this.#next.pop();
    if (!conversation) return null;
    return this.#prompt(conversation, this.#workloadContext.pool.idOf(stage, index));
  }

  preview(index: number): Prompt {
    const id = index % this.#script.conversations;
    return this.#prompt({ id, generation: 0, history: [], turn: 0 }, index);
  }

  #open(id: number, generation: number): void {
    const conversation = { id, generation, history: [], turn: 0 };
    this.#owned.set(id, conversation);
    this.#rested.push(conversation);
  }

  #prompt(conversation: Conversation, requestId: number): Prompt {
    const { id, generation, turn, history } = conversation;
    const { plan, pool, envelope, exact } = this.#workloadContext;
    const asked = this.#script.question(id, generation, turn);
    // Under `cache_bust`, the first texts are this request's own, at the lengths they had.
    const renew = (passage: Passage, place: number): Passage =>
      plan.data.cache_bust
        ? { ...passage, salt: saltOf(plan.load.base_seed, STREAM.request, place), id: requestId }
        : passage;
    const system = plan.data.type === "shared_prefix"
      ? asked.system
      : asked.system.map((passage, at) => renew(passage, at + 1));
    const layout = layOut(this.#workloadContext, this.#server, { ...asked, system });
    const trimmed = this.#trim(history, layout);
    const exchanges = [...history, { question: layout.question, reply: [envelope.close] }];
    const talk = exchanges.flatMap(({ question, reply }, at) => {
      const { salt, id, tokens } = at === 0 ? renew(question, 0) : question;
      return [pool.run(salt, id, tokens, layout.questionOpens), ...reply];
    });
    const inputTokens = layout.inputTokens + totalOf(history, "tokens");
    if (trimmed) conversation.answeredTokens = undefined;
    return new JoinedPrompt([...layout.head, ...talk], {
      inputTokens,
      outputTokens: layout.outputTokens,
      exact: exact && history.length === 0,
      truncated: layout.truncated || trimmed,
      session: `${this.#kind}-${id}-${generation}`,
      turn: this.#turn(conversation, layout, inputTokens),
      turnNumber: turn + 1,
      idealCachedTokens: this.#idealCached(conversation, layout),
    });
  }

  #idealCached({ id, generation, turn, answeredTokens }: Conversation, layout: Layout): number {
    const { plan: { data }, framing } = this.#workloadContext;
    if (answeredTokens !== undefined && !data.cache_bust) return answeredTokens;
    const opening = templateOpening(framing);
    if (data.cache_bust && data.type !== "shared_prefix") return opening;
    const shared = turn > 0 ? Infinity : this.#script.sharedTokens(id, generation);
    return opening + Math.min(shared, layout.systemTokens);
  }

  /** Drops the oldest exchanges until the rest are sure to fit. */
  #trim(history: HistoryEntry[], layout: Layout): boolean {
    const free = promptRoom(this.#server, layout.outputTokens) - layout.inputTokens;
    let excess = totalOf(history, "bound") - Math.min(free, LONGEST_HISTORY_TOKENS);
    let dropped = 0;
    while (excess > 0 && dropped < history.length) excess -= history[dropped++]!.bound;
    history.splice(0, dropped);
    return dropped > 0;
  }

  #turn(conversation: Conversation, layout: Layout, inputTokens: number): Turn {
    const { id, generation, turn, history } = conversation;
    const last = turn + 1 >= this.#script.turns(id, generation);
    return {
      conversation: id,
      generation,
      pauseMs: last ? 0 : this.#script.pauseMs(id, generation, turn),
      finish: (reply) => {
        if (this.#owned.get(id) !== conversation) return;
        if (last) return this.#open(id, generation + 1);
        if (reply !== null) {
          if (reply.promptTokens) confirm(history, reply.promptTokens - layout.inputTokens);
          history.push(this.#exchange(layout, reply));
          conversation.answeredTokens = reply.promptTokens || inputTokens;
        }
        conversation.turn++;
        this.#rested.push(conversation);
      },
    };
  }

  #exchange({ question, questionOpens, outputTokens }: Layout, reply: TurnReply): HistoryEntry {
    const { envelope, framing, pool } = this.#workloadContext;
    const { text, words } = carriedReply(reply, outputTokens, envelope.chat);
    const textTokens = text === "" ? 0 : reply.outputTokens - words;
    const spoken = literal(escaped(text));
    const salt = saltOf(question.salt, STREAM.reply);
    const filler = pool.run(salt, question.id, words, envelope.chat && text === "");
    // A question that opens a completion has no space before it, so the reply must end in one.
    const toUser = questionOpens && !envelope.chat ? SPACE : envelope.assistantToUser;
    const known = question.tokens + framing.exchange + words;
    return {
      question,
      reply: [envelope.toAssistant, spoken, filler, toUser],
      tokens: known + textTokens,
      bound: known + replyBound(text, textTokens, spoken.maxBytes) + SEAM_TOKENS,
      confirmed: false,
    };
  }
}
