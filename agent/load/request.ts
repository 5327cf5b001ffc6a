import type { Abandon } from "../../shared/plan/load_section.ts";
import type { Call, Reply } from "../api/target.ts";
import type { Sent } from "../measure/sample.ts";
import type { Prompt } from "../prompts/prompt_source.ts";

interface Owner {
  finish(request: Request, reply: Reply): void;
}

/** One request of a stage, from its start to its reply. */
export class Request implements Call, Sent {
  abandon: Abandon | null = null;
  newConnection = false;
  failedOver = false;
  backOffMs = 0;

  constructor(
    readonly index: number,
    readonly prompt: Prompt,
    readonly adapter: string | null,
    readonly dueAt: number | null,
    readonly owner: Owner,
  ) {}

  onReply(reply: Reply): void {
    this.owner.finish(this, reply);
  }
}
