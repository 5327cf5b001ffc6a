import { Buffer } from "node:buffer";
import { createSign } from "node:crypto";
import { join } from "node:path";
import { z } from "zod";
import type { Environment } from "../../shared/environment.ts";
import { statOrNull } from "./files.ts";
import { readText } from "./text_file.ts";

const TOKEN_SECONDS = 3600;

const token_uri = z.url().default("https://oauth2.googleapis.com/token");
const serviceAccount = z.object({
  type: z.literal("service_account"),
  client_email: z.string(),
  private_key: z.string(),
  private_key_id: z.string().optional(),
  project_id: z.string().optional(),
  token_uri,
});
const user = z.object({
  type: z.literal("authorized_user"),
  client_id: z.string(),
  client_secret: z.string(),
  refresh_token: z.string(),
  quota_project_id: z.string().optional(),
  token_uri,
});
const credentialsFile = z.discriminatedUnion("type", [serviceAccount, user]);

/** The parser's own message is dropped, since it would quote the secret. */
function parseSecret<Value>(text: string, schema: z.ZodType<Value>, problem: string): Value {
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    throw new Error(problem);
  }
}

async function credentialsPath(env: Environment): Promise<string | null> {
  const [named, home] = [env("GOOGLE_APPLICATION_CREDENTIALS"), env("HOME")];
  if (named) return named;
  const settings = env("APPDATA") || (home && join(home, ".config"));
  const gcloud = env("CLOUDSDK_CONFIG") || (settings && join(settings, "gcloud"));
  const path = gcloud && join(gcloud, "application_default_credentials.json");
  return path && await statOrNull(path) !== null ? path : null;
}

async function readCredentials(path: string): Promise<z.infer<typeof credentialsFile>> {
  return parseSecret(
    await readText(path, 1),
    credentialsFile,
    `${path} is not the intact JSON of a service-account key or a gcloud login: ` +
      "for other kinds, set GOOGLE_OAUTH_ACCESS_TOKEN",
  );
}

function assertionOf(account: z.infer<typeof serviceAccount>, scope: string, path: string): string {
  const iat = Math.floor(Date.now() / 1000);
  const { client_email: iss, token_uri: aud, private_key_id: kid } = account;
  const content = [
    { alg: "RS256", typ: "JWT", kid },
    { iss, aud, scope, iat, exp: iat + TOKEN_SECONDS },
  ].map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  try {
    const signature = createSign("RSA-SHA256").update(content).sign(account.private_key);
    return `${content}.${signature.toString("base64url")}`;
  } catch {
    throw new Error(`the private_key in ${path} is not an RSA key: download the file again`);
  }
}

interface TokenRequest {
  readonly scope: "devstorage.read_write" | "monitoring.read";
  readonly env: Environment;
  /** Gains each secret met on the way, so that none is repeated in a message. */
  readonly secrets: string[];
  send(url: URL, request: RequestInit): Promise<{ text: string }>;
}

/** From a variable, else in exchange for a credentials file. No metadata server is ever asked. */
export async function googleAccessToken(
  { scope, env, secrets, send }: TokenRequest,
): Promise<string> {
  const given = (env("GOOGLE_OAUTH_ACCESS_TOKEN") || env("CLOUDSDK_AUTH_ACCESS_TOKEN"))?.trim();
  if (given) return given;
  const path = await credentialsPath(env);
  if (path === null) {
    throw new Error(
      "no credentials: set GOOGLE_OAUTH_ACCESS_TOKEN or GOOGLE_APPLICATION_CREDENTIALS, " +
        "or run `gcloud auth application-default login`",
    );
  }
  const file = await readCredentials(path);
  const grant: Record<string, string> = file.type === "service_account"
    ? {
      grant_type: "urn:ietf:params:oauth:grant-type:jwt-bearer",
      assertion: assertionOf(file, `https://www.googleapis.com/auth/${scope}`, path),
    }
    : {
      grant_type: "refresh_token",
      client_id: file.client_id,
      client_secret: file.client_secret,
      refresh_token: file.refresh_token,
    };
  secrets.push(grant.assertion ?? "", grant.client_secret ?? "", grant.refresh_token ?? "");
  const request = { method: "POST", body: new URLSearchParams(grant) };
  const { text } = await send(new URL(file.token_uri), request);
  const reply = z.object({ access_token: z.string() });
  return parseSecret(text, reply, "the token service gave no access token").access_token;
}

/** From a variable, else from the credentials file. */
export async function googleProject(env: Environment): Promise<string> {
  const named = env("GOOGLE_CLOUD_PROJECT") || env("GCLOUD_PROJECT") ||
    env("CLOUDSDK_CORE_PROJECT");
  if (named) return named;
  const path = await credentialsPath(env);
  const file = path === null ? null : await readCredentials(path);
  const project = file?.type === "service_account" ? file.project_id : file?.quota_project_id;
  if (!project) throw new Error("no project: set GOOGLE_CLOUD_PROJECT");
  return project;
}
