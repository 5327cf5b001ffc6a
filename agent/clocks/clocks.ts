import { type Clock, systemClock } from "../../shared/clock.ts";
import type { Timestamps } from "../../shared/protocol/timestamps.ts";
import { readingClock, sendingClock } from "../kernel/clocks.ts";
import { preciseClock } from "./precise_clock.ts";

/**
 * `pacingClock` times the sending. The timers of `lagClock` ring as late as a reply would be read,
 * so they measure the event loop's lag.
 */
export function clocksFor(timestamps?: Timestamps): { pacingClock: Clock; lagClock: Clock } {
  return timestamps === "kernel"
    ? { pacingClock: sendingClock, lagClock: readingClock }
    : { pacingClock: preciseClock, lagClock: systemClock };
}
