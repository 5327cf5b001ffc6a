// A line of an OpenAI batch says in its `url` what kind of request it is.
import { isMap } from "../../../shared/collections.ts";
import { embeddedJson } from "../../../shared/content/request.ts";
import { InputError } from "../../../shared/errors.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import {
  API_TRAITS,
  apiOfPath,
  type ApiType,
  generates,
} from "../../../shared/plan/values/apis.ts";
import { statOrNull } from "../../io/files.ts";
import { BadRecord, fieldOf, looseName } from "../records/source_record.ts";
import { datasetFiles, fileRecords } from "../sources/dataset_files.ts";
import type { LeaveOut } from "./row_notes.ts";

/** Routes that no API type sends, whose bodies would otherwise pass for prompts. */
const FOREIGN_ROUTE = /\/(moderations|score|classify|pooling|videos|(images|audio)\/[a-z]+)$/;

function pathOf(record: unknown): string {
  if (!isMap(record)) return "";
  const url = fieldOf(record, ["url"]);
  if (typeof url !== "string" || !isMap(embeddedJson(fieldOf(record, ["body"])))) return "";
  return url.split("?", 1)[0]!.trim().replace(/\/$/, "").toLowerCase();
}

/** Refuses a line for another API, unless both APIs generate text and so can replace each other. */
export function checkRoute(record: unknown, api: Plan["api"], leaveOut: LeaveOut): void {
  const path = pathOf(record);
  if (path === "") return;
  const foreign = FOREIGN_ROUTE.exec(path)?.[0];
  if (foreign) throw new BadRecord(`it is a request to ${foreign}, which no api.type sends`);
  const type = apiOfPath(path);
  if (type === undefined || type === api.type) return;
  if (generates({ type }) && generates(api)) {
    // Completion is the default, so the user may not have meant to change the route.
    if (api.type === "completion") {
      leaveOut(`requests to ${API_TRAITS[type].route} as such`, `set api.type to ${type}`);
    }
    return;
  }
  throw new BadRecord(
    `it is a request to ${API_TRAITS[type].route}: set api.type to ${type}, or data.type to ` +
      "requests, which sends each row to its own route",
  );
}

/**
 * The API of a batch on disk, by its first record, if the default cannot stand in for it. A plan that
 * sends a batch of chats as completions must go on doing so: its model may have no chat template.
 */
export async function apiOfBatch({ data }: Plan): Promise<ApiType | undefined> {
  const { type, path, subset, split, format } = data;
  if (type !== "file" || path === undefined) return undefined;
  const isHeader = (cells: string[]): boolean => cells.map(looseName).includes("url");
  const options = { format, fallback: "text", table: { isHeader, remedy: "" } } as const;
  try {
    const entry = await statOrNull(path);
    // A pipe can be read only once.
    if (!entry?.isFile && !entry?.isDirectory) return undefined;
    const { files } = await datasetFiles({ path, subset, split }, { env: () => undefined });
    for await (const { records } of fileRecords(files, options)) {
      const first = records.find(({ problem }) => problem === undefined);
      const type = first && apiOfPath(pathOf(first.value));
      if (type && !generates({ type })) return type;
      if (records.length > 0) break;
    }
  } catch (error) {
    // The file's faults are reported later, when the dataset is opened.
    if (!(error instanceof InputError)) throw error;
  }
  return undefined;
}
