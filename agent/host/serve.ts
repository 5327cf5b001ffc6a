import type { BrokerSettings } from "../../shared/bus/broker_settings.ts";
import type { Bus } from "../../shared/bus/bus.ts";
import {
  type BrokerEvent,
  BrokerRefusal,
  connectNats,
  type NatsBus,
} from "../../shared/bus/nats_bus.ts";
import { pause, systemClock, untilAborted } from "../../shared/clock.ts";
import { messageOf } from "../../shared/errors.ts";
import type { AgentSetup } from "../../shared/protocol/agent_setup.ts";
import { Agent } from "../membership/agent.ts";
import { RunJob } from "../membership/run_job.ts";
import { TextStore } from "../membership/text_store.ts";
import type { Health } from "./health.ts";

/** Every change of health comes with a line. */
export type Log = (line: string, health?: Health) => void;

const REDIAL_MS = 500;

/** A thread runs one agent at a time, and each finds the tokenizer that the last one loaded. */
const texts = new TextStore();

export function startAgent({ info, allowTargets }: AgentSetup, bus: Bus, log: Log): Agent {
  return new Agent({
    info,
    bus,
    clock: systemClock,
    createJob: (lane) => new RunJob(lane, texts, allowTargets),
    log,
  });
}

/** An agent may well be started before its broker, so only a refusal ends the attempts. */
async function dial(
  broker: BrokerSettings,
  signal: AbortSignal,
  log: (line: string, event?: BrokerEvent) => void,
): Promise<NatsBus | null> {
  for (let attempt = 0; !signal.aborted; attempt++) {
    try {
      return await connectNats(broker, (event, message) => log(message, event));
    } catch (error) {
      if (error instanceof BrokerRefusal) throw error;
      if (attempt === 0) log(`${messageOf(error)} Still trying.`);
      await pause(REDIAL_MS, signal);
    }
  }
  return null;
}

/** Serves run after run through a broker. When the signal aborts, it hands over and returns. */
export async function serveThroughBroker(
  setup: AgentSetup,
  broker: BrokerSettings,
  signal: AbortSignal,
  log: Log,
): Promise<void> {
  let agent: Agent | undefined = undefined;
  let isCutOff = false;
  function tell(line: string, event?: BrokerEvent): void {
    if (event === "broker_down" || event === "broker_back") isCutOff = event === "broker_down";
    log(line, agent && { connected: !isCutOff, busy: agent.isBusy });
  }
  const bus = await dial(broker, signal, tell);
  if (bus === null) return;
  agent = startAgent(setup, bus, (line) => tell(line));
  tell(`ready in region ${setup.info.region}, connected to ${broker.url}`);
  const failure = await untilAborted(signal, bus.closed).catch(() => null);
  await agent.leave();
  await bus.close();
  if (failure) throw failure;
}
