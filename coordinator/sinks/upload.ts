import { basename, extname, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { Plan } from "../../shared/plan/schema.ts";
import { commandFor } from "../../shared/process/command_line.ts";
import { counted, printable, REDACTED } from "../../shared/text.ts";
import { REPORT_NAME } from "../formats/report_file.ts";
import { stageRows } from "../formats/stage_rows.ts";
import { httpAddressOf, shownReason } from "../io/http_call.ts";
import { shellWord } from "../io/shell_word.ts";
import { compactTime } from "../report/numbers.ts";
import type { Report } from "../report/schema.ts";
import { uploadToGoogle } from "./google_storage.ts";
import { writeToInflux } from "./influxdb.ts";
import { uploadToS3 } from "./s3.ts";
import type { StoredObject, Transfer, Variables } from "./transfer.ts";

type Storage = Plan["storage"];
type Bucket = NonNullable<Storage["google_cloud_storage"]>;

const SINKS = ["simple_storage_service", "google_cloud_storage", "influxdb"] as const;

const CONTENT_TYPES: Readonly<Record<string, string>> = {
  ".csv": "text/csv; charset=utf-8",
  ".html": "text/html; charset=utf-8",
  ".json": "application/json",
  ".jsonl": "application/x-ndjson",
  ".md": "text/markdown; charset=utf-8",
  ".yaml": "application/yaml",
};

export interface UploadOptions {
  /** Where credentials are looked up, the home folder included. */
  readonly env: Variables;
  readonly signal?: AbortSignal;
  /** The plan's file, for the command that repeats a failed upload. */
  readonly planFile?: string;
  readonly retryDelayMs?: number;
}

interface Upload extends UploadOptions {
  readonly folder: string;
  /** Names in the folder, or absolute paths. */
  readonly files: readonly string[];
  readonly report: Report;
  /** With its secrets. */
  readonly storage: Storage;
  /** An earlier upload of this report may have left files in a bucket. */
  readonly isRepeat?: boolean;
}

export interface UploadResult {
  readonly sink: typeof SINKS[number];
  readonly ok: boolean;
  /** Ready to print. */
  readonly message: string;
}

/** In words. */
interface Sent {
  readonly amount: string;
  readonly remark?: string;
}

interface Job {
  readonly sink: UploadResult["sink"];
  readonly address: string | undefined;
  readonly destination: string;
  run(transfer: Transfer): Promise<Sent>;
}

function repeatCommand({ folder, planFile, report, storage }: Upload): string {
  const saved = report.plan.storage;
  const prefix = saved.local_storage.report_file_prefix;
  // Reports with prefixes can share a folder.
  const paths = [prefix ? resolve(folder, prefix + REPORT_NAME) : resolve(folder)];
  // The plan file lacks what flags changed, so it is named only if the saved plan lacks a secret.
  if (
    planFile !== undefined && SINKS.some((sink) => !isDeepStrictEqual(saved[sink], storage[sink]))
  ) {
    paths.push(resolve(planFile));
  }
  return [commandFor("coordinator"), "upload", ...paths.map(shellWord)].join(" ");
}

/** `{timestamp}` is the run's start in UTC, so a repeat lands in the same place from anywhere. */
function folderIn(bucket: Bucket, report: Report): string {
  const stamp = report.started_at === null ? report.id : compactTime(report.started_at);
  return bucket.path.replaceAll("{timestamp}", () => stamp).split("/")
    .filter((part) => part !== "" && part !== ".").map((part) => `${part}/`).join("");
}

async function objectsFor(bucket: Bucket, upload: Upload): Promise<StoredObject[]> {
  const folder = folderIn(bucket, upload.report);
  if (folder.split("/").includes("..")) throw new Error("path must not hold `..`");
  const localPrefix = upload.report.plan.storage.local_storage.report_file_prefix ?? "";
  const objects: StoredObject[] = [];
  const last: StoredObject[] = [];
  for (const file of upload.files) {
    const path = resolve(upload.folder, file);
    const name = basename(path).slice(
      basename(path).startsWith(localPrefix) ? localPrefix.length : 0,
    );
    // Whoever sees report.json in the bucket can rely on the other files being there.
    (name === REPORT_NAME ? last : objects).push({
      path,
      key: `${folder}${bucket.report_file_prefix ?? ""}${name}`,
      size: (await Deno.stat(path)).size,
      contentType: CONTENT_TYPES[extname(name)] ?? "application/octet-stream",
    });
  }
  return [...objects, ...last];
}

async function fillBucket(
  bucket: Bucket,
  put: typeof uploadToGoogle,
  upload: Upload,
  transfer: Transfer,
): Promise<Sent> {
  const isOwnFolder = bucket.path.includes("{timestamp}");
  const skipped: string[] = [];
  await put(bucket, await objectsFor(bucket, upload), transfer, (key: string): void => {
    // The file is another run's, and going on would mix the two.
    if (!isOwnFolder && !upload.isRepeat) {
      throw new Error(
        `${key} is already there, and replacing it needs storage.objects.delete: ` +
          "grant that, or put {timestamp} in path",
      );
    }
    skipped.push(basename(key));
  });
  const amount = counted(upload.files.length - skipped.length, "file");
  if (skipped.length === 0) return { amount };
  const doubt = isOwnFolder ? "" : " They may be another run's, since path has no {timestamp}.";
  const remark = ` and skipped ${counted(skipped.length, "file")} already there, which this ` +
    `account may not replace: ${skipped.join(", ")}.${doubt}`;
  return { amount, remark };
}

function* jobsOf(upload: Upload): Generator<Job> {
  const { storage, report } = upload;
  const buckets = [
    ["simple_storage_service", "s3", uploadToS3],
    ["google_cloud_storage", "gs", uploadToGoogle],
  ] as const;
  for (const [sink, scheme, put] of buckets) {
    const bucket = storage[sink];
    if (bucket === undefined) continue;
    yield {
      sink,
      address: bucket.endpoint_url,
      destination: `${scheme}://${bucket.bucket_name}/${folderIn(bucket, report)}`,
      run: (transfer: Transfer): Promise<Sent> => fillBucket(bucket, put, upload, transfer),
    };
  }
  const { influxdb } = storage;
  if (influxdb === undefined) return;
  yield {
    sink: "influxdb",
    address: influxdb.url,
    destination: `InfluxDB bucket ${influxdb.bucket} at ${httpAddressOf(influxdb.url).name}`,
    async run(transfer: Transfer): Promise<Sent> {
      await writeToInflux(influxdb, stageRows(report), transfer);
      return { amount: counted(report.stages.length, "row") };
    },
  };
}

async function attempt(job: Job, upload: Upload): Promise<UploadResult> {
  const { env, signal = new AbortController().signal, retryDelayMs = 500 } = upload;
  const secrets: string[] = [];
  const { sink, address, destination } = job;
  try {
    if (address?.includes(REDACTED)) {
      throw new Error("the saved plan lacks the secret part of the address: name the plan file");
    }
    if (address !== undefined) secrets.push(...httpAddressOf(address).secrets);
    const { amount, remark = "" } = await job.run({ env, signal, retryDelayMs, secrets });
    return { sink, ok: true, message: printable(`Uploaded ${amount} to ${destination}${remark}`) };
  } catch (error) {
    const message = `Could not upload to ${destination} (${shownReason(error, secrets)}). ` +
      `The local copy is safe. To try again: ${repeatCommand(upload)}`;
    return { sink, ok: false, message: printable(message) };
  }
}

/** Sends a written report to each sink in `storage`. A failure is a result, never an error. */
export function uploadReport(upload: Upload): Promise<UploadResult[]> {
  return Promise.all([...jobsOf(upload)].map((job) => attempt(job, upload)));
}
