export interface Turn {
  readonly index: number;
  readonly cell: number;
  readonly repeat: number;
}

/** Every other repeat goes backwards, so that a steady drift falls on all cells alike. */
export function turnsOf(cells: number, repeats: number): Turn[] {
  return Array.from({ length: cells * repeats }, (_, index) => {
    const [repeat, place] = [Math.floor(index / cells), index % cells];
    return { index, repeat, cell: repeat % 2 === 0 ? place : cells - 1 - place };
  });
}
