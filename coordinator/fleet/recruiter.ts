import { ALL_AGENTS, coordinatorSubject, randomId } from "../../shared/bus/bus.ts";
import { messageOf } from "../../shared/errors.ts";
import { decodeFrame, encodeFrame, type FrameOf, outranks } from "../../shared/protocol/frames.ts";
import { describeStrangers } from "./enlist.ts";
import type { Fleet, FleetObserver } from "./fleet.ts";
import { type Member, MemberGone, type Notice } from "./member.ts";

interface RecruiterOptions {
  /** Makes an agent able to build any prompt. */
  prepare(joiner: Member): Promise<void>;
  /** Gives it what its first requests need, once it is sure of a place. */
  equip(joiner: Member): Promise<void>;
  onStandby(joiner: Member): void;
  /** Told once for each agent. */
  onRefused(message: string): void;
}

interface Recruit {
  /** When the step that it is in has taken too long; never, while it stands by. */
  giveUpAt: number;
  /** The member whose place it is taking. */
  predecessor: Member | null;
}

/** Every idle agent at the broker answers, so the calls are few unless a place is vacant. */
const CALL_EVERY_MS = { vacant: 200, full: 500 };
const STEP_WITHIN_MS = 180_000;
/** What kept an agent out may pass, as when its server was restarting. */
const RETRY_AFTER_MS = 15_000;
const REMEMBERED_REFUSALS = 10_000;

/**
 * Keeps a live run's places filled. An agent that appears is prepared at once and stands by, still
 * free for any other run, until a member of its region goes.
 */
export class Recruiter implements FleetObserver {
  readonly #id = `roll-${randomId(12)}`;
  readonly #fleet: Fleet;
  readonly #options: RecruiterOptions;
  readonly #recruits = new Map<Member, Recruit>();
  /** When each agent that was turned away may try again. */
  readonly #refused = new Map<string, number>();
  readonly #unsubscribe: () => void;
  #calledAt = -Infinity;
  #isClosed = false;

  constructor(fleet: Fleet, options: RecruiterOptions) {
    this.#fleet = fleet;
    this.#options = options;
    this.#unsubscribe = fleet.bus.subscribe(
      coordinatorSubject(this.#id),
      (data) => this.#receive(data),
    );
    fleet.observers.add(this);
  }

  onTick(now: number): void {
    for (const [joiner, { giveUpAt }] of this.#recruits) {
      if (joiner.isGone) this.#recruits.delete(joiner);
      else if (now >= giveUpAt) {
        this.#refuse(joiner, `It was not ready after ${STEP_WITHIN_MS / 1000} s.`);
      }
    }
    this.#fillPlaces();
    const pace = CALL_EVERY_MS[this.#fleet.vacancies.length > 0 ? "vacant" : "full"];
    if (now < this.#calledAt + pace) return;
    this.#calledAt = now;
    this.#fleet.bus.publish(
      ALL_AGENTS,
      encodeFrame(this.#id, { type: "roll_call", idleOnly: true }),
    );
  }

  onNotice(_member: Member, { type }: Notice): void {
    if (type === "leaving") this.#fillPlaces();
  }

  onClose(): void {
    this.#isClosed = true;
    this.#unsubscribe();
  }

  #receive(data: Uint8Array): void {
    const received = decodeFrame(data);
    if (received === null || this.#isClosed) return;
    const { from, frame, protocol } = received;
    if (frame?.type === "hello" && !frame.busy) this.#consider(from, frame);
    if (frame === null) {
      this.#bar(from, describeStrangers({ strangers: new Map([[from, protocol]]) }));
    }
  }

  #consider(id: string, hello: FrameOf<"hello">): void {
    const fleet = this.#fleet;
    const inRegion = ({ region }: Member): boolean => region === hello.region;
    const recruits = [...this.#recruits.keys()].filter(inRegion);
    const isVacant = fleet.vacancies.filter(inRegion).length > recruits.length;
    if (!isVacant && fleet.bystanders.has(id)) return;
    const hold = isVacant ? "vacancy" : "spare";
    if (hello.hold && !outranks(hold, hello.hold)) return;
    // One more than there are places, so that an agent that is stuck keeps no other out.
    const places = fleet.places.filter(inRegion).length;
    if (places === 0 || recruits.length > places) return;
    if (fleet.clock.now() < (this.#refused.get(id) ?? -Infinity)) return;
    const isRuledOut = ({ info, isGone, refused, shunned }: Member): boolean =>
      info.id === id && (!isGone || refused || shunned);
    if (recruits.some(isRuledOut) || fleet.members.some(isRuledOut)) return;
    const { region, weight, version, epoch } = hello;
    const joiner = fleet.invite({ id, region, weight, version, epoch }, hold);
    const recruit: Recruit = { giveUpAt: Infinity, predecessor: null };
    this.#recruits.set(joiner, recruit);
    this.#step(joiner, recruit, async () => {
      await joiner.holdAs(hold);
      await this.#options.prepare(joiner);
      recruit.giveUpAt = Infinity;
      this.#fillPlaces();
      if (recruit.predecessor === null) this.#options.onStandby(joiner);
    });
  }

  #fillPlaces(): void {
    const recruits = [...this.#recruits].filter(([joiner]) => !joiner.isGone);
    const promised = new Set(recruits.map(([, { predecessor }]) => predecessor));
    for (const [joiner, recruit] of recruits) {
      if (recruit.giveUpAt !== Infinity) continue;
      const predecessor = this.#fleet.vacancies
        .find((member) => member.region === joiner.region && !promised.has(member));
      if (predecessor === undefined) continue;
      promised.add(recruit.predecessor = predecessor);
      this.#step(joiner, recruit, async () => {
        await joiner.holdAs(undefined);
        await this.#options.equip(joiner);
        this.#recruits.delete(joiner);
        if (!joiner.isGone && !this.#isClosed) this.#fleet.seat(joiner, predecessor);
      });
    }
  }

  #step(joiner: Member, recruit: Recruit, work: () => Promise<void>): void {
    recruit.giveUpAt = this.#fleet.clock.now() + STEP_WITHIN_MS;
    work().catch((error) => {
      if (this.#isClosed) return;
      // One that stopped, or went to another run, did nothing wrong.
      if (!(error instanceof MemberGone)) this.#refuse(joiner, messageOf(error));
      else if (joiner.shunned) this.#refuse(joiner, "It sent a malformed or oversized message.");
    });
  }

  #refuse(joiner: Member, reason: string): void {
    this.#bar(
      joiner.info.id,
      `Agent ${joiner.id} (${joiner.region}) could not join the run. ${reason}`,
    );
    this.#recruits.delete(joiner);
    this.#fleet.refuse(joiner, reason);
  }

  #bar(id: string, message: string): void {
    if (!this.#refused.has(id)) this.#options.onRefused(message);
    this.#refused.set(id, this.#fleet.clock.now() + RETRY_AFTER_MS);
    if (this.#refused.size > REMEMBERED_REFUSALS) {
      this.#refused.delete(this.#refused.keys().next().value!);
    }
  }
}
