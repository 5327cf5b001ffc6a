import { Command } from "commander";
import { isLoopback } from "../../shared/address.ts";
import { oldBrokerWarning } from "../../shared/bus/broker_version.ts";
import { EXIT, InputError, RunError } from "../../shared/errors.ts";
import { commandFor } from "../../shared/process/command_line.ts";
import { exitCodeOf } from "../../shared/process/exit.ts";
import { userPath } from "../plan/paths.ts";
import { type BrokerOptions, startBroker } from "./broker.ts";

const HELP = `
Credentials come from the environment, and one is required off loopback:
  TOKENFLEET_NATS_TOKEN, or TOKENFLEET_NATS_USER with TOKENFLEET_NATS_PASSWORD

Examples:
  ${commandFor("nats")}
  TOKENFLEET_NATS_TOKEN=... ${
  commandFor("nats")
} --host 0.0.0.0 --tls-cert cert.pem --tls-key key.pem
  ${commandFor("nats")} --host 0.0.0.0 --config deploy/nats/broker.conf`;

interface Flags {
  host: string;
  port: string;
  tlsCert?: string;
  tlsKey?: string;
  config?: string;
}

function parseFlags(): Flags {
  return new Command(commandFor("nats"))
    .description("Runs a NATS broker for a fleet, fetching nats-server if it is not installed.")
    .option("--host <address>", "address to listen on", "127.0.0.1")
    .option("--port <number>", "WebSocket port; 0 picks a free one", "8080")
    .option("--tls-cert <file>", "serve wss:// with this certificate")
    .option("--tls-key <file>", "the certificate's key")
    .option("--config <file>", "nats-server config with users and permissions")
    .addHelpText("after", HELP)
    .exitOverride()
    .parse(Deno.args, { from: "user" })
    .opts<Flags>();
}

function existingFile(flag: string, path: string): string {
  try {
    return Deno.realPathSync(userPath(path));
  } catch {
    throw new InputError(`${flag}: there is no file ${path}.`);
  }
}

function brokerOptions({ host, port, tlsCert, tlsKey, config }: Flags): BrokerOptions {
  if (!/^\d+$/.test(port) || Number(port) > 65_535) {
    throw new InputError("--port takes a whole number up to 65535.");
  }
  if (!tlsCert !== !tlsKey) throw new InputError("--tls-cert and --tls-key go together.");
  const setting = (name: string): string | undefined =>
    Deno.env.get(`TOKENFLEET_NATS_${name}`)?.trim() || undefined;
  return {
    host,
    port: Number(port),
    tls: tlsCert && tlsKey
      ? {
        certFile: existingFile("--tls-cert", tlsCert),
        keyFile: existingFile("--tls-key", tlsKey),
      }
      : undefined,
    ...config
      ? { configFile: existingFile("--config", config) }
      : { token: setting("TOKEN"), user: setting("USER"), password: setting("PASSWORD") },
  };
}

function instructions(url: string, { host, tls, token, user, configFile }: BrokerOptions): string {
  const address = url.replace(/\/\/(0\.0\.0\.0|\[::\])/, "//THIS_HOST");
  const variables = token
    ? "TOKENFLEET_NATS_TOKEN"
    : "TOKENFLEET_NATS_USER and TOKENFLEET_NATS_PASSWORD";
  return [
    `The broker listens at ${url}. Stop it with Ctrl-C.`,
    `  Agents:       ${commandFor("agent")} --nats ${address} --allow-target http://SERVER:8000`,
    `  Coordinator:  ${commandFor("coordinator")} PLAN.yaml --nats ${address}`,
    (token || user || configFile) && `Set ${variables} for both.`,
    !tls && !isLoopback(host!) &&
    "Without TLS, credentials and API keys cross the network as plain text: see --tls-cert.",
  ].filter(Boolean).join("\n");
}

async function main(): Promise<number> {
  const options = brokerOptions(parseFlags());
  const broker = await startBroker(options);
  let stopping = false;
  const signals: Deno.Signal[] = Deno.build.os === "windows"
    ? ["SIGINT"]
    : ["SIGINT", "SIGTERM", "SIGHUP"];
  for (const signal of signals) {
    Deno.addSignalListener(signal, () => {
      stopping = true;
      broker.close();
    });
  }
  const warning = isLoopback(options.host!) ? null : oldBrokerWarning(broker.version);
  if (warning !== null) console.error(`Warning: ${warning}`);
  console.log(instructions(broker.url, options));
  const { success, code } = await broker.exited;
  if (!stopping && !success) throw new RunError(`nats-server ended with code ${code}.`);
  return EXIT.ok;
}

Deno.exitCode = await exitCodeOf(main);
