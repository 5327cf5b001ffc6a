/// <reference lib="dom" />
import { keepingPlace, patch } from "./patch.ts";

// A browser has six connections to a host, so a page asks again and again and holds none open.

/** The page is marked as stale when an answer is this late. */
const LATE_MS = 3000;
const GIVE_UP_MS = 20_000;

interface Polling {
  readonly everyMs?: number;
  /** For an address that takes long to answer. */
  readonly lateMs?: number;
  /** Added to the notice when there is no answer. */
  readonly advice?: string;
}

function markStale(since: number, why: string, link?: [text: string, href: string]): void {
  const notice = document.getElementById("stale") ??
    Object.assign(document.createElement("p"), { id: "stale", role: "alert" });
  const time = new Date(since).toISOString().slice(11, 19);
  const words = document.createElement("p");
  words.append(`Out of date: this page shows the state at ${time} UTC. ${why} `);
  if (link) {
    words.append(
      Object.assign(document.createElement("a"), { textContent: link[0], href: link[1] }),
    );
  }
  keepingPlace(() => {
    patch(notice, words.innerHTML);
    if (!notice.isConnected) document.querySelector("header")!.append(notice);
  });
  document.title = document.title.replace(/^(out of date · )?/, "out of date · ");
}

function markFresh(): void {
  const notice = document.getElementById("stale");
  if (notice === null) return;
  keepingPlace(() => notice.remove());
  document.title = document.title.replace(/^out of date · /, "");
}

/** Why the coordinator refused a request, in its own words if it gave any. */
export async function refusalIn(reply: Response): Promise<string> {
  const body = await reply.json().catch((): null => null);
  return body?.error ?? `The coordinator does not answer (status ${reply.status}).`;
}

/**
 * Hands `show` the JSON of each good reply, until it returns true. While there is none, the page is marked as
 * out of date. The function that is returned asks at once, and drops any answer that is on its way.
 */
export function poll<Body>(
  url: () => string,
  show: (body: Body, headers: Headers) => boolean | void,
  { everyMs = 1000, lateMs = LATE_MS, advice = "" }: Polling = {},
): () => void {
  let shownAt = Date.now();
  let turn = new AbortController();
  const unanswered = (): void => markStale(shownAt, `The coordinator does not answer. ${advice}`);
  async function ask(): Promise<void> {
    turn.abort();
    const { signal } = turn = new AbortController();
    const late = setTimeout(unanswered, lateMs);
    let answer: [body: Body, headers: Headers] | null = null;
    try {
      const reply = await fetch(url(), {
        signal: AbortSignal.any([signal, AbortSignal.timeout(GIVE_UP_MS)]),
      });
      // A proxy's own page, such as its sign-in, is not JSON and so counts as no answer.
      if (reply.ok) answer = [await reply.json(), reply.headers];
      else if (reply.status !== 401) markStale(shownAt, await refusalIn(reply));
      else {
        const next = encodeURIComponent(location.pathname + location.search);
        markStale(shownAt, "Your session has ended.", ["Sign in again", `/login?next=${next}`]);
      }
    } catch {
      if (!signal.aborted) unanswered();
    }
    clearTimeout(late);
    if (signal.aborted) return;
    if (answer !== null) {
      shownAt = Date.now();
      markFresh();
      if (show(...answer)) return;
    }
    setTimeout(() => signal.aborted || ask(), everyMs);
  }
  void ask();
  return (): void => void ask();
}
