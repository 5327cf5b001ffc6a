// `deno task schema`: run it after changing the plan's schema or flags.
import { editorSchema } from "./editor_schema.ts";
import { withCurrentTables } from "./reference.ts";

const schemaFile = new URL("../../../plan.schema.json", import.meta.url);
const page = new URL("../../../docs/plan.md", import.meta.url);

await Deno.writeTextFile(schemaFile, `${JSON.stringify(editorSchema(), null, 2)}\n`);
await Deno.writeTextFile(page, withCurrentTables(await Deno.readTextFile(page)));
