import type { Drawings, View } from "../../page/elements/chart.ts";

export interface HandedFile {
  readonly name: string;
  readonly text: string;
}

/** What a run's page is sent each time that it asks. */
export interface Frame extends Omit<View, keyof Drawings> {
  /** HTML for the header. */
  readonly controls: string;
  /** Names the drawings, which are left out for a page that says it has them. */
  readonly edition: string;
  readonly drawings?: Drawings;
  /** Given with the verdict, where the port is about to close. */
  readonly files: readonly HandedFile[];
}
