import { printable } from "../../shared/text.ts";

/** Outside text as it reads: it can start no link, tag, mention, formula or table cell. */
export function markdownText(text: string): string {
  return printable(text.replace(/[\t\r\n]+/g, " "))
    .replace(/[\\`*[\]<>|~$&#]|(?<![\p{L}\d])_|_(?![\p{L}\d])/gu, "\\$&")
    .replace(/(?<=\w:)(?=\/\/)|(?<=\bwww)(?=\.)|(?<=@)(?=\w)/gi, "<!---->");
}

/** The first column names the row. It is set to the left, as are the columns in `words`. */
export function markdownTable(
  headings: readonly string[],
  rows: readonly (readonly string[])[],
  words: readonly string[] = [],
): string {
  const line = (cells: readonly string[]): string => `| ${cells.join(" | ")} |`;
  const rules = headings.map((heading, at) => at === 0 || words.includes(heading) ? "---" : "--:");
  return [headings.map(markdownText), rules, ...rows.map((row) => row.map(markdownText))]
    .map(line).join("\n");
}

export function markdownList(items: readonly string[]): string {
  return items.map((item) => `- ${markdownText(item)}`).join("\n");
}

/** Blocks that are Markdown already, without the empty ones. */
export function markdownDocument(blocks: readonly (string | false | null | undefined)[]): string {
  return `${blocks.filter(Boolean).join("\n\n")}\n`;
}
