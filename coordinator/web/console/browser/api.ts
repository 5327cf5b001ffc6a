/// <reference lib="dom" />
import { type Child, el } from "./elements.ts";

/** What is wrong with a plan, and where if that is known. */
export interface PlanProblem {
  readonly line: number | null;
  readonly key: string | null;
  readonly message: string;
}

export interface ServiceFacts {
  readonly version: string;
  readonly broker: boolean;
  readonly allowed_targets: readonly string[];
  readonly needs_token: boolean;
}

export class Refused extends Error {
  /** 0 if there was no answer. */
  readonly status: number;
  readonly problems: readonly PlanProblem[];

  constructor(status: number, body: { error?: string; problems?: PlanProblem[] } | null) {
    super(body?.error ?? "The coordinator does not answer.");
    this.status = status;
    this.problems = body?.problems ?? [];
  }
}

export function runAddress(id: string): string {
  return `/runs/${encodeURIComponent(id)}`;
}

/** The JSON that a route under /api answers with. Throws `Refused`. */
export async function callApi<Reply>(path: string, request?: RequestInit): Promise<Reply> {
  const reply = await fetch(`/api${path}`, request).catch((): null => null);
  const body = await reply?.json().catch((): null => null) ?? null;
  if (!reply?.ok || body === null) throw new Refused(reply?.status ?? 0, body);
  return body;
}

/** Signing in takes another tab, so that this one keeps what was typed or ticked. */
export function explanationOf(error: unknown): Child {
  if (!(error instanceof Refused)) throw error;
  if (error.status !== 401) return error.message;
  const link = el("a", { href: "/login", target: "_blank" }, "Sign in again in a new tab");
  return ["Your session has ended. ", link, ", then try again here."];
}
