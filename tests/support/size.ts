// Seeded sweeps and very large inputs have two sizes. `deno task test` runs the quick one.
// tests/real/full_size_test.ts runs every test file that imports this one again, at the full size.

export const IS_FULL_SIZE = Deno.mainModule.endsWith("/full_size_test.ts");

export function sized<Value>({ quick, full }: { quick: Value; full: Value }): Value {
  return IS_FULL_SIZE ? full : quick;
}
