import { sumOf, tabulate } from "../collections.ts";

const KEYS = ["planned", "succeeded", "failed", "cancelled", "unsent", "lost"] as const;

/** What became of some requests, or of some sessions. The last five add up to the first. */
export type Fates = Record<typeof KEYS[number], number>;

/** In a stage of sessions, they come with the fates of the sessions that they belong to. */
export type RequestCounts = Fates & { readonly sessions?: Fates };

/** As a report has them: `abandoned` is part of `cancelled`. */
export type ReportedCounts = RequestCounts & { abandoned?: number | undefined };

/** The cancelled requests that the plan did not ask for. */
export function cancelledUnasked({ cancelled, abandoned = 0 }: ReportedCounts): number {
  return cancelled - abandoned;
}

export function sumRequests(parts: readonly { requests: RequestCounts }[]): RequestCounts {
  const sumFates = (all: readonly Fates[]): Fates =>
    tabulate(KEYS, (key) => sumOf(all, (fates) => fates[key]));
  const sessions = parts.flatMap(({ requests }) => requests.sessions ?? []);
  return {
    ...sumFates(parts.map(({ requests }) => requests)),
    ...sessions.length > 0 && { sessions: sumFates(sessions) },
  };
}

export function sumReported(
  parts: readonly { requests: ReportedCounts }[],
): RequestCounts & { abandoned: number } {
  return { ...sumRequests(parts), abandoned: sumOf(parts, (part) => part.requests.abandoned ?? 0) };
}
