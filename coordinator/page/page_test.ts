import assert from "node:assert/strict";
import { CHART_MODULES } from "./page.ts";

Deno.test("the page's script holds every module whose values it uses, ahead of that use", async () => {
  const linked = new Set<string>();
  for (const url of CHART_MODULES) {
    // The others also serve the coordinator, with imports that the browser never reaches.
    const source = url.href.includes("/page/browser/") ? await Deno.readTextFile(url) : "";
    for (const [, path] of source.matchAll(/^import (?!type )[^;]*"(\.[^"]+)";/gm)) {
      assert.ok(linked.has(new URL(path!, url).href), `${url} imports ${path}`);
    }
    linked.add(url.href);
  }
});
