// Run by `wasmcmd plugin build` on a TypeScript plugin's bundle. It adds what QuickJS lacks: a `console`, and the
// author's own files and lines in an error's stack.
import { readFileSync, writeFileSync } from "node:fs";
import { SourceMap } from "node:module";
import { dirname, relative, resolve } from "node:path";
import process from "node:process";

const bundle = process.argv[1];
const code = readFileSync(bundle, "utf8");
const map = new SourceMap(JSON.parse(readFileSync(`${bundle}.map`, "utf8")));
const places = code.split("\n").map((line, number) => {
  const { originalSource, originalLine } = map.findEntry(number, line.search(/\S|$/));
  if (originalSource === undefined) return "";
  // Where `node_modules` lies differs between machines, and must not reach the digest.
  const file = relative(".", resolve(dirname(bundle), originalSource)).replace(/^.*node_modules\//, "node_modules/");
  return `${file}:${originalLine + 1}`;
});

// One line, which the table allows for.
const prelude = `
  import { log as __log } from "wasmcmd:plugin/context@0.1.0";
  globalThis.console = new Proxy({}, { get: () => (...values) => __log(values.map((value) =>
    typeof value === "object" && !(value instanceof Error) ? JSON.stringify(value) : String(value)).join(" ")) });
  const __places = ${JSON.stringify(["", "", ...places])};
  Error.prepareStackTrace = (error, frames) => frames.map((frame) =>
    "    at " + (frame.getFunctionName() || "<anonymous>") + " (" + (__places[frame.getLineNumber()] || "native") + ")\\n").join("");
`.replaceAll("\n", "");
writeFileSync(bundle, `${prelude}\n${code.replace(/^( *\/\/ ).*node_modules\//gm, "$1node_modules/")}`);
