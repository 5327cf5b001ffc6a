import type { Command } from "commander";
import { parseListenAddress } from "../../../shared/process/monitoring.ts";

export function addWebFlag(command: Command, purpose: string): Command {
  const help = `${purpose}; any host but loopback needs TOKENFLEET_WEB_TOKEN`;
  return command.option("--web <[HOST:]PORT>", help, parseListenAddress);
}

/** Deno would read the whole web server at every start if the path were a literal. */
export function loadWebServer(): Promise<typeof import("../../web/server.ts")> {
  return import(import.meta.resolve("../../web/server.ts"));
}
