import { join } from "node:path";
import { parse } from "yaml";
import { type Simulator, type SimulatorOptions, startSimulator } from "../../simulator/server.ts";
import { type PlanText, startAgents, startCoordinator } from "./fleet.ts";
import { type Program, PROJECT_ROOT } from "./process.ts";
import { startNats } from "./programs/nats.ts";
import { startProxy } from "./stand_ins/proxy.ts";

export interface TestRegion {
  server: Simulator;
  /** Between the region's agent and its server. Cut it, or silence it, for an outage. */
  proxy: Awaited<ReturnType<typeof startProxy>>;
  /** The server's address through the proxy. */
  url: string;
  agent: Program;
}

const ROUND_TRIPS_MS = { us: 10, eu: 40, ap: 80 };
type Name = keyof typeof ROUND_TRIPS_MS;

/** An example as a plan that a test can change. Its `${VARIABLES}` stay as they are written. */
export async function readExample(name: string): Promise<PlanText> {
  return parse(await Deno.readTextFile(join(PROJECT_ROOT, "examples", name)));
}

/**
 * The regions us, eu and ap on a real broker. Each has a real agent, and a simulator of its own
 * behind a proxy that adds a round trip of 10, 40 and 80 ms.
 */
export async function startRegions(
  settings: SimulatorOptions | ((region: Name) => SimulatorOptions) = {},
) {
  await using resources = new AsyncDisposableStack();
  const names = Object.keys(ROUND_TRIPS_MS) as Name[];
  const nats = resources.use(await startNats());
  const agents = resources.use(
    await startAgents(nats, names.map((region) => ({ name: region, region }))),
  );
  const regions = {} as Record<Name, TestRegion>;
  for (const [at, name] of names.entries()) {
    const options = typeof settings === "function" ? settings(name) : settings;
    const server = resources.use(await startSimulator(options));
    const delayMs = ROUND_TRIPS_MS[name] / 2;
    const proxy = resources.use(await startProxy(server.url, { delayMs }));
    regions[name] = { server, proxy, url: proxy.url, agent: agents[at]! };
  }
  const owned = resources.move();
  const env = Object.fromEntries(
    names.map((name) => [`${name.toUpperCase()}_URL`, regions[name].url]),
  );
  return {
    ...regions,
    nats,
    env,
    /** For a plan's `fleet.regions`. */
    planRegions: Object.fromEntries(names.map((name) => [name, { base_url: regions[name].url }])),
    /** Starts the real coordinator on all three agents, with US_URL, EU_URL and AP_URL set. */
    start(plan: PlanText, args: string[] = []) {
      return startCoordinator(plan, { nats, agents: 3, args, env });
    },
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}
