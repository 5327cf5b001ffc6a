import { join } from "node:path";
import { statOrNull } from "../io/files.ts";
import { readText } from "../io/text_file.ts";
import type { Variables } from "./transfer.ts";

export interface AwsIdentity {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken: string | undefined;
  readonly region: string | undefined;
}

/**
 * The settings under some headings of an INI file. One that is indented below `s3 =` is named
 * `s3.KEY`. The reader in AWS's JavaScript SDK would miss `key: value` and keys in capitals,
 * which AWS's command line takes.
 */
async function sectionOf(path: string | undefined, ...headings: string[]): Promise<Variables> {
  if (!path || await statOrNull(path) === null) return {};
  const settings: Record<string, string> = {};
  let inside = false;
  let parent: { key: string; indent: number } | null = null;
  for (const line of (await readText(path, 1)).split(/[\r\n]/)) {
    const title = /^\s*\[([^\]]*)\]/.exec(line)?.[1];
    if (title !== undefined) {
      inside = headings.includes(title.replace(/["']/g, "").trim().replace(/\s+/, " "));
      parent = null;
    }
    const [, margin = "", name, value] =
      /^(\s*)(\w+)\s*[=:]\s*["']?([^\s"'#;][^\s"']*)?/.exec(line) ?? [];
    if (!inside || !name) continue;
    const key = name.toLowerCase();
    if (parent && margin.length <= parent.indent) parent = null;
    if (value) settings[parent ? `${parent.key}.${key}` : key] = value;
    else parent ??= { key, indent: margin.length };
  }
  return settings;
}

interface Profile {
  readonly name: string;
  readonly configFile: string | undefined;
  readonly keysFile: string | undefined;
  readonly settings: Variables;
}

async function profileOf(env: Variables): Promise<Profile> {
  const home = env.HOME || env.USERPROFILE;
  const name = env.AWS_PROFILE || "default";
  const configFile = env.AWS_CONFIG_FILE || (home && join(home, ".aws", "config"));
  const keysFile = env.AWS_SHARED_CREDENTIALS_FILE || (home && join(home, ".aws", "credentials"));
  const settings = {
    ...await sectionOf(configFile, `profile ${name}`, ...name === "default" ? [name] : []),
    ...await sectionOf(keysFile, name),
  };
  return { name, configFile, keysFile, settings };
}

/** From the standard variables, else the shared files. No metadata service is ever asked. */
export async function awsIdentity(env: Variables): Promise<AwsIdentity> {
  const { name, keysFile, settings } = await profileOf(env);
  const [accessKeyId, secretAccessKey, sessionToken] =
    (env.AWS_ACCESS_KEY_ID
      ? [env.AWS_ACCESS_KEY_ID, env.AWS_SECRET_ACCESS_KEY, env.AWS_SESSION_TOKEN]
      : [settings.aws_access_key_id, settings.aws_secret_access_key, settings.aws_session_token])
      .map((value) => value?.trim() || undefined);
  if (!accessKeyId || !secretAccessKey) {
    throw new Error(
      "no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, " +
        `or put keys for the profile "${name}" in ${keysFile || "~/.aws/credentials"}`,
    );
  }
  const region = env.AWS_REGION || env.AWS_DEFAULT_REGION || settings.region;
  return { accessKeyId, secretAccessKey, sessionToken, region };
}

async function endpointOfServices(
  { name, configFile, settings }: Profile,
): Promise<string | undefined> {
  if (settings.services === undefined) return undefined;
  const services = await sectionOf(configFile, `services ${settings.services}`);
  if (Object.keys(services).length > 0) return services["s3.endpoint_url"];
  throw new Error(
    `the profile "${name}" names [services ${settings.services}], ` +
      `which is missing or empty in ${configFile || "~/.aws/config"}`,
  );
}

/** The address that the variables or the profile give for S3, in the order of AWS's own tools. */
export async function configuredEndpoint(env: Variables): Promise<string | undefined> {
  const profile = await profileOf(env);
  const { ignore_configured_endpoint_urls: ignore, endpoint_url } = profile.settings;
  if (/^true$/i.test(env.AWS_IGNORE_CONFIGURED_ENDPOINT_URLS || ignore || "")) return undefined;
  const variable = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"].find((name) => env[name]);
  const endpoint = variable ? env[variable] : await endpointOfServices(profile) ?? endpoint_url;
  if (endpoint === undefined || /^https?:$/.test(URL.parse(endpoint)?.protocol ?? "")) {
    return endpoint;
  }
  const source = variable ?? `endpoint_url of the AWS profile "${profile.name}"`;
  throw new Error(`${source} must be a URL that starts with https:// or http://`);
}
