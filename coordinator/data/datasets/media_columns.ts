// Images, audio and video that a row keeps beside its text, as the Hub's datasets do.
import { Buffer } from "node:buffer";
import { isMap } from "../../../shared/collections.ts";
import { type MediaKind, offsetIn } from "../../../shared/content/media.ts";
import type { ChatMessage, Media } from "../../../shared/content/request.ts";
import { PURPOSE, Random } from "../../../shared/load/random.ts";
import type { VisionArena } from "../../../shared/plan/media_section.ts";
import { sampleDistribution } from "../../../shared/plan/values/distribution.ts";
import { UNTYPED } from "../media/row_media.ts";
import { BadRecord, isBlank, rememberedLooseName, shown } from "../records/source_record.ts";
import type { Columns } from "./columns.ts";

export const MEDIA_USE = "media in the user's first turn";
export const MEDIA_URL = /^(data:|https?:\/\/|file:\/\/)/i;
const USUAL_NAME = /^(image|audio|video)s?\d*$/;
const KIND = /image|audio|video/;

export type Item = Pick<Media, "kind" | "url">;

/** Bytes, bare or as the Hub's `{bytes, path}`, or a URL. Null for anything else. */
function urlOf(value: unknown): string | null {
  const held = isMap(value) && !(value instanceof Uint8Array) ? value.bytes ?? value.url : value;
  if (held instanceof Uint8Array) {
    return UNTYPED + Buffer.from(held.buffer, held.byteOffset, held.length).toString("base64");
  }
  return typeof held === "string" && MEDIA_URL.test(held) ? held : null;
}

function valuesIn(cell: unknown): unknown[] {
  return [cell].flat().filter((value) => !isBlank(value));
}

/** The items of a column that the plan names. Its name or a `data:` URL tells their kind. */
export function namedItems(name: string, cell: unknown): Item[] {
  return valuesIn(cell).map((value) => {
    const url = urlOf(value);
    if (url === null) {
      throw new BadRecord(
        `${shown(name)} holds ${shown(value)}; give it bytes, or a data: or http URL`,
      );
    }
    const kind = KIND.exec(/^data:\w*/.exec(url)?.[0] ?? "") ?? KIND.exec(name.toLowerCase());
    return { kind: kind?.[0] as MediaKind ?? "image", url };
  });
}

/** Columns of a usual name that hold the media themselves. No address is sent unasked. */
export function usualItems(columns: Columns): Item[] {
  return columns.names.flatMap((key) => {
    const name = rememberedLooseName(key);
    const kind = USUAL_NAME.exec(name)?.[1] as MediaKind | undefined;
    if (kind === undefined) return [];
    const urls = valuesIn(columns.peek(name)).map(urlOf);
    if (urls.length === 0 || !urls.every((url) => url?.startsWith("data:"))) return [];
    columns.read(name, MEDIA_USE);
    return urls.map((url) => ({ kind, url: url! }));
  });
}

/** Puts the items into the user's first turn: before its text, unless `arena` says where. */
export function attach(
  messages: ChatMessage[],
  items: readonly Item[],
  arena: VisionArena | undefined,
  line: number,
): void {
  if (items.length === 0) return;
  const first = Math.max(messages.findIndex(({ role }) => role === "user"), 0);
  const { content, media: own = [] } = messages[first]!;
  const random = new Random(PURPOSE.media, line);
  const added = items.map((item) => {
    const point = arena ? sampleDistribution(arena.insertion_point, random, { real: true }) : 0;
    return { ...item, at: offsetIn(content, point) };
  });
  // A part such as {"type": "image"} only marks the place of the next item of its kind.
  const placed = own.map((part) => {
    const nth = part.url === "" ? added.findIndex(({ kind }) => kind === part.kind) : -1;
    return nth === -1 ? part : { ...part, url: added.splice(nth, 1)[0]!.url };
  });
  const media = [...added, ...placed].sort((a, b) => a.at - b.at);
  messages[first] = { ...messages[first]!, media };
}
