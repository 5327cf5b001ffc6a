import { Command, InvalidArgumentError } from "commander";
import {
  BROKER_HELP,
  type BrokerSettings,
  brokerSettings,
  type BrokerSources,
} from "../../shared/bus/broker_settings.ts";
import { randomId } from "../../shared/bus/bus.ts";
import { InputError } from "../../shared/errors.ts";
import { parseAllowedTargets } from "../../shared/plan/safety/allowed_targets.ts";
import { commandFor, repeatable } from "../../shared/process/command_line.ts";
import { type ListenAddress, parseListenAddress } from "../../shared/process/monitoring.ts";
import type { AgentSetup } from "../../shared/protocol/agent_setup.ts";
import { MAX_REGION_LENGTH, MAX_WEIGHT } from "../../shared/protocol/frames.ts";
import { VERSION } from "../../shared/version.ts";

export interface AgentFlags {
  readonly broker: BrokerSettings;
  /** One for each worker. */
  readonly setups: readonly AgentSetup[];
  readonly health?: ListenAddress;
  readonly ffi: boolean;
}

interface Given {
  ffi: boolean;
  nats?: string;
  region?: string;
  name: string;
  weight: number;
  workers: number;
  allowTarget?: string[];
  health?: ListenAddress;
}

const MAX_WORKERS = 1024;

const EXAMPLES = `
Examples:
  ${commandFor("agent")} --nats ws://127.0.0.1:8080
  ${commandFor("agent")} --nats wss://nats.example.com --region eu --workers auto \\
      --allow-target https://llm.example.com

${BROKER_HELP}`;

function parseWeight(text: string): number {
  const weight = Number(text);
  if (weight >= 0.01 && weight <= MAX_WEIGHT) return weight;
  throw new InvalidArgumentError(`Give a number from 0.01 to ${MAX_WEIGHT}.`);
}

function parseWorkers(text: string): number {
  const workers = text === "auto" ? navigator.hardwareConcurrency : Number(text);
  if (Number.isInteger(workers) && workers >= 1 && workers <= MAX_WORKERS) return workers;
  throw new InvalidArgumentError(`Give a whole number from 1 to ${MAX_WORKERS}, or auto.`);
}

/** Ids become parts of subjects, so a host name's dots and the like turn into dashes. */
function parseName(text: string): string {
  return text.replace(/[^\w-]/g, "-").slice(0, 60) || "agent";
}

function command(): Command {
  return new Command(commandFor("agent"))
    .description("Waits at a NATS broker and sends the load that coordinators give it.")
    .version(VERSION)
    .option("--nats <URL>", "the broker's WebSocket address")
    .option("--region <NAME>", 'where it runs (TOKENFLEET_REGION, FLY_REGION; default "default")')
    .option("--weight <N>", "its share of the load, relative to other agents", parseWeight, 1)
    .option("--workers <N>", "agents in this process; auto is one a core", parseWorkers, 1)
    .option("--name <NAME>", "how its id begins", parseName, "agent")
    .option(
      "--allow-target <ORIGIN>",
      "a server it may send to besides loopback; repeatable (TOKENFLEET_ALLOW_TARGET, comma-separated)",
      repeatable,
    )
    .option("--health <[HOST:]PORT>", "serve /healthz and /metrics here", parseListenAddress)
    .option("--no-ffi", "give up the right to load system libraries, and with it kernel timestamps")
    .addHelpText("after", EXAMPLES)
    .exitOverride();
}

/** Throws commander's error, already printed, for `--help` and for a bad flag. */
export async function parseAgentFlags(args: string[], sources: BrokerSources): Promise<AgentFlags> {
  const given = command().parse(args, { from: "user" }).opts<Given>();
  const broker = await brokerSettings(given.nats, sources);
  if (broker === null) {
    throw new InputError("Name the broker with --nats ws://HOST:PORT or TOKENFLEET_NATS_URL.");
  }
  const region =
    (given.region ?? sources.env("TOKENFLEET_REGION") ?? sources.env("FLY_REGION"))?.trim() ||
    "default";
  if (region.length > MAX_REGION_LENGTH) {
    throw new InputError(`--region takes at most ${MAX_REGION_LENGTH} characters.`);
  }
  const allowTargets = parseAllowedTargets(
    given.allowTarget ?? [sources.env("TOKENFLEET_ALLOW_TARGET") ?? ""],
  );
  const stem = `${given.name}-${randomId(6)}`;
  const setups = Array.from({ length: given.workers }, (_, worker) => {
    const id = given.workers === 1 ? stem : `${stem}-${worker + 1}`;
    return { info: { id, region, weight: given.weight, version: VERSION }, allowTargets };
  });
  return { broker, setups, health: given.health, ffi: given.ffi };
}
