import { Random } from "../../shared/load/random.ts";
import {
  constantOf,
  sampleDistribution,
  type SampleOptions,
} from "../../shared/plan/values/distribution.ts";
import type { Distribution } from "../../shared/plan/schema.ts";
import type { ServerInfo } from "../../shared/protocol/server_info.ts";
import { promptRoom } from "../api/dialects.ts";

export interface Lengths {
  readonly input: number;
  readonly output: number;
}

/**
 * Fits a prompt and its output into the context. If they are too long, the output is shortened
 * first, down to half the context, and then the prompt. If that leaves the prompt fewer than
 * `least` tokens, the output is shortened further.
 */
export function fitLengths(server: ServerInfo, input: number, output: number, least = 0): Lengths {
  if (input <= promptRoom(server, output)) return { input, output };
  const limit = server.contextLimit ?? Infinity;
  const allowed = Math.min(output, Math.max(limit - input, Math.floor(limit / 2), 1));
  const room = Math.min(input, promptRoom(server, allowed));
  if (room >= least) return { input: room, output: allowed };
  // Without a context limit, a shorter output makes no room.
  if (limit === Infinity) return { input: least, output: allowed };
  const margin = limit - 1 - promptRoom({ ...server, promptLimit: null }, 1);
  return { input: least, output: Math.max(Math.min(allowed, limit - least - margin), 1) };
}

export function smallestOf(distribution: Distribution): number {
  return constantOf(distribution) ?? Math.ceil(distribution.min);
}

export function largestOf(distribution: Distribution | undefined): number {
  return constantOf(distribution) ?? Math.floor(distribution?.max ?? 0);
}

const draws = new Random(0);

/** A value of the distribution that is a pure function of the keys. */
export function draw(
  distribution: Distribution,
  seed: number,
  purpose: number,
  first: number,
  second: number,
  options?: SampleOptions,
): number {
  if (distribution.type !== "fixed") draws.reseed(seed, purpose, first, second);
  return sampleDistribution(distribution, draws, options);
}

export function describeLimit({ contextLimit, promptLimit }: ServerInfo): string {
  const limits = [
    contextLimit === null ? "" : `the context limit of ${contextLimit}`,
    promptLimit === null ? "" : `the prompt limit of ${promptLimit}`,
  ];
  return limits.filter((limit) => limit !== "").join(" and ");
}
