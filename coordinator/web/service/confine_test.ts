import assert from "node:assert/strict";
import { join } from "node:path";
import { SESSION_LOAD } from "../../../tests/support/block_traces.ts";
import { testFolder } from "../../../tests/support/folder.ts";
import { assertRefused } from "../../../tests/support/refusal.ts";
import { confinedPlan } from "../../../tests/support/confined.ts";

// Plans are only checked here, never run, so no address in them is contacted.

const LISTED = "https://llm.example";
const OTHER = "https://llm.example:8443";

async function setUp() {
  const folder = await testFolder();
  const root = await Deno.realPath(folder.path);
  for (
    const name of ["data/rows.txt", "data/set/a.txt", "data/words/tokenizer.json", "more/b.txt"]
  ) {
    await folder.write(name, "text");
  }
  await folder.write("data-private/secret.txt", "secret");
  const data = ["data", "more"].map((name) => join(root, name));
  const limits = { reports: join(root, "reports"), data, origins: [LISTED], maxLocalAgents: 4 };
  const check = (sections: object) => {
    const load = { stages: [{ rate: 1, duration: 1 }] };
    const text = JSON.stringify({ server: { base_url: LISTED }, load, ...sections });
    return confinedPlan(text, join(root, "reports/run"), limits);
  };
  const secret = join(root, "data-private/secret.txt");
  return { ...folder, root, secret, check };
}

Deno.test("a submitted plan reads the operator's folders, and writes where it is told", async () => {
  await using place = await setUp();
  await Deno.symlink(join(place.root, "more/b.txt"), join(place.root, "data/set/b.txt"));
  const plan = await place.check({
    data: { path: "set" },
    tokenizer: { pretrained_model_name_or_path: "words" },
    storage: { local_storage: { path: "../elsewhere", report_file_prefix: "x" } },
  });
  assert.equal(plan.data.path, join(place.root, "data/set"));
  assert.deepEqual(plan.storage.local_storage, { path: join(place.root, "reports/run") });
});

Deno.test("no key of a submitted plan reads outside those folders", async () => {
  await using place = await setUp();
  await Deno.symlink(place.secret, join(place.root, "data/link.txt"));
  const paths = [
    place.secret,
    "../data-private/secret.txt",
    "link.txt",
    "~/x.txt",
    "./missing.txt",
  ];
  for (const path of [...paths, "hf://../../data-private/secret.txt"]) {
    for (
      const sections of [
        { data: { path } },
        { data: { corpus_file_path: path } },
        { data: { weka_trace_replay: { trace_files: [path] } }, load: SESSION_LOAD },
        { load: { type: "trace_replay", trace: { file: path } } },
        { tokenizer: { pretrained_model_name_or_path: path } },
        { server: { base_url: LISTED, cert_path: "rows.txt", key_path: path } },
      ]
    ) {
      await assertRefused(
        place.check(sections),
        path.startsWith("hf:") ? /the Hub/ : /exists under a --data folder/,
      );
    }
  }
});

Deno.test("nor does a dataset of traces that is named as on the Hub", async () => {
  await using place = await setUp();
  const data = { weka_trace_replay: { hf_dataset_path: "org/traces" } };
  await assertRefused(place.check({ data, load: SESSION_LOAD }), /the Hub/);
});

Deno.test("nor does a link among a dataset's files or beside a tokenizer", async () => {
  await using place = await setUp();
  for (const link of ["data/set/z.txt", "data/words/chat_template.jinja"]) {
    await Deno.symlink(place.secret, join(place.root, link));
  }
  await assertRefused(place.check({ data: { path: "set" } }), /data.path takes in a link/);
  for (const name of ["words", "words/tokenizer.json"]) {
    const tokenizer = { pretrained_model_name_or_path: name };
    await assertRefused(place.check({ tokenizer }), /takes in a link/);
  }
});

Deno.test("every address in a submitted plan must be on the operator's list", async () => {
  await using place = await setUp();
  const ownCalls = (url: string) => [
    { metrics: { type: "prometheus", prometheus: { url } } },
    { metrics: { type: "scrape", scrape: { urls: [url] } } },
    { metrics: { type: "scrape" }, server: { base_url: url } },
    { storage: { influxdb: { url, bucket: "b" } } },
    { fleet: { wake: [url] } },
  ];
  const agentCalls = (base_url: string) => [
    { server: { base_url } },
    { fleet: { regions: { eu: { base_url } } } },
  ];
  const loopback = "http://127.0.0.1:1";
  for (const plan of [...ownCalls(LISTED), ...agentCalls(LISTED), ...agentCalls(loopback)]) {
    await place.check(plan);
  }
  for (const plan of [...ownCalls(OTHER), ...agentCalls(OTHER), ...ownCalls(loopback)]) {
    await assertRefused(place.check(plan), /has not named with --allow-target/);
  }
});

Deno.test("a submitted plan gets no environment, credentials or crowd of agents", async () => {
  await using place = await setUp();
  const bucket = { bucket_name: "b", endpoint_url: LISTED };
  await assertRefused(
    place.check({ server: { base_url: LISTED, api_key: "${PATH}" } }),
    /environment/,
  );
  await assertRefused(place.check({ storage: { simple_storage_service: bucket } }), /credentials/);
  await assertRefused(place.check({ storage: { google_cloud_storage: bucket } }), /credentials/);
  await assertRefused(place.check({ data: { type: "shareGPT" } }), /the Hub/);
  await assertRefused(place.check({ fleet: { agents: 5 } }), /at most 4/);
});
