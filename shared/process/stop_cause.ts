import { EXIT } from "../errors.ts";
import type { StopSignal } from "./signals.ts";

/** A signal, the stop button or its route in the API, or a program that uses the library. */
export type StopCause = StopSignal | "web" | "library";

/** What follows "Stopped" in a sentence, and the exit code. Without a signal, that is Ctrl-C's. */
export function stopOf(cause: StopCause): { how: string; exitCode: number } {
  if (cause === "web") return { how: "from its page or the API", exitCode: EXIT.SIGINT };
  if (cause === "library") return { how: "by the program that started it", exitCode: EXIT.SIGINT };
  return { how: `by ${cause}`, exitCode: EXIT[cause] };
}
