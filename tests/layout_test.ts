import assert from "node:assert/strict";
import { dirname, join, relative } from "node:path";
import config from "../deno.json" with { type: "json" };
import { V8_FLAGS } from "../shared/command_line.ts";
import { PROJECT_ROOT } from "./support/process.ts";

interface Source {
  path: string;
  /** Without comments. */
  code: string;
  /** Project files by their path from the root; packages as written. */
  imports: string[];
}

const IMPORT = /(?:\bfrom\s+|\bimport\s*\(?\s*)"([^"\s]+)"/g;

function* sourcesIn(folder: string): Generator<Source> {
  for (const entry of Deno.readDirSync(join(PROJECT_ROOT, folder))) {
    const path = `${folder}/${entry.name}`;
    if (entry.isDirectory) yield* sourcesIn(path);
    else if (/(?<!_test)\.[jt]s$/.test(path)) {
      const code = Deno.readTextFileSync(join(PROJECT_ROOT, path))
        .replace(/^\s*(\/\/|\/\*|\*).*$/gm, "");
      const imports = [...code.matchAll(IMPORT)].map(([, target]) =>
        target!.startsWith(".") ? relative(".", join(dirname(path), target!)) : target!
      );
      yield { path, code, imports };
    }
  }
}

const FORBIDDEN_IMPORTS = {
  coordinator: /^(agent|tests)\//,
  agent: /^(coordinator|simulator|tests)\//,
  shared: /^((coordinator|agent|simulator|tests)\/|node:)/,
  simulator: /^(coordinator|agent|tests)\//,
};

for (const [folder, forbidden] of Object.entries(FORBIDDEN_IMPORTS)) {
  Deno.test(`${folder}/ imports only what its layer may`, () => {
    const imports = [...sourcesIn(folder)]
      .flatMap(({ path, imports }) => imports.map((target) => ({ path, target })));
    assert.ok(imports.some(({ target }) => target.startsWith("shared/")), "no import was seen");
    assert.deepEqual(imports.filter(({ target }) => forbidden.test(target)), []);
  });
}

Deno.test("shared/ uses web APIs only", () => {
  const uses = [...sourcesIn("shared")].flatMap(({ path, code }) =>
    (code.match(/\bDeno\.[A-Za-z]+|\bprocess\.(env|exit|argv|cwd)\b/g) ?? []).map((api) =>
      `${path}: ${api}`
    )
  );
  assert.deepEqual(uses, []);
});

Deno.test("one file imports the NATS client", () => {
  const users = Object.keys(FORBIDDEN_IMPORTS).flatMap((folder) => [...sourcesIn(folder)])
    .filter(({ imports }) => imports.some((target) => target.includes("nats.ws")));
  assert.equal(users.length, 1, users.map(({ path }) => path).join(", "));
});

Deno.test("the tasks that run agents pass the V8 flags that agents over SSH get", () => {
  for (const task of [config.tasks.agent, config.tasks.coordinator]) {
    assert.ok(task.split(" ").includes(V8_FLAGS), task);
  }
});
