import type { DatasetReading } from "../../../shared/content/dataset_reading.ts";
import type { Report } from "../../report/schema.ts";
import { type Content, heading, table } from "../elements/markup.ts";
import { words } from "./columns.ts";

/** How each column was read. What was not sent is among the warnings. */
export function datasetSection({ dataset }: Report): Content {
  if (!dataset?.reading?.columns.length) return false;
  type Column = DatasetReading["columns"][number];
  return [
    heading("Dataset"),
    table<Column>("How the dataset's columns were read", [
      words("Column", ({ name }) => name),
      words("Read as", ({ read_as }) => read_as),
    ], dataset.reading.columns),
  ];
}
