import type { Clock } from "../../../shared/clock.ts";

interface Timer {
  time: number;
  action: (() => void) | null;
}

/** Time that jumps from one timer to the next. */
export class VirtualTime implements Clock {
  /** The longest chain of promises that is followed in one step. */
  links = 10;
  #now = 0;
  /** Latest first. */
  readonly #timers: Timer[] = [];

  now() {
    return this.#now;
  }

  at(time: number, action: () => void) {
    // Like a real timer it is never instant, so a loop of them cannot hold time still.
    const timer: Timer = { time: Math.max(time, this.#now + 0.01), action };
    this.#timers.splice(
      this.#timers.findLastIndex((other) => other.time > timer.time) + 1,
      0,
      timer,
    );
    return () => void (timer.action = null);
  }

  advance(ms: number) {
    const until = this.#now + ms;
    while (this.#timers.length > 0 && this.#timers.at(-1)!.time <= until) {
      const { time, action } = this.#timers.pop()!;
      this.#now = time;
      action?.();
    }
    this.#now = until;
  }

  /** Jumps to the next timer and runs it; false if there is none. */
  step() {
    while (this.#timers.at(-1)?.action === null) this.#timers.pop();
    const timer = this.#timers.pop();
    this.#now = timer?.time ?? this.#now;
    timer?.action?.();
    return timer !== undefined;
  }

  /** Lets time pass until the promise settles; throws if that takes longer than `limitMs`. */
  async until<Value>(promise: Promise<Value>, limitMs: number): Promise<Value> {
    let settled = false;
    promise.then(() => settled = true, () => settled = true);
    for (const limit = this.#now + limitMs; !settled; await null) {
      if (this.#now > limit) throw new Error(`still waiting after ${limitMs} virtual ms`);
      this.advance(50);
      // A chain of promises takes no time, so it must not be spread over many steps.
      for (let link = 0; link < this.links; link++) await null;
    }
    return promise;
  }
}

/** One machine's view of virtual time: its clock is off and drifts, and it can freeze or die. */
export class Machine implements Clock {
  frozenUntil = 0;
  wallOffset = 0;

  constructor(readonly world: VirtualTime, private offset = 0, readonly rate = 1) {}

  wall() {
    return this.wallOffset + this.world.now();
  }

  /** Freezes with its monotonic clock stopped, as a laptop does. */
  sleep(ms: number) {
    this.frozenUntil = this.world.now() + ms;
    this.offset -= ms * this.rate;
  }

  now() {
    return this.offset + this.world.now() * this.rate;
  }

  at(time: number, action: () => void) {
    let cancelled = false;
    const cancel = this.world.at(
      (time - this.offset) / this.rate,
      () => this.run(() => cancelled || action()),
    );
    return () => {
      cancelled = true;
      cancel();
    };
  }

  /** Runs the action now, or when the machine thaws. */
  run(action: () => void) {
    if (this.world.now() >= this.frozenUntil) action();
    else if (this.frozenUntil < Infinity) this.world.at(this.frozenUntil, () => this.run(action));
  }
}
