import { readsDataset } from "../../../shared/plan/traits.ts";
import type { InputRole } from "../../io/input_files.ts";
import type { Asset } from "../../../shared/content/media.ts";
import type { LogRoute } from "../../../shared/content/recorded.ts";
import type { Trace } from "../../../shared/content/trace.ts";
import { sendsRecorded } from "../../../shared/plan/replay_rules.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { counted } from "../../../shared/text.ts";
import type { TlsSettings } from "../../../shared/tls/certificates.ts";
import { readCorpus } from "../../data/datasets/corpus.ts";
import { type Dataset, openDataset } from "../../data/datasets/dataset.ts";
import type { HubOptions } from "../../data/hub/settings.ts";
import { readPlanMedia } from "../../data/media/plan_media.ts";
import { rowSamples } from "../../data/media/row_media.ts";
import { openLog } from "../../data/requests/log_rows.ts";
import { readPlanLog } from "../../data/requests/plan_log.ts";
import type { SessionCorpus } from "../../data/sessions/session_corpus.ts";
import { pairsWithTrace } from "../../data/traces/pairing.ts";
import { type PlanTrace, readPlanTrace } from "../../data/traces/plan_trace.ts";
import type { TraceOptions } from "../../data/traces/trace.ts";
import type { Places } from "../../data/traces/trace_builder.ts";
import { InputDigests } from "../../io/input_digests.ts";
import type { OnEncoding } from "../../io/text_file.ts";
import type { WorkloadState } from "../../results/workload_state.ts";
import { type Lookup, namedTokenizer } from "./model_tokenizer.ts";
import { readPlanSessions } from "./session_sources.ts";
import { readTlsSettings, tlsWarnings } from "./tls_settings.ts";

/** The files that a plan names, read before any agent is asked for anything. */
export interface Inputs extends Lookup {
  readonly dataset: Dataset | null;
  /** In a plan of sessions, it takes the place of the dataset and the trace. */
  readonly sessions: SessionCorpus | null;
  readonly trace: Trace | null;
  /** Set where each arrival of the trace has its own record of the dataset. */
  readonly places: Places | null;
  /** False where `data.output_distribution` has rows of the dataset or the trace to apply to. */
  readonly rowsHaveOutputs: boolean | undefined;
  /** Set where the dataset is a log of requests. */
  readonly logRoutes: readonly LogRoute[] | undefined;
  readonly corpus: string | null;
  readonly media: readonly Asset[];
  /** Of the trace, the corpus and the dataset's files, by path, as far as each has been read. */
  readonly encodings: ReadonlyMap<string, string>;
  readonly digests: InputDigests;
  readonly tls: TlsSettings;
}

/** Null unless a trace times the run and the dataset's records belong to its rows. */
async function placesOf(
  traced: PlanTrace | null,
  openAgain: () => Promise<Dataset>,
  state: WorkloadState,
): Promise<Places | null> {
  if (!traced?.places || !readsDataset(traced.plan)) return null;
  const { plan, places, isDataset } = traced;
  if (isDataset) return places;
  state.activity = "Matching the dataset's rows with the trace's";
  const { isPaired, warnings } = await pairsWithTrace(plan, places, openAgain);
  state.warn(...warnings);
  return isPaired ? places : null;
}

/** The plan is returned as it is to be run: a trace that holds text becomes its dataset. */
export async function readInputs(
  written: Plan,
  hub: HubOptions,
  state: WorkloadState,
  resources: AsyncDisposableStack,
): Promise<{ plan: Plan; inputs: Inputs }> {
  const tls = await readTlsSettings(written);
  state.warn(...tlsWarnings(written));
  const encodings = new Map<string, string>();
  const digests = resources.use(new InputDigests());
  state.findings.inputs = digests.files;
  const note = (role: InputRole): OnEncoding => (path, encoding) => {
    encodings.set(path, encoding);
    digests.note(role, path);
  };
  const reading = (what: "log" | "trace"): TraceOptions => ({
    signal: hub.signal,
    onEncoding: note(what === "log" ? "dataset" : what),
    onProgress: (rows) => state.activity = `Reading the ${what}: ${counted(rows, "row")}`,
  });
  const { plan: given, sessions } = await readPlanSessions(
    written,
    hub,
    note("sessions"),
    state,
    resources,
  );
  const log = sendsRecorded(given) && !sessions ? await readPlanLog(given, reading("log")) : null;
  if (log) state.revisePlan(log.plan);
  const traced = sessions
    ? null
    : await readPlanTrace(log?.plan ?? given, reading("trace"), log?.timing);
  const plan = traced?.plan ?? log?.plan ?? given;
  state.findings.traces = [...log && !log.timing ? [log.reading] : [], ...traced?.readings ?? []];
  state.warn(...log?.warnings ?? [], ...traced?.warnings ?? []);
  const { corpus_file_path } = plan.data;
  const corpus = corpus_file_path && plan.data.type === "synthetic"
    ? await readCorpus(corpus_file_path, note("corpus"))
    : null;
  const open = async (): Promise<Dataset> =>
    log
      ? openLog(log.contents, hub.signal)
      : await openDataset(plan, hub, note("dataset"), traced?.view);
  const dataset = readsDataset(plan) && !sessions ? await open() : null;
  resources.defer(() => dataset?.close());
  const { assets, warnings, files, paths } = await readPlanMedia(plan, hub.signal);
  for (const path of paths) digests.note("media", path);
  const media = [...assets, ...await rowSamples(dataset?.firstMedia?.() ?? [], hub.signal)];
  state.warn(...warnings);
  state.findings.mediaFiles = files;
  const lookup = await namedTokenizer(plan, hub);
  const places = await placesOf(traced, open, state);
  const rowsHaveOutputs = (traced ?? sessions)?.lacksOutputs ? false : dataset?.hasOutputs;
  await digests.catchUp();
  const trace = traced?.trace ?? null;
  const logRoutes = log?.reading.routes ?? sessions?.logRoutes;
  return {
    plan,
    inputs: {
      dataset,
      sessions,
      logRoutes,
      trace,
      places,
      rowsHaveOutputs,
      corpus,
      media,
      encodings,
      digests,
      tls,
      ...lookup,
    },
  };
}
