import { entryOf, sumOf } from "../../../shared/collections.ts";
import {
  type BlockRun,
  type BlocksCommon,
  type BlocksInput,
  ID_SPACE,
} from "../../../shared/sessions/blocks_input.ts";
import type { Session } from "../../../shared/sessions/session.ts";
import { fitLengths, type Lengths } from "../../prompts/lengths.ts";
import { JoinedPrompt, type Part } from "../../prompts/parts.ts";
import type { Prompt } from "../../prompts/prompt_source.ts";
import type { OpenSession, SessionKey, SessionPrompts } from "../../prompts/session_prompts.ts";
import { saltOf, STREAM } from "../../prompts/word_pool.ts";
import type { WorkloadContext } from "../../prompts/workload.ts";
import { BlockText, type Spelling } from "./block_text.ts";

/**
 * The fewest tokens that the template may put before the text. Blocks are placed as if it put no
 * more, so that two prompts start to differ at the end of a block or just after it, and never
 * before.
 */
function leadingTokens({ envelope, framing, plan }: WorkloadContext): number {
  if (envelope.chat) return Math.max(0, framing.single - framing.exchange);
  return plan.data.use_chat_template ? 0 : framing.single;
}

function blocksOf({ kept, added }: BlocksInput): number {
  return kept + sumOf(added, ([, , count]) => count);
}

/** Where a prompt's text ended inside its last block, of which it has `blocks`. */
interface Ending {
  readonly blocks: number;
  readonly at: number;
}

/** One playing of a session of blocks. Positions count tokens as the server does. */
class BlockSession implements OpenSession {
  readonly #context: WorkloadContext;
  readonly #session: Session;
  readonly #common: BlocksCommon;
  readonly #key: SessionKey;
  readonly #start: number;
  readonly #ownSalt: number;
  /** By the call that added the block. */
  readonly #endings = new Map<number, Ending[]>();

  constructor(context: WorkloadContext, session: Session, key: SessionKey) {
    this.#context = context;
    this.#session = session;
    this.#common = session.common as BlocksCommon;
    this.#key = key;
    this.#start = leadingTokens(context);
    this.#ownSalt = saltOf(context.plan.load.base_seed, STREAM.session, key.stage, key.index);
    if (context.envelope.chat && context.framing.exchange < this.#common.blockTokens) {
      for (const call of session.calls.keys()) this.#noteEnding(call);
    }
  }

  prompt(call: number): Prompt {
    const input = this.#input(call);
    const fitted = this.#fitted(call);
    const { runs, endings } = this.#contextOf(call);
    return new JoinedPrompt(this.#parts(call, runs, endings, this.#textEnd(fitted)), {
      inputTokens: fitted.input,
      outputTokens: fitted.output,
      exact: this.#context.exact,
      truncated: fitted.input < input.inputTokens,
      session: this.#key.name,
      fields: input.model === undefined ? undefined : { model: input.model },
      turnNumber: this.#session.calls[call]!.turn,
      idealCachedTokens: Math.min(fitted.input, this.#idealTokens(call, runs, endings)),
    });
  }

  /** The next prompt's blocks are recorded, so a live reply has no place in it. */
  replied(): void {}

  #input(call: number): BlocksInput {
    return this.#session.calls[call]!.input as BlocksInput;
  }

  #fitted(call: number): Lengths {
    const { server, framing } = this.#context;
    const { inputTokens, outputTokens } = this.#input(call);
    const least = framing.single + 1;
    return fitLengths(server, Math.max(inputTokens, least), Math.max(outputTokens, 1), least);
  }

  #textEnd({ input }: Lengths): number {
    return input - this.#context.framing.single + this.#start;
  }

  /**
   * A chat template ends a prompt with the opening of a reply. If that falls inside a whole block,
   * the later calls that share the block get a one-word reply at that place, so that they begin
   * with this prompt as a real next turn would.
   */
  #noteEnding(call: number): void {
    const input = this.#input(call);
    const { blockTokens } = this.#common;
    const blocks = Math.floor(input.inputTokens / blockTokens);
    const fitted = this.#fitted(call);
    const at = this.#textEnd(fitted);
    const isWhole = fitted.input === input.inputTokens && blocks <= blocksOf(input);
    if (!isWhole || at >= blocks * blockTokens) return;
    let adder = call;
    while (this.#input(adder).kept >= blocks) adder = this.#input(adder).from!;
    entryOf(this.#endings, adder, () => []).push({ blocks, at });
  }

  /** All of a call's blocks, gathered from the calls that added them. */
  #contextOf(call: number): { runs: BlockRun[]; endings: number[] } {
    const additions: BlockRun[][] = [];
    const endings: number[] = [];
    let wanted = Infinity;
    for (let adder: number | undefined = call; adder !== undefined;) {
      const { from, kept, added }: BlocksInput = this.#input(adder);
      let left = wanted - kept;
      additions.push(added.flatMap(([space, first, count]): BlockRun[] => {
        const taken = Math.min(count, left);
        left -= taken;
        return taken > 0 ? [[space, first, taken]] : [];
      }));
      for (const { blocks, at } of this.#endings.get(adder) ?? []) {
        if (blocks <= wanted) endings.push(at);
      }
      [adder, wanted] = [from, kept];
    }
    return { runs: additions.reverse().flat(), endings: endings.sort((a, b) => a - b) };
  }

  #parts(call: number, runs: BlockRun[], endings: readonly number[], end: number): Part[] {
    const { pool, envelope, framing } = this.#context;
    const { blockTokens } = this.#common;
    const saltFor = (space: number): number => this.#saltOf(space, call);
    const spelling: Spelling = { pool, blockTokens, runs, saltOf: saltFor };
    const parts = [envelope.openUser];
    let at = this.#start;
    for (const ending of endings) {
      const resumed = ending + framing.exchange + 1;
      if (ending <= at || resumed >= end) continue;
      const reply = pool.run(0, 0, 1, true);
      const said = new BlockText(spelling, at, ending);
      parts.push(said, envelope.toAssistant, reply, envelope.assistantToUser);
      at = resumed;
    }
    const blocksEnd = Math.min(end, Math.max(at, blocksOf(this.#input(call)) * blockTokens));
    const own = pool.run(~this.#ownSalt, call, end - blocksEnd, blocksEnd === at);
    return [...parts, new BlockText(spelling, at, blocksEnd), own, envelope.close];
  }

  #saltOf(space: number, call: number): number {
    const { load: { base_seed: seed }, data } = this.#context.plan;
    const { isAlone, copy = 0 } = this.#common;
    if (data.cache_bust) return saltOf(this.#ownSalt, STREAM.request, space, call);
    if (space === ID_SPACE.session || isAlone) return saltOf(this.#ownSalt, STREAM.block, space);
    // Each pass over a corpus gets its own text, so that it hits the cache as the first did.
    return space === ID_SPACE.corpus
      ? saltOf(seed, STREAM.block, this.#key.pass, copy)
      : saltOf(seed, STREAM.system, space);
  }

  /** What a call has in common with the one whose blocks it keeps. */
  #keptTokens(call: number, endings: readonly number[]): number {
    const { from, kept } = this.#input(call);
    if (from === undefined) return 0;
    const [own, other] = [this.#fitted(call), this.#fitted(from)];
    const shorter = own.input < other.input ? own : other;
    const [end, more] = [this.#textEnd(shorter), Math.abs(own.input - other.input)];
    const goesOn = more === 0 ||
      (endings.includes(end) && more > this.#context.framing.exchange + 1);
    return Math.min(kept * this.#common.blockTokens, goesOn ? shorter.input : end);
  }

  #idealTokens(call: number, runs: readonly BlockRun[], endings: readonly number[]): number {
    if (this.#context.plan.data.cache_bust) return 0;
    const { blockTokens, isAlone, copy } = this.#common;
    const own = this.#keptTokens(call, endings);
    if (isAlone) return own;
    let opening = 0;
    for (const [space, , count] of this.#key.pass > 0 || copy ? runs : []) {
      if (space < ID_SPACE.opening) break;
      opening += count;
    }
    return Math.max(own, (this.#input(call).known ?? 0) * blockTokens, opening * blockTokens);
  }
}

/** Prompts for sessions that are known by their lengths and block ids. */
export function blockPrompts(context: WorkloadContext): SessionPrompts {
  return { open: (session, key) => Promise.resolve(new BlockSession(context, session, key)) };
}
