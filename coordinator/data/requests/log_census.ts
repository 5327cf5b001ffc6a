import { entryOf } from "../../../shared/collections.ts";
import type { LogRoute } from "../../../shared/content/recorded.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { asksForSeveralChoices } from "../../../shared/plan/traits.ts";
import { generates } from "../../../shared/plan/values/apis.ts";
import type { Warning } from "../../../shared/warning.ts";
import { listed } from "../records/source_record.ts";
import { NotedRows } from "../traces/noted_rows.ts";
import { bodyFacts, withPlanFields } from "./body_facts.ts";
import type { LoggedRequest } from "./logged_request.ts";

const MOST_ROUTES = 1000;
const MOST_NAMES = 21;
const LONGEST_MODEL = 200;
/** Fields that refer to state which only the recorded server has. */
const STORED_STATE = ["previous_response_id", "conversation"];

function addNames(names: Set<string>, more: readonly string[]): void {
  for (const name of more) if (names.size < MOST_NAMES) names.add(name);
}

/** What a log's usable rows hold, in bounded memory. */
export class LogCensus {
  readonly unread = new Set<string>();
  readonly #plan: Plan;
  readonly #routes = new Map<string, LogRoute>();
  readonly #credentials = new Set<string>();
  readonly #withheld = new NotedRows();
  readonly #several = new NotedRows();
  readonly #stateful = new NotedRows();
  readonly #endless = new NotedRows();

  constructor(plan: Plan) {
    this.#plan = plan;
  }

  /** Those of APIs that generate come first, since the first is the one that the run is set up for. */
  get routes(): LogRoute[] {
    const rank = ({ api }: LogRoute): number => Number(generates({ type: api }));
    return [...this.#routes.values()].sort((a, b) => rank(b) - rank(a) || b.rows - a.rows);
  }

  add({ api, body, unread, withheld }: LoggedRequest, line: number): void {
    const { server, load } = this.#plan;
    const sent = withPlanFields(body, server);
    const isReplaced = server.model_name !== undefined || load.lora_traffic_split !== undefined;
    const own = typeof sent.model === "string" && sent.model.length <= LONGEST_MODEL && !isReplaced;
    const isKnown = this.#routes.size < MOST_ROUTES || this.#routes.has(`${api} ${sent.model}`);
    const model = own && isKnown ? sent.model as string : null;
    entryOf(this.#routes, model === null ? api : `${api} ${model}`, () => ({ api, model, rows: 0 }))
      .rows++;
    addNames(this.unread, unread);
    addNames(this.#credentials, withheld);
    if (withheld.length > 0) this.#withheld.add(line);
    if (!generates({ type: api })) return;
    const { parts, limit } = bodyFacts(sent, api);
    if (parts > 1 && !asksForSeveralChoices(this.#plan)) this.#several.add(line);
    if (api === "responses" && STORED_STATE.some((name) => sent[name])) this.#stateful.add(line);
    const ignoresEos = server.extra_body.ignore_eos ?? server.ignore_eos;
    if (ignoresEos && limit === null) this.#endless.add(line);
  }

  get warnings(): Warning[] {
    return [
      ...this.#withheld.warnings(
        "log_credentials_removed",
        `Recorded credentials and hosts are never sent, so bodies lose ${
          listed([...this.#credentials])
        }`,
        "The server gets server.api_key and api.headers.",
      ),
      ...this.#stateful.warnings(
        "log_needs_stored_state",
        "Requests continue a response or conversation that the recorded server had stored",
        "Another server may refuse them: to send them without it, use server.omit_fields.",
      ),
      ...this.#several.warnings(
        "log_several_choices",
        "Requests ask for several completions, so their output tokens are a sum, and they have " +
          "no TPOT, NTPOT or chunk gaps",
      ),
      ...this.#endless.warnings(
        "log_replies_endless",
        "With ignore_eos, requests that have no output limit run until the context is full",
        "Turn server.ignore_eos off, or put a limit in server.extra_body.",
      ),
    ];
  }
}
