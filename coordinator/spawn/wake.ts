import { pause } from "../../shared/clock.ts";
import { InputError, messageOf, RunError } from "../../shared/errors.ts";
import { secretsOf } from "../../shared/plan/safety/secrets.ts";
import { redact } from "../../shared/text.ts";
import type { AgentSource, ConnectRequest } from "../fleet/connection.ts";
import { type Roll, rollCall } from "../fleet/roll_call.ts";
import { requestWake, WakeRefusal } from "./wake_request.ts";

const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 10_000;

/** Keeps a request open to one address, and asks again whenever it ends. */
class Hold {
  /** The agent that is held at the moment. */
  agentId: string | null = null;
  isRefused = false;
  /** Why its agent may be missing. */
  state = "nothing was heard from it in time (see fleet.wait_seconds).";
  readonly #url: string;
  readonly #token: string;

  constructor(url: string, token: string) {
    this.#url = url;
    this.#token = token;
  }

  get name(): string {
    const { origin, pathname } = new URL(this.#url);
    return `Edge agent at ${origin}${pathname.replace(/^\/$/, "")}`;
  }

  async keep(signal: AbortSignal, onBreak: (message: string) => void): Promise<void> {
    let retryMs = FIRST_RETRY_MS;
    while (!signal.aborted) {
      const hadAgent = await this.#request(signal);
      if (signal.aborted) return;
      if (this.isRefused) return onBreak(`${this.name}: ${this.state}`);
      if (hadAgent) onBreak(`${this.name} stopped. Waking it again.`);
      retryMs = hadAgent ? FIRST_RETRY_MS : Math.min(LONGEST_RETRY_MS, retryMs * 1.5);
      await pause(retryMs, signal);
    }
  }

  /** Returns whether an agent was held. */
  async #request(signal: AbortSignal): Promise<boolean> {
    await requestWake(this.#url, this.#token, {
      onAgent: (id) => this.agentId = id,
      onLine: (line) => {
        this.state = `it woke, but is not free at this broker. It last said: ${line}`;
      },
    }, signal).catch((error) => {
      this.state = messageOf(error);
      this.isRefused = error instanceof WakeRefusal;
    });
    const hadAgent = this.agentId !== null;
    this.agentId = null;
    return hadAgent;
  }
}

/** Wakes the agents of `fleet.wake`, waits until they are at the broker, and holds them there. */
export async function holdEdgeAgents(
  connection: AgentSource,
  { plan, signal, onEvent }: ConnectRequest,
  resources: AsyncDisposableStack,
): Promise<void> {
  const { wake = [], wake_token: token, wait_seconds, agents } = plan.fleet;
  if (wake.length === 0) return;
  if (connection.isLocal) {
    throw new InputError("fleet.wake needs the broker that its agents join: add --nats URL.");
  }
  if (!token) {
    throw new InputError("fleet.wake needs fleet.wake_token: the agents' TOKENFLEET_WAKE_TOKEN.");
  }
  const release = new AbortController();
  const holds = [...new Set(wake)].map((url) => new Hold(url, token));
  let areAwake = false;
  const kept = holds.map((hold) =>
    hold.keep(release.signal, (message) => areAwake && onEvent("wake_ended", message))
  );
  resources.defer(async () => {
    release.abort();
    await Promise.all(kept);
  });

  // With a number of agents given, any others may stand in for one that is busy.
  const missingFrom = (roll: Roll): Hold[] =>
    holds.filter(({ agentId }) =>
      !roll.agents.some(({ id, busy }) => id === agentId && (!busy || agents !== undefined))
    );
  const missing = missingFrom(
    await rollCall(connection.bus, {
      signal,
      waitMs: wait_seconds * 1000,
      isEnough: (roll) => missingFrom(roll).every(({ isRefused }) => isRefused),
    }),
  );
  signal.throwIfAborted();
  areAwake = missing.length === 0;
  if (areAwake) return;
  const lines = missing.map(({ name, state }) => `${name}: ${state}`);
  throw new RunError(redact(lines.join("\n"), secretsOf(plan)));
}
