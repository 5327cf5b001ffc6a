import { InputError, RunError } from "../../../shared/errors.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import type { ServerInfo } from "../../../shared/protocol/server_info.ts";
import { counted } from "../../../shared/text.ts";
import type { Warning } from "../../../shared/warning.ts";
import type { HubOptions } from "../../data/hub/settings.ts";
import { withEach } from "../../fleet/calling.ts";
import { desertedRegions } from "../../fleet/enlist.ts";
import type { Fleet } from "../../fleet/fleet.ts";
import { Failovers } from "../servers/failovers.ts";
import { measureRoutes } from "../servers/routes.ts";
import { differenceWarnings } from "../servers/server_differences.ts";
import { type PreflightOptions, Servers } from "../servers/servers.ts";
import { agreeOnTokenizer } from "./fingerprints.ts";
import { missingTokenizer, servedTokenizer } from "./model_tokenizer.ts";
import type { SharedTexts } from "./shared_texts.ts";
import { inTurn, type ReadWorkload } from "./workloads.ts";

const READY_AT_ONCE = 64;

interface Preparation extends PreflightOptions {
  readonly plan: Plan;
  readonly fleet: Fleet;
  readonly hub: HubOptions;
  readonly texts: SharedTexts;
  readonly signal: AbortSignal;
}

export interface ProbedWorkload extends ReadWorkload {
  readonly servers: Servers;
}

async function probeServers(read: ReadWorkload, preparation: Preparation): Promise<ProbedWorkload> {
  const [{ workload, plan, inputs, state }, { fleet }] = [read, preparation];
  const servers = new Servers(plan, fleet, state, inputs.logRoutes);
  fleet.observers.add(new Failovers(plan, servers, state));
  const { wait_seconds } = plan.server;
  state.activity = wait_seconds > 0
    ? `Waiting up to ${wait_seconds} s for the server`
    : "Probing the server";
  await withEach(
    fleet.active,
    (member) => member.call("configure", servers.configuration(member, inputs.tls), { workload }),
  );
  await servers.probe(preparation);
  return { ...read, servers };
}

function infosOf({ known }: Servers): ServerInfo[] {
  return known.map(({ info }) => info);
}

function namesTokenizer({ tokenizer }: Plan): boolean {
  return tokenizer.pretrained_model_name_or_path !== undefined;
}

async function offerTexts(
  probed: ProbedWorkload,
  { hub, texts }: Preparation,
): Promise<ProbedWorkload> {
  const { workload, plan, state, servers } = probed;
  state.activity = "Finding the tokenizer";
  const isFound = namesTokenizer(plan) || probed.inputs.tokenizer;
  const served = isFound ? null : await servedTokenizer(plan, infosOf(servers), hub);
  const inputs = { ...probed.inputs, ...served };
  state.warn(...missingTokenizer(inputs.tokenizerProblem, plan, infosOf(servers)));
  await texts.offer(workload, inputs);
  return { ...probed, inputs };
}

/** Returns the tokenizer's own idea of the context limit. */
async function loadTexts(
  { workload, plan, inputs, state, servers }: ProbedWorkload,
  { fleet, texts }: Preparation,
): Promise<number | null> {
  const { tokenizer } = inputs;
  const members = fleet.active;
  let done = 0;
  const show = (): void => {
    state.activity = `Loading the tokenizer: ${done++} of ${members.length} agents`;
  };
  show();
  const loaded = await texts.share(workload, members, show).catch(async (error) => {
    // The user did not ask for this tokenizer, so one that will not load must not end the run.
    if (namesTokenizer(plan) || tokenizer === null || !(error instanceof InputError)) throw error;
    state.warn(...missingTokenizer(error, plan, infosOf(servers)));
    await texts.offer(workload, { ...inputs, tokenizer: null });
    return texts.share(workload, members, show);
  });
  const agreed = agreeOnTokenizer(loaded, fleet, state);
  if (tokenizer === null || agreed === null) return null;
  const { source, revision } = tokenizer;
  state.findings.tokenizer = { source, revision, fingerprint: agreed.fingerprint };
  return agreed.maxLength;
}

/** A plan can lower the context limit, and never raise it. */
function raisedLimitWarnings({ server, data }: Plan, limit: number | null): Warning[] {
  const own = data.type === "conversation_replay" ? data.conversation_replay : undefined;
  return Object.entries({ server, "data.conversation_replay": own })
    .filter(([, section]) => limit !== null && (section?.max_model_len ?? 0) > limit)
    .map(([name]) => ({
      code: "key_ignored",
      message: `${name}.max_model_len has no effect: it can only lower the context limit, which ` +
        `is ${counted(limit!, "token")}.`,
    }));
}

async function getReady(probed: ProbedWorkload, preparation: Preparation): Promise<void> {
  const [{ workload, plan, inputs, state, servers }, { fleet }] = [probed, preparation];
  const maxLength = await loadTexts(probed, preparation);
  state.activity = "Calibrating prompts against the server";
  const { contextLimit } = await servers.calibrate(
    maxLength,
    (inputs.dataset ?? inputs.sessions)?.toolUse,
  );
  state.warn(...raisedLimitWarnings(plan, contextLimit));
  state.warn(...inputs.sessions?.checkFit?.(contextLimit) ?? []);
  await withEach(fleet.active, async (member) => {
    const ready = await member.call("ready", servers.readiness(member), { workload });
    const { warnings = [], ...readiness } = ready;
    state.setReadiness(member, readiness);
    state.warn(...warnings);
  }, READY_AT_ONCE);
  state.findings.servers = servers.records();
  state.warn(...differenceWarnings(state.findings.servers));
  state.activity = "Timing the way to the server";
  state.findings.routes = await measureRoutes(fleet, servers);
}

/** Takes the fleet from enlisted to able to build any workload's prompts. Sends no load. */
export async function prepareAgents(
  read: readonly ReadWorkload[],
  preparation: Preparation,
): Promise<ProbedWorkload[]> {
  const { plan, fleet, signal } = preparation;
  const probed = await inTurn(read, signal, (one) => probeServers(one, preparation));
  const workloads = await inTurn(probed, signal, (one) => offerTexts(one, preparation));
  await inTurn(workloads, signal, (one) => getReady(one, preparation));
  const deserted = desertedRegions(plan.fleet.regions, fleet.active);
  if (deserted.length > 0) throw new RunError(`No agent is left in region ${deserted.join(", ")}.`);
  if (fleet.active.length === 0) throw new RunError("The agents were lost while preparing.");
  return workloads;
}
