// The media in a dataset's rows. Their text is counted alone, and each item adds its price.
import { sumOf } from "../../shared/collections.ts";
import type { MediaFacts } from "../../shared/content/media.ts";
import {
  type ChatMessage,
  type Content,
  inlineData,
  type Media,
  mediaOf,
} from "../../shared/content/request.ts";
import type { Parted } from "../prompts/envelope.ts";
import { escaped, Illustrated, Payload, textOf } from "../prompts/parts.ts";
import type { Meter } from "../tokens/meter.ts";
import { MARK, partingsIn } from "./placing.ts";
import type { Prices } from "./prices.ts";

const encoder = new TextEncoder();

export function factsOf({ kind, facts }: Media): MediaFacts {
  return facts ?? { kind, bytes: null };
}

function hasMedia(content: Content): content is readonly ChatMessage[] {
  return typeof content !== "string" && content.some(({ media }) => media?.length);
}

function mapMedia(content: Content, change: (item: Media) => Media): Content {
  if (!hasMedia(content)) return content;
  return content.map((it) => it.media ? { ...it, media: it.media.map(change) } : it);
}

/**
 * Adds the measured cost of media to a meter, which counts only the text. A server's counting route
 * may count an item as one placeholder token, and would also cache it.
 */
export function withPrices(meter: Meter, prices: Prices): Meter {
  return {
    ...meter,
    prompt(content, options): Promise<number> {
      if (!hasMedia(content)) return meter.prompt(content, options);
      const added = sumOf(mediaOf(content), (item) => prices.of(factsOf(item)).tokens) +
        prices.parting * sumOf(content, partingsIn);
      const texts = content.map(({ media: _, ...message }) => message);
      return meter.prompt(texts, options).then((tokens) => tokens + added);
    },
  };
}

/**
 * Whether `withPrices` counts it exactly. It cannot if media split a text, since the halves may
 * tokenize differently.
 */
export function isPricedExactly(content: Content, prices: Prices): boolean {
  return !hasMedia(content) ||
    (sumOf(content, partingsIn) === 0 &&
      mediaOf(content).every((it) => prices.of(factsOf(it)).exact));
}

/** What `part` makes of a prompt, with the base64 kept apart so that records can leave it out. */
export function partedWithMedia(
  content: Content,
  part: (content: Content) => Parted,
): Parted & { media?: MediaFacts[] } {
  if (!hasMedia(content)) return part(content);
  const payloads: Payload[] = [];
  const { head, rest } = part(mapMedia(content, (item) => {
    const base64 = inlineData(item.url)?.base64;
    if (!base64) return item;
    payloads.push(new Payload([encoder.encode(escaped(base64))]));
    return { ...item, url: item.url.slice(0, -base64.length) + MARK };
  }));
  const media = mediaOf(content).map(factsOf);
  return { head, rest: new Illustrated(textOf([rest]), MARK, payloads), media };
}

/** Gives a prompt that was read back from its JSON the facts that it had. */
export function withFacts(content: Content, facts: readonly MediaFacts[] = []): Content {
  const left = facts.values();
  return mapMedia(content, (item) => ({ ...item, facts: left.next().value }));
}
