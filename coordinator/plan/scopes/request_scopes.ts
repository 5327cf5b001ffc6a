import { isAbsolute } from "node:path";
import { agentTraceKeys } from "../../../shared/plan/agent_traces/rules.ts";
import { runsSessions } from "../../../shared/plan/load_section.ts";
import { sendsRecorded } from "../../../shared/plan/replay_rules.ts";
import { conversationCount, readsDataset, writesSystemField } from "../../../shared/plan/traits.ts";
import { FRAMING_HEADER } from "../../../shared/plan/values/fields.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { sloHeaderName } from "../../../shared/plan/server_section.ts";
import { apiNamedBy, keyHeaders } from "../../../shared/plan/values/server_url.ts";
import { nowhere, type Scope } from "./scope.ts";

function isRegional({ fleet }: Plan): boolean {
  return Object.values(fleet.regions ?? [{ base_url: undefined }]).every((it) => it.base_url);
}

function usesBaseUrl(plan: Plan): boolean {
  return plan.server.type !== "mock" && !isRegional(plan);
}

function usesSimulator(plan: Plan): boolean {
  return plan.server.type === "mock" && !isRegional(plan);
}

function usesTls(plan: Plan): boolean {
  const regional = Object.values(plan.fleet.regions ?? {}).map((region) => region.base_url);
  return [...regional, usesBaseUrl(plan) ? plan.server.base_url : undefined]
    .some((address) => address?.startsWith("https:"));
}

function headerOf({ api }: Plan, wanted: string): string | undefined {
  return Object.entries(api.headers ?? {}).find(([name]) => name.toLowerCase() === wanted)?.[1];
}

export function hasSloHeader(plan: Plan, goal: "ttft" | "tpot"): boolean {
  return Number(headerOf(plan, sloHeaderName(plan.api, goal))) > 0;
}

function hasHubTokenizer({ server, tokenizer }: Plan): boolean {
  const name = tokenizer.pretrained_model_name_or_path;
  return name === undefined ? server.type !== "mock" : !isAbsolute(name);
}

function hasHubDataset(plan: Plan): boolean {
  const traces = agentTraceKeys(plan.data);
  if (traces) {
    const paths = [traces.trace_directory ?? [], traces.trace_files ?? []].flat();
    return traces.hf_dataset_path !== undefined || paths.some((path) => path.startsWith("hf://"));
  }
  return readsDataset(plan) && (plan.data.path?.startsWith("hf://") ?? true);
}

const TRANSPORT_HEADERS = "only the transport sets `Connection`, `Accept-Encoding` and the other " +
  "headers that frame a message";

export const REQUEST_SCOPES: readonly Scope[] = [
  {
    keys: ["server.base_url"],
    rule: "`server.type: mock`, or a `base_url` in every region, takes its place",
    applies: usesBaseUrl,
  },
  {
    keys: ["server.mock"],
    rule: "the simulator serves only under `server.type: mock`, and no region with a `base_url`",
    applies: usesSimulator,
  },
  {
    keys: ["server.cert_path", "server.key_path", "server.ca_path", "server.verify_tls"],
    rule: "only a server at an `https://` address uses certificates",
    applies: usesTls,
  },
  {
    keys: ["server.api_key"],
    rule: "an entry of `api.headers` replaces the header that would carry the key",
    applies: (plan) =>
      keyHeaders(plan.server, plan.server.base_url ?? "http://localhost", plan.api.type)
        .some(([name]) => headerOf(plan, name) === undefined),
    asksNothing: ({ value }) => value === "",
  },
  {
    keys: ["server.api_key_header"],
    rule: "it carries `server.api_key`, which the plan must set too",
    applies: ({ server }) => Boolean(server.api_key),
  },
  {
    keys: ["server.wait_seconds"],
    rule: "the simulator of `server.type: mock` is up before the run begins",
    applies: (plan) => !usesSimulator(plan),
  },
  {
    keys: ["server.base_url", "fleet.regions.*.base_url"],
    part: "The ending",
    rule: "`api.type` chooses the endpoint, so set it if the URL ends in that of another API",
    applies: ({ api, value }) => (apiNamedBy(String(value)) ?? api.type) === api.type,
    code: "api_type_differs",
  },
  {
    keys: ["server.ignore_eos", "api.response_format"],
    rule: "the field of the same name in `server.extra_body` replaces it",
    applies: ({ server, path }) => !(path[1]! in server.extra_body),
    asksNothing: ({ server, value }) => value === server.extra_body.ignore_eos,
  },
  {
    keys: ["server.extra_body.model"],
    rule: "the model is set by `server.model_name`",
    applies: nowhere,
    code: "extra_body_ignored",
  },
  {
    keys: ["server.extra_body.max_tokens", "server.extra_body.max_completion_tokens"],
    rule: "the output limit is set by the data, as in `data.output_distribution`",
    applies: sendsRecorded,
    code: "extra_body_ignored",
  },
  {
    keys: ["server.extra_body.max_output_tokens"],
    rule: "the output limit of Responses is set by the data, as in `data.output_distribution`",
    applies: (plan) => plan.api.type !== "responses" || sendsRecorded(plan),
    code: "extra_body_ignored",
  },
  {
    keys: ["server.extra_body.system"],
    rule: "in Messages, the system prompt of `shared_prefix` or `conversation_replay` replaces it",
    applies: (plan) => !writesSystemField(plan),
    code: "extra_body_ignored",
  },
  {
    keys: ["server.output_limit_field"],
    rule: "only completions and chat have two names for the output limit",
    applies: ({ api }) => api.type === "completion" || api.type === "chat",
    asksNothing: ({ value }) => value === "auto",
  },
  {
    keys: ["server.extra_body.stream_options"],
    rule: "it is sent only under `api.streaming`",
    applies: ({ api }) => api.streaming,
    code: "extra_body_ignored",
  },
  {
    keys: ["api.headers.*"],
    rule: TRANSPORT_HEADERS,
    applies: ({ path }) => !FRAMING_HEADER.test(String(path[2])),
  },
  {
    keys: ["api.session_id_header_key", "api.session_token_header_key"],
    rule: "only stages of sessions, `conversation_replay`, a multi-turn `shared_prefix` and " +
      "`requests` have sessions",
    applies: (plan) =>
      conversationCount(plan) > 0 || sendsRecorded(plan) || runsSessions(plan.load),
  },
  {
    keys: ["api.session_id_header_key", "api.session_token_header_key"],
    rule: TRANSPORT_HEADERS,
    applies: ({ value }) => !FRAMING_HEADER.test(String(value)),
  },
  {
    keys: ["api.slo_unit", "api.slo_ttft_header", "api.slo_tpot_header"],
    rule: "a goal is read only from an entry of `api.headers` that has the goal's name and a " +
      "number above 0",
    applies: (setting) =>
      (["ttft", "tpot"] as const).some((goal) =>
        [`slo_${goal}_header`, "slo_unit"].includes(String(setting.path[1])) &&
        hasSloHeader(setting, goal)
      ),
  },
  {
    keys: ["api.response_format.name", "api.response_format.json_schema"],
    rule: "`json_object` asks for any JSON, and takes no schema",
    applies: ({ api }) => api.response_format?.type !== "json_object",
  },
  {
    keys: ["tokenizer.revision"],
    rule: "only a tokenizer from the Hub has revisions",
    applies: hasHubTokenizer,
  },
  {
    keys: ["tokenizer.token"],
    rule: "it is sent only for a tokenizer or a dataset from the Hub",
    applies: (plan) => hasHubTokenizer(plan) || hasHubDataset(plan),
    asksNothing: ({ value }) => value === "",
  },
  {
    keys: ["tokenizer.trust_remote_code"],
    rule: "a model's code is never run",
    applies: nowhere,
    asksNothing: ({ value }) => value === false,
  },
];
