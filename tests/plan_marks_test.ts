import assert from "node:assert/strict";
import { join } from "node:path";
import { z } from "zod";
import { resolveInputPaths, resolveOutputPaths } from "../coordinator/plan/paths.ts";
import { trespassesOf } from "../coordinator/web/service/confine.ts";
import { targetsOf, targetsOfAgent } from "../shared/plan/safety/allowed_targets.ts";
import * as fields from "../shared/plan/values/fields.ts";
import { innerOf, markOf } from "../shared/plan/values/marks.ts";
import { type Plan, planSchema } from "../shared/plan/schema.ts";
import { planForAgents, redactPlan, secretsOf } from "../shared/plan/safety/secrets.ts";
import { writtenPlan } from "../shared/plan/written_plan.ts";
import { testFolder } from "./support/folder.ts";

// Plans are only checked here, never run, so no address in them is contacted.

const SUSPECT_NAME =
  /(key|token|secret|password|auth|credential|cookie|url|endpoint|host|path|file|dir|folder)s?(\.\*)?$/;
const TEXTLESS = ["number", "boolean", "enum", "literal", "null", "never"];

/** Each key with its mark. A kind of schema that marks cannot see into counts as unmarked. */
function marksIn(schema: z.core.$ZodType, key = ""): [string, string | undefined][] {
  const inner = innerOf(schema);
  if (markOf(schema)) return [[key.slice(1), markOf(schema)]];
  if (inner) return marksIn(inner, key);
  if (schema instanceof z.ZodUnion) return schema.options.flatMap((it) => marksIn(it, key));
  if (schema instanceof z.ZodArray) return marksIn(schema.element, `${key}.*`);
  if (schema instanceof z.ZodRecord) return marksIn(schema.valueType, `${key}.*`);
  if (schema instanceof z.ZodObject && schema.def.catchall instanceof z.ZodNever) {
    return Object.entries(schema.shape).flatMap(([name, it]) => marksIn(it, `${key}.${name}`));
  }
  return TEXTLESS.includes(schema._zod.def.type) ? [] : [[key.slice(1), undefined]];
}

const unmarked = (schema: z.ZodType) => marksIn(schema).flatMap(([key, mark]) => mark ? [] : key);

Deno.test("every key of the plan that holds text has a mark", () => {
  assert.deepEqual(unmarked(planSchema), []);
  const careless = fields.section({
    name: z.string().optional(),
    deep: fields.list(z.union([z.number(), fields.section({ token: fields.headerValue })])),
    free: fields.jsonMap,
    open: z.looseObject({}),
  });
  assert.deepEqual(unmarked(careless), ["name", "deep.*.token", "free.*", "open"]);
});

Deno.test("no key that is named like a secret, an address or a path passes as plain", () => {
  const suspects = marksIn(planSchema)
    .filter(([key, mark]) => mark === "plain" && SUSPECT_NAME.test(key));
  assert.deepEqual([...new Set(suspects.map(([key]) => key.replace("workloads.*.", "")))], [
    "api.session_id_header_key",
    "api.session_token_header_key",
    "data.columns.output_tokens",
    // Names on the Hub, which `serve` refuses.
    ...["weka", "otel"].flatMap((kind) =>
      ["", ".path", ".data_files", ".data_files.*"].map((key) =>
        `data.${kind}_trace_replay.hf_dataset_path${key}`
      )
    ),
    "data.visionarena.hf_data_files",
    "storage.google_cloud_storage.path",
    "storage.simple_storage_service.path",
  ]);
});

// The plan's schema with new keys, in a union in a list in a record.
const extended = fields.section({
  ...(innerOf(writtenPlan) as z.ZodObject).shape,
  added: z.record(
    z.string(),
    fields.list(z.union([
      fields.section({ value: fields.plainText }),
      fields.section({
        value: fields.serverSecret.describe("A key."),
        own: fields.secret.optional(),
        rows: fields.inputPath,
        out: fields.outputPath.default("out"),
        target: fields.baseUrl,
        hook: fields.serviceUrl.optional(),
      }),
    ])),
  ),
}) as unknown as z.ZodType<Plan>;

const ADDED = {
  value: "SECRET-sent",
  own: "SECRET-kept",
  rows: "rows.txt",
  out: "out",
  target: "https://new.example",
  hook: "http://127.0.0.1:1",
};
const plan = extended.parse({
  server: { type: "mock" },
  added: { "eu.west": [{ value: "in the open" }, ADDED] },
});
const addedIn = (plan: Plan) => Reflect.get(plan, "added")["eu.west"];

Deno.test("a newly marked secret is redacted, and reaches agents only if the server needs it", () => {
  assert.deepEqual(addedIn(redactPlan(plan, extended)), [
    { value: "in the open" },
    { ...ADDED, value: "[redacted]", own: "[redacted]" },
  ]);
  assert.deepEqual(secretsOf(plan, extended), ["SECRET-sent", "SECRET-kept"]);
  const { own: _own, hook: _hook, ...sent } = ADDED;
  assert.deepEqual(addedIn(planForAgents(plan, extended))[1], sent);
});

Deno.test("newly marked paths and addresses are resolved, allowed and confined", async () => {
  await using folder = await testFolder();
  const root = await Deno.realPath(folder.path);
  await folder.write("data/rows.txt", "text");
  const data = join(root, "data");
  const resolved = resolveInputPaths(plan, () => [root, data], extended);
  assert.equal(addedIn(resolved)[1].rows, join(data, "rows.txt"));
  assert.equal(addedIn(resolveOutputPaths(plan, root, extended))[1].out, join(root, "out"));
  assert.deepEqual(targetsOf(plan, extended), [ADDED.target]);
  const own = "http://127.0.0.1:2";
  assert.deepEqual(targetsOfAgent(plan, own, extended), [own, ADDED.target]);

  const refused = async (data: string[], origins: string[]) => {
    const limits = { reports: root, data, origins, maxLocalAgents: null };
    return (await trespassesOf(resolved, limits, extended))
      .map((problem) => problem.split(" ")[0]!.replace("added.eu.west.1.", ""));
  };
  assert.deepEqual(await refused([], []), ["rows", "out", "target", "hook"]);
  assert.deepEqual(await refused([data], [ADDED.target, ADDED.hook]), ["out"]);
});
