// What runs on a host: a shell line that finds Deno, and a loader that takes the rest from stdin.
import { V8_FLAGS } from "../../shared/process/command_line.ts";

/** Sent as the first line of input, so that no shell reads it and no process list shows it. */
export interface Payload {
  readonly bundle: string;
  readonly env: Readonly<Record<string, string>>;
  /** After this long without input the coordinator counts as gone, though sshd may not know yet. */
  readonly patienceMs: number;
}

/** Travels as its own source text, so it may refer to nothing outside itself. */
async function loader(): Promise<void> {
  console.log(`tokenfleet-cores ${navigator.hardwareConcurrency}`);
  let line = "";
  let payload: Payload | undefined;
  let timer: ReturnType<typeof setTimeout> | undefined;
  for await (const text of Deno.stdin.readable.pipeThrough(new TextDecoderStream())) {
    if (!payload) line += text;
    if (!payload && text.includes("\n")) {
      payload = JSON.parse(line) as Payload;
      for (const name of Object.keys(Deno.env.toObject())) {
        if (name.startsWith("TOKENFLEET_")) Deno.env.delete(name);
      }
      for (const [name, value] of Object.entries(payload.env)) Deno.env.set(name, value);
      import(URL.createObjectURL(new Blob([payload.bundle], { type: "text/javascript" })));
    }
    clearTimeout(timer);
    timer = setTimeout(() => Deno.exit(1), Math.min(2 ** 31 - 1, payload?.patienceMs ?? 60_000));
  }
  Deno.exit(0);
}

/** Where npm's installs keep their `@deno` folder. `$t` is the `tokenfleet` command, if on PATH. */
const SHIPPED_DENOS = [
  '"${t%/bin/*}"/node_modules',
  '"${t%/tokenfleet/bin/*}"',
  // A shell that is not interactive often lacks these on its PATH.
  '"$HOME"/.npm-global/lib/node_modules/tokenfleet/node_modules',
  '"$HOME"/.local/lib/node_modules/tokenfleet/node_modules',
  '"$HOME"/.nvm/versions/node/*/lib/node_modules/tokenfleet/node_modules',
  '"$HOME"/node_modules',
].map((folder) => `${folder}/@deno/*/deno`);

/** The Deno that an installed tokenfleet ships is known to suit it, so it comes first. */
const FIND_DENO = [
  'PATH="$HOME/.deno/bin:$PATH"',
  't=$(command -v tokenfleet) && t=$(readlink -f "$t")',
  `for d in ${SHIPPED_DENOS.join(" ")} deno; do "$d" --version >/dev/null 2>&1 && break; done`,
];

/**
 * One line in single quotes, free of anything that a login shell (sh, csh or fish) would change.
 * The name is the only outside text in it, and is cut down to letters, digits and dashes.
 */
export function remoteCommand(name: string, agents: number | null, allowsFfi: boolean): string {
  const program = `data:text/javascript;base64,${btoa(`(${loader})()`)}`;
  const steps = [
    // A proxy could not reach the tunnel's end.
    'export NO_COLOR=1 DENO_NO_UPDATE_CHECK=1 NO_PROXY="127.0.0.1,${NO_PROXY:-$no_proxy}"',
    ...FIND_DENO,
    'echo; echo "tokenfleet-found $("$d" --version)"',
    `exec "$d" run --no-config --no-prompt --no-code-cache ${V8_FLAGS} --allow-net --allow-env ` +
    `${allowsFfi ? "--allow-ffi " : ""}"${program}" --name=${
      name.replace(/[^\w-]/g, "-")
    } --workers=${agents ?? "auto"}`,
  ];
  return `exec sh -c '${steps.join("; ")}'`;
}
