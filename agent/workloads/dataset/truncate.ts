import { sumOf } from "../../../shared/collections.ts";
import type { ChatMessage, Content } from "../../../shared/content/request.ts";
import { characterStart } from "../../../shared/text.ts";
import { ANCHOR } from "../../tokens/piece_counter.ts";
import { unitsOf } from "./chat_units.ts";

type Count = (content: Content) => Promise<number>;
/** The end that is cut off. */
type Side = "left" | "right";

interface Cut {
  readonly content: Content;
  readonly tokens: number;
}

export interface Goal {
  readonly room: number;
  readonly side: Side;
  /** Fill the room to the token, rather than merely fit it. */
  readonly exactly: boolean;
}

const MOST_ROUNDS = 16;
/** Few texts have fewer characters a token, so a first look this long is seldom wasted. */
const FIRST_LOOK_CHARACTERS = 2;
/** What a message weighs beside its text, so that a chat of countless empty turns is long too. */
const MESSAGE_CHARACTERS = 8;
/** Marks, joiners and modifiers belong to the character before them. */
const ATTACHED = /(?<=\u200d)|[\p{M}\u200d\p{Emoji_Modifier}]/uy;
const LONGEST_CLUSTER = 32;

/** At most `length` UTF-16 units of one end of `text`, made of whole characters. */
function keep(text: string, length: number, side: Side): string {
  if (length >= text.length) return text;
  const step = side === "right" ? -1 : 1;
  const first = side === "right" ? length : text.length - length;
  for (let at = first;; at += step) {
    if (characterStart(text, at) !== at) continue;
    ATTACHED.lastIndex = at;
    const atEnd = at <= 0 || at >= text.length;
    if (atEnd || Math.abs(at - first) > LONGEST_CLUSTER || !ATTACHED.test(text)) {
      return side === "right" ? text.slice(0, at) : text.slice(at);
    }
  }
}

/** The message with `kept` for its text. Its media stay, as near to their places as they can. */
function withText(message: ChatMessage, kept: string, side: Side): ChatMessage {
  const lost = side === "left" ? message.content.length - kept.length : 0;
  const media = message.media?.map((item) => ({
    ...item,
    at: Math.min(Math.max(item.at - lost, 0), kept.length),
  }));
  return { ...message, content: kept, ...(media && { media }) };
}

function sizeOf(content: Content): number {
  if (typeof content === "string") return content.length;
  return sumOf(content, (message) => message.content.length + MESSAGE_CHARACTERS);
}

/** About `length` characters of a prompt, in a form that a template accepts. */
function glimpse(content: Content, length: number, side: Side): Content {
  if (typeof content === "string") return keep(content, length, side);
  const messages: ChatMessage[] = [];
  let left = length;
  for (const message of content) {
    const { role, content: text } = message;
    messages.push(withText(message, keep(text, Math.max(left, 1), side), side));
    left -= text.length + MESSAGE_CHARACTERS;
    if (left <= 0 && (role === "user" || role === "tool")) break;
  }
  return messages;
}

/** The prompt's tokens; or, once that is clear, just some number above `ceiling`. */
export async function countUpTo(
  content: Content,
  ceiling: number,
  count: Count,
  side: Side,
): Promise<number> {
  const size = sizeOf(content);
  // A cut inside a word can cost tokens that the whole word does not.
  const beyond = ceiling + 16;
  for (let length = beyond * FIRST_LOOK_CHARACTERS; length < size;) {
    const tokens = await count(glimpse(content, length, side));
    if (tokens > beyond) return tokens;
    length = Math.ceil(length * Math.min(8, Math.max(1.25, 1.05 * beyond / Math.max(tokens, 1))));
  }
  return await count(content);
}

/**
 * The longest of the candidates 1 to `size` that fits, and its number. Guesses by interpolation,
 * counts every guess, and settles for the best so far after a bounded number of rounds.
 */
async function longestFitting(
  candidates: { size: number; first: number; at(step: number): Content },
  room: number,
  count: Count,
): Promise<Cut & { step: number } | null> {
  let best: Cut & { step: number } | null = null;
  let low = { step: 0, tokens: 0 };
  let high: typeof low | null = null;
  let step = Math.min(candidates.first, candidates.size);
  let streak = 0;
  for (let round = 0; round < MOST_ROUNDS || !best; round++) {
    const content = candidates.at(step);
    const tokens = await count(content);
    const fits = tokens <= room;
    if (fits) [low, best] = [{ step, tokens }, { step, tokens, content }];
    else high = { step, tokens };
    const limit = high?.step ?? candidates.size + 1;
    if (tokens === room || limit - low.step <= 1) break;
    streak = fits ? Math.max(streak, 0) + 1 : Math.min(streak, 0) - 1;
    const slope = high ? (high.step - low.step) / (high.tokens - low.tokens) : step / (tokens || 1);
    // Interpolation can creep up from one side for ever; halving cannot.
    const guess = high && Math.abs(streak) >= 3
      ? (low.step + limit) / 2
      : low.step + (room + 0.5 - low.tokens) * slope;
    step = Math.min(Math.max(Math.round(guess), low.step + 1), limit - 1, 8 * step);
  }
  return best;
}

/** Cuts texts to one common length; `build` makes the prompt from a function that cuts them. */
async function cutTexts(
  texts: readonly string[],
  build: (cut: (text: string) => string) => Content,
  { room, side }: Goal,
  count: Count,
): Promise<Cut | null> {
  const size = texts.reduce((longest, text) => Math.max(longest, text.length), 1);
  const at = (length: number): Content => build((text) => keep(text, length, side));
  const first = Math.max(room * FIRST_LOOK_CHARACTERS, 1);
  const best = await longestFitting({ size, first, at }, room, count);
  return best && texts.some((text) => keep(text, best.step, side) !== "") ? best : null;
}

/** Drops the oldest units first, and cuts text only in the oldest that remains. Calls stay whole. */
async function shortenChat(
  messages: readonly ChatMessage[],
  goal: Goal,
  count: Count,
): Promise<Cut | null> {
  const { units, count: total } = unitsOf(messages);
  if (total === 0) return null;
  const at = (kept: number): Content => messages.filter((_, nth) => units[nth]! >= total - kept);
  const bounded: Count = (content) => countUpTo(content, goal.room, count, goal.side);
  const whole = total > 1
    ? await longestFitting({ size: total - 1, first: 1, at }, goal.room, bounded)
    : null;
  if (whole && (!goal.exactly || whole.tokens === goal.room)) return whole;

  const oldest = total - (whole?.step ?? 0) - 1;
  const build = (cut: (text: string) => string): Content =>
    messages.flatMap((message, nth) => {
      if (units[nth] === oldest) return withText(message, cut(message.content), goal.side);
      return units[nth]! > oldest ? message : [];
    });
  const texts = messages.filter((_, nth) => units[nth] === oldest).map(({ content }) => content);
  return await cutTexts(texts, build, goal, bounded) ?? whole;
}

function padded(content: Content, words: number): Content {
  // A trailing space may cost nothing until a word follows it.
  const pad = (text: string): string => text.trimEnd() + ` ${ANCHOR}`.repeat(words);
  if (typeof content === "string") return pad(content);
  const last = content.at(-1)!;
  return content.with(-1, withText(last, pad(last.content), "right"));
}

/** Makes up the few tokens by which a cut between whole characters can fall short. */
async function fill(cut: Cut, room: number, count: Count): Promise<Cut> {
  let words = room - cut.tokens;
  for (let round = 0; round < 3 && words > 0; round++) {
    const content = padded(cut.content, words);
    const tokens = await count(content);
    if (tokens === room) return { content, tokens };
    words += room - tokens;
  }
  return cut;
}

/** Cuts a prompt that is too long. What is returned was counted as it stands; null if nothing fits. */
export async function shorten(content: Content, goal: Goal, count: Count): Promise<Cut | null> {
  const cut = typeof content === "string"
    ? await cutTexts([content], (cut) => cut(content), goal, count)
    : await shortenChat(content, goal, count);
  return cut && goal.exactly ? await fill(cut, goal.room, count) : cut;
}
