import { findProgram } from "../../coordinator/broker/programs.ts";
import { RunError } from "../../shared/errors.ts";

export const INSTALL = {
  taskset: "apt-get install util-linux",
  chrt: "apt-get install util-linux",
  cc: "apt-get install gcc libc6-dev",
  wrk: "apt-get install wrk",
  k6: "micromamba install -c conda-forge k6",
  nginx: "apt-get install nginx-light",
  openssl: "apt-get install openssl",
} as const;

export type Tool = keyof typeof INSTALL;

/** Names every missing tool at once, before any time is spent. */
export async function requireTools(tools: readonly Tool[]): Promise<void> {
  const missing: string[] = [];
  for (const tool of new Set(tools)) {
    if (await findProgram(tool)) continue;
    missing.push(`${tool} is not on PATH. Install it with: ${INSTALL[tool]}`);
  }
  if (missing.length > 0) throw new RunError(missing.join("\n"));
}
