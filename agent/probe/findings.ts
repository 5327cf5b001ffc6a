// What is worth saying of a plan and a server, before any load.
import { RunError } from "../../shared/errors.ts";
import { sendsRecorded } from "../../shared/plan/replay_rules.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { DIALECTS } from "../../shared/plan/server_section.ts";
import { API_TRAITS, generates, takesMessages } from "../../shared/plan/values/apis.ts";
import { type Dialect, type ServerInfo } from "../../shared/protocol/server_info.ts";
import type { Warning, WarningCode } from "../../shared/warning.ts";
import { PROFILES } from "../api/dialects.ts";
import { APIS } from "../api/registry.ts";
import { fixedFields, formatFields, grammarNeedsEos } from "../api/request_body.ts";
import { spellingsOf } from "./listing.ts";
import { type Listed, servedNames } from "./refusal.ts";

export function givenDialect({ server: { type } }: Plan): Dialect | null {
  return type === "auto" || type === "mock" ? null : type;
}

/** A preflight cannot show this: the server takes the request, and ignores the field. */
export function assertFormatWorks(plan: Plan, server: ServerInfo): void {
  if (formatFields(plan, server) !== null) return;
  const ignores = `${PROFILES[server.dialect].title} ignores api.response_format`;
  const remedy = plan.api.type === "completion" ? "Add --chat" : "Use --api chat";
  throw new RunError(
    `${ignores} on ${API_TRAITS[plan.api.type].title}. ${remedy}, or remove that key.`,
  );
}

/** `recognised` is false where the dialect is only a fallback. */
export function whyNoIgnoreEos(
  plan: Plan,
  server: ServerInfo,
  recognised: boolean,
): Warning | null {
  const { ignore_eos, extra_body, omit_fields } = plan.server;
  if (!generates(plan.api) || !ignore_eos || "ignore_eos" in extra_body) return null;
  if (fixedFields(plan, server, false).ignore_eos) return null;
  const api = APIS[plan.api.type];
  const isInApi = DIALECTS.some(api.takesIgnoreEos);
  if (isInApi && !recognised && !omit_fields.includes("ignore_eos")) {
    const message = "The server was not recognised, so ignore_eos is not sent. If it takes that " +
      "field, set server.type, or server.extra_body to {ignore_eos: true}.";
    return { code: "server_unrecognised", message };
  }
  const { title, ignoreEos } = PROFILES[server.dialect];
  const { title: apiTitle } = API_TRAITS[plan.api.type];
  const cause = !isInApi
    ? `The ${apiTitle} API cannot force an output length (it has no ignore_eos)`
    : grammarNeedsEos(plan, server)
    ? `ignore_eos is left out, because with tools or a format it can crash ${title}`
    : api.takesIgnoreEos(server.dialect) || !recognised
    ? "ignore_eos is left out"
    : `${title} has no ignore_eos${ignoreEos ? ` on ${apiTitle}` : ""}`;
  const message = `${cause}, so the model decides where a reply ends. Prompts that ask for long ` +
    "answers come closer; server.ignore_eos: false accepts short ones.";
  return { code: "ignore_eos_unsupported", message };
}

function unlistedModels(plan: Plan, server: ServerInfo, listed: Listed): string | null {
  const wanted = [server.model, ...plan.load.lora_traffic_split?.map(({ name }) => name) ?? []];
  const missing = wanted.filter((name) =>
    !spellingsOf(name).some((it) => listed.names.includes(it))
  );
  // A hosted API checks each name and lists only some. A server with one model may answer to any.
  const isAlias = server.dialect === "openai" && server.preflight?.outcome === "passed" &&
    listed.names.length > 1;
  if (listed.names.length === 0 || missing.length === 0 || isAlias) return null;
  return `The server does not list ${missing.join(", ")}. It serves ${servedNames(listed)}.`;
}

function harmonyRisk(plan: Plan, server: ServerInfo): string | null {
  const isAtRisk = takesMessages(plan.api) && ["vllm", "sglang"].includes(server.dialect) &&
    /gpt[-_]?oss/i.test(`${server.model} ${server.root}`) &&
    fixedFields(plan, server, false).ignore_eos === true;
  if (!isAtRisk) return null;
  return "With ignore_eos, a gpt-oss chat fails in mid-stream once the model ends its turn, " +
    "which looks like overload. Leave out --chat or --api, or turn ignore_eos off.";
}

function unusedOmissions(plan: Plan, server: ServerInfo): string | null {
  if (sendsRecorded(plan)) return null;
  const whole = { ...plan, server: { ...plan.server, omit_fields: [] } };
  const fields = fixedFields(whole, { ...server, omitted: [] }, plan.api.streaming);
  const unused = plan.server.omit_fields
    .filter((name) =>
      !(name in fields) && !(name === "response_format" && plan.api.response_format)
    );
  if (unused.length === 0) return null;
  return `server.omit_fields has no effect on ${unused.join(", ")}. ` +
    `The fields that this server would get are ${Object.keys(fields).join(", ")}.`;
}

export function serverWarnings(plan: Plan, server: ServerInfo, listed: Listed): Warning[] {
  const given = givenDialect(plan);
  const messages: [code: WarningCode, message: string | null | false][] = [
    [
      "server_type_differs",
      given !== null && given !== server.dialect &&
      `server.type is ${given}, but the server is ${
        PROFILES[server.dialect].title
      } and is treated as such.`,
    ],
    ["omit_fields_unused", unusedOmissions(plan, server)],
    ["model_not_listed", unlistedModels(plan, server, listed)],
    ["ignore_eos_breaks_gpt_oss", harmonyRisk(plan, server)],
    ...(server.preflight?.changes ?? []).map((change): [WarningCode, string] => [
      "request_adapted",
      `${server.preflight!.url}: ${change}`,
    ]),
  ];
  return messages.flatMap(([code, message]) => message ? [{ code, message }] : []);
}
