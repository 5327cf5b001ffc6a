import { untilAborted } from "../../../shared/clock.ts";
import { targetsOf } from "../../../shared/plan/safety/allowed_targets.ts";
import { sendsRecorded } from "../../../shared/plan/replay_rules.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { conversationCount } from "../../../shared/plan/traits.ts";
import { workloadsOf } from "../../../shared/plan/workloads.ts";
import type { HubOptions } from "../../data/hub/settings.ts";
import type { Connect } from "../../fleet/connection.ts";
import { enlist } from "../../fleet/enlist.ts";
import type { Fleet } from "../../fleet/fleet.ts";
import { Shares } from "../../fleet/shares.ts";
import { ignoredKeyWarnings } from "../../plan/ignored_keys.ts";
import type { RunState } from "../../results/run_state.ts";
import { holdEdgeAgents } from "../../spawn/wake.ts";
import type { PreflightOptions } from "../servers/servers.ts";
import { dealConversations } from "../supply/conversations.ts";
import { RowKeeper } from "../supply/row_keeper.ts";
import { RowSupply } from "../supply/row_supply.ts";
import { type RowsInOrder, rowsInOrder } from "../supply/rows_in_order.ts";
import { SessionSupply } from "../supply/session_supply.ts";
import { recordFleetEvents } from "./fleet_events.ts";
import { readInputs } from "./inputs.ts";
import { withMockServers } from "./mock_server.ts";
import { prepareAgents, type ProbedWorkload } from "./prepare_agents.ts";
import { changesSinceSaved } from "./saved_changes.ts";
import { SharedTexts } from "./shared_texts.ts";
import { blaming, inTurn, type ReadWorkload } from "./workloads.ts";

/** All that one workload's stages are run with. */
export interface PreparedWorkload extends ProbedWorkload {
  readonly shares: Shares;
  readonly rows: RowSupply | null;
  readonly keeper: RowKeeper | null;
  readonly sessions: SessionSupply | null;
  /** Where each request index has a row of its own, opens them for a stage. */
  readonly ownRows: (() => Promise<RowsInOrder>) | null;
}

/** A prepared fleet, and all else that stages are run with. */
export interface PreparedRun {
  readonly plan: Plan;
  readonly fleet: Fleet;
  readonly texts: SharedTexts;
  /** A plan without workloads has one. */
  readonly workloads: readonly PreparedWorkload[];
  /** Its agents are in this process, so none can join. */
  readonly isLocal: boolean;
}

export interface PrepareOptions extends PreflightOptions {
  readonly state: RunState;
  readonly connect: Connect;
  readonly env: HubOptions["env"];
  readonly signal: AbortSignal;
  /** Takes what must be closed after the run. */
  readonly resources: AsyncDisposableStack;
  /** For failures of work that nothing awaits. */
  onError(error: unknown): void;
}

async function readWorkloads(
  given: Plan,
  hub: HubOptions,
  { state: run, signal, resources }: PrepareOptions,
): Promise<ReadWorkload[]> {
  const listed = workloadsOf(given).map(({ name, share, plan }) => (
    { workload: name ?? undefined, share, plan, state: run.of(name) }
  ));
  const read = await inTurn(listed, signal, async (one) => {
    one.state.activity = "Reading the plan's files";
    return { ...one, ...await readInputs(one.plan, hub, one.state, resources) };
  });
  return withMockServers(read, resources);
}

async function openSupply(
  probed: ProbedWorkload,
  fleet: Fleet,
  options: PrepareOptions,
): Promise<PreparedWorkload> {
  const [{ plan, inputs, state, servers }, { signal, resources }] = [probed, options];
  const onError = (error: unknown): void => options.onError(blaming(error, probed, signal));
  const shares = new Shares(plan, fleet.members);
  const conversations = conversationCount(plan);
  if (conversations > 0) {
    await dealConversations(conversations, fleet, shares, onError, probed.workload);
  }
  const mismatch = servers.known.some(({ calibration }) => calibration?.mismatch);
  const rows = inputs.dataset && resources.use(new RowSupply(inputs.dataset, state, mismatch));
  const topsUp = sendsRecorded(plan);
  const keeper = rows && new RowKeeper({ fleet, rows, topsUp, signal, onError });
  const { places } = inputs;
  const ownRows = rows && places &&
    ((): Promise<RowsInOrder> => rowsInOrder(rows, places, resources));
  const sessions = inputs.sessions &&
    new SessionSupply({ fleet, corpus: inputs.sessions, plan, state, onError });
  return { ...probed, shares, rows, keeper, sessions, ownRows };
}

/** Everything before the first request: files, agents, servers, tokenizers, calibration. */
export async function prepareRun(given: Plan, options: PrepareOptions): Promise<PreparedRun> {
  const { state, connect, env, signal, resources } = options;
  const hub: HubOptions = {
    env,
    signal,
    onProgress({ file, bytes, total }): void {
      const megabytes = (count: number): string => `${(count / 1e6).toFixed(0)} MB`;
      state.activity = `Downloading ${file}: ${megabytes(bytes)}${
        total ? ` of ${megabytes(total)}` : ""
      }`;
    },
  };
  const read = await readWorkloads(given, hub, options);
  const plan = read[0]!.workload === undefined ? read[0]!.plan : given;

  state.activity = "Enlisting agents";
  const onEvent = (type: string, message: string): void => state.event(type, message);
  const request = { plan, origins: read.flatMap(({ plan }) => targetsOf(plan)), signal, onEvent };
  const connection = resources.use(await connect(request));
  const { isLocal, wanted } = connection;
  const venues = read.map(({ inputs: { rowsHaveOutputs, dataset } }) => (
    { isLocal, takesAll: wanted === null, rowsHaveOutputs, rowsHaveQueries: dataset?.hasQueries }
  ));
  state.warn(...ignoredKeyWarnings(given, ...venues));
  state.warn(...connection.warnings ?? []);
  await holdEdgeAgents(connection, request, resources);
  const fleet = await enlist(connection, plan, { signal, warn: (warning) => state.warn(warning) });
  resources.defer(() => fleet.close());
  state.enrol(fleet.members);
  recordFleetEvents(fleet, state);
  const stopWaiting = (): void => fleet.outage.stopWaiting();
  signal.addEventListener("abort", stopWaiting);
  connection.exhausted?.then(stopWaiting);

  const texts = new SharedTexts({ compress: !isLocal });
  const preparation = { ...options, plan, fleet, hub, texts };
  const probed = await untilAborted(signal, prepareAgents(read, preparation));
  const workloads = await untilAborted(
    signal,
    inTurn(probed, signal, (one) => openSupply(one, fleet, options)),
  );
  state.warn(...changesSinceSaved(given, () => state.record()));
  return { plan, fleet, texts, workloads, isLocal };
}
