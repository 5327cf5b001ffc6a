// Deno's event loop sleeps in whole milliseconds and gives no arrival times, so the load's sockets
// and its sending times have a loop of their own. It runs in short slices, and Deno's in between.
import {
  CLOCK_MONOTONIC,
  EPOLL_CTL_ADD,
  EPOLL_CTL_MOD,
  epollLayout,
  errno,
  libc,
  O_CLOEXEC,
  POLLIN,
  POLLOUT,
  setTime,
  setTimerFd,
  systemError,
  words,
} from "./libc.ts";
import { sharedReader } from "./stamps.ts";

const SLICE_MS = 8;
/** While more replies wait than one pass takes, timers ring only this often. */
const READS_FIRST_MS = 2;
const EVENTS_AT_ONCE = 128;
/** Handing a wait to another thread costs more than sitting out one this short. */
const LINGER_MS = 0.25;
/**
 * Kernel timestamps allow a short sleep, after which many streams are read together. It stays
 * short, because tokens that arrive on one socket during it get the same time.
 */
const NAP = { msPerSocket: 0.001, shortestMs: 0.1, longestMs: 1 } as const;
/** The waiting thread may be starved while this one runs, so this one looks too. */
const LOOK_MS = 10;
/**
 * Deno reads its own sockets, such as the broker's, when its loop sleeps, and otherwise only once
 * in dozens of turns. If slices overrun, as they do on huge prompts, the lease could run out
 * meanwhile. So after this much overrun, Deno's loop is given time to sleep.
 */
const REST = { afterMs: 100, forMs: 2 } as const;
/** Frees the waiting thread if it misses the loop's end. */
const LONGEST_PARK_MS = 250;

export interface Watched {
  readonly fd: number;
  /** With epoll's flags. */
  onEvents(events: number): void;
}

interface Timer {
  readonly time: number;
  readonly action: () => void;
}

const { words: EVENT_WORDS, data: EVENT_DATA } = epollLayout(Deno.build.arch);
const event = words(EVENT_WORDS);
const events = words(EVENT_WORDS * EVENTS_AT_ONCE);
const timespec = words(4);

let current: Poller | null = null;

/** One for each thread, for as long as it has a socket or a timer. */
export class Poller {
  /** Handshakes are timed when they are noticed, so there is no nap while one is under way. */
  handshakes = 0;
  readonly #epoll: number;
  readonly #timerFd: number;
  readonly #pollFd = words(2);
  readonly #reader = sharedReader();
  /** By descriptor. A descriptor may be closed and reused between an event and its turn. */
  readonly #watched: (Watched | undefined)[] = [];
  readonly #serials: number[] = [];
  /** Soonest first. There is one for each stage under way. */
  readonly #timers: Timer[] = [];
  readonly #looker: ReturnType<typeof setInterval>;
  #sockets = 0;
  #serial = 0;
  #rangAt = -Infinity;
  #isArmed = false;
  #isServing = false;
  #overrunMs = 0;

  /** Throws where the process is out of descriptors. */
  static get current(): Poller {
    return current ??= new Poller();
  }

  private constructor() {
    this.#epoll = libc.epoll_create1(O_CLOEXEC);
    if (this.#epoll < 0) throw systemError("epoll_create1", errno());
    this.#timerFd = libc.timerfd_create(CLOCK_MONOTONIC, O_CLOEXEC);
    if (this.#timerFd < 0 || !this.#control(EPOLL_CTL_ADD, this.#timerFd, POLLIN)) {
      const error = systemError("timerfd_create", errno());
      libc.close(this.#timerFd);
      libc.close(this.#epoll);
      throw error;
    }
    this.#pollFd.set([this.#epoll, POLLIN]);
    this.#looker = setInterval(() => {
      if (this.#overrunMs < REST.afterMs) this.#serve(0);
    }, LOOK_MS);
    this.#run();
  }

  /** Tells the socket when it can be read or written. Throws if the kernel refuses. */
  watch(socket: Watched): void {
    const { fd } = socket;
    while (this.#watched.length <= fd) {
      this.#watched.push(undefined);
      this.#serials.push(0);
    }
    this.#serials[fd] = this.#serial = this.#serial + 1 & 0x3fff_ffff;
    if (!this.#control(EPOLL_CTL_ADD, fd, POLLIN | POLLOUT)) {
      throw systemError("epoll_ctl", errno());
    }
    this.#watched[fd] = socket;
    this.#sockets++;
  }

  watchWrites({ fd }: Watched, isWanted: boolean): void {
    this.#control(EPOLL_CTL_MOD, fd, isWanted ? POLLIN | POLLOUT : POLLIN);
  }

  /** Closing the descriptor takes it out of the kernel's set. */
  forget({ fd }: Watched): void {
    this.#watched[fd] = undefined;
    this.#sockets--;
    this.#closeIfIdle();
  }

  at(time: number, action: () => void): () => void {
    const timers = this.#timers;
    const timer = { time, action };
    let place = timers.length;
    while (place > 0 && timers[place - 1]!.time > time) place--;
    if (place === timers.length) timers.push(timer);
    else timers.splice(place, 0, timer);
    if (place === 0 && !this.#isServing) this.#arm();
    return (): void => {
      const found = timers.indexOf(timer);
      if (found < 0) return;
      timers.splice(found, 1);
      this.#closeIfIdle();
    };
  }

  async #run(): Promise<void> {
    while (true) {
      // Unlike `setImmediate`, this lets Deno's loop sleep, and only then does it read its sockets.
      await libc.pollOffThread(this.#pollFd, 1n, LONGEST_PARK_MS);
      if (this.#overrunMs >= REST.afterMs) {
        await new Promise((resolve) => setTimeout(resolve, REST.forMs));
        this.#overrunMs = 0;
      }
      this.#serve(SLICE_MS);
      if (current !== this) return;
    }
  }

  #serve(sliceMs: number): void {
    if (current !== this) return;
    const endAt = performance.now() + sliceMs;
    this.#isServing = true;
    try {
      let found: number;
      do found = this.#handleReady(); while (this.#mayGoOn(found, endAt));
    } finally {
      this.#isServing = false;
      const overMs = performance.now() - endAt - SLICE_MS;
      this.#overrunMs = Math.max(0, this.#overrunMs + overMs);
      this.#arm();
      this.#closeIfIdle();
    }
  }

  #handleReady(): number {
    const found = libc.epoll_wait(this.#epoll, events, EVENTS_AT_ONCE, 0);
    const { offset } = this.#reader;
    if (found > 0) offset.check();
    for (let at = 0; at < found * EVENT_WORDS; at += EVENT_WORDS) {
      const fd = events[at + EVENT_DATA]!;
      if (fd === this.#timerFd) this.#setTimerFd(Infinity);
      else if (this.#serials[fd] === events[at + EVENT_DATA + 1]) {
        this.#watched[fd]?.onEvents(events[at]!);
      }
    }
    if (found < EVENTS_AT_ONCE) offset.caughtUp();
    return found;
  }

  /** Rings the timers, and waits if more is likely to come soon. */
  #mayGoOn(found: number, endAt: number): boolean {
    let now = performance.now();
    // Replies come first: each one read frees a connection, and each request sent may open one.
    const hasMore = found === EVENTS_AT_ONCE;
    if (this.#nextTime <= now && !(hasMore && now < this.#rangAt + READS_FIRST_MS)) {
      this.#ring(now);
      now = this.#rangAt = performance.now();
    }
    if (now >= endAt) return false;
    const untilTimer = this.#nextTime - now;
    if (hasMore || untilTimer <= 0) return true;
    const mayNap = this.handshakes === 0;
    if (mayNap && untilTimer <= LINGER_MS) return this.#wait(untilTimer, false);
    if (found === 0) return this.#wait(Math.min(LINGER_MS, untilTimer), true);
    const napMs = Math.min(this.#sockets * NAP.msPerSocket, NAP.longestMs, untilTimer);
    return !mayNap || napMs < NAP.shortestMs || this.#wait(napMs, false);
  }

  /** False if it waited for news, and none came. */
  #wait(ms: number, endsOnNews: boolean): boolean {
    setTime(timespec, 0, ms);
    return libc.ppoll(this.#pollFd, endsOnNews ? 1n : 0n, timespec, null) > 0 || !endsOnNews;
  }

  get #nextTime(): number {
    return this.#timers.length > 0 ? this.#timers[0]!.time : Infinity;
  }

  /** One that an action sets for a time already past waits until the sockets have had their turn. */
  #ring(now: number): void {
    for (let left = this.#timers.length; left > 0 && this.#nextTime <= now; left--) {
      this.#timers.shift()!.action();
    }
  }

  #arm(): void {
    this.#setTimerFd(this.#nextTime - performance.now());
  }

  #setTimerFd(ms: number): void {
    if (ms === Infinity && !this.#isArmed) return;
    this.#isArmed = ms < Infinity;
    setTimerFd(this.#timerFd, ms);
  }

  #control(operation: number, fd: number, wanted: number): boolean {
    event[0] = wanted;
    event[EVENT_DATA] = fd;
    event[EVENT_DATA + 1] = this.#serials[fd] ?? 0;
    return libc.epoll_ctl(this.#epoll, operation, fd, event) === 0;
  }

  /** At once, since a Worker that is terminated closes nothing that C opened. */
  #closeIfIdle(): void {
    if (current !== this || this.#isServing || this.#sockets > 0 || this.#timers.length > 0) return;
    current = null;
    clearInterval(this.#looker);
    this.#setTimerFd(0);
    libc.close(this.#epoll);
    libc.close(this.#timerFd);
  }
}
