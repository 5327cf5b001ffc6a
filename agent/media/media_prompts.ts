import { sumOf } from "../../shared/collections.ts";
import type { Asset } from "../../shared/content/media.ts";
import { type Form, messagesOf } from "../../shared/content/request.ts";
import { mediaSources } from "../../shared/plan/media_rules.ts";
import { APIS } from "../api/registry.ts";
import { fieldsJson } from "../prompts/envelope.ts";
import { contentOf, Illustrated, JoinedPrompt } from "../prompts/parts.ts";
import type { Prompt } from "../prompts/prompt_source.ts";
import type { Workload, WorkloadContext } from "../prompts/workload.ts";
import { MediaDraw } from "./media_draw.ts";
import { MARK, partingsIn, place } from "./placing.ts";
import type { Prices } from "./prices.ts";

const WARMING_DRAWS = 4;

/** Generated text that can leave room for media. */
export interface TextWorkload {
  /** `reserved` tokens count in the prompt's length, and are not written. */
  take(stage: number, index: number, reserved: number): Prompt;
  groupOf?(index: number): number;
}

/** Puts media into generated prompts, on top of their planned lengths. */
export class MediaPrompts implements Workload {
  readonly #texts: TextWorkload;
  readonly #draw: MediaDraw;
  readonly #prices: Prices;
  readonly #form: Form;
  readonly #hasPrefixMedia: boolean;

  constructor(
    context: WorkloadContext,
    assets: readonly Asset[],
    prices: Prices,
    createTexts: (context: WorkloadContext) => TextWorkload,
  ) {
    const { plan, framing } = context;
    this.#hasPrefixMedia = mediaSources(plan).some(({ isPrefix }) => isPrefix);
    const system = this.#hasPrefixMedia ? 0 : framing.system;
    this.#texts = createTexts({ ...context, framing: { ...framing, system } });
    this.#draw = new MediaDraw(plan, assets);
    this.#prices = prices;
    this.#form = APIS[plan.api.type].form;
    // Stamping is several times slower until it is compiled, which would delay the first request.
    for (let index = 0; index < WARMING_DRAWS; index++) this.#draw.itemsOf(0, index, 0);
  }

  take(stage: number, index: number): Prompt {
    const drawn = this.#draw.itemsOf(stage, index, this.#texts.groupOf?.(index) ?? 0);
    const prices = drawn.map(({ original }) => this.#prices.of(original.asset.facts));
    const { parting } = this.#prices;
    // How often the media split the text is known only once the text exists, so room is left for
    // one split by each item.
    const reserved = sumOf(prices, ({ tokens }) => tokens + parting);
    const text = this.#texts.take(stage, index, reserved);
    const messages = messagesOf(contentOf(text));
    const [earlier, question] = [messages.slice(0, -1), messages.at(-1)!.content];
    const prefix = this.#hasPrefixMedia ? earlier.pop()?.content : undefined;
    const { message, items } = place({ prefix, question }, drawn, () => MARK);
    const payloads = items.flatMap((item) => item.payloads);
    const json = fieldsJson(this.#form, [...earlier, message]);
    return new JoinedPrompt([new Illustrated(json, MARK, payloads)], {
      inputTokens: text.inputTokens - (items.length - partingsIn(message)) * parting,
      outputTokens: text.outputTokens,
      truncated: text.truncated,
      exact: text.exact && prices.every(({ exact }) => exact),
      media: items.map(({ original }) => original.asset.facts),
    });
  }
}
