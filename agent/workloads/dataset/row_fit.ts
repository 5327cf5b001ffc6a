import { type Content, mediaOf, usesTools } from "../../../shared/content/request.ts";
import { keyOf, type Row } from "../../../shared/content/rows.ts";
import { PURPOSE } from "../../../shared/load/random.ts";
import { constantOf } from "../../../shared/plan/values/distribution.ts";
import type { Distribution, Plan } from "../../../shared/plan/schema.ts";
import type { ServerInfo } from "../../../shared/protocol/server_info.ts";
import { draw, fitLengths } from "../../prompts/lengths.ts";
import type { Meter } from "../../tokens/meter.ts";
import { cutIds, OPENING_IDS } from "./token_ids.ts";
import { countUpTo, shorten } from "./truncate.ts";

export const DEFAULT_OUTPUT_TOKENS = 128;

/** `reserved` tokens of the server's prompt limit are taken by what is sent with it. */
export type RowToFit = Row & { readonly reserved?: number };

export function serverFor({ reserved }: RowToFit, server: ServerInfo): ServerInfo {
  const { promptLimit } = server;
  return reserved && promptLimit !== null
    ? { ...server, promptLimit: Math.max(0, promptLimit - reserved) }
    : server;
}

export interface FittedRow {
  readonly verdict: "kept";
  readonly content: Content;
  /** Sent in place of `content`. */
  readonly tokenIds?: number[] | undefined;
  readonly inputTokens: number;
  readonly outputTokens: number;
  /** The output length before it was fitted to the context limit. */
  readonly wantedOutput: number;
  readonly truncated: boolean;
  /** The plan's fixed input length could not be reached. */
  readonly missed: boolean;
}

interface RefusedRow {
  readonly verdict: "filtered" | "too_long" | "unusable";
  readonly reason: string;
}

export type RowFit = FittedRow | RefusedRow;

/** A distribution that gives one value sets a length; any other filters by its range. */
function rangeOf(distribution: Distribution | undefined): Distribution | null {
  return distribution && constantOf(distribution) === null ? distribution : null;
}

function outside(side: string, tokens: number, { min, max }: Distribution): RefusedRow | null {
  if (tokens >= min && tokens <= max) return null;
  const length = tokens < min ? `shorter than ${min}` : `longer than ${max}`;
  return { verdict: "filtered", reason: `its ${side} is ${length} tokens` };
}

async function outputOf(
  row: Row,
  { data, load }: Plan,
  server: ServerInfo,
  meter: Meter,
): Promise<number> {
  const distribution = data.output_distribution;
  const given = constantOf(distribution) ?? row.outputTokens;
  if (given !== undefined) return Math.max(given, 1);
  const ceiling = distribution?.max ?? server.contextLimit ?? Infinity;
  const count = (text: Content): Promise<number> => meter.text(text as string);
  const answer = row.answer ? await countUpTo(row.answer, ceiling, count, "right") : 0;
  if (answer > 0) return answer;
  if (!distribution) return DEFAULT_OUTPUT_TOKENS;
  return Math.max(draw(distribution, load.base_seed, PURPOSE.outputLength, keyOf(row), 0), 1);
}

/** Decides, by one meter's counts, whether a row is sent, how much of it, and with what output. */
export async function fitRow(
  row: Row,
  plan: Plan,
  server: ServerInfo,
  meter: Meter,
): Promise<RowFit> {
  const { input_distribution, output_distribution, truncation } = plan.data;
  const side = truncation === "left" ? "left" : "right";
  const fixed = constantOf(input_distribution);
  const ceiling = fixed ?? input_distribution?.max ?? server.contextLimit ?? server.promptLimit;
  const { prompt, options, tokenIds } = row;
  const count = (content: Content): Promise<number> => meter.prompt(content, options);
  const opening = plan.data.cache_bust ? OPENING_IDS : 0;
  const whole = tokenIds
    ? opening + tokenIds.length
    : await countUpTo(prompt, ceiling ?? Infinity, count, side);
  if (fixed !== null && whole < fixed) {
    return { verdict: "filtered", reason: `its prompt is shorter than ${fixed} tokens` };
  }
  const inputRange = rangeOf(input_distribution);
  const badInput = inputRange && outside("prompt", whole, inputRange);
  if (badInput) return badInput;
  const wantedOutput = await outputOf(row, plan, server, meter);
  const outputRange = rangeOf(output_distribution);
  const badOutput = outputRange && outside("output", wantedOutput, outputRange);
  if (badOutput) return badOutput;

  const wanted = fixed ?? whole;
  const { input: room, output: outputTokens } = fitLengths(server, wanted, wantedOutput);
  const kept = {
    verdict: "kept",
    outputTokens,
    wantedOutput,
    missed: false,
    content: prompt,
  } as const;
  if (room === whole) return { ...kept, tokenIds, inputTokens: whole, truncated: false };
  if (room < wanted && (truncation === "drop" || truncation === "error")) {
    // Only an input of embeddings or rerank has no output to share the context with.
    const beside = "reserved" in row ? "for an input" : `beside ${outputTokens} output tokens`;
    const reason = `its prompt is longer than the ${room} tokens that the context leaves ${beside}`;
    return { verdict: "too_long", reason };
  }
  const goal = { room, side, exactly: fixed !== null } as const;
  const ids = tokenIds && cutIds(tokenIds, { ...goal, room: room - opening });
  if (ids) return { ...kept, tokenIds: ids, inputTokens: room, truncated: true };
  const cut = tokenIds ? null : await shorten(prompt, goal, count);
  if (!cut) {
    const uncut = [
      "system prompt",
      ...usesTools(prompt, options) ? ["tools"] : [],
      ...mediaOf(prompt).length > 0 ? ["media"] : [],
    ].join(", ");
    const reason = `its ${
      tokenIds ? "opening" : uncut
    } and template leave no room for text in ${room} tokens`;
    return { verdict: "unusable", reason };
  }
  const missed = fixed !== null && cut.tokens < room;
  return { ...kept, content: cut.content, inputTokens: cut.tokens, truncated: true, missed };
}
