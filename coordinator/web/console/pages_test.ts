import assert from "node:assert/strict";
import { Script } from "node:vm";
import { Hono } from "hono";
import { addConsolePages } from "./pages.ts";

Deno.test("each page's modules compile in one scope, and it has the elements that they name", async () => {
  const app = new Hono();
  addConsolePages(app);
  for (const path of ["/", "/new", "/fleet"]) {
    const [html = "", script = ""] = (await (await app.request(path)).text()).split(
      '<script type="module">',
    );
    // Two modules that declare one name would be a syntax error.
    new Script(`"use strict"; {${script.split("</script>")[0]!.replace(/^export /gm, "")}}`);
    const ids = [...script.matchAll(/\bbyId\s*\("([\w-]+)"\)/g)].map(([, id]) => id);
    assert.ok(ids.length > 0, path);
    assert.deepEqual(ids.filter((id) => !html.includes(` id="${id}"`)), [], path);
  }
});
