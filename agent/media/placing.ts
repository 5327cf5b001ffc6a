import { offsetIn } from "../../shared/content/media.ts";
import type { ChatMessage } from "../../shared/content/request.ts";
import type { Item } from "./media_draw.ts";

/** Stands for an item's base64 while the JSON around it is written. */
export const MARK = `TOKENFLEET${crypto.randomUUID()}`;

export interface Placed {
  readonly message: ChatMessage;
  /** In the message's order. */
  readonly items: readonly Item[];
}

/** At how many places a message's media split its text. Each split can cost tokens. */
export function partingsIn({ content, media = [] }: ChatMessage): number {
  return new Set(media.map(({ at }) => at).filter((at) => at > 0 && at < content.length)).size;
}

/**
 * One user message of the prefix and the question, since APIs take no media in a system message.
 * `dataOf` gives what follows `base64,` in each part.
 */
export function place(
  { prefix = "", question }: { prefix?: string; question: string },
  items: readonly Item[],
  dataOf: (item: Item, part: number) => string,
): Placed {
  const rest = prefix && question ? ` ${question}` : question;
  const content = prefix + rest;
  const placed = items.map((item) => {
    const at = item.isPrefix
      ? offsetIn(prefix, item.point)
      : prefix.length + offsetIn(rest, item.point);
    return { item, at };
  }).sort((a, b) => a.at - b.at);
  const media = placed.flatMap(({ item, item: { original, payloads }, at }) =>
    payloads.map((_, part) => {
      const url = `data:${original.asset.mime};base64,${dataOf(item, part)}`;
      return { kind: original.partKind, url, at };
    })
  );
  return { message: { role: "user", content, media }, items: placed.map(({ item }) => item) };
}
