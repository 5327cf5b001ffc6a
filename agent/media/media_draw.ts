import { sumOf } from "../../shared/collections.ts";
import type { Asset } from "../../shared/content/media.ts";
import { PURPOSE, Random } from "../../shared/load/random.ts";
import { type MediaSource, mediaSources } from "../../shared/plan/media_rules.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { sampleDistribution } from "../../shared/plan/values/distribution.ts";
import type { Payload } from "../prompts/parts.ts";
import { Original } from "./original.ts";

/** Stands for the stage in the keys of what is the same in every stage. */
const ANY_STAGE = { prefix: -1, reused: -2 } as const;
/**
 * Each stage starts this share of the list of files after the one before, so that stages start at
 * different files.
 */
const GOLDEN_SECTION = 0.618;
const FRACTION = { real: true };

/** One image, clip or video of a request. */
export interface Item {
  readonly original: Original;
  readonly payloads: readonly Payload[];
  /** From 0 to 1 in the text of the prefix, or of the question. */
  readonly point: number;
  readonly isPrefix: boolean;
}

export function itemOf(original: Original, random: Random, point: number, isPrefix = false): Item {
  const payloads = Array.from({ length: original.parts }, () => original.copy(random));
  return { original, payloads, point, isPrefix };
}

function byWeight(originals: readonly Original[], random: Random): Original {
  let left = random.uniform() * sumOf(originals, ({ asset }) => asset.weight);
  return originals.find(({ asset }) => (left -= asset.weight) < 0) ?? originals.at(-1)!;
}

interface Stock {
  readonly source: MediaSource;
  readonly originals: readonly Original[];
  readonly salt: number;
  /** Also follows the run's salt, which must change no count or size. */
  readonly contentSalt: number;
}

/** The media of each request, as a pure function of seed, stage and index. */
export class MediaDraw {
  readonly #stocks: Stock[];
  readonly #choices = new Random(0);
  readonly #content = new Random(0);

  constructor(plan: Plan, assets: readonly Asset[]) {
    this.#stocks = mediaSources(plan).map((source, nth) => {
      const seed = (source.isPrefix ? plan.data.shared_prefix?.seed : null) ?? plan.load.base_seed;
      const salt = new Random(seed, PURPOSE.media, nth).uint32();
      return {
        source,
        originals: assets.filter((it) => it.source === source.key && !it.isSample)
          .map((it) => new Original(it)),
        salt,
        contentSalt: plan.load.salt === undefined
          ? salt
          : new Random(salt, plan.load.salt).uint32(),
      };
    });
  }

  /** `group` is the one whose prefix the request has. */
  itemsOf(stage: number, index: number, group: number): Item[] {
    return this.#stocks.flatMap((stock) =>
      stock.source.isPrefix
        ? this.#draw(stock, ANY_STAGE.prefix, group)
        : this.#draw(stock, stage, index)
    );
  }

  #draw({ source, originals, salt, contentSalt }: Stock, stage: number, index: number): Item[] {
    const { count, insertion_point, reuse, files, most, isPrefix } = source;
    const choices = this.#choices.reseed(salt, stage, index, -1);
    return Array.from({ length: sampleDistribution(count, choices) }, (_, nth) => {
      const point = insertion_point
        ? sampleDistribution(insertion_point, choices, FRACTION)
        : choices.uniform();
      const isReused = choices.uniform() < reuse;
      const content = isReused
        ? this.#content.reseed(contentSalt, ANY_STAGE.reused, 0, nth)
        : this.#content.reseed(contentSalt, stage, index, nth);
      const start = Math.round(Math.max(stage, 0) * GOLDEN_SECTION * originals.length);
      const turn = isReused ? nth : start + index * most + nth;
      const original = files ? originals[turn % originals.length]! : byWeight(originals, choices);
      return itemOf(original, content, point, isPrefix);
    });
  }
}
