/** Monotonic milliseconds and timers. Injected, so that whole fleets can run on virtual time. */
export interface Clock {
  now(): number;
  /** Epoch milliseconds. Unlike `now`, they go on while the machine sleeps. */
  wall?(): number;
  /** Runs `action` at about `time`, never from inside this call. Returns a way to cancel it. */
  at(time: number, action: () => void): () => void;
}

const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: (): number => performance.now(),
  wall: Date.now,
  at(time: number, action: () => void): () => void {
    const delay = Math.min(LONGEST_TIMER_MS, Math.max(0, time - performance.now()));
    // Deno 2.5 still runs a timer that is cleared in the turn in which it fell due.
    let isCancelled = false;
    const timer = setTimeout(() => isCancelled || action(), delay);
    return (): void => {
      isCancelled = true;
      clearTimeout(timer);
    };
  },
};

/** One timer that keeps the earliest time asked of it. Its action rereads the clock. */
export class Alarm {
  readonly #clock: Clock;
  readonly #ring: () => void;
  #time = Infinity;
  #cancel: (() => void) | null = null;

  constructor(clock: Clock, action: () => void) {
    this.#clock = clock;
    this.#ring = (): void => {
      this.#time = Infinity;
      this.#cancel = null;
      action();
    };
  }

  ringBy(time: number): void {
    if (time >= this.#time) return;
    this.#cancel?.();
    this.#time = time;
    this.#cancel = this.#clock.at(time, this.#ring);
  }

  cancel(): void {
    this.#cancel?.();
    this.#time = Infinity;
    this.#cancel = null;
  }
}

/** Resolves after `ms`, or as soon as the signal aborts. */
export function pause(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const cancel = systemClock.at(systemClock.now() + ms, finish);
    function finish(): void {
      cancel();
      signal?.removeEventListener("abort", finish);
      resolve();
    }
    signal?.addEventListener("abort", finish);
  });
}

/** Waits for `work`, but no longer than `ms` or the signal allows. */
export async function atMost(
  ms: number,
  work: Promise<unknown>,
  signal?: AbortSignal,
): Promise<void> {
  const done = new AbortController();
  try {
    await Promise.race([work, pause(ms, AbortSignal.any([done.signal, signal ?? done.signal]))]);
  } finally {
    done.abort();
  }
}

/** The result of `work`, unless the signal aborts first; then its reason is thrown. */
export function untilAborted<Value>(signal: AbortSignal, work: Promise<Value>): Promise<Value> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}
