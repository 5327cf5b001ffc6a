// What a dataset's rows say is to happen in one conversation, before any of it is read as text.
import { isMap } from "../../../../shared/collections.ts";
import { embeddedJson, type Fields } from "../../../../shared/content/request.ts";
import { looseNames } from "../../datasets/columns.ts";
import { BadRecord, fieldOf, isBlank, looseName, shown } from "../../records/source_record.ts";
import { type Branch, branchesOf, listOf, namesIn } from "./links.ts";
import type { Located } from "./row_groups.ts";
import { delayOf, type RowTimes } from "./row_times.ts";

export const SESSION_NAMES = looseNames("session_id conversation_id thread_id");
const TURN_NAMES = looseNames("turn turn_index turn_id turn_number");
const SPEAKER_NAMES = ["role", "from"];
const PLACING_NAMES = new Set([
  ...SESSION_NAMES,
  ...TURN_NAMES,
  ...looseNames("timestamp delay forks spawns pre_session_spawns context_mode extra"),
]);
const MOST_ROUNDS = 100_000;

export interface SourceRow extends Located {
  readonly value: Fields;
}

export interface Step extends Located {
  /** For the dataset's reader. Null for a round of an orchestrator, which sends nothing itself. */
  readonly record: Fields | null;
  /**
   * What its messages are: an addition to the history, a whole prompt, either of these as its
   * contents show, or a finished conversation with a call for each reply.
   */
  readonly holds: "addition" | "prompt" | "either" | "conversation";
  readonly pauseMs: number;
  readonly extra?: unknown;
  readonly branches: readonly Branch[];
}

export interface Script {
  readonly steps: readonly Step[];
  /** Conversations that start with it, and that nothing waits for. */
  readonly companions: readonly string[];
}

function without(fields: Fields, isTaken: (name: string) => boolean): Fields {
  return Object.fromEntries(Object.entries(fields).filter(([key]) => !isTaken(looseName(key))));
}

function speakerOf(turn: Fields): string {
  return looseName(String(fieldOf(turn, SPEAKER_NAMES) ?? "user"));
}

/** Null unless the row lists turns that each await a live reply, as AIPerf's and MT-Bench's do. */
function scriptedTurns(row: Fields): Fields[] | null {
  const listed = embeddedJson(fieldOf(row, ["turns"]));
  if (!Array.isArray(listed) || listed.length === 0) return null;
  const turns: Fields[] = [];
  let system: unknown;
  for (const given of listed) {
    const { content, value, ...turn } = isMap(given) ? given : { text: given } as Fields;
    const [speaker, said] = [speakerOf(turn), content ?? value];
    if (speaker === "system") system = said ?? turn.text;
    else if (speaker !== "user" && speaker !== "human") return null;
    else {
      const messages = said === undefined ? {} : { messages: [{ role: "user", content: said }] };
      turns.push({ ...turn, ...messages, ...system !== undefined && { system } });
      system = undefined;
    }
  }
  return turns.length > 0 ? turns : null;
}

/** The row names others, so that a fault in it would change more than its own conversation. */
export function hasLinks(row: Fields): boolean {
  const turns = listOf(embeddedJson(fieldOf(row, ["turns"]))).filter(isMap);
  return row.orchestrator === true || listOf(row.pre_session_spawns).length > 0 ||
    [row, ...turns].some(({ forks, spawns }) =>
      listOf(forks ?? spawns).length + listOf(spawns).length > 0
    );
}

function roundsOf({ value, ...where }: SourceRow): Step[] {
  const { rounds = 1, think_time_ms } = value;
  const count = Array.isArray(rounds) ? rounds.length : Number(rounds);
  if (!Number.isInteger(count) || count < 1 || count > MOST_ROUNDS) {
    throw new BadRecord(`rounds is ${shown(rounds)}, not a list or a number to ${MOST_ROUNDS}`);
  }
  if (value.think_time_sigma) {
    throw new BadRecord(
      "think_time_sigma is not supported: remove it, for pauses of think_time_ms",
    );
  }
  return Array.from({ length: count }, (_, at) => {
    const round: Fields = Array.isArray(rounds) ? Object(rounds[at]) : value;
    const pauseMs = delayOf(round.think_time_ms ?? think_time_ms ?? 0, "think_time_ms");
    const branches = branchesOf({ spawns: round.spawns }, at, count);
    if (branches.length === 0) throw new BadRecord("an orchestrator's round has no spawns");
    return { ...where, record: null, holds: "addition", pauseMs, branches };
  });
}

/** Some tables have a row for each message. */
function isMessage({ value }: SourceRow): boolean {
  return !isBlank(fieldOf(value, SPEAKER_NAMES)) && fieldOf(value, ["turns"]) === undefined;
}

/** `idName` is the loose name of a column of session ids that the plan names. */
export function scriptOf(rows: readonly SourceRow[], times: RowTimes, idName?: string): Script {
  const first = rows[0]!;
  if (first.value.orchestrator === true) return { steps: roundsOf(first), companions: [] };
  const isPlacing = (name: string): boolean => PLACING_NAMES.has(name) || name === idName;
  const isWhole = first.value.context_mode === "message_array_with_responses";
  const turns = rows.flatMap(({ value, ...where }) => {
    const scripted = scriptedTurns(value);
    const common = scripted &&
      without(value, (it) => it === "turns" || (isPlacing(it) && it !== "extra"));
    const holds: Step["holds"] = isWhole
      ? "prompt"
      : scripted
      ? "addition"
      : rows.length > 1
      ? "either"
      : "conversation";
    return (scripted ?? [value]).map((turn) => ({
      ...where,
      fields: { ...common, ...turn },
      holds,
      turn: fieldOf(turn, TURN_NAMES),
      timestamp: fieldOf(turn, ["timestamp"]),
      delay: fieldOf(turn, ["delay"]),
    }));
  });
  const paced = times.paced(turns);
  const companions = rows.flatMap(({ value }) =>
    namesIn(value.pre_session_spawns, "pre_session_spawns")
  );
  if (rows.every(isMessage) && rows.some(({ value }) => speakerOf(value) !== "user")) {
    const messages = paced.map(({ row }) => row.fields);
    const { line, place } = first;
    const record = { messages };
    return {
      steps: [{ line, place, record, holds: "conversation", pauseMs: 0, branches: [] }],
      companions,
    };
  }
  const steps = paced.map(({ row: { line, place, fields, holds }, pauseMs }, at): Step => {
    const { content, ...record } = without(fields, isPlacing);
    return {
      line,
      place,
      record: isBlank(content)
        ? record
        : { ...record, ...fields.role ? { text: content } : { content } },
      holds,
      pauseMs,
      extra: fields.extra,
      branches: branchesOf(fields, at, paced.length),
    };
  });
  return { steps, companions };
}
