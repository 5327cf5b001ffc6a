import { InputError, RunError } from "../../errors.ts";
import { clip, printable } from "../../text.ts";
import { textsOf } from "../values/marks.ts";
import { type Plan, planSchema } from "../schema.ts";

/** Matched against `URL.hostname`, which spells every form of an address one way. */
const LOOPBACK = /^(localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1\]|\[::ffff:7f[\da-f]{2}:[\da-f]+\])$/;

function httpUrlOf(text: string): URL | null {
  return /^https?:\/\//i.test(text) ? URL.parse(text) : null;
}

function parseOrigin(entry: string): string {
  const url = httpUrlOf(entry);
  if (url === null || url.hostname.includes("*")) {
    const shown = printable(clip(entry.replace(/[^/]*@/, ""), 200));
    throw new InputError(
      `--allow-target ${shown} is not an origin. Give the scheme, the host and any port, without wildcards, as in https://llm.example.com:8443`,
    );
  }
  if (url.href !== `${url.origin}/`) {
    throw new InputError(
      `--allow-target allows a whole origin, so it takes no path, query or credentials: use ${url.origin}`,
    );
  }
  return url.origin;
}

/** The origins an operator allows. An entry may list several, between commas or spaces. */
export function parseAllowedTargets(entries: readonly string[]): string[] {
  return entries.flatMap((entry) => entry.match(/[^\s,]+/g) ?? []).map(parseOrigin);
}

/** The origins that a plan has its agents send to. */
export function targetsOf(plan: Plan, schema = planSchema): string[] {
  return textsOf(schema, plan, "server_url").map(({ text }) => new URL(text).origin);
}

/** An agent is given one of the plan's base URLs, and may send to every other address in it. */
export function targetsOfAgent(plan: Plan, baseUrl: string, schema = planSchema): string[] {
  const others = textsOf(schema, plan, "server_url")
    .filter(({ path }) =>
      !/^((workloads\.\d+\.)?server|fleet\.regions\..*)\.base_url$/.test(path.join("."))
    );
  return [baseUrl, ...others.map(({ text }) => text)];
}

export function assertTargetAllowed(baseUrl: string, allowed: readonly string[]): void {
  const url = httpUrlOf(baseUrl);
  if (url === null) throw new RunError("The server's address is not an http:// or https:// URL.");
  if (LOOPBACK.test(url.hostname) || allowed.includes(url.origin)) return;
  throw new RunError(
    `This agent may not send to ${url.origin}. Start it with --allow-target ${url.origin}`,
  );
}
