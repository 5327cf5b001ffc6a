import { pause } from "../../shared/clock.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { secretsOf } from "../../shared/plan/safety/secrets.ts";
import { keyHeaders, routeUrl } from "../../shared/plan/values/server_url.ts";
import type { Dialect } from "../../shared/protocol/server_info.ts";
import { clip, counted, printable } from "../../shared/text.ts";
import {
  exchange,
  type Fetch,
  type HttpAddress,
  httpAddressOf,
  HttpError,
  shownReason,
} from "../io/http_call.ts";
import { NONE_FROM_OLLAMA, traitsOf } from "./families.ts";
import { type Boundary, Ledger } from "./ledger.ts";
import { parseExposition, type Sample } from "./series.ts";
import type { ObservedServer, Readings, Source, Span, StageTimes } from "./source.ts";

const MAX_PAGE_MEGABYTES = 16;
/** The run waits for a mark, and for no other read. */
const MARK_TIMEOUT_MS = 2000;
const READ_TIMEOUT_MS = 10_000;

interface Page extends HttpAddress {
  /** The kind of the server under test that it is on, if it is on one. */
  readonly dialect: Dialect | undefined;
  readonly fetch: Fetch | undefined;
}

function defaultPageOf({ baseUrl, info }: ObservedServer): string {
  return routeUrl(baseUrl, `/${traitsOf(info.dialect)?.page ?? "metrics"}`);
}

/** For a page that is not there, or holds nothing known. */
function remedyFor({ dialect }: Page): string {
  if (dialect === "ollama") return NONE_FROM_OLLAMA;
  return traitsOf(dialect ?? "")?.remedy ?? "Give each replica's page in metrics.scrape.urls.";
}

function pagesOf(plan: Plan, servers: readonly ObservedServer[]): Page[] {
  const addresses = plan.metrics?.scrape.urls ?? servers.map(defaultPageOf);
  const secrets = secretsOf(plan);
  const pages = addresses.map(httpAddressOf).map((page): Page => {
    const server = servers.find((it) => defaultPageOf(it) === page.url.href) ??
      servers.find(({ baseUrl }) => new URL(baseUrl).origin === page.url.origin);
    const { server: settings, api } = server?.plan ?? plan;
    const serverHeaders = server && Object.fromEntries(
      [
        ...keyHeaders(
          { ...settings, api_key: server.apiKey ?? settings.api_key },
          server.baseUrl,
          api.type,
        ),
        ...Object.entries(api.headers ?? {}),
      ]
        .map(([name, value]) => [name.toLowerCase(), value]),
    );
    return {
      ...page,
      dialect: server?.info.dialect,
      fetch: server?.fetch,
      headers: { ...serverHeaders, accept: "text/plain;version=0.0.4", ...page.headers },
      secrets: [...page.secrets, ...secrets],
    };
  });
  // A page that is listed twice, or whose server several workloads send to, would count twice.
  return [...new Map(pages.map((page) => [page.url.href, page])).values()];
}

/** Reads each replica's `/metrics` at an interval, and on both sides of every stage. */
export class ScrapeSource implements Source {
  readonly #ledger = new Ledger();
  readonly #marks: { time: number; boundary: Boundary }[] = [];
  /** The first failure of each page. */
  readonly #failures = new Map<Page, unknown>();
  readonly #otherModels = new Set<string>();
  readonly #pages: readonly Page[];
  readonly #models: readonly string[];
  readonly #intervalMs: number;
  readonly #closed = new AbortController();
  #polling = new AbortController();

  constructor(plan: Plan, servers: readonly ObservedServer[]) {
    this.#pages = pagesOf(plan, servers);
    this.#models = servers.map(({ info }) => info.model);
    this.#intervalMs = (plan.metrics?.scrape.interval ?? 1) * 1000;
  }

  async open(): Promise<string | null> {
    await this.mark();
    return this.#failureSentence();
  }

  async mark(isBusy = false): Promise<void> {
    // An older read that answered after this one would look like a restart.
    this.#polling.abort();
    const polling = this.#polling = new AbortController();
    const signal = AbortSignal.any([polling.signal, this.#closed.signal]);
    const time = Date.now();
    const read = await this.#readAll(signal, MARK_TIMEOUT_MS);
    // The levels of an idle server would drag the means down.
    this.#ledger.endRound(isBusy && read > 0 ? Date.now() : null);
    const isClean = !isBusy && read === this.#pages.length;
    this.#marks.push({ time, boundary: this.#ledger.boundary(isClean) });
    void this.#poll(signal);
  }

  async #poll(signal: AbortSignal): Promise<void> {
    // Starting half an interval in keeps the samples centred in the stage.
    let due = Date.now() + this.#intervalMs / 2;
    while (!signal.aborted) {
      await pause(due - Date.now(), signal);
      if (await this.#readAll(signal, READ_TIMEOUT_MS) > 0) this.#ledger.endRound(Date.now());
      due = Math.max(due + this.#intervalMs, Date.now() + this.#intervalMs / 2);
    }
  }

  /** Gives the number of pages read. */
  async #readAll(stop: AbortSignal, timeoutMs: number): Promise<number> {
    const signal = AbortSignal.any([stop, AbortSignal.timeout(timeoutMs)]);
    const results = await Promise.all(this.#pages.map(async (page) => {
      try {
        const init = { headers: page.headers, signal };
        const { text } = await exchange(page.url, init, MAX_PAGE_MEGABYTES, page.fetch);
        return [{ page, samples: parseExposition(text) }];
      } catch (error) {
        if (!stop.aborted && !this.#failures.has(page)) {
          this.#failures.set(page, error);
        }
        return [];
      }
    }));
    const read = stop.aborted ? [] : results.flat();
    for (const { page, samples } of read) {
      this.#ledger.record(page.url.href, Date.now(), this.#ofOurModel(page, samples));
    }
    return read.length;
  }

  #ofOurModel(page: Page, samples: Sample[]): Sample[] {
    const models = new Set(samples.flatMap(({ series }) => series.model ?? []));
    // A server with several names for its one model labels its series with the first.
    if (page.dialect && models.size <= 1) return samples;
    // Some versions of Dynamo put the name in lower case.
    const isOurs = (model: string): boolean =>
      this.#models.some((ours) => model === ours || model === ours.toLowerCase());
    if (![...models].some(isOurs) && this.#otherModels.size < 5) {
      for (const model of [...models].slice(0, 5)) this.#otherModels.add(model);
    }
    return samples.filter(({ series: { model } }) => !model || isOurs(model));
  }

  #failureSentence(): string | null {
    const [first] = this.#failures;
    if (first === undefined) return null;
    const [page, error] = first;
    const others = this.#failures.size - 1;
    const absent = error instanceof HttpError && [404, 501].includes(error.status);
    const remedy = absent ? `${remedyFor(page)} ` : "";
    // The remedy goes first, where no long reply can push it off the screen.
    return `${remedy}Reading ${page.name} failed (${shownReason(error, page.secrets)})` +
      (others > 0 ? `, as did ${counted(others, "other page")}.` : ".");
  }

  #spanOf(stage: StageTimes): Span[] {
    const middle = (stage.start + stage.end) / 2;
    const at = this.#marks.findLastIndex(({ time }) => time <= middle);
    const [before, after] = [this.#marks[at]?.boundary, this.#marks[at + 1]?.boundary];
    return before && after ? [{ ...stage, before, after }] : [];
  }

  async read(
    stages: readonly StageTimes[],
    _hurry: AbortSignal,
    abort: AbortSignal,
  ): Promise<Readings> {
    abort.addEventListener("abort", () => this.close());
    if (stages.some((stage) => this.#spanOf(stage).length === 0)) await this.mark();
    this.close();
    const problems = [this.#failureSentence() ?? []].flat();
    if (this.#otherModels.size > 0) {
      const names = printable(clip([...this.#otherModels].join(", "), 300));
      problems.push(`Series of other models were left out: ${names}.`);
    }
    if (problems.length === 0 && this.#ledger.measures.size === 0) {
      const page = this.#pages[0]!;
      problems.push(
        `${page.name} has no series of vLLM, SGLang, TGI, llama.cpp, TensorRT-LLM or Dynamo. ` +
          remedyFor(page),
      );
    }
    const balanced = this.#pages.find(({ url }) => {
      const { restarts = 0, readings = 0 } = this.#ledger.replicas.get(url.href) ?? {};
      return restarts >= 3 && restarts > readings / 20;
    });
    if (balanced) {
      problems.push(
        `The counters at ${balanced.name} keep going down, as they do behind a load balancer, ` +
          "so none are reported: list each replica in metrics.scrape.urls.",
      );
    }
    const spans = balanced ? [] : stages.flatMap((stage) => this.#spanOf(stage));
    return { ledger: this.#ledger, spans, problems };
  }

  close(): void {
    this.#closed.abort();
  }
}
