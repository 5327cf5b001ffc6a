// First, since it must run before the other modules have taken their time.
import "./commands/hang_up.ts";
import { exitCodeOf } from "../shared/process/exit.ts";
import { runCoordinator } from "./program.ts";

Deno.exit(await exitCodeOf(() => runCoordinator(Deno.args)));
