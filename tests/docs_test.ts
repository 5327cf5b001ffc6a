import assert from "node:assert/strict";
import { existsSync, globSync } from "node:fs";
import { dirname, join } from "node:path";
import { FAILURE_LABELS } from "../agent/http/failures.ts";
import { scalarsSchema } from "../coordinator/report/results_schema.ts";
import { METRICS, USER_SPEED } from "../shared/metrics/catalog.ts";
import { OVERFLOW_LABEL } from "../shared/metrics/tally.ts";
import { UNUSABLE_ROW } from "../shared/protocol/preparation.ts";
import { WARNING_CODES } from "../shared/warning.ts";
import { PROJECT_ROOT } from "./support/process.ts";

const find = (pattern: string) => globSync(pattern, { cwd: PROJECT_ROOT });
const read = (path: string) => Deno.readTextFileSync(join(PROJECT_ROOT, path));
const captured = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map(([, it]) => it);

/** The names in the first column of a page's tables that have this heading, each with its row. */
function entriesOf(page: string, heading: string) {
  const tables = captured(read(page), /((?:^\|.*\n)+)/gm).map((table) =>
    table.trim().split("\n").map((row) => row.split("|").slice(1, -1).map((cell) => cell.trim()))
  );
  return tables.filter(([head]) => head[0] === heading).flatMap(([head, _rule, ...rows]) =>
    rows.flatMap((cells) => {
      const row = Object.fromEntries(head.map((column, at) => [column, cells[at]]));
      return captured(cells[0], /`([^`]+)`/g).map((name) => ({ name, row }));
    })
  );
}

const INDEXED = {
  Code: WARNING_CODES,
  Label: [...FAILURE_LABELS, UNUSABLE_ROW, OVERFLOW_LABEL],
};

for (const [heading, names] of Object.entries(INDEXED)) {
  Deno.test(`the index has each ${heading.toLowerCase()} once, with its meaning and remedy`, () => {
    const entries = entriesOf("docs/warnings.md", heading);
    assert.deepEqual(entries.map(({ name }) => name).sort(), names.toSorted());
    const isSentence = (cell = "") => /\S \S.*\.$/.test(cell);
    const lacking = entries.filter(({ row }) =>
      !isSentence(row.Meaning) || !isSentence(row.Remedy)
    );
    assert.deepEqual(lacking, []);
  });
}

// The compiler holds the source to the list. This holds the list to the source.
Deno.test("the source names every listed warning code", () => {
  const source = find("{agent,coordinator}/**/*.ts").filter((it) => !it.endsWith("_test.ts"))
    .map(read).join("\n");
  const checks = captured(source, /_CHECKS: Checks = \{\n([^]*?)^\};/gm).join("");
  const named = new Set([...captured(source, /"(\w+)"/g), ...captured(checks, /^ {2}(\w+):/gm)]);
  assert.deepEqual(WARNING_CODES.filter((code) => !named.has(code)), []);
});

Deno.test("the page of metrics defines each metric of the catalogue, and each rate", () => {
  const namesUnder = (heading: string) =>
    entriesOf("docs/metrics.md", heading).map(({ name }) => name);
  assert.deepEqual(namesUnder("Metric").sort(), [...Object.keys(METRICS), USER_SPEED].sort());
  const { requests: _, ...scalars } = scalarsSchema.shape;
  assert.deepEqual(Object.keys(scalars).filter((name) => !namesUnder("Figure").includes(name)), []);
});

const proseOf = (path: string) => read(path).replace(/^ *```[^]*?^ *```/gm, "");

function anchorsOf(path: string): string[] {
  return captured(proseOf(path), /^#+ (.*)/gm)
    .map((heading) => heading.toLowerCase().replace(/[^\w -]/g, "").replaceAll(" ", "-"));
}

Deno.test("every relative link in the docs leads to a file, and to a heading in it", () => {
  const links = ["README.md", ...find("docs/**/*.md")].flatMap((page) =>
    captured(proseOf(page), /\]\((?!\w+:)([^)\s]+)\)/g).map((link) => ({ page, link }))
  );
  assert.ok(links.length > 50, "too few links were seen");
  const broken = links.filter(({ page, link }) => {
    const [file, anchor] = link.split("#");
    const target = file ? join(dirname(page), file) : page;
    return !existsSync(join(PROJECT_ROOT, target)) || anchor && !anchorsOf(target).includes(anchor);
  });
  assert.deepEqual(broken, []);
});
