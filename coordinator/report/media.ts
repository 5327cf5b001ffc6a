import {
  bytesText,
  MEDIA_KINDS,
  type MediaCosts,
  type MediaKind,
  sizeName,
} from "../../shared/content/media.ts";
import { counted } from "../../shared/text.ts";
import { totalOf } from "./distribution.ts";
import { formatNumber } from "./numbers.ts";
import type { Statistics } from "./results_schema.ts";

const NOUNS = { image: "image", audio: "audio clip", video: "video" } as const;
const MOST_SIZES_NAMED = 6;

/** The items of one kind in successful requests. */
export function itemsOf(results: Statistics, kind: MediaKind): number {
  return totalOf(results[`${kind}_count`]);
}

/** "120 images (2/s); 1.4 MB a request". Null without media. */
export function mediaText(results: Statistics): string | null {
  const parts = MEDIA_KINDS.flatMap((kind) => {
    const items = itemsOf(results, kind);
    const rate = results.seconds ? ` (${formatNumber(items / results.seconds)}/s)` : "";
    return items > 0 ? counted(items, NOUNS[kind]) + rate : [];
  });
  if (parts.length === 0) return null;
  return `${parts.join(", ")}; ${bytesText(results.request_bytes!.mean)} a request`;
}

/** What the server charged for each size that was tried. */
export function costsText({ sizes }: MediaCosts): string {
  const named = sizes.slice(0, MOST_SIZES_NAMED).map(({ tokens, ...facts }) => {
    const cost = tokens === null ? "cost unknown" : counted(tokens, "token");
    return `${sizeName(facts)}${facts.bytes ? ` (${bytesText(facts.bytes)})` : ""}: ${cost}`;
  });
  const rest = sizes.length - named.length;
  return [...named, ...rest > 0 ? [`and ${counted(rest, "more size")}`] : []].join("; ");
}
