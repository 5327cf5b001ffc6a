import { join } from "node:path";
import type { Environment } from "../../../shared/environment.ts";
import { InputError } from "../../../shared/errors.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { statOrNull } from "../../io/files.ts";
import { readText } from "../../io/text_file.ts";

interface DownloadProgress {
  file: string;
  bytes: number;
  total: number | null;
}

/** What everything that may use the Hugging Face Hub takes. */
export interface HubOptions {
  env: Environment;
  /** Takes precedence over the environment's. */
  token?: string | null;
  signal?: AbortSignal;
  onProgress?: (progress: DownloadProgress) => void;
}

/** The options with the plan's `tokenizer.token`, which is for its datasets too. */
export function withPlanToken(options: HubOptions, plan: Pick<Plan, "tokenizer">): HubOptions {
  return { token: plan.tokenizer.token, ...options };
}

function firstSet({ env }: HubOptions, ...names: string[]): string | undefined {
  return names.map((name) => env(name)?.trim()).find((value) => value);
}

function userHome(options: HubOptions): string {
  return firstSet(options, "HOME", "USERPROFILE") ?? ".";
}

/** A path from the environment, where "~" survives quoting and container manifests. */
function pathSetting(options: HubOptions, ...names: string[]): string | undefined {
  return firstSet(options, ...names)?.replace(/^~(?=\/|$)/, () => userHome(options));
}

function hubHome(options: HubOptions): string {
  return pathSetting(options, "HF_HOME") ??
    join(
      pathSetting(options, "XDG_CACHE_HOME") ?? join(userHome(options), ".cache"),
      "huggingface",
    );
}

export function cacheRoot(options: HubOptions): string {
  return pathSetting(options, "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE") ??
    join(hubHome(options), "hub");
}

export function isOffline(options: HubOptions): boolean {
  return /^(1|on|yes|true)$/i.test(
    firstSet(options, "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE") ?? "",
  );
}

/** Without a trailing slash. */
export function hubEndpoint(options: HubOptions): string {
  const endpoint = firstSet(options, "HF_ENDPOINT") ?? "https://huggingface.co";
  if (!/^https?:\/\//i.test(endpoint) || !URL.canParse(endpoint)) {
    throw new InputError("HF_ENDPOINT must be a URL that starts with https:// or http://.");
  }
  return endpoint.replace(/\/+$/, "");
}

/** A day, which is as good as for ever and still fits a timer. */
const LONGEST_WAIT_SECONDS = 86_400;

/** As in Hugging Face's libraries, 0 stands for the default. */
function secondsSetting(options: HubOptions, name: string): number | undefined {
  const seconds = Number(firstSet(options, name) ?? 0);
  if (seconds >= 0) return Math.min(seconds, LONGEST_WAIT_SECONDS) || undefined;
  throw new InputError(`${name} must be a number of seconds, such as 30.`);
}

/** How long the Hub may take to answer, and how long a download may stall. */
export function hubPatience(options: HubOptions): { answerSeconds: number; stallSeconds: number } {
  const download = secondsSetting(options, "HF_HUB_DOWNLOAD_TIMEOUT");
  return {
    // The Hub's answer is also the download of a small file.
    answerSeconds: secondsSetting(options, "HF_HUB_ETAG_TIMEOUT") ?? Math.max(10, download ?? 0),
    stallSeconds: download ?? 30,
  };
}

export async function hubToken(options: HubOptions): Promise<string | null> {
  let token = options.token?.trim() || firstSet(options, "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
  if (!token) {
    const path = pathSetting(options, "HF_TOKEN_PATH") ?? join(hubHome(options), "token");
    if (await statOrNull(path)) token = (await readText(path, 1)).trim();
  }
  if (token && /[^!-~]/.test(token)) {
    throw new InputError("The Hugging Face token has a space or another stray character in it.");
  }
  return token || null;
}
