// Tries the plan's media on the server, and learns from its `usage` what each size costs.
import { sumOf } from "../../shared/collections.ts";
import {
  type Asset,
  bytesText,
  listedSizes,
  type MediaCosts,
  ROW_SOURCE,
  sizeName,
  withoutBase64,
} from "../../shared/content/media.ts";
import type { Content } from "../../shared/content/request.ts";
import { InputError, messageOf, RunError } from "../../shared/errors.ts";
import { PURPOSE, Random } from "../../shared/load/random.ts";
import { mediaSources } from "../../shared/plan/media_rules.ts";
import { constantOf } from "../../shared/plan/values/distribution.ts";
import { clip, counted } from "../../shared/text.ts";
import type { Warning, WarningCode } from "../../shared/warning.ts";
import { promptRoom } from "../api/dialects.ts";
import { TRY_LATER_STATUSES } from "../http/failures.ts";
import { describeLimit } from "../prompts/lengths.ts";
import { textOf } from "../prompts/parts.ts";
import type { PromptContext } from "../prompts/prompt_source.ts";
import { itemOf } from "./media_draw.ts";
import { Original } from "./original.ts";
import { place } from "./placing.ts";
import { Prices } from "./prices.ts";

/** 500 is not among them, because llama.cpp refuses media with that status. */
const BUSY_STATUSES = [...TRY_LATER_STATUSES, 502, 503, 504];

const REMEDIES: readonly [sign: RegExp, remedy: string][] = [
  [/mmproj/i, "Start llama.cpp with a model that takes them, and its projector (--mmproj)."],
  [
    /HTTP 413/,
    "Raise the limit on a request's body, in the server or a proxy before it, or send less.",
  ],
  [
    /at most \d+|limit.mm/i,
    "Raise the server's limit (in vLLM, --limit-mm-per-prompt), or send fewer.",
  ],
  [/context|too long|maximum model length/i, "Raise the context limit, or send smaller media."],
];

export interface MeasuredMedia {
  readonly costs: MediaCosts;
  /** The most that one generated prompt's media can cost. */
  readonly mostTokens: number;
  readonly warnings: Warning[];
}

/** The server answered the same text without media. */
class MediaRefusal extends RunError {}

/** Generated files are their own samples, since every copy differs. */
function samplesOf(assets: readonly Asset[]): Asset[] {
  const samples = assets.filter(({ isSample, stampAt }) => isSample || stampAt !== undefined);
  return [...new Map(samples.map((it) => [it.mime + sizeName(it.facts), it])).values()];
}

class MediaTrial {
  readonly #warnings: Warning[] = [];
  readonly #random: Random;
  /** What the text costs alone. */
  #base: number | null = null;
  #refused = 0;

  constructor(
    private readonly context: PromptContext,
    private readonly assets: readonly Asset[],
    private readonly text: string,
    private readonly bill: (content: Content) => Promise<number | null>,
  ) {
    this.#random = new Random(context.plan.load.base_seed, PURPOSE.media, -1);
  }

  async run(): Promise<MeasuredMedia> {
    const samples = samplesOf(this.assets);
    const costs: MediaCosts = {
      sizes: samples.map(({ facts }) => ({ ...facts, tokens: null })),
      parting: 0,
    };
    await this.#unlessBusy(costs, () => this.#measure(samples, costs));
    const prices = new Prices(costs);
    const fullest = this.#fullest(prices);
    const tokens = sumOf(fullest, ({ facts }) => prices.of(facts).tokens);
    const mostTokens = tokens + fullest.length * costs.parting;
    this.#checkRoom(fullest, mostTokens);
    const isUntried = fullest.length > 1 ||
      fullest.some(({ base64 }) => !samples.some((sample) => sample.base64 === base64));
    if (isUntried && !costs.doubt) {
      await this.#unlessBusy(costs, () => this.#tryFullest(fullest));
    }
    this.#noteFindings(costs, prices);
    return { costs, mostTokens, warnings: this.#warnings };
  }

  #warn(code: WarningCode, message: string): void {
    this.#warnings.push({ code, message });
  }

  async #unlessBusy(costs: MediaCosts, work: () => Promise<void>): Promise<void> {
    try {
      await work();
    } catch (error) {
      this.context.signal.throwIfAborted();
      if (error instanceof MediaRefusal) throw error;
      costs.doubt = clip(
        `Trying the media got no good reply: ${withoutBase64(messageOf(error))}.`,
        1000,
      );
    }
  }

  async #measure(samples: readonly Asset[], costs: MediaCosts): Promise<void> {
    this.#base = await this.bill([{ role: "user", content: this.text }]);
    const refusals: MediaRefusal[] = [];
    for (const [nth, asset] of samples.entries()) {
      costs.sizes[nth]!.tokens = await this.#costOf([asset], 0).catch((error: unknown): null => {
        // A dataset may hold one format or size that the server does not take, among many that it does.
        if (asset.source !== ROW_SOURCE || !(error instanceof MediaRefusal)) throw error;
        refusals.push(error);
        return null;
      });
    }
    if (refusals.length === samples.length) throw refusals[0];
    this.#refused = refusals.length;
    if (refusals[0]) this.#warn("media_refused", `Some rows will fail. ${refusals[0].message}`);
    const nth = costs.sizes.findIndex(({ tokens }) => tokens !== null);
    if (nth === -1) return;
    const whole = costs.sizes[nth]!.tokens!;
    costs.parting = Math.max(0, (await this.#costOf([samples[nth]!], 0.5) ?? whole) - whole);
  }

  async #costOf(assets: readonly Asset[], point: number): Promise<number | null> {
    const items = assets.map((asset) => itemOf(new Original(asset), this.#random, point));
    const { message } = place(
      { question: this.text },
      items,
      ({ payloads }, part) => textOf([payloads[part]!]),
    );
    const total = await this.bill([message]).catch((error: unknown): never => {
      const status = Number(Reflect.get(Object(error), "status"));
      if (!(status >= 400) || BUSY_STATUSES.includes(status)) throw error;
      throw new MediaRefusal(explain(assets, withoutBase64(messageOf(error))));
    });
    return total === null || this.#base === null ? null : Math.max(0, total - this.#base);
  }

  #sentBy(key: string): Asset[] {
    return this.assets.filter(({ source, isSample }) => source === key && !isSample);
  }

  /**
   * The most expensive request possible: each source's costliest item, as many times as a request
   * may hold it.
   */
  #fullest(prices: Prices): Asset[] {
    const rank = ({ facts }: Asset): number => prices.of(facts).tokens + facts.bytes! / 1e9;
    return mediaSources(this.context.plan).flatMap(({ key, most }) => {
      const dearest = this.#sentBy(key)
        .reduce((best, asset) => rank(asset) > rank(best) ? asset : best);
      return Array<Asset>(most).fill(dearest);
    });
  }

  #checkRoom(fullest: readonly Asset[], tokens: number): void {
    const { server } = this.context;
    if (tokens === 0 || tokens + this.#base! < promptRoom(server, 1)) return;
    throw new InputError(
      `A request can hold ${listed(fullest)}, at ${counted(tokens, "token")}, which leaves no ` +
        `room for text within ${describeLimit(server)}. Lower the count or the sizes in ` +
        `${keysOf(fullest)}, or raise the limit.`,
    );
  }

  /** Servers limit the number of items and the size of a body. */
  async #tryFullest(fullest: readonly Asset[]): Promise<void> {
    try {
      await this.#costOf(fullest, 0);
    } catch (error) {
      const isEveryRequest = mediaSources(this.context.plan).every(({ key, count }) =>
        constantOf(count) !== null && this.#sentBy(key).length === 1
      );
      if (isEveryRequest || !(error instanceof MediaRefusal)) throw error;
      this.#warn("media_refused", `The fullest requests of this plan will fail. ${error.message}`);
    }
  }

  #noteFindings({ sizes, doubt }: MediaCosts, prices: Prices): void {
    if (sizes.filter(({ tokens }) => tokens === null).length > this.#refused) {
      this.#warn(
        "media_unmeasured",
        `${doubt ?? "The server sent no usage for a request with media."} So what media cost is ` +
          "not known, and prompts may not fit the context.",
      );
    } else if (this.assets.some(({ facts, isSample }) => !isSample && !prices.of(facts).exact)) {
      this.#warn(
        "media_estimated",
        `The media come in many sizes. What ${sizes.length} of them cost was measured, and the ` +
          "others are estimated from those when prompts are fitted to the context.",
      );
    }
    const free = sizes.find(({ tokens }) => tokens === 0);
    if (!free) return;
    this.#warn(
      "media_not_billed",
      `The server counts no tokens for one ${sizeName(free)}. It may be ignoring it: check that ` +
        "the model takes such input.",
    );
  }
}

function keysOf(assets: readonly Asset[]): string {
  return [...new Set(assets.map(({ source }) => source))].join(", ");
}

function listed(assets: readonly Asset[]): string {
  return listedSizes(assets.map(({ facts }) => facts));
}

function explain(assets: readonly Asset[], problem: string): string {
  const bytes = bytesText(sumOf(assets, ({ facts }) => facts.bytes!) * 4 / 3);
  const instead = assets.some(({ mime }) => mime.startsWith("video/"))
    ? "send frames instead (representation: jpeg_frames, without files)"
    : "leave them out";
  const remedy = REMEDIES.find(([sign]) => sign.test(problem))?.[1] ??
    `Use a model that takes them, or ${instead}.`;
  return `The server answers text, but refused a request with ${listed(assets)} (${bytes}, from ` +
    `${keysOf(assets)}): ${clip(problem, 600)}. ${remedy}`;
}

/** One 1-token request for each size, less the same `text` alone. Throws if the server refuses media. */
export function measureMedia(
  context: PromptContext,
  assets: readonly Asset[],
  text: string,
  bill: (content: Content) => Promise<number | null>,
): Promise<MeasuredMedia> {
  return new MediaTrial(context, assets, text, bill).run();
}
