import {
  markdownDocument,
  markdownList,
  markdownTable,
  markdownText,
} from "../../formats/markdown.ts";
import { SUMMARY_MARK } from "../../formats/report_file.ts";
import type { Experiment } from "../schema.ts";
import { capacityTable, figuresTable } from "./tables.ts";
import { answersOf, footnoteOf, headlineOf, troublesOf, warningsOf } from "./words.ts";

export function experimentMarkdown(experiment: Experiment): string {
  const { word, sentence } = headlineOf(experiment);
  const tables = [capacityTable(experiment) ?? [], figuresTable(experiment)].flat();

  const section = (title: string, items: readonly string[]): string | false =>
    items.length > 0 && `### ${title}\n\n${markdownList(items)}`;
  return markdownDocument([
    `## ${markdownText(experiment.label ?? "Experiment")}: ${word}`,
    markdownText(sentence),
    markdownList(answersOf(experiment)),
    ...tables.map(({ title, headings, rows }) =>
      `### ${title}\n\n${markdownTable(headings, rows)}`
    ),
    markdownText(footnoteOf(experiment, tables)),
    section("Problems", troublesOf(experiment)),
    section("Warnings", warningsOf(experiment)),
    SUMMARY_MARK,
  ]);
}
