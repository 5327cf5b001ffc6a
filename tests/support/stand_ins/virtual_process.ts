import { systemClock } from "../../../shared/clock.ts";
import { VirtualTime } from "./virtual_time.ts";

// Puts a whole process on virtual time, which moves on only when the event loop has nothing left to
// do. Files are still real. It is for a script of its own, without top-level await or open sockets.

const EPOCH = Date.UTC(2030, 0, 1);
let time = new VirtualTime();

/** Forgets every timer, and starts again from the same instant. */
export function restartTime() {
  time = new VirtualTime();
}

function schedule(action: () => void, ms = 0, repeats = false) {
  const timer = { cancel() {}, ref: () => timer, unref: () => timer };
  function arm() {
    timer.cancel = time.at(time.now() + Math.max(1, ms), () => {
      if (repeats) arm();
      action();
    });
  }
  arm();
  return timer;
}

/** No time passes during a call on a file anyway, so a trip to another thread is only a cost. */
function useBlockingFiles() {
  for (const name of ["mkdir", "open", "remove", "rename", "stat", "writeTextFile"] as const) {
    const call = Deno[`${name}Sync`] as (...given: unknown[]) => unknown;
    Object.assign(Deno, { [name]: (...given: unknown[]) => Promise.try(call, ...given) });
  }
  Deno.FsFile.prototype.syncData = () => Promise.resolve();
}

export function useVirtualTime() {
  useBlockingFiles();
  const clear = (timer?: ReturnType<typeof schedule>) => timer?.cancel?.();
  Object.assign(globalThis, {
    setTimeout: (action: () => void, ms: number) => schedule(action, ms),
    setInterval: (action: () => void, ms: number) => schedule(action, ms, true),
    clearTimeout: clear,
    clearInterval: clear,
  });
  performance.now = () => time.now();
  Date.now = () => EPOCH + Math.floor(time.now());
  // It holds the real `Date.now`, by which an agent would take a busy machine for one that slept.
  Object.assign(systemClock, { wall: Date.now });
  globalThis.Date = new Proxy(Date, {
    construct: (real, given) => Reflect.construct(real, given.length > 0 ? given : [real.now()]),
  });
  AbortSignal.timeout = (ms) => {
    const controller = new AbortController();
    schedule(() => controller.abort(new DOMException("Signal timed out.", "TimeoutError")), ms);
    return controller.signal;
  };
  Object.assign(Atomics, { waitAsync: () => ({ value: new Promise(() => {}) }) });
  // Every run would read and check all of this machine's certificates.
  for (const name of ["SSL_CERT_FILE", "DENO_CERT"]) Deno.env.delete(name);
  addEventListener("beforeunload", (event) => time.step() && event.preventDefault());
}
