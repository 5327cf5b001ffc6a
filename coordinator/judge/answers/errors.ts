import { sumOf } from "../../../shared/collections.ts";
import { formatDuration, formatStages } from "../../report/numbers.ts";
import type { Report } from "../../report/schema.ts";

interface ErrorCause {
  readonly label: string;
  /** Warm-ups included. */
  readonly count: number;
  /** The most frequent in the stage that had the most. */
  readonly message: string | null;
  /** "in the warm-up", "in stages 1, 2". Empty in a run of one stage. */
  readonly where: string;
  /** "in stages 1, 2, from 4s to 9s". Empty if there is nothing to tell. */
  readonly when: string;
}

/** Every cause of failure in a run, with where and when it struck. The most frequent come first. */
export function errorCauses({ stages }: Pick<Report, "stages">): ErrorCause[] {
  const all = stages.flatMap((stage) => stage.errors.map((group) => ({ ...group, stage })));
  return [...Map.groupBy(all, ({ label }) => label)].map(([label, groups]): ErrorCause => {
    const measured = groups.map(({ stage }) => stage).filter(({ warmup }) => !warmup);
    const places = [
      measured.length < groups.length && "the warm-up",
      measured.length > 0 && stages.length > 1 && formatStages(measured),
    ].filter(Boolean);
    const spans = groups.flatMap(({ span }) => span ?? []);
    const where = places.length > 0 ? `in ${places.join(" and ")}` : "";
    const when = [
      where,
      spans.length > 0 &&
      `from ${formatDuration(Math.min(...spans.map(({ first }) => first)))} to ` +
        formatDuration(Math.max(...spans.map(({ last }) => last))),
    ];
    const most = groups.reduce((a, b) => b.count > a.count ? b : a);
    return {
      label,
      count: sumOf(groups, ({ count }) => count),
      message: most.messages[0]?.message ?? null,
      where,
      when: when.filter(Boolean).join(", "),
    };
  }).sort((a, b) => b.count - a.count);
}
