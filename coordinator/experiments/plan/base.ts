// The plan that an experiment's cells are changes to, as it may be saved. A cell's own plan will
// not do: it holds defaults that follow from that cell's values.
import { entryOf, isMap } from "../../../shared/collections.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import type { KeyPath } from "../../../shared/plan/values/marks.ts";
import { startsWith } from "../../plan/key_paths.ts";
import { inputPathsOf } from "../../plan/paths.ts";
import type { Setting } from "./axes.ts";
import { redactorFor } from "./naming.ts";

interface Cell {
  readonly plan: Plan;
  readonly leaves: readonly Setting[];
}

type Saver = ReturnType<typeof redactorFor>;

/** Files go by their absolute paths, as in a report's plan. */
function saverFor(plan: Plan): Saver {
  const redacted = redactorFor(plan);
  const files = new Map(inputPathsOf(plan).map(({ path, text }) => [path.join("\n"), text]));
  return (value, path) => redacted(files.get(path.join("\n")) ?? value, path);
}

/** Only a checked plan tells what is secret, so a value that no cell inherits is left out. */
export function savedBase(base: unknown, cells: readonly Cell[]): Record<string, unknown> {
  const savers = new Map<Cell, Saver>();
  function saved(value: unknown, path: KeyPath, among: readonly Cell[]): unknown {
    const changes = ({ leaves }: Cell): boolean => leaves.some((it) => startsWith(path, it.path));
    // Where one cell changes nothing at or below here, it can speak for all of it.
    const whole = among.find(({ leaves }) =>
      !leaves.some((it) => startsWith(path, it.path) || startsWith(it.path, path))
    );
    const heirs = whole ? [whole] : among.filter((cell) => !changes(cell));
    const [heir] = heirs;
    // The plan's own server decides which cells get its credentials.
    if (!heir) return path.at(-1) === "base_url" && URL.parse(String(value))?.origin || null;
    if (Array.isArray(value)) return value.map((item, at) => saved(item, [...path, at], heirs));
    if (!isMap(value)) return entryOf(savers, heir, () => saverFor(heir.plan))(value, path);
    return Object.fromEntries(
      Object.entries(value).map(([key, item]) => [key, saved(item, [...path, key], heirs)])
        .filter(([key, item]) => item !== null || value[key as string] === null),
    );
  }
  return saved(base, [], cells) as Record<string, unknown>;
}
