import { Buffer } from "node:buffer";
import { createReadStream } from "node:fs";

const LINE_FEED = 10;

/** The lines of a file that a crash may have cut off, without an unfinished last one. */
export async function* wholeLines(path: string): AsyncGenerator<{ text: string; end: number }> {
  let [pieces, offset]: [Buffer[], number] = [[], 0];
  for await (const chunk of createReadStream(path) as AsyncIterable<Buffer>) {
    let from = 0;
    for (let to; (to = chunk.indexOf(LINE_FEED, from)) >= 0; from = to + 1) {
      const text = Buffer.concat([...pieces, chunk.subarray(from, to)]).toString();
      pieces = [];
      yield { text, end: offset + to + 1 };
    }
    pieces.push(chunk.subarray(from));
    offset += chunk.length;
  }
}
