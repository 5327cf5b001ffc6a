import type { Arrival } from "./arrival.ts";

export const TOKEN_MS = 20;

/** First come, first served. Its capacity is `slots` over the mean of `serviceMs`. */
export function slotServer(slots: number, serviceMs: (arrival: Arrival) => number) {
  const freeAt: number[] = Array(slots).fill(0);
  return (arrival: Arrival) => {
    const slot = freeAt.indexOf(Math.min(...freeAt));
    const ms = serviceMs(arrival);
    freeAt[slot] = Math.max(freeAt[slot]!, arrival.at) + ms;
    return { ms: freeAt[slot]! - arrival.at, tokens: Math.round(ms / TOKEN_MS) };
  };
}
