// A live run's heartbeats share the main thread with the web server, and a run whose heartbeats
// pause loses its agents. So work whose size a request decides is done on another thread.
import { HTTPException } from "hono/http-exception";
import pLimit from "p-limit";
import { InputError, messageOf } from "../../../shared/errors.ts";

/** Arguments and results are copied between threads, so they are plain data. */
type Jobs = Record<string, (...args: never[]) => Promise<unknown>>;

type Answer = { value: unknown } | { refusal: string } | { fault: string };

/** A thread that has nothing to do gives its memory back. */
const IDLE_MS = 60_000;

/** Called by the module that a `Thread` runs. */
export function offerJobs(jobs: Jobs): void {
  const scope = self as unknown as Pick<Worker, "onmessage" | "postMessage">;
  scope.onmessage = async ({ data: [name, args] }: MessageEvent<[string, never[]]>) => {
    try {
      scope.postMessage({ value: await jobs[name]!(...args) } satisfies Answer);
    } catch (error) {
      const fault = error instanceof Error && error.stack || messageOf(error);
      const answer: Answer = error instanceof InputError ? { refusal: error.message } : { fault };
      scope.postMessage(answer);
    }
  };
}

interface Bounds {
  /** A job that takes longer is refused. */
  readonly seconds: number;
  readonly mostWaiting: number;
}

/** Does one job at a time, so that many requests at once take no more memory than one. */
export class Thread<Offered extends Jobs> implements Disposable {
  readonly #inTurn = pLimit(1);
  #worker: Worker | null = null;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #abandon: ((error: Error) => void) | null = null;
  #isClosed = false;

  constructor(readonly module: URL, readonly bounds: Bounds) {}

  async call<Name extends keyof Offered & string>(
    name: Name,
    ...args: Parameters<Offered[Name]>
  ): Promise<Awaited<ReturnType<Offered[Name]>>> {
    if (this.#inTurn.pendingCount >= this.bounds.mostWaiting) {
      throw new HTTPException(503, { message: "Too many requests are waiting. Try again soon." });
    }
    return await this.insist(name, ...args);
  }

  /** As `call`, however many are waiting: for work that was accepted earlier. */
  async insist<Name extends keyof Offered & string>(
    name: Name,
    ...args: Parameters<Offered[Name]>
  ): Promise<Awaited<ReturnType<Offered[Name]>>> {
    const answer = await this.#inTurn(() => this.#ask([name, args]));
    if ("value" in answer) return answer.value as Awaited<ReturnType<Offered[Name]>>;
    throw "refusal" in answer ? new InputError(answer.refusal) : new Error(answer.fault);
  }

  /** Loads its code ahead of a call that is about to come. */
  start(): void {
    if (this.#worker !== null || this.#isClosed) return;
    this.#worker = new Worker(this.module, { type: "module" });
    this.#worker.onerror = (event): void => {
      event.preventDefault();
      this.#end(new Error(event.message));
    };
    this.#after(IDLE_MS, () => this.#end());
  }

  async #ask(question: unknown): Promise<Answer> {
    if (this.#isClosed) throw stopping();
    const { seconds } = this.bounds;
    this.start();
    const worker = this.#worker!;
    const { promise, resolve, reject } = Promise.withResolvers<Answer>();
    this.#abandon = reject;
    worker.onmessage = ({ data }: MessageEvent<Answer>): void => resolve(data);
    const tooLong = `This takes over ${seconds} s, which is the limit here. Use the command line.`;
    this.#after(seconds * 1000, () => this.#end(new InputError(tooLong)));
    worker.postMessage(question);
    const answer = await promise;
    if (this.#worker !== null) this.#after(IDLE_MS, () => this.#end());
    return answer;
  }

  #after(ms: number, act: () => void): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(act, ms);
  }

  #end(reason?: Error): void {
    clearTimeout(this.#timer);
    this.#worker?.terminate();
    this.#worker = null;
    if (reason) this.#abandon?.(reason);
  }

  [Symbol.dispose](): void {
    this.#isClosed = true;
    this.#end(stopping());
  }
}

export function stopping(): HTTPException {
  return new HTTPException(503, { message: "The coordinator is stopping." });
}
