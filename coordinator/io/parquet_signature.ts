import { Buffer } from "node:buffer";
import { readError, statOrNull } from "./files.ts";

/** "PAR1", or "PARE" if it is encrypted. Text may begin so too, but has no control byte after it. */
// deno-lint-ignore no-control-regex
const SIGNATURE = /^PAR[1E](?:$|.{0,11}[\0-\x08\x0e-\x1f])/s;

/** Goes by the content. A pipe is none: it can be read only once, and only from its start. */
export async function isParquet(path: string): Promise<boolean> {
  if (!(await statOrNull(path))?.isFile) return false;
  try {
    using file = await Deno.open(path);
    const start = Buffer.alloc(16);
    return SIGNATURE.test(start.toString("latin1", 0, await file.read(start) ?? 0));
  } catch (error) {
    throw readError(path, error);
  }
}
