import assert from "node:assert/strict";
import { runEntry } from "../process.ts";

/** With so much code run so briefly, V8's last compiler and its collector's threads only cost. */
const V8_FLAGS = "--v8-flags=--no-turbofan,--single-threaded-gc,--min-semi-space-size=32";

/** Runs a script of this folder that has the whole product on virtual time, and gives its output. */
export async function runVirtual(script: string, ...args: string[]): Promise<string> {
  const { code, stdout, stderr } = await runEntry(`tests/support/scripts/${script}`, args, {
    // It gets no permission to use the network.
    denoFlags: [V8_FLAGS, "--allow-read", "--allow-write", "--allow-env", "--allow-sys"],
    timeoutMs: 2_400_000,
  });
  assert.equal(code, 0, stderr);
  return stdout;
}
