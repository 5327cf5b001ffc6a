import { exitCodeOf } from "../shared/process/exit.ts";
import { runAgent } from "./host/program.ts";

Deno.exit(await exitCodeOf(() => runAgent(Deno.args)));
