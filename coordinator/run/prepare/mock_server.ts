import { startSimulatorWorker } from "../../../simulator/in_worker.ts";
import { defaultTokenizerFiles } from "../../../simulator/tokenizer_folder.ts";
import type { ReadWorkload } from "./workloads.ts";

function milliseconds(seconds: number | undefined): number | undefined {
  return seconds === undefined ? undefined : seconds * 1000;
}

/** The first name is the simulator's model, and it serves the others as adapters. */
function namesOf({ plan: { server, load }, inputs }: ReadWorkload): (string | undefined)[] {
  const [first, ...others] = new Set(inputs.logRoutes?.flatMap(({ model }) => model || []));
  return [
    server.model_name ?? first,
    ...load.lora_traffic_split?.map(({ name }) => name) ?? others,
  ];
}

async function startFor(
  sharers: readonly ReadWorkload[],
  resources: AsyncDisposableStack,
): Promise<string> {
  const { plan: { server }, inputs } = sharers[0]!;
  const names = [...new Set(sharers.flatMap(namesOf))];
  const model = names.includes(undefined) ? undefined : names[0];
  const simulator = await startSimulatorWorker({
    tokenizer: inputs.tokenizer!.files,
    model,
    adapters: names.flatMap((name) => name === undefined || name === model ? [] : name),
    ttftMs: milliseconds(server.mock?.ttft),
    tokenGapMs: milliseconds(server.mock?.token_gap),
    capacity: server.mock?.capacity,
    maxModelLen: server.mock?.max_model_len,
    fastTokenize: true,
  });
  return resources.use(simulator).url;
}

/**
 * Starts the simulator for `server.type: mock`, and points the run at it and at its tokenizer.
 * Workloads with the same settings and tokenizer share one, as they would a real server.
 */
export async function withMockServers(
  workloads: readonly ReadWorkload[],
  resources: AsyncDisposableStack,
): Promise<ReadWorkload[]> {
  const given = workloads.filter(({ plan }) => plan.server.type === "mock");
  const builtIn = given.some(({ inputs }) => !inputs.tokenizer)
    ? { files: await defaultTokenizerFiles(), source: "gpt2 (built in)", revision: null }
    : null;
  const mocked = given.map(({ inputs, ...rest }) => (
    { ...rest, inputs: { ...inputs, tokenizer: inputs.tokenizer ?? builtIn } }
  ));
  const served = new Map<string | undefined, ReadWorkload>();
  const kindOf = ({ plan, inputs }: ReadWorkload): string =>
    JSON.stringify([plan.server.mock, inputs.tokenizer!.source]);
  for (const sharers of Map.groupBy(mocked, kindOf).values()) {
    const base_url = await startFor(sharers, resources);
    for (const { plan, ...rest } of sharers) {
      served.set(rest.workload, {
        ...rest,
        plan: { ...plan, server: { ...plan.server, base_url } },
      });
    }
  }
  return workloads.map((one) => served.get(one.workload) ?? one);
}
