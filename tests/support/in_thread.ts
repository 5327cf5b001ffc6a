// Runs the coordinator's and the agent's real command lines in the test's own thread, so that all
// the commands there share its loaded modules and tokenizers. Each has its own output,
// environment, folder and signals. Sockets, files, clocks and the broker are real.
import { AsyncLocalStorage } from "node:async_hooks";
import process from "node:process";
import { format } from "node:util";
import { atMost } from "../../shared/clock.ts";
import { exitCodeOf } from "../../shared/process/exit.ts";
import { Program } from "./program.ts";

/** A path that is no literal is not loaded for the test files that never run it. */
const load = (path: string) => import(import.meta.resolve(`../../${path}`));

const COMMANDS: Record<string, (args: string[]) => Promise<number>> = {
  "coordinator/main.ts": async (args) =>
    (await load("coordinator/program.ts")).runCoordinator(args),
  "agent/main.ts": async (args) => (await load("agent/host/program.ts")).runAgent(args),
};

/** A thread cannot be killed, so a command that outlasts its test is asked to stop, then left. */
const FAREWELL_MS = 5000;
const KILLED = 137;

const current = new AsyncLocalStorage<InThread>();
let prepared: Promise<void> | undefined;

/** Deno may start a test in the context that the last callback had, which can be an ended command's. */
function runningCommand(): InThread | undefined {
  const program = current.getStore();
  return program?.hasEnded ? undefined : program;
}

export function canRunInThread(entry: string): boolean {
  return entry in COMMANDS;
}

export class InThread extends Program {
  readonly signals = new EventTarget();

  constructor(
    entry: string,
    args: string[],
    readonly env: Record<string, string>,
    readonly cwd: string,
  ) {
    super();
    (prepared ??= prepareThread())
      .then(() => current.run(this, () => exitCodeOf(() => COMMANDS[entry]!(args))))
      .then((code) => this.end(code), (error) => {
        this.print("stderr", `error: Uncaught ${format(error)}\n`);
        this.end(1);
      });
  }

  signal(name: Deno.Signal): void {
    if (!/^SIG(HUP|INT|TERM)$/.test(name)) throw new Error(`${name} needs \`ownProcess: true\`.`);
    if (!this.hasEnded) current.run(this, () => this.signals.dispatchEvent(new Event(name)));
  }

  async close(): Promise<void> {
    this.signal("SIGTERM");
    await atMost(FAREWELL_MS, this.exited);
    this.end(KILLED);
  }
}

/** Within a command, `owner[name]` does what `inner` does. The test's own calls are left alone. */
// deno-lint-ignore no-explicit-any
function divert(owner: any, name: string, inner: (program: InThread, ...args: any[]) => unknown) {
  const outer = owner[name].bind(owner);
  const value = (...args: unknown[]) => {
    const program = runningCommand();
    return program ? inner(program, ...args) : outer(...args);
  };
  Object.defineProperty(owner, name, { value, writable: true, configurable: true });
}

function divertProcess(): void {
  for (const [stream, method] of [["stdout", "log"], ["stderr", "error"]] as const) {
    divert(
      console,
      method,
      (program, ...values) => program.print(stream, `${format(...values)}\n`),
    );
    divert(process[stream], "write", (program, text) => program.print(stream, String(text)));
    // The suite may be run at a terminal, which must not change what a command prints.
    Object.defineProperties(process[stream], { isTTY: { value: false }, columns: { value: 0 } });
  }
  divert(Deno.env, "get", ({ env }, name) => env[name]);
  divert(Deno.env, "toObject", ({ env }) => ({ ...env }));
  divert(Deno, "cwd", ({ cwd }) => cwd);
  divert(Deno, "exit", (program, code) => program.end(code));
  divert(Deno, "addSignalListener", ({ signals }, name, on) => signals.addEventListener(name, on));
}

/** Local agents, which are Workers, become objects of this thread. */
async function hostLocalAgents(): Promise<void> {
  const { startAgent } = await load("agent/host/serve.ts");
  const { portBus } = await load("shared/bus/local_bus.ts");
  function localAgent() {
    let agent: { leave(): unknown } | undefined;
    return {
      postMessage({ setup }: { setup: object }, [port]: MessagePort[]) {
        agent = startAgent(setup, portBus(port), () => {});
      },
      terminate: () => agent?.leave(),
    };
  }
  globalThis.Worker = new Proxy(Worker, {
    construct: (Thread, [url, options]) =>
      runningCommand() && String(url).endsWith("/agent/worker.ts")
        ? localAgent()
        : new Thread(url, options),
  });
}

/** A thread has one store of texts, which here must serve several agents and runs at once. */
async function shareTexts(): Promise<void> {
  const { prototype } = (await load("agent/membership/text_store.ts")).TextStore;
  const { expect, tokenizer } = prototype;
  const [everWanted, loading] = [new Set<string>(), new Map<string, unknown>()];
  prototype.expect = function (hashes: string[]) {
    hashes.forEach((hash) => everWanted.add(hash));
    return expect.call(this, [...everWanted]).filter((hash: string) => hashes.includes(hash));
  };
  prototype.tokenizer = function (hashes: object) {
    const key = JSON.stringify(hashes);
    if (!loading.has(key)) loading.set(key, tokenizer.call(this, hashes));
    return loading.get(key);
  };
}

async function prepareThread(): Promise<void> {
  divertProcess();
  await Promise.all([hostLocalAgents(), shareTexts()]);
}
