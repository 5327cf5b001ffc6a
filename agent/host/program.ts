import { resolve } from "node:path";
import { EXIT } from "../../shared/errors.ts";
import { escalating } from "../../shared/process/signals.ts";
import { printable } from "../../shared/text.ts";
import { parseAgentFlags } from "./flags.ts";
import { serveHealth } from "./health.ts";
import { serveThroughBroker } from "./serve.ts";
import { serveInWorker } from "./worker_agent.ts";

/** Serves until a signal comes, and returns the exit code. */
export async function runAgent(args: string[]): Promise<number> {
  const { broker, setups, health, ffi } = await parseAgentFlags(args, {
    env: Deno.env.get,
    readFile: (path) => Deno.readTextFile(resolve(Deno.env.get("INIT_CWD") ?? "", path)),
  });
  if (!ffi) Deno.permissions.revokeSync({ name: "ffi" });
  const leaving = new AbortController();
  const onSignal = escalating(() => leaving.abort(), (signal) => Deno.exit(EXIT[signal]));
  for (const signal of ["SIGHUP", "SIGINT", "SIGTERM"] as const) {
    Deno.addSignalListener(signal, () => onSignal(signal));
  }
  const board = new Map(setups.map(({ info }) => [info, { connected: false, busy: false }]));
  if (health) serveHealth(health, board);
  const serve = setups.length === 1 ? serveThroughBroker : serveInWorker;
  const agents = setups.map((setup) =>
    serve(setup, broker, leaving.signal, (line, state) => {
      if (state) board.set(setup.info, state);
      console.log(printable(`${setup.info.id}: ${line}`));
    })
      // When one worker fails the others hand over, so that a supervisor restarts them all.
      .finally(() => leaving.abort())
  );
  await Promise.allSettled(agents);
  await Promise.all(agents);
  return EXIT.ok;
}
