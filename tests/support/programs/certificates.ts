import { X509Certificate } from "node:crypto";
import { join } from "node:path";
import { runProgram } from "../../../coordinator/broker/programs.ts";
import { pause } from "../../../shared/clock.ts";
import { scratchFolder } from "../folder.ts";
import { requireProgram } from "../process.ts";

/** PEM texts, and the files that hold them. */
interface KeyPair {
  cert: string;
  key: string;
  certFile: string;
  keyFile: string;
}

interface Certificates {
  ca: string;
  /** Give a child process this as `DENO_CERT`. */
  caFile: string;
  /** Valid for localhost, 127.0.0.1 and ::1. */
  server: KeyPair;
  client: KeyPair;
}

async function issue(
  folder: string,
  name: string,
  extensions: string[],
  ca?: KeyPair,
  commonName = `tokenfleet test ${name}`,
): Promise<KeyPair> {
  const certFile = join(folder, `${name}.pem`);
  const keyFile = join(folder, `${name}.key`);
  await runProgram(await requireProgram("openssl", "apt-get install openssl"), [
    ..."req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split(" "),
    ...["-subj", `/CN=${commonName}`, "-out", certFile, "-keyout", keyFile],
    ...ca ? ["-CA", ca.certFile, "-CAkey", ca.keyFile] : [],
    ...extensions.flatMap((extension) => ["-addext", extension]),
  ]);
  const [cert, key] = await Promise.all([Deno.readTextFile(certFile), Deno.readTextFile(keyFile)]);
  return { cert, key, certFile, keyFile };
}

/** What a plain `openssl req -x509` makes: a certificate that is its own authority. */
export async function selfSigned(
  commonName: string,
  extensions: string[] = [],
  { expired = false } = {},
): Promise<KeyPair> {
  const pair = await issue(
    await scratchFolder("tokenfleet-certificates-"),
    "own",
    extensions,
    undefined,
    commonName,
  );
  if (!expired) return pair;
  const { certFile, keyFile } = pair;
  await runProgram("openssl", [
    "x509",
    "-in",
    certFile,
    "-key",
    keyFile,
    "-days",
    "0",
    "-out",
    certFile,
  ]);
  const cert = await Deno.readTextFile(certFile);
  // It is valid for the second in which it was made.
  await pause(Date.parse(new X509Certificate(cert).validTo) + 1100 - Date.now());
  return { ...pair, cert };
}

async function issueAll(): Promise<Certificates> {
  const folder = await scratchFolder("tokenfleet-certificates-");
  const ca = await issue(folder, "ca", ["keyUsage=critical,keyCertSign"]);
  const leaf = "basicConstraints=critical,CA:FALSE";
  const names = "subjectAltName=DNS:localhost,IP:127.0.0.1,IP:::1";
  return {
    ca: ca.cert,
    caFile: ca.certFile,
    server: await issue(folder, "server", [leaf, names, "extendedKeyUsage=serverAuth"], ca),
    client: await issue(folder, "client", [leaf, "extendedKeyUsage=clientAuth"], ca),
  };
}

let issued: Promise<Certificates> | undefined;

/** A throw-away authority with a server and a client certificate, made once for each test file. */
export function certificates(): Promise<Certificates> {
  return issued ??= issueAll();
}
