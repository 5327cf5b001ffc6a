// What generated prompts have in common besides what their workload gives them.
import { GOLDEN_RATIO } from "../../../shared/load/random.ts";
import type { Framing } from "../../prompts/calibration_data.ts";

/** Servers cache whole blocks, most often of this many tokens. */
const BLOCK_TOKENS = 16;
/** What a chat template usually puts after the last message. */
const CLOSING_TOKENS = 5;

/** The whole blocks that a template fills before the first text, as with a default system prompt. */
export function templateOpening({ single }: Framing): number {
  return Math.floor(Math.max(0, single - CLOSING_TOKENS) / BLOCK_TOKENS) * BLOCK_TOKENS;
}

/**
 * How many of a prompt's `words` come from the common text, if `wanted` should on average. It is
 * rounded up or down to whole blocks in turn, so that a server's rounding takes nothing off.
 */
export function commonWords(wanted: number, words: number, index: number): number {
  const below = Math.floor(wanted / BLOCK_TOKENS) * BLOCK_TOKENS;
  // The last word is always the prompt's own.
  if (below + BLOCK_TOKENS >= words) return Math.max(0, Math.min(Math.round(wanted), words - 1));
  const goesUp = index * GOLDEN_RATIO % 1 * BLOCK_TOKENS < wanted - below;
  return Math.max(0, goesUp ? below + BLOCK_TOKENS : below);
}
