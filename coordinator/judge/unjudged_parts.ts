// The parts of a report that need no judgement, and are only copied into its layout.
import { jointDigest, listedInputs } from "../io/input_files.ts";
import { generates } from "../../shared/plan/values/apis.ts";
import { shownUrl } from "../../shared/plan/values/server_url.ts";
import type { Report } from "../report/schema.ts";
import type { RunRecord, ServerRecord, TimelinePoint } from "../results/record.ts";

function serverOf(
  { baseUrl, regions, info, calibration }: ServerRecord,
): Report["servers"][number] {
  return {
    base_url: shownUrl(baseUrl),
    regions: [...regions.home],
    preflight: info.preflight,
    dialect: info.dialect,
    version: info.version ?? null,
    model: info.model,
    context_limit: info.contextLimit,
    prompt_limit: info.promptLimit,
    ...calibration.media && { media_tokens: calibration.media.sizes },
    alignment: {
      basis: calibration.basis,
      mismatch: calibration.mismatch,
      tokenize_calls: calibration.tokenizeCalls,
      probe_completions: calibration.probeCompletions,
    },
  };
}

function tokenizerOf({ tokenizer }: RunRecord): Report["tokenizer"] {
  if (tokenizer === null) return null;
  const { sha256, library, probeIds } = tokenizer.fingerprint;
  return { ...tokenizer, fingerprint: { sha256, library, probe_ids: probeIds } };
}

function datasetOf({ dataset }: RunRecord): Report["dataset"] {
  if (dataset === null) return null;
  const { count, examples } = dataset.unusable;
  return { ...dataset, reading: dataset.reading?.(), unusable: { count, examples: [...examples] } };
}

export function findingsOf(
  record: RunRecord,
): Pick<Report, "goodput_limits" | "servers" | "tokenizer" | "dataset" | "traces" | "input_files"> {
  const { inputs = [] } = record;
  const dataset = datasetOf(record);
  const digests = inputs.filter(({ role }) => role === "dataset").map(({ sha256 }) => sha256);
  return {
    goodput_limits: record.goodputLimits,
    servers: record.servers.map(serverOf),
    tokenizer: tokenizerOf(record),
    dataset: dataset && { ...dataset, sha256: jointDigest(digests) },
    ...(inputs.length > 0 && { input_files: listedInputs(inputs).map((file) => ({ ...file })) }),
    ...(record.traces.length > 0 && { traces: [...record.traces] }),
  };
}

/** The figures of embeddings or rerank, which count inputs and have no output. */
function pooled<Figures extends object>(
  figures: Figures,
): Omit<Figures, "output_tokens"> & { inputs: number; output_tokens: null } {
  return { inputs: 0, ...figures, output_tokens: null };
}

function pooledPoint({ regions, ...point }: TimelinePoint): Report["timeline"][number] {
  const inRegions = Object.entries(regions ?? {}).map(([name, figures]) => [name, pooled(figures)]);
  return { ...pooled(point), regions: Object.fromEntries(inRegions) };
}

/** Where nothing is generated, output tokens are absent, and not 0. */
export function timelineOf(
  { timeline, workloads = [] }: RunRecord,
  pools: boolean,
): Report["timeline"] {
  const points = pools ? timeline.map(pooledPoint) : [...timeline];
  const pooling = workloads.filter(({ plan }) => !generates(plan.api)).map(({ name }) => name);
  return pooling.length === 0 ? points : points.map((point) => ({
    ...point,
    workloads: Object.fromEntries(
      Object.entries(point.workloads ?? {})
        .map(([name, figures]) => [name, pooling.includes(name) ? pooled(figures) : figures]),
    ),
  }));
}
