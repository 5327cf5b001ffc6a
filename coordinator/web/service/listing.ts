// Which runs a list shows, and in what order.
import { z } from "zod";
import type { RunStatus } from "../runs/shown_run.ts";
import type { Listed } from "../stored/catalog.ts";

const DAY_MS = 86_400_000;

const whole = z.string().regex(/^\d{1,9}$/, "must be a whole number").transform(Number);
const moment = z.union(
  [z.iso.date(), z.iso.datetime({ offset: true })],
  "must be a date such as 2026-01-15, or a time such as 2026-01-15T09:30:00Z",
);

export const listQuerySchema = z.object({
  label: z.string(),
  model: z.string(),
  from: moment.transform(Date.parse),
  // A date stands for the whole of its day.
  to: moment.transform((text) => Date.parse(text) + (text.includes("T") ? 0 : DAY_MS - 1)),
  limit: whole,
  offset: whole,
}).partial();
export type ListQuery = z.infer<typeof listQuerySchema>;

function contains(text: string | null, part: string | undefined): boolean {
  return !part || (text ?? "").toLowerCase().includes(part.toLowerCase());
}

/** `first` keep their order. Of `others`, those that are going lead, and then the latest. */
export async function selectRuns(
  first: readonly Listed[],
  others: readonly Listed[],
  { label, model, from = -Infinity, to = Infinity, limit = Infinity, offset = 0 }: ListQuery,
): Promise<{ runs: RunStatus[]; total: number }> {
  const statusesOf = (runs: readonly Listed[]): Promise<RunStatus[]> =>
    Promise.all(runs.map((run) => run.status()));
  const sorted = others.toSorted((a, b) =>
    Number(b.isGoing) - Number(a.isGoing) || b.start - a.start || (a.id < b.id ? 1 : -1)
  );
  const dated = [...first, ...sorted].filter(({ start }) => start >= from && start <= to);
  // Only a search by words needs more reports read than those that it shows.
  if (!label && !model) {
    return { runs: await statusesOf(dated.slice(offset, offset + limit)), total: dated.length };
  }
  const matching = (await statusesOf(dated))
    .filter((run) => contains(run.label, label) && contains(run.model, model));
  return { runs: matching.slice(offset, offset + limit), total: matching.length };
}
