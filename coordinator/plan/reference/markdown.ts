export type Row = string[];

export function code(value: unknown): string {
  return `\`${typeof value === "string" ? value : JSON.stringify(value)}\``;
}

/** Empty without rows. */
export function table(header: Row, rows: Row[]): string {
  if (rows.length === 0) return "";
  return [header, header.map(() => "---"), ...rows].map((row) => `| ${row.join(" | ")} |`)
    .join("\n");
}

export function paragraphs(...parts: (string | undefined)[]): string {
  return parts.filter(Boolean).join("\n\n");
}

/** Parts the rows that an earlier table has already shown from the rest. */
export function againstEarlier(rows: Row[], earlier: Row[]): { repeated: Row[]; own: Row[] } {
  const shown = new Set(earlier.map(String));
  const { repeated = [], own = [] } = Object.groupBy(
    rows,
    (row) => shown.has(String(row)) ? "repeated" : "own",
  );
  return { repeated, own };
}

export function namesOf(rows: Row[]): string {
  return rows.map(([name]) => name).join(", ");
}

const GENERATED =
  /(<!-- generated: (\w+) -->\s+<!-- deno-fmt-ignore-start -->)[^]*?(<!-- deno-fmt-ignore-end -->)/g;

/** Rewrites each marked part of a page with the text of its name. */
export function withParts(page: string, parts: Record<string, string>): string {
  return page.replace(
    GENERATED,
    (_whole: string, start: string, name: string, end: string): string =>
      `${start}\n\n${parts[name]!}\n\n${end}`,
  );
}
