import { Buffer } from "node:buffer";
import { isMap } from "../../../shared/collections.ts";
import { readMedia } from "../../../shared/content/forms/read_media.ts";
import { type Asset, type MediaFacts, ROW_SOURCE } from "../../../shared/content/media.ts";
import { type Fields, inlineData, type Media } from "../../../shared/content/request.ts";
import { BadRecord } from "../records/source_record.ts";
import { excessOf, FORMATS, identify } from "./identify.ts";
import { samplesFor } from "./samples.ts";

/** Opens the URL of a column's bytes, whose format `describeMedia` fills in. */
export const UNTYPED = "data:;base64,";

/** Media may lie this deep: in a part, of a tool's result, in a turn. */
const RESULT_DEPTH = 3;

/**
 * Sets each item's `facts`. An item whose URL states its format is sent even if it cannot be read
 * here.
 */
export async function describeMedia(items: readonly Media[]): Promise<void> {
  for (const item of items) {
    const { kind, url } = item;
    const base64 = inlineData(url)?.base64;
    if (base64 === undefined) continue;
    const bytes = Buffer.from(base64, "base64");
    const found = await identify(kind, bytes);
    const excess = found && excessOf(found.facts);
    if (excess) throw new BadRecord(`its ${kind} ${excess}`);
    item.facts = found?.facts ?? { kind, bytes: bytes.length };
    if (!url.startsWith(UNTYPED)) continue;
    if (found === null) throw new BadRecord(`its ${kind} is not ${FORMATS[kind]}`);
    item.url = `data:${found.mime};base64,${base64}`;
  }
}

/** The parts of a recorded body's turns, and of the tools' results in them. */
export function recordedMedia({ messages, input }: Fields): Media[] {
  const within = (value: unknown, depth: number): Media[] =>
    !Array.isArray(value) || depth === 0
      ? []
      : value.filter(isMap).flatMap((part) =>
        readMedia(part, 0) ?? within(part.content ?? part.output, depth - 1)
      );
  return within(messages ?? input, RESULT_DEPTH);
}

/** Refuses none, since a recorded body is sent as it is. */
export function factsOf(items: readonly Media[]): Promise<MediaFacts[]> {
  return Array.fromAsync(items, async ({ kind, url }): Promise<MediaFacts> => {
    const base64 = inlineData(url)?.base64;
    if (base64 === undefined) return { kind, bytes: null };
    const bytes = Buffer.from(base64, "base64");
    return (await identify(kind, bytes))?.facts ?? { kind, bytes: bytes.length };
  });
}

/** What to try on a server, for the media of a dataset's first rows. */
export function rowSamples(items: readonly Media[], signal?: AbortSignal): Promise<Asset[]> {
  const assets = items.flatMap(({ url, facts }): Asset | [] =>
    facts?.width ?? facts?.seconds
      ? { source: ROW_SOURCE, facts, weight: 1, ...inlineData(url)! }
      : []
  );
  return samplesFor(assets, signal);
}
