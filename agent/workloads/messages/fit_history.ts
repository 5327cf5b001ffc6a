import { sumOf } from "../../../shared/collections.ts";
import { characterStart } from "../../../shared/text.ts";
import { unitsOf } from "../dataset/chat_units.ts";
import type { Weighed } from "./live_reply.ts";

/** Text is cut by its length and not by counting, so a little more of it goes. */
const CUT_MARGIN = 0.85;

function most({ tokens, doubt }: Weighed): number {
  return tokens + doubt;
}

function withoutOldest(prompt: readonly Weighed[], excess: number): Weighed[] {
  const { units, count } = unitsOf(prompt.map(({ message }) => message));
  const sizes = new Float64Array(count);
  units.forEach((unit, at) => unit < count && (sizes[unit]! += most(prompt[at]!)));
  let dropped = 0;
  for (let left = excess; left > 0 && dropped < count - 1;) left -= sizes[dropped++]!;
  return prompt.filter((_, at) => units[at]! >= dropped);
}

function cut(weighed: Weighed, share: number): Weighed {
  const { message, tokens, doubt } = weighed;
  if (message.media || message.content.length < 2) return weighed;
  const length = Math.max(2, Math.floor(message.content.length * share));
  const content = message.content.slice(0, characterStart(message.content, length));
  return { message: { ...message, content }, tokens: Math.ceil(tokens * share), doubt };
}

/** Frees `excess` tokens: the oldest exchanges go first, and then the ends of the texts that are left. */
export function shortened(prompt: readonly Weighed[], excess: number): Weighed[] {
  const kept = withoutOldest(prompt, excess);
  const size = sumOf(kept, most);
  const left = excess - (sumOf(prompt, most) - size);
  if (left <= 0) return kept;
  const share = Math.max(0, 1 - left / size) * CUT_MARGIN;
  // Short messages would lose their sense, and free next to nothing.
  const isLong = (weighed: Weighed): boolean => most(weighed) * kept.length * 8 > size;
  return kept.map((weighed) => isLong(weighed) ? cut(weighed, share) : weighed);
}
