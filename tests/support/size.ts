// Seeded sweeps and very large inputs have two sizes. `deno task test` runs the quick one.
// tests/real/processes/full_size_test.ts runs every test file that imports this one again, at the full size.

export const IS_FULL_SIZE = Deno.mainModule.endsWith("/full_size_test.ts");

/** For a test of a fixed limit, whose input has to be that large. It runs only at the full size. */
export function largeTest(name: string, body: () => Promise<void>): void {
  if (IS_FULL_SIZE) Deno.test(name, body);
}

export function sized<Value>({ quick, full }: { quick: Value; full: Value }): Value {
  return IS_FULL_SIZE ? full : quick;
}
