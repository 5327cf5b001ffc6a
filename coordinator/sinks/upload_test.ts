import assert from "node:assert/strict";
import { join } from "node:path";
import { sampleRun } from "../../tests/support/sample_run.ts";
import { startGoogleStorage } from "../../tests/support/stand_ins/google_storage.ts";
import { serveLocally } from "../../tests/support/stand_ins/http_server.ts";
import { reportToUpload } from "../../tests/support/upload.ts";
import { COLUMNS, stageRowsFile } from "../formats/stage_rows.ts";
import { buildReport } from "../judge/build_report.ts";
import { awsIdentity } from "./aws_credentials.ts";
import { bucketUrl } from "./s3_bucket.ts";
import { uploadStoredReport } from "./stored_report.ts";

Deno.test("Google's storage", async (test) => {
  await using google = startGoogleStorage("perf");
  await using run = await reportToUpload({
    local_storage: { report_file_prefix: "local-" },
    google_cloud_storage: {
      bucket_name: "perf",
      endpoint_url: google.url,
      path: "/a b&c/{timestamp}/",
      report_file_prefix: "x_",
    },
  });
  const page = "é".repeat(200_000);
  await run.add("local-report.html", page);
  const byToken = { GOOGLE_OAUTH_ACCESS_TOKEN: google.token };

  await test.step("takes each kind of credentials, and report.json last", async () => {
    const key = await run.write("key.json", `\ufeff${JSON.stringify(google.serviceAccount)}`);
    await run.write("application_default_credentials.json", JSON.stringify(google.userLogin));
    for (
      const env of [byToken, { GOOGLE_APPLICATION_CREDENTIALS: key }, {
        CLOUDSDK_CONFIG: run.folder,
      }] as Record<string, string>[]
    ) {
      google.objects.clear();
      assert.equal(
        (await run.upload(env)).message,
        "Uploaded 2 files to gs://perf/a b&c/20300102-030405/",
      );
      assert.deepEqual(
        [...google.objects].map((
          [name, { type, bytes }],
        ) => [name, type, new TextDecoder().decode(bytes)]),
        [
          ["a b&c/20300102-030405/x_report.html", "text/html; charset=utf-8", page],
          ["a b&c/20300102-030405/x_report.json", "application/json", JSON.stringify(run.report)],
        ],
      );
    }
  });

  await test.step("a passing fault is retried with the whole file", async () => {
    google.objects.clear();
    google.faults.push(503, 429, 500);
    assert.equal((await run.upload(byToken)).ok, true);
    assert.equal([...google.objects.values()][0]!.bytes.length, 400_000);
  });

  await test.step("a lasting fault gives a command that a shell reads back", async () => {
    google.faults.push(503, 503, 503, 503);
    const { ok, message } = await run.upload(byToken);
    assert.equal(ok, false);
    assert.ok(message.includes("HTTP 503") && !message.includes(google.token));
    const args = ["-c", `deno() { printf '%s|' "$@"; }; ${message.split("To try again: ")[1]}`];
    const { stdout } = await new Deno.Command("sh", { args }).output();
    assert.equal(
      new TextDecoder().decode(stdout),
      `task|coordinator|upload|${run.folder}/local-report.json|`,
    );
  });

  await test.step("summary.md is stored as text", async () => {
    await run.add("local-summary.md", "# PASSED");
    await run.upload(byToken);
    const { type } = google.objects.get("a b&c/20300102-030405/x_summary.md")!;
    assert.equal(type, "text/markdown; charset=utf-8");
  });

  await test.step("a refusal is not retried", async () => {
    const before = google.uploads();
    assert.match((await run.upload({ GOOGLE_OAUTH_ACCESS_TOKEN: "expired" })).message, /HTTP 401/);
    assert.equal(google.uploads(), before + 1);
  });

  await test.step("bad credentials are named, never quoted", async () => {
    assert.match((await run.upload()).message, /no credentials: set GOOGLE_/);
    const files = [
      ['{"private_key": hush', /not the intact JSON/],
      [JSON.stringify({ ...google.serviceAccount, private_key: "hush" }), /not an RSA key/],
      [JSON.stringify({ ...google.userLogin, refresh_token: "1//hush" }), /invalid_grant/],
    ] as const;
    for (const [text, expected] of files) {
      const GOOGLE_APPLICATION_CREDENTIALS = await run.write("bad.json", text);
      const { message } = await run.upload({ GOOGLE_APPLICATION_CREDENTIALS });
      assert.match(message, expected);
      assert.doesNotMatch(message, /hush/);
    }
  });
});

Deno.test("S3 addresses follow the style, the region and the endpoint", () => {
  const cases = [
    [{}, "https://perf.s3.eu-west-1.amazonaws.com/"],
    [{ bucket_name: "a.b" }, "https://s3.eu-west-1.amazonaws.com/a.b"],
    [{ addressing_style: "path" }, "https://s3.eu-west-1.amazonaws.com/perf"],
    [{ endpoint_url: "http://store.test:9000/s3/" }, "http://store.test:9000/s3/perf"],
    [
      { endpoint_url: "https://store.test", addressing_style: "virtual" },
      "https://perf.store.test/",
    ],
  ] as const;
  for (const [settings, expected] of cases) {
    const url = bucketUrl({ bucket_name: "perf", path: "", ...settings }, "eu-west-1");
    assert.equal(url.href, expected);
  }
  assert.throws(() => bucketUrl({ bucket_name: "s3://perf", path: "" }, "x"), /name alone/);
});

Deno.test("AWS keys come from the variables, else the profile", async () => {
  await using run = await reportToUpload({}, { stages: 1 });
  await Deno.mkdir(join(run.folder, ".aws"));
  await run.write(".aws/config", "[default]\nregion=one\n[profile ci]\nregion = two\n");
  await run.write(
    ".aws/credentials",
    "\ufeff[ci]\r\n# aws_access_key_id = old\r\nAWS_ACCESS_KEY_ID = 'id'\r\naws_secret_access_key=a/b=\r\n[other]\r\naws_session_token=t",
  );
  const env = { HOME: run.folder, AWS_PROFILE: "ci" };
  const expected = {
    accessKeyId: "id",
    secretAccessKey: "a/b=",
    sessionToken: undefined,
    region: "two",
  };
  assert.deepEqual(await awsIdentity(env), expected);
  const variables = { AWS_ACCESS_KEY_ID: "A", AWS_SECRET_ACCESS_KEY: "B" };
  assert.equal((await awsIdentity({ ...env, ...variables })).secretAccessKey, "B");
  await assert.rejects(awsIdentity({ HOME: run.folder }), /no credentials.*"default"/);
});

Deno.test("an S3 upload that fails after answering 200 is a failure, and is cleaned up", async () => {
  const calls: string[] = [];
  await using s3 = serveLocally(async (request) => {
    const { search } = new URL(request.url);
    calls.push(`${request.method} ${search} ${(await request.bytes()).length > 0}`);
    const started = search === "?uploads=";
    return new Response(started ? "<UploadId>7</UploadId>" : "<Error><Code>Full</Code></Error>");
  });
  await using run = await reportToUpload({
    simple_storage_service: { bucket_name: "perf", endpoint_url: s3.url },
  });
  await run.add("large.json", new Uint8Array(9e6));
  const { message } = await run.upload({
    AWS_ACCESS_KEY_ID: "id",
    AWS_SECRET_ACCESS_KEY: "secret",
  });
  assert.match(message, /^Could not upload.*HTTP 200: Full/);
  assert.equal(calls.at(-1), "DELETE ?uploadId=7 false");
});

Deno.test("InfluxDB 2 gets a line for each stage, and its own 404 is final", async () => {
  const seen: [string, string | null, number][] = [];
  await using influx = serveLocally(async (request) => {
    const lines = (await request.text()).trimEnd().split("\n").length;
    seen.push([request.url, request.headers.get("authorization"), lines]);
    if (seen.length === 1) return new Response(null, { status: 204 });
    return Response.json({ code: "not found", message: "no bucket for hush-hush" }, {
      status: 404,
    });
  });
  const influxdb = { url: influx.url, bucket: "a&b", org: "o", token: "hush-hush" };
  await using run = await reportToUpload({ influxdb }, { model: "two\nlines" });
  assert.equal((await run.upload()).ok, true);
  const { message } = await run.upload({}, { planFile: "/plans/nightly.yaml" });
  assert.match(message, /no bucket for \[redacted\].*upload '.*' \/plans\/nightly.yaml$/);
  const call = [`${influx.url}/api/v2/write?bucket=a%26b&org=o&precision=ms`, "Token hush-hush", 3];
  assert.deepEqual(seen, [call, call]);
});

Deno.test("stages.jsonl fits the BigQuery schema in the docs", async () => {
  const docs = await Deno.readTextFile(new URL("../../docs/storage.md", import.meta.url));
  const schema = [...docs.matchAll(/(\w+):(TIMESTAMP|STRING|BOOLEAN|INTEGER|FLOAT)\b/g)];
  assert.deepEqual(
    schema.map(([, name, type]) => [name, type]),
    COLUMNS.map(([name, type]) => [name, type]),
  );
  const fits: Record<string, (value: never) => boolean> = {
    TIMESTAMP: (value: string) => new Date(value).toISOString() === value,
    STRING: (value) => typeof value === "string",
    BOOLEAN: (value) => typeof value === "boolean",
    INTEGER: Number.isInteger,
    FLOAT: Number.isFinite,
  };
  const { text } = stageRowsFile(buildReport(sampleRun({ rate: 10, duration: 2 })))[0]!;
  const rows = text.trimEnd().split("\n").map((line) => JSON.parse(line));
  assert.deepEqual(rows.map((row) => [row.stage, row.planned]), [[0, 20], [1, 40], [2, 60]]);
  for (const row of rows) {
    for (const [, name, type] of schema) {
      assert.ok(row[name!] === null || fits[type!]!(row[name!] as never), name);
    }
  }
});

Deno.test("a saved report uploads its own files only, to the same place each time", async () => {
  await using google = startGoogleStorage("perf");
  await using run = await reportToUpload({
    google_cloud_storage: { bucket_name: "perf", endpoint_url: google.url },
  });
  for (const name of ["stages.jsonl", "per_request_lifecycle_metrics.json", "plan.yaml", ".env"]) {
    await run.write(name, "text");
  }
  const env = { GOOGLE_OAUTH_ACCESS_TOKEN: google.token };
  for (const plan of [null, run.plan]) await uploadStoredReport(run.folder, plan, { env });
  assert.deepEqual(
    [...google.objects.keys()],
    ["per_request_lifecycle_metrics.json", "stages.jsonl", "report.json"]
      .map((name) => `reports-20300102-030405/${name}`),
  );
  assert.equal(google.uploads(), 6);
});

Deno.test("a saved report takes its secrets from the plan or the environment", async () => {
  const seen: (string | null)[] = [];
  await using influx = serveLocally((request) => {
    seen.push(request.headers.get("authorization"));
    return new Response(null, { status: 204 });
  });
  await using run = await reportToUpload({
    influxdb: { url: influx.url, bucket: "b", token: "planned" },
  });
  const [bare] = await uploadStoredReport(run.folder, null, { env: {} });
  assert.match(bare!.message, /name the plan file, or set INFLUX_TOKEN/);
  await uploadStoredReport(run.folder, null, { env: { INFLUX_TOKEN: "exported" } });
  await uploadStoredReport(run.folder, run.plan, { env: { INFLUX_TOKEN: "exported" } });
  assert.deepEqual(seen, ["Token exported", "Token planned"]);

  const url = influx.url.replace("//", "//me:password@");
  await using login = await reportToUpload({ influxdb: { url, bucket: "b" } });
  const [refused] = await uploadStoredReport(login.folder, null, { env: {} });
  assert.match(refused!.message, /lacks the secret part of the address/);

  await using local = await reportToUpload({});
  await assert.rejects(uploadStoredReport(local.folder, null, { env: {} }), /nowhere to upload/);
});
