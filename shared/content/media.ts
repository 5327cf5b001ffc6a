// What is known of an image, a clip or a video without its bytes, and what it costs in tokens.
import { z } from "zod";
import { counted, nextWordBreak } from "../text.ts";

export const MEDIA_KINDS = ["image", "audio", "video"] as const;
export type MediaKind = typeof MEDIA_KINDS[number];

export const MEDIA_LIMITS = {
  /** Of an image or a frame. 8K fits. */
  side: 16_384,
  pixels: 40_000_000,
  /** Of all the sizes that a plan generates. */
  generatedPixels: 200_000_000,
  seconds: 1800,
  frames: 1024,
  /** Of one kind in one request. */
  count: 1024,
  itemBytes: 64_000_000,
  /** In base64, as they are sent. */
  requestBytes: 128_000_000,
  /** Every agent holds all of a plan's files. */
  heldBytes: 256_000_000,
  files: 10_000,
} as const;

const mediaFactsShape = {
  kind: z.enum(MEDIA_KINDS),
  /** Before base64. Null for an address that the server fetches. */
  bytes: z.int().nullable(),
  width: z.int().optional(),
  height: z.int().optional(),
  frames: z.int().optional(),
  seconds: z.number().optional(),
};
export const mediaFactsSchema = z.object(mediaFactsShape);
export type MediaFacts = z.infer<typeof mediaFactsSchema>;

/** The source of the samples that are taken from a dataset's first rows. */
export const ROW_SOURCE = "data.path";

export const assetSchema = z.object({
  /** The plan key that asks for it. */
  source: z.string(),
  facts: mediaFactsSchema,
  /** A video of an image's type is sent as that many images. */
  mime: z.string(),
  weight: z.number(),
  /** In a generated file, the offset of the bytes that make each copy differ. */
  stampAt: z.int().optional(),
  /** It is sent only to learn what its size costs. */
  isSample: z.boolean().optional(),
});

/** One of the user's files, or the file that all generated items of one size are copies of. */
export type Asset = z.infer<typeof assetSchema> & { readonly base64: string };

export const mediaCostsSchema = z.object({
  /** Null where the server did not tell. */
  sizes: z.array(z.object({ ...mediaFactsShape, tokens: z.int().nullable() })),
  /** What it adds to part a text in two. */
  parting: z.int(),
  /** Why the server has not shown that it takes them. */
  doubt: z.string().optional(),
});
export type MediaCosts = z.infer<typeof mediaCostsSchema>;

/** "image of 640×360". Items that are called the same cost the same. */
export function sizeName({ kind, bytes, width, height, frames, seconds }: MediaFacts): string {
  const measures = [
    width !== undefined && `${width}×${height}`,
    frames !== undefined && counted(frames, "frame"),
    seconds !== undefined && `${Number(seconds.toFixed(3))} s`,
  ].filter(Boolean);
  if (measures.length > 0) return `${kind} of ${measures.join(", ")}`;
  return bytes === null ? `${kind} by address` : `${kind} of ${counted(bytes, "byte")}`;
}

export function listedSizes(items: readonly MediaFacts[]): string {
  return [...Map.groupBy(items, sizeName)].map(([name, { length }]) => `${length} × ${name}`)
    .join(" and ");
}

export function pixelsOf({ width = NaN, height = NaN }: MediaFacts): number {
  return width * height;
}

/** What its cost grows with. */
export function amountOf(facts: MediaFacts): number {
  return pixelsOf(facts) * (facts.frames ?? 1) || (facts.seconds ?? facts.bytes ?? 0);
}

export function bytesText(bytes: number): string {
  const [unit, size] = bytes < 999_500 ? ["KB", 1e3] : ["MB", 1e6];
  return `${Number((bytes / size).toPrecision(3))} ${unit}`;
}

/** The offset at which an item stands in a text: the first word break from its point on. */
export function offsetIn(text: string, point: number): number {
  return point === 0 ? 0 : nextWordBreak(text, Math.floor(point * text.length));
}

/** What records hold in place of base64. */
export function leftOut(characters: number): string {
  return `[${characters} characters left out]`;
}

/**
 * After what announces it, where JSON may have escaped some of it; or bare, and longer than any word.
 * A count such as `{40,}` would overflow V8's stack on megabytes, where `*` does not.
 */
const BASE64 =
  /(;base64,|data\\?["']: ?\\?["'])[\w+/\\=-]{40}[\w+/\\=-]*[\w+/=-]|(?<![\w+/\\])[A-Za-z0-9+/]{200}[A-Za-z0-9+/]*=*/g;

/** For a request with media, or an error that may quote one. JSON stays JSON. */
export function withoutBase64(text: string): string {
  return text.replace(BASE64, (found, lead = "") => lead + leftOut(found.length - lead.length));
}
