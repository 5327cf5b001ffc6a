import { type ApiType, generates } from "../values/apis.ts";
import { at, type Problems } from "../values/fields.ts";
import { AGENT_TRACE_TYPES, type CommonTraceKeys } from "./common_keys.ts";

type Sections = Partial<Record<typeof AGENT_TRACE_TYPES[number], CommonTraceKeys>>;

/** What these rules read of a plan. */
interface Replay {
  readonly server: { readonly model_name?: string | undefined };
  readonly api: { readonly type: ApiType };
  readonly data: { readonly type: string } & Sections;
  readonly load: { readonly type: string };
}

/** The section of a plan that replays agent traces. */
export function agentTraceKeys(data: Replay["data"]): CommonTraceKeys | undefined {
  const type = AGENT_TRACE_TYPES.find((name) => name === data.type);
  return type && data[type];
}

/** The static model is the one to look for on the server, unless the plan names another. */
export function withStaticModel<Plan extends Replay>(plan: Plan): Plan {
  const keys = agentTraceKeys(plan.data);
  if (!keys?.use_static_model || plan.server.model_name !== undefined) return plan;
  return { ...plan, server: { ...plan.server, model_name: keys.static_model_name } };
}

export function* agentTraceProblems({ api, data, load }: Replay): Problems {
  if (!AGENT_TRACE_TYPES.some((name) => name === data.type)) return;
  if (!agentTraceKeys(data)) {
    yield at(`data.${data.type}`, "is required: name the traces in its trace_files");
  }
  if (load.type !== "trace_session_replay") {
    yield at("load.type", `must be trace_session_replay for data.type ${data.type}`);
  }
  if (!generates(api)) yield at("api.type", `gives no reply for ${data.type} to go on: use chat`);
}
