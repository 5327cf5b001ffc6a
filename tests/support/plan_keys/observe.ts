import https from "node:https";
import net from "node:net";
import { basename, join } from "node:path";
import tls from "node:tls";
import { isDeepStrictEqual } from "node:util";
import { startAgent } from "../../../agent/host/serve.ts";
import { type Connect, localAgents } from "../../../coordinator/fleet/connection.ts";
import { configFile } from "../../../coordinator/formats/config_file.ts";
import { DERIVED_FILES } from "../../../coordinator/formats/registry.ts";
import { reportPage } from "../../../coordinator/formats/report_page.ts";
import { summaryMarkdown } from "../../../coordinator/formats/summary_markdown.ts";
import { Run, type RunOutcome } from "../../../coordinator/run/run.ts";
import { uploadReport } from "../../../coordinator/sinks/upload.ts";
import type { Bus } from "../../../shared/bus/bus.ts";
import { LocalBus, portBus } from "../../../shared/bus/local_bus.ts";
import { untilAborted } from "../../../shared/clock.ts";
import { messageOf } from "../../../shared/errors.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { VERSION } from "../../../shared/version.ts";
import { restartTime } from "../stand_ins/virtual_process.ts";
import { Services, SIDE } from "./services.ts";

// A whole run of the product's coordinator and agents, with all that leaves the process written down.

/** What is so of the surroundings. */
export interface World {
  /** The regions of the agents at a broker. Without it, the agents are local. */
  broker?: string[];
  slowMs?: number;
  /** The server's certificate is refused. */
  isUntrusted?: true;
  serverIsUpAfterMs?: number;
  agentsComeAfterMs?: number;
  /** From the first request on. */
  agentsAreSilentForMs?: number;
}

export interface Observation {
  /** The load as the server got it: when, from whom, with what, and when the client hung up. */
  load: { at: number; body: string; hungUpAt?: number; [detail: string]: unknown }[];
  /** Every other call, connection and thread. */
  calls: unknown[];
  /** The report's folder, less the places that only repeat the plan. */
  files: Record<string, string>;
  warnings: string[];
  error: string | null;
}

const LONGEST_RUN_MS = 600_000;

/** These would differ with a key even if nothing else did. */
const ECHOES = ["plan", "shape", "goodput_limits", "warnings"];

function fakePorts() {
  const port = (other: () => Port): Port => ({
    postMessage: (data) => void setTimeout(() => other().onmessage?.({ data })),
    close() {},
  });
  const port1: Port = port(() => port2);
  const port2: Port = port(() => port1);
  return { port1, port2 };
}

interface Port {
  onmessage?(event: { data: unknown }): void;
  postMessage(data: unknown): void;
  close(): void;
}

function comeUp(
  world: World,
  seen: Observation,
  setup: Parameters<typeof startAgent>[0],
  bus: Bus,
) {
  const { agentsComeAfterMs = 0, agentsAreSilentForMs = 0 } = world;
  let silentUntil: number | undefined;
  const isSilent = () =>
    seen.load.length > 0 &&
    performance.now() < (silentUntil ??= performance.now() + agentsAreSilentForMs);
  const link: Bus = {
    maxPayload: bus.maxPayload,
    subscribe: (subject, receive) => bus.subscribe(subject, receive),
    publish: (...message) => !isSilent() && bus.publish(...message),
  };
  setTimeout(() => startAgent(setup, link, () => {}), agentsComeAfterMs);
}

/** Threads become objects of this one, where time is virtual. */
function standInForThreads(world: World, seen: Observation) {
  const { calls } = seen;
  class Thread {
    onmessage?: Port["onmessage"];
    // deno-lint-ignore no-explicit-any
    postMessage(message: any, ports?: MessagePort[]) {
      if (ports) {
        calls.push({ agent: message.setup.info.id });
        return comeUp(world, seen, message.setup, portBus(ports[0]!));
      }
      calls.push({ simulator: message });
      this.onmessage?.({ data: { url: "http://127.0.0.1:8003" } });
    }
    terminate() {}
  }
  function Channel() {
    return fakePorts();
  }
  Object.assign(globalThis, { Worker: Thread, MessageChannel: Channel });
  Object.defineProperty(navigator, "hardwareConcurrency", { value: 3, configurable: true });
}

function atBroker(world: World, seen: Observation, regions: string[]): Connect {
  return ({ plan }) => {
    const bus = new LocalBus();
    for (const [at, region] of regions.entries()) {
      const info = { id: `agent-${at}`, region, weight: 1, version: VERSION };
      comeUp(world, seen, { info, allowTargets: [] }, bus);
    }
    const wanted = plan.fleet.agents ?? null;
    const source = { bus, isLocal: false, wanted, place: "here", remedy: "" };
    return Promise.resolve({ ...source, [Symbol.asyncDispose]: () => Promise.resolve() });
  };
}

function standInForNetwork(
  world: World,
  seen: Observation,
  isLoad: () => boolean,
  onLoad: () => void,
) {
  const services = new Services();
  let firstAt: number | undefined;
  const since = () => Math.round(performance.now() - (firstAt ??= performance.now()));
  // As on an edge host, where the agent then chooses `fetch`.
  Object.assign(Deno, {
    connect: undefined,
    createHttpClient: (tls: object) => ({ tls, close() {} }),
  });
  net.connect = tls.connect = https.request = (...given: unknown[]) => {
    seen.calls.push({
      socket: given.map((it) => (it as tls.ConnectionOptions).rejectUnauthorized),
    });
    throw new Error("there are no sockets here");
  };
  globalThis.fetch = async (input, init) => {
    const { client, signal = new AbortController().signal, ...plain } =
      init as RequestInit & { client?: { tls: object } } ?? {};
    const request = new Request(input, plain);
    const url = new URL(request.url);
    const body = await request.text();
    const call = {
      url: url.href,
      headers: [...request.headers].filter(([name]) => name !== "content-length"),
      tls: url.protocol === "https:" ? client?.tls : undefined,
    };
    if (world.isUntrusted && url.protocol === "https:") {
      throw new TypeError("invalid peer certificate: UnknownIssuer");
    }
    if (performance.now() < (world.serverIsUpAfterMs ?? 0)) {
      return new Response("Loading model", { status: 503 });
    }
    if (!/\/(completions|embeddings|rerank)$/.test(url.pathname)) {
      const isUpload = request.method === "PUT" || /^\/(upload|api\/v2)\//.test(url.pathname);
      // What is uploaded holds the plan, and its signature follows from that.
      const headers = call.headers.filter(([name]) => name !== "x-amz-content-sha256")
        .map(([name, value]) => [name, value.replace(/Signature=\w+/, "")]);
      seen.calls.push({ ...call, headers, body: isUpload ? "" : body });
      return services.answer(url, body);
    }
    const measured = isLoad();
    const reply = services.complete(JSON.parse(body), measured, world.slowMs);
    if (!measured) return reply;
    const arrival: Observation["load"][number] = { at: since(), ...call, body };
    seen.load.push(arrival);
    onLoad();
    signal!.addEventListener("abort", () => arrival.hungUpAt = since());
    return untilAborted(signal!, reply);
  };
}

/** Saves making the files whose text `filesOf` leaves out. */
export function skipUnreadFiles() {
  const makers = DERIVED_FILES as unknown[];
  for (const maker of [configFile, reportPage, summaryMarkdown]) {
    makers.splice(makers.indexOf(maker), 1);
  }
}

function filesOf({ folder, files, report }: RunOutcome, home: string) {
  const read = (file: string) => {
    if (/(config\.yaml|\.html|\.md)$/.test(file)) return "";
    return file.endsWith("report.json")
      ? JSON.stringify(report, (key, value) => ECHOES.includes(key) ? undefined : value)
      : Deno.readTextFileSync(join(folder, basename(file)));
  };
  return Object.fromEntries(
    files.map((file) => [join(folder.slice(home.length), basename(file)), read(file)]),
  );
}

/** Makes ids and jitter the same in every run. */
function restartChance() {
  let state = 1;
  Math.random = () => (state = state * 48271 % 2147483647) / 2147483647;
  crypto.getRandomValues = (bytes) => {
    new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.byteLength)
      .forEach((_, at, all) => all[at] = Math.random() * 256);
    return bytes;
  };
}

/**
 * `inputs` holds the files that plans name. The run writes below it, and that is removed again.
 * With `whileLike`, it is abandoned at the first request that is not the one in that load.
 */
export async function observe(
  plan: Plan,
  world: World,
  inputs: string,
  whileLike?: Observation["load"],
): Promise<Observation> {
  const seen: Observation = { load: [], calls: [], files: {}, warnings: [], error: null };
  const home = join(inputs, "home");
  const env: Record<string, string> = {
    HOME: home,
    HF_HOME: home,
    HF_ENDPOINT: SIDE,
    AWS_ACCESS_KEY_ID: "id",
    AWS_SECRET_ACCESS_KEY: "secret",
    GOOGLE_APPLICATION_CREDENTIALS: join(inputs, "google.json"),
    CLOUDSDK_API_ENDPOINT_OVERRIDES_MONITORING: SIDE,
    GOOGLE_CLOUD_PROJECT: "project",
  };
  restartTime();
  restartChance();
  Deno.mkdirSync(home);
  const connect = world.broker ? atBroker(world, seen, world.broker) : localAgents();
  const run = new Run(plan, { connect, cwd: home, env: (name) => env[name] });
  standInForThreads(world, seen);
  const abandoned = Promise.withResolvers<null>();
  const isLoad = () => /^null$|saturation/.test(String(run.record().activity));
  standInForNetwork(world, seen, isLoad, () => {
    if (!whileLike) return;
    const [own, other] = [seen.load, whileLike]
      .map((load) => ({ ...load[seen.load.length - 1], hungUpAt: undefined }));
    // When a timer runs, no call on a file is under way. The run's other timers are then forgotten.
    if (!isDeepStrictEqual(own, other)) setTimeout(() => abandoned.resolve(null));
  });
  setTimeout(() => {
    throw new Error(`A run does not end (${run.record().activity}): ${JSON.stringify(plan)}`);
  }, LONGEST_RUN_MS);
  try {
    const outcome = await Promise.race([run.execute(), abandoned.promise]);
    if (outcome) {
      await uploadReport({ ...outcome, storage: plan.storage, env });
      seen.files = filesOf(outcome, home);
      seen.warnings = outcome.report.warnings.map(({ message }) => message);
    }
  } catch (error) {
    seen.error = messageOf(error);
  }
  Deno.removeSync(home, { recursive: true });
  // Files take real time to read, so calls that wait for them come in any order.
  return { ...seen, calls: seen.calls.map((call) => JSON.stringify(call)).sort() };
}
