export const WAIT_MS = 60_000;

export interface Ended {
  /** 128 plus the signal's number when one killed it. */
  code: number;
  stdout: string;
  stderr: string;
}

/** A running command whose output is kept. Use with `await using`, so that it always ends. */
export abstract class Program implements AsyncDisposable {
  stdout = "";
  stderr = "";
  hasEnded = false;
  readonly #ending = Promise.withResolvers<Ended>();
  readonly exited = this.#ending.promise;
  readonly #changes = new EventTarget();

  abstract signal(name: Deno.Signal): void;

  /** Ends it if it still runs. */
  abstract close(): Promise<void>;

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** The first match in stdout or stderr. Fails, showing the output, if the program ends first. */
  waitFor(pattern: RegExp, timeoutMs = WAIT_MS): Promise<RegExpMatchArray> {
    const { promise, resolve, reject } = Promise.withResolvers<RegExpMatchArray>();
    const fail = (why: string) =>
      reject(new Error(`${why} before ${pattern} appeared:\n${this.stdout}\n${this.stderr}`));
    const check = () => {
      const match = this.stdout.match(pattern) ?? this.stderr.match(pattern);
      if (match) resolve(match);
      else if (this.hasEnded) fail("The process ended");
    };
    const timer = setTimeout(() => fail("Time ran out"), timeoutMs);
    this.#changes.addEventListener("change", check);
    check();
    return promise.finally(() => {
      clearTimeout(timer);
      this.#changes.removeEventListener("change", check);
    });
  }

  print(stream: "stdout" | "stderr", text: string): void {
    this[stream] += text;
    this.#changes.dispatchEvent(new Event("change"));
  }

  end(code: number): void {
    this.hasEnded = true;
    this.#changes.dispatchEvent(new Event("change"));
    this.#ending.resolve({ code, stdout: this.stdout, stderr: this.stderr });
  }
}
