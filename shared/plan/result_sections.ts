import { z } from "zod";
import { tabulate } from "../collections.ts";
import { GOODPUT_KEYS, METRICS } from "../metrics/catalog.ts";
import { MAX_CAPTURED_HEADERS } from "../metrics/exemplars.ts";
import {
  bucketName,
  duration,
  list,
  outputPath,
  plainText,
  rate,
  reportedHeaderName,
  secret,
  section,
  serviceUrl,
} from "./values/fields.ts";
import { marked } from "./values/marks.ts";

export const metricsSection = section({
  type: z.enum(["prometheus", "scrape", "default"])
    .describe("Query a Prometheus, read the servers' `/metrics` directly, or neither."),
  prometheus: section({
    url: serviceUrl.optional().describe("The address of Prometheus."),
    google_managed: z.boolean().default(false)
      .describe(
        "Query Google's managed Prometheus in place of `url`, with your Google credentials.",
      ),
    scrape_interval: duration.default(15).describe("Seconds between its scrapes."),
    filters: list(plainText).default(() => []).describe("PromQL label matchers for every query."),
  }).optional().describe("Settings of type `prometheus`."),
  scrape: section({
    urls: list(serviceUrl).min(1).optional()
      .describe("The metrics page of each replica. Default: `/metrics` on the server."),
    interval: z.number().min(0.01).max(3600).default(1).describe("Seconds between reads."),
  }).prefault({}).describe("Settings of type `scrape`."),
});

const PERCENTILES = [0.1, 1, 5, 10, 25, 50, 75, 90, 95, 99, 99.9];

export const goodputSection = section({
  constraints: section(
    tabulate(GOODPUT_KEYS, (key) => duration.optional().describe(METRICS[key].goal)),
  ).prefault({}).describe("A good request meets all of these."),
});

export const reportSection = section({
  request_lifecycle: section({
    summary: z.boolean().default(true).describe("Write the summary file."),
    per_stage: z.boolean().default(true).describe("Write a file for each stage."),
    per_request: z.boolean().default(false).describe("Write a record of every request."),
    per_adapter: z.boolean().default(true).describe("Write a file for each LoRA adapter."),
    per_adapter_stage: z.boolean().default(false)
      .describe("Write a file for each adapter in each stage."),
    percentiles: z.array(z.number().min(0).max(100)).max(1000).default(() => [...PERCENTILES])
      .describe("The percentiles to report."),
    use_server_output_tokens: z.boolean().default(true)
      .describe("No effect: the server's count is always used when it sends one."),
    max_error_messages: z.int().min(0).max(1_000_000).default(100)
      .describe("Messages to keep for each cause of failure."),
  }).prefault({}).describe("The files in inference-perf's layout."),
  session_lifecycle: section({
    summary: z.boolean().default(true).describe("Write the summary of the sessions."),
    per_stage: z.boolean().default(true).describe("Write it for each stage."),
    per_session: z.boolean().default(false).describe("Write a record of every session."),
  }).optional().describe(
    "The [session files](reports.md#session-files) in inference-perf's layout.",
  ),
  prometheus: section({
    summary: z.boolean().default(true).describe("Write the server's metrics for the run."),
    per_stage: z.boolean().default(false).describe("Write them for each stage."),
  }).prefault({}).describe("The files of server metrics."),
  goodput: goodputSection.optional().describe("Count the requests that were fast enough."),
  hourly_price: z.number().min(0).max(1e9).optional()
    .describe(
      "What the deployment costs an hour. The report then gives the cost of a million tokens.",
    ),
  gpus: z.number().min(0.001).max(1e6).optional()
    .describe(
      "How many GPUs the deployment has. The report then gives the tokens a second for " +
        "each GPU.",
    ),
  target_rate: rate.optional()
    .describe("Requests a second to [size](capacity.md#sizing) the deployment for."),
  group_by_header: reportedHeaderName.optional()
    .describe("A reply header that names the replica. Results are also given for each value."),
  capture_headers: z.array(reportedHeaderName).min(1).max(MAX_CAPTURED_HEADERS).optional()
    .describe(
      "Reply headers to keep in the per-request records, and with the slow and failed " +
        "requests that the report lists.",
    ),
});

const filePrefix = marked("plain", z.string()).max(128)
  .regex(/^[^/\\\p{Cc}]*$/u, "must be part of a file name, without slashes")
  .optional().describe("A prefix for the names of the report's files.");

const bucket = {
  bucket_name: bucketName.describe("The bucket."),
  path: marked("plain", z.string()).max(1024).default("reports-{timestamp}").describe(
    "The folder in the bucket.",
  ),
  report_file_prefix: filePrefix,
  endpoint_url: serviceUrl.optional().describe("The service's address, if not the provider's own."),
};

export const storageSection = section({
  local_storage: section({
    path: outputPath.default("reports-{timestamp}")
      .describe("The report folder. `{timestamp}` becomes YYYYMMDD-HHMMSS."),
    report_file_prefix: filePrefix,
  }).prefault({}).describe("The local copy, always written first."),
  google_cloud_storage: section(bucket).optional().describe("Upload to Google Cloud Storage."),
  simple_storage_service: section({
    ...bucket,
    region_name: plainText.optional().describe("The bucket's region."),
    addressing_style: z.enum(["auto", "virtual", "path"]).optional()
      .describe("Whether the bucket goes in the host name or in the path."),
  }).optional().describe("Upload to S3 or a compatible service."),
  influxdb: section({
    url: serviceUrl.describe("The address of InfluxDB."),
    bucket: plainText.describe("The bucket or database."),
    org: plainText.optional().describe("The organization."),
    token: secret.optional().describe("The API token."),
  }).optional().describe("Write a row for each stage to InfluxDB."),
});
