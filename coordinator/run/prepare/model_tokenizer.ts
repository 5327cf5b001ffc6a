import { isAbsolute } from "node:path";
import { InputError } from "../../../shared/errors.ts";
import { sendsRecorded } from "../../../shared/plan/replay_rules.ts";
import { readsDataset } from "../../../shared/plan/traits.ts";
import { takesMessages } from "../../../shared/plan/values/apis.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import type { ServerInfo } from "../../../shared/protocol/server_info.ts";
import type { Warning } from "../../../shared/warning.ts";
import { isRepositoryId } from "../../data/hub/cache.ts";
import type { HubOptions } from "../../data/hub/settings.ts";
import {
  findTokenizer,
  ForeignTokenizer,
  type FoundTokenizer,
} from "../../data/hub/tokenizer_source.ts";

/** A tokenizer, or why it cannot be had. Neither, if none was looked for. */
export interface Lookup {
  readonly tokenizer: FoundTokenizer | null;
  readonly tokenizerProblem: InputError | null;
}

const NOT_SOUGHT: Lookup = { tokenizer: null, tokenizerProblem: null };

async function lookUp(
  finding: Promise<FoundTokenizer>,
  bearable: typeof InputError,
): Promise<Lookup> {
  try {
    return { tokenizer: await finding, tokenizerProblem: null };
  } catch (error) {
    if (error instanceof bearable) return { tokenizer: null, tokenizerProblem: error };
    throw error;
  }
}

function fromHub(
  id: string,
  { tokenizer: { revision, token } }: Plan,
  hub: HubOptions,
): Promise<Lookup> {
  return lookUp(findTokenizer(id, { ...hub, revision, token, hubOnly: true }), InputError);
}

function isPath(name: string): boolean {
  return isAbsolute(name) || /^[.~]|\.json$/.test(name);
}

/** A failed download or an unsupported format is not an error yet, since the server may count. */
export function namedTokenizer(plan: Plan, hub: HubOptions): Promise<Lookup> {
  const name = plan.tokenizer.pretrained_model_name_or_path;
  if (name === undefined) return Promise.resolve(NOT_SOUGHT);
  return isPath(name)
    ? lookUp(findTokenizer(name, hub), ForeignTokenizer)
    : fromHub(name, plan, hub);
}

function usesRealText(plan: Plan): boolean {
  const { type, corpus_file_path } = plan.data;
  return readsDataset(plan) || (type === "synthetic" && corpus_file_path !== undefined);
}

/** Without a local tokenizer, some number would be an estimate, or a key of the plan go unused. */
function needsTokenizer(plan: Plan, servers: readonly ServerInfo[]): boolean {
  const { api, data, tokenizer } = plan;
  if (data.use_chat_template && !takesMessages(api)) return true;
  if (tokenizer.revision !== "main") return true;
  if (sendsRecorded(plan)) return servers.some(({ sendsUsage }) => sendsUsage === false);
  // Ollama's completions confirm the lengths of generated words.
  const wordsOnly = !usesRealText(plan) && tokenizer.align !== "off";
  return servers.some(({ countsText, dialect, sendsUsage }) =>
    sendsUsage === false || !(countsText || (dialect === "ollama" && wordsOnly))
  );
}

/**
 * The Hub id to ask for the served model's tokenizer, if any. A served name may be private, so it
 * leaves the machine only in need, and never when the server tells where the model came from.
 */
function servedModelId(plan: Plan, servers: readonly ServerInfo[]): string | null {
  const { model, root, dialect, contextLimit } = servers[0]!;
  const published = root ?? (dialect === "tgi" ? model : null);
  // With one, rows take few calls to prepare, and there is a context limit to go by.
  const helps = !sendsRecorded(plan) && (usesRealText(plan) ||
    (contextLimit ?? plan.server.max_model_len ?? null) === null);
  const needed = needsTokenizer(plan, servers);
  const id = needed ? root ?? model : helps ? published : null;
  return id !== null && isRepositoryId(id) ? id : null;
}

export function servedTokenizer(
  plan: Plan,
  servers: readonly ServerInfo[],
  hub: HubOptions,
): Promise<Lookup> {
  const id = servedModelId(plan, servers);
  return id === null ? Promise.resolve(NOT_SOUGHT) : fromHub(id, plan, hub);
}

/** Warns that a named or needed tokenizer is missing. Throws if it is needed and was given as a path. */
export function missingTokenizer(
  problem: InputError | null,
  plan: Plan,
  servers: readonly ServerInfo[],
): Warning[] {
  const name = plan.tokenizer.pretrained_model_name_or_path;
  const needed = needsTokenizer(plan, servers);
  if (problem === null || (name === undefined && !needed)) return [];
  if (needed && name !== undefined && isPath(name)) throw problem;
  const outcome = needed ? "No tokenizer" : "The server's counts are used, for want of a tokenizer";
  return [{ code: "tokenizer_unavailable", message: `${outcome}: ${problem.message}` }];
}
