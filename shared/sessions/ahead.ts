/** What one agent's part of a stage is about to need. */
export interface Demand {
  /** Infinity where nothing caps the open sessions. */
  readonly slots: number;
  readonly free: number;
  readonly endsPerSecond: number;
  /** How many of its sessions are due so soon; null in a closed loop. */
  readonly dueWithin: ((ms: number) => number) | null;
}

/** Time for a session to be read, sent and prepared. */
const LEAD_MS = 2000;
const FEWEST = 8;
/**
 * Sessions that begin together may end together. Up to this many are kept ready to replace them at
 * once.
 */
const LARGEST_WAVE = 256;
/** Keeps a request for sessions small, also from an agent that is far behind its schedule. */
export const MOST_WANTED = 100_000;

/** How many sessions an agent holds ready. This is what keeps memory near that of the open ones. */
export function sessionsAhead({ slots, free, endsPerSecond, dueWithin }: Demand): number {
  const spare = Math.max(Math.min(slots, LARGEST_WAVE), Math.ceil(slots / 4), endsPerSecond);
  const bySlots = Math.max(0, free) + spare;
  const soon = dueWithin?.(LEAD_MS) ?? Infinity;
  return Math.min(MOST_WANTED, FEWEST + Math.min(bySlots, soon));
}
