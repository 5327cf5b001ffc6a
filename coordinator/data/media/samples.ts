// A server caches what it is sent. So the cost of the user's media is measured, as far as can be,
// with stand-ins of the same sizes.
import { Buffer } from "node:buffer";
import { amountOf, type Asset, MEDIA_LIMITS, sizeName } from "../../../shared/content/media.ts";
import { blankPng, wavTemplate } from "./templates.ts";

/**
 * How many sizes are measured; the rest are estimated. Videos are few, as they are sent themselves.
 */
const MOST_SIZES = { image: 32, audio: 32, video: 4 } as const;
/** A longer clip is far larger as WAV than in the format that it came in. */
const MOST_STAND_IN_SECONDS = MEDIA_LIMITS.seconds / 6;

/** One of each size, or else sizes at even steps from the smallest to the largest. */
function bySize(assets: readonly Asset[], most: number): Asset[] {
  const sizes = [...new Map(assets.map((it) => [sizeName(it.facts), it])).values()]
    .sort((a, b) => amountOf(a.facts) - amountOf(b.facts));
  if (sizes.length <= most) return sizes;
  const step = (sizes.length - 1) / (most - 1);
  return Array.from({ length: most }, (_, nth) => sizes[Math.round(nth * step)]!);
}

async function standIn(asset: Asset): Promise<Asset> {
  const { kind, width, height, seconds } = asset.facts;
  if (kind === "video" || seconds! > MOST_STAND_IN_SECONDS) return asset;
  const { bytes, mime } = kind === "audio"
    ? await wavTemplate(seconds!)
    : { bytes: await blankPng({ width: width!, height: height! }), mime: "image/png" };
  return { ...asset, mime, base64: Buffer.from(bytes).toString("base64") };
}

/**
 * What to try on a server for these items. One real item of each format is among them, since a
 * server may refuse the format.
 */
export async function samplesFor(assets: readonly Asset[], signal?: AbortSignal): Promise<Asset[]> {
  const samples = [...new Map(assets.map((it) => [it.mime, it])).values()];
  const covered = new Set(samples.map(({ facts }) => sizeName(facts)));
  for (const [kind, alike] of Map.groupBy(assets, ({ facts }) => facts.kind)) {
    for (const asset of bySize(alike, MOST_SIZES[kind])) {
      signal?.throwIfAborted();
      if (!covered.has(sizeName(asset.facts))) samples.push(await standIn(asset));
    }
  }
  return samples.sort((a, b) => amountOf(a.facts) - amountOf(b.facts))
    .map((asset) => ({ ...asset, isSample: true }));
}
