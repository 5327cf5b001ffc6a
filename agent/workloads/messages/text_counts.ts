// Counts a session's recorded text ahead of its start.
import { sumOf } from "../../../shared/collections.ts";
import {
  type ChatMessage,
  type Content,
  mediaOf,
  type RequestOptions,
  usesTools,
} from "../../../shared/content/request.ts";
import type { Calibration } from "../../../shared/protocol/preparation.ts";
import { Prices } from "../../media/prices.ts";
import { factsOf } from "../../media/row_media.ts";
import type { Framing } from "../../prompts/calibration_data.ts";
import type { PromptContext } from "../../prompts/prompt_source.ts";
import { toolText } from "../../tokens/tool_text.ts";
import type { RowMeters } from "../dataset/row_aligner.ts";

const FAILURES_BEFORE_GIVING_UP = 3;

export interface Count {
  readonly tokens: number;
  readonly exact: boolean;
}

export class TextCounts {
  readonly #prices: Prices;
  /** The tokenizer is there, and is not known to differ from the server's. */
  readonly #isTrusted: boolean;
  #failures = 0;

  constructor(
    private readonly context: PromptContext,
    private readonly meters: RowMeters,
    private readonly framing: Framing,
    { media, mismatch }: Calibration,
  ) {
    this.#prices = new Prices(media);
    this.#isTrusted = context.tokenizer !== null && !mismatch;
  }

  /** What the template puts around any turn. */
  get perMessage(): number {
    return Math.ceil(this.framing.exchange / 2);
  }

  /** What a prompt costs beside its messages. */
  async preface(options: RequestOptions | undefined): Promise<number> {
    const tools = options?.tools ? await this.text(toolText([], options)) : 0;
    return this.framing.single - this.perMessage + tools;
  }

  text(text: string): Promise<number> {
    return this.meters.quick.text(text);
  }

  /** About how many tokens a message adds to a prompt. A template may differ a little. */
  async message(message: ChatMessage): Promise<number> {
    const { role, content, tool_calls, media = [] } = message;
    const calls = tool_calls ? await this.text(toolText([message], undefined)) : 0;
    return (role === "system" ? this.framing.system : this.perMessage) + await this.text(content) +
      calls +
      sumOf(media, (item) => this.#prices.of(factsOf(item)).tokens);
  }

  /** The tokens of a recorded reply. */
  async answer(text: string): Promise<number> {
    const asked = this.#isTrusted ? null : await this.#ask((server) => server.text(text));
    return asked ?? await this.text(text);
  }

  /** A whole prompt, counted as a dataset's row is. Null where nothing can count it. */
  async whole(content: Content, options: RequestOptions | undefined): Promise<Count | null> {
    if (mediaOf(content).length > 0) return null;
    const { quick, server, approximations } = this.meters;
    const hasTools = usesTools(content, options);
    const before = approximations();
    const local = await quick.prompt(content, options).catch(() => null);
    const isSure = local !== null && this.#isTrusted && approximations() === before &&
      (!hasTools || quick.knowsTools === true);
    const serverKnows = !hasTools || server?.knowsTools === true;
    const wantsServer = !isSure || hasTools || this.context.plan.tokenizer.align === "always";
    const asked = serverKnows && wantsServer
      ? await this.#ask((meter) => meter.prompt(content, options))
      : null;
    if (asked !== null) return { tokens: asked, exact: true };
    return local === null ? null : { tokens: local, exact: isSure };
  }

  /** Null if the server cannot say. The prompt is then not called exact, and `usage` has the last word. */
  async #ask(
    count: (server: NonNullable<RowMeters["server"]>) => Promise<number>,
  ): Promise<number | null> {
    const { server } = this.meters;
    if (server === null || this.#failures >= FAILURES_BEFORE_GIVING_UP) return null;
    try {
      const tokens = await count(server);
      this.#failures = 0;
      return tokens;
    } catch {
      this.context.signal.throwIfAborted();
      this.#failures++;
      return null;
    }
  }
}
