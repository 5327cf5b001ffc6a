import { EXIT } from "../../shared/errors.ts";
import { escalating, type StopSignal } from "../../shared/process/signals.ts";
import { HEEDS_HANG_UP } from "./hang_up.ts";

/** The first signal calls `stop`; a later one exits at once. */
export function onStopSignal(stop: (signal: StopSignal) => void): void {
  const handle = escalating(stop, (signal) => Deno.exit(EXIT[signal]));
  // Once Deno listens for any signal, it dies of a SIGHUP that has no listener, even under `nohup`.
  Deno.addSignalListener("SIGHUP", () => HEEDS_HANG_UP && handle("SIGHUP"));
  for (const signal of ["SIGINT", "SIGTERM"] as const) {
    Deno.addSignalListener(signal, () => handle(signal));
  }
}
