import { PURPOSE, Random } from "../../../shared/load/random.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { draw } from "../../prompts/lengths.ts";
import { JoinedPrompt } from "../../prompts/parts.ts";
import type { Prompt } from "../../prompts/prompt_source.ts";
import { saltOf, STREAM } from "../../prompts/word_pool.ts";
import type { Workload, WorkloadContext } from "../../prompts/workload.ts";
import { templateOpening } from "./common_prefix.ts";
import type { Script } from "./conversations.ts";
import { type Layout, layOut, type Passage, type Question } from "./turn_layout.ts";

type Settings = NonNullable<Plan["data"]["shared_prefix"]>;

/**
 * Groups of users, each group with its own system prompt. As a `Script`, it gives each user an
 * endless conversation.
 */
export class SharedPrefix implements Workload, Script {
  readonly #workloadContext: WorkloadContext;
  readonly #settings: Settings;
  readonly #seed: number;
  readonly #systemSalt: number;
  readonly #order = new Random(0);
  readonly conversations: number;

  constructor(workloadContext: WorkloadContext, settings: Settings) {
    this.#workloadContext = workloadContext;
    this.#settings = settings;
    this.#seed = settings.seed ?? workloadContext.plan.load.base_seed;
    this.#systemSalt = saltOf(this.#seed, STREAM.system);
    this.conversations = settings.num_groups * settings.num_prompts_per_group;
  }

  take(stage: number, index: number, reserved = 0): Prompt {
    const { plan, server, pool, envelope, exact } = this.#workloadContext;
    const user = index % this.conversations;
    const id = plan.data.cache_bust ? pool.idOf(stage, index) : user;
    const layout = layOut(this.#workloadContext, server, this.#ask(user, id, 0, 0), reserved);
    const { inputTokens, outputTokens, truncated } = layout;
    const question = pool.run(
      layout.question.salt,
      id,
      layout.question.tokens,
      layout.questionOpens,
    );
    const parts = [...layout.head, question, envelope.close];
    const idealCachedTokens = this.#idealCached(stage, index, layout);
    const facts = { inputTokens, outputTokens, truncated, exact, idealCachedTokens };
    return new JoinedPrompt(parts, facts);
  }

  /** Every stage goes through the same users, whose first round visits each group once. */
  #idealCached(stage: number, index: number, layout: Layout): number {
    const { plan, framing, earlierRequests } = this.#workloadContext;
    const wasSent = index >= this.conversations || index < (earlierRequests?.get(stage) ?? 0);
    if (wasSent && !plan.data.cache_bust) return layout.inputTokens;
    const isGroupKnown = wasSent || index >= this.#settings.num_groups;
    return templateOpening(framing) + (isGroupKnown ? layout.systemTokens : 0);
  }

  sharedTokens(user: number, generation: number): number {
    return user < this.#settings.num_groups && generation === 0 ? 0 : Infinity;
  }

  groupOf(index: number): number {
    return this.#systemPrompt(index % this.conversations).id;
  }

  question(user: number, generation: number, turn: number): Question {
    return this.#ask(user, user, generation, turn);
  }

  turns(): number {
    return Infinity;
  }

  pauseMs(): number {
    return 0;
  }

  #ask(user: number, id: number, generation: number, turn: number): Question {
    const { question_len, output_len } = this.#settings;
    const salt = saltOf(this.#seed, STREAM.question, generation, turn);
    return {
      system: [this.#systemPrompt(user)],
      question: { salt, id, tokens: draw(question_len, salt, PURPOSE.inputLength, id, 0) },
      outputTokens: draw(output_len, salt, PURPOSE.outputLength, id, 0),
    };
  }

  /**
   * Each round visits every group from a new start. Otherwise a round-robin balancer could send
   * each group to one replica by accident.
   */
  #systemPrompt(user: number): Passage {
    const { num_groups: groups, system_prompt_len } = this.#settings;
    const round = Math.floor(user / groups);
    const id = (user + this.#order.reseed(this.#seed, PURPOSE.group, round).below(groups)) % groups;
    const tokens = draw(system_prompt_len, this.#seed, PURPOSE.systemLength, id, 0);
    return { salt: this.#systemSalt, id, tokens };
  }
}
