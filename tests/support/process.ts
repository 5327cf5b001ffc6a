import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { findProgram } from "../../coordinator/broker/programs.ts";
import { canRunInThread, InThread } from "./in_thread.ts";
import { type Ended, Program, WAIT_MS } from "./program.ts";

export type { Ended, Program };

export const PROJECT_ROOT = fileURLToPath(new URL("../../", import.meta.url));
const PERMISSIONS = ["net", "read", "write", "env", "run", "sys", "ffi"].map((name) =>
  `--allow-${name}`
);
const AGENT_PERMISSIONS = ["--allow-net", "--allow-read", "--allow-env", "--allow-ffi"];

export interface SpawnOptions {
  env?: Record<string, string>;
  cwd?: string;
}

const running = new Set<TestProcess>();
addEventListener("unload", () => running.forEach((child) => child.signal("SIGKILL")));

/** The developer's own settings must not steer a test. */
function environment({ env, cwd }: SpawnOptions): Record<string, string> {
  const inherited = Object.entries(Deno.env.toObject())
    .filter(([name]) => !/^(TOKENFLEET_|HF_|HUGGING|AWS_|GOOGLE_)/.test(name));
  const defaults = { HF_HUB_OFFLINE: "1", NO_COLOR: "1", INIT_CWD: cwd ?? Deno.cwd() };
  return { ...Object.fromEntries(inherited), ...defaults, ...env };
}

/** A child process whose output is kept. Use with `await using`, so that it always ends. */
export class TestProcess extends Program {
  readonly pid: number;
  readonly #child: Deno.ChildProcess;

  constructor(program: string, args: string[], options: SpawnOptions = {}) {
    super();
    this.#child = new Deno.Command(program, {
      args,
      cwd: options.cwd,
      clearEnv: true,
      env: environment(options),
      stdin: "null",
      stdout: "piped",
      stderr: "piped",
    }).spawn();
    this.pid = this.#child.pid;
    running.add(this);
    Promise.all([this.#child.status, this.#collect("stdout"), this.#collect("stderr")])
      .then(([{ code }]) => {
        running.delete(this);
        this.end(code);
      });
  }

  signal(name: Deno.Signal): void {
    try {
      this.#child.kill(name);
    } catch {
      // It has ended already.
    }
  }

  /** Kills it if it still runs. */
  async close(): Promise<void> {
    this.signal("SIGKILL");
    await this.exited;
  }

  async #collect(name: "stdout" | "stderr"): Promise<void> {
    for await (const text of this.#child[name].pipeThrough(new TextDecoderStream())) {
      this.print(name, text);
    }
  }
}

export interface EntryOptions extends SpawnOptions {
  /** In place of the entry's usual permissions. */
  denoFlags?: string[];
  maxOpenFiles?: number;
  /** For a test that kills or freezes it, or that is about the process itself. */
  ownProcess?: boolean;
}

/** A process costs seconds of CPU to start, so the quick suite starts one only where it must. */
function needsProcess({ ownProcess, denoFlags, maxOpenFiles, env = {} }: EntryOptions): boolean {
  const isQuickSuite = /\/tests\/(shards\/\d+|\w+_test)\.ts$/.test(Deno.mainModule);
  const steersRuntime = Object.keys(env).some((name) => /^(DENO|SSL)_|_proxy$/i.test(name));
  return !isQuickSuite || steersRuntime || Boolean(ownProcess || denoFlags || maxOpenFiles);
}

/** A process of its own is Deno itself, not `deno task`, so that a signal reaches the program. */
export function spawnEntry(
  entry: string,
  args: string[] = [],
  options: EntryOptions = {},
): Program {
  if (canRunInThread(entry) && !needsProcess(options)) {
    return new InThread(entry, args, environment(options), options.cwd ?? Deno.cwd());
  }
  const flags = [
    "--quiet",
    "--config",
    join(PROJECT_ROOT, "deno.json"),
    ...options.denoFlags ?? (entry === "agent/main.ts" ? AGENT_PERMISSIONS : PERMISSIONS),
  ];
  const command = ["run", ...flags, join(PROJECT_ROOT, entry), ...args];
  if (options.maxOpenFiles === undefined) return new TestProcess(Deno.execPath(), command, options);
  const limited = `ulimit -n ${options.maxOpenFiles} && exec "$@"`;
  return new TestProcess("sh", ["-c", limited, "sh", Deno.execPath(), ...command], options);
}

/** Runs an entry point to its end, killing it if that takes too long. */
export async function runEntry(
  entry: string,
  args: string[] = [],
  options: EntryOptions & { timeoutMs?: number } = {},
): Promise<Ended> {
  const child = spawnEntry(entry, args, options);
  const timer = setTimeout(() => child.close(), options.timeoutMs ?? 2 * WAIT_MS);
  return await child.exited.finally(() => clearTimeout(timer));
}

/** The path of a program that a test needs. A missing one fails the test; it never skips it. */
export async function requireProgram(name: string, installCommand: string): Promise<string> {
  const path = await findProgram(name);
  if (!path) throw new Error(`${name} is not on PATH. Install it with: ${installCommand}`);
  return path;
}

/** For a program that cannot pick a port itself. */
export function freePort(): number {
  using listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  return listener.addr.port;
}
