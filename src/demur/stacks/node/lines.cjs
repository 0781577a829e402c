// Loaded into each Node process and worker. It logs which of the wanted lines run, by a V8 breakpoint on each that is
// removed when it is first hit. V8's coverage counters are left alone: reading them resets them for the project's own
// coverage tool, and runners kill their workers before these could write them.
"use strict";
const { readFileSync, openSync, writeSync, closeSync } = require("fs"); // tests may replace them
const { SourceMap } = require("module");
const path = require("path");
const { fileURLToPath } = require("url");

const own = (name) => path.join(__dirname, name);
const root = `${readFileSync(own("root"), "utf8")}/`;
const wanted = new Map(Object.entries(JSON.parse(readFileSync(own("wanted"), "utf8"))).map(([file, lines]) => [file, new Set(lines)]));
const RUNS_NO_TESTS = /\/(npm|npx|pnpm|yarn|corepack|tsc|eslint|prettier|turbo)(-[\w.]+)?(\.c?js)?$/;
const logged = new Set();
const breakpoints = new Map();
let session;

function log(event, file, line = 0) {
  const row = `${event} ${line} ${file}\n`;
  if (logged.has(row)) return;
  logged.add(row);
  const descriptor = openSync(own("log"), "a");
  writeSync(descriptor, row);
  closeSync(descriptor);
}

// A session on its own thread answers at once.
function ask(method, parameters) {
  let answer;
  session.post(`Debugger.${method}`, parameters, (error, result) => (answer = result));
  return answer;
}

// The path in the tree of a script or of a map's source, if it is the project's own.
function inTree(name, folder = "/") {
  const file = name.startsWith("file:") ? fileURLToPath(name) : path.resolve(folder, name.replace(/\?.*/, ""));
  return file.startsWith(root) && !/\/(node_modules|\.yarn|\.pnp)\b/.test(file.slice(root.length - 1)) && file.slice(root.length);
}

function mapOf(address, folder) {
  try {
    const inline = /^data:[^,]*base64,/.exec(address);
    return JSON.parse(inline ? Buffer.from(address.slice(inline[0].length), "base64") : readFileSync(path.resolve(folder, address)));
  } catch {
    return null;
  }
}

// V8 gives at most a thousand at a time.
function* placesIn(scriptId) {
  for (let start = { scriptId, lineNumber: 0, columnNumber: 0 }; ; ) {
    const { locations } = ask("getPossibleBreakpoints", { start });
    yield* locations.filter((place) => place.type !== "return");
    if (locations.length < 1000) return;
    const last = locations[locations.length - 1];
    start = { scriptId, lineNumber: last.lineNumber, columnNumber: last.columnNumber + 1 };
  }
}

// Breaks at the first place on each wanted line. `origin` gives a place's file, line and column in the source.
function watch(scriptId, origin) {
  const firsts = new Map();
  for (const place of placesIn(scriptId)) {
    const [file, line, column] = origin(place);
    const key = `${line} ${file}`;
    if (!wanted.has(file) || !wanted.get(file).has(line) || logged.has(`ran ${key}\n`)) continue;
    if (!firsts.has(key) || column < firsts.get(key).column) firsts.set(key, { file, line, column, place });
  }
  for (const { file, line, place } of firsts.values()) {
    const set = ask("setBreakpoint", { location: place });
    if (!set) continue;
    log("code", file, line);
    breakpoints.set(set.breakpointId, [file, line]);
  }
}

function parsed({ scriptId, url, sourceMapURL, startLine }) {
  const script = /^(file:|\/)/.test(url) && inTree(url);
  if (!script) return;
  const folder = path.dirname(root + script);
  const map = sourceMapURL && mapOf(sourceMapURL, folder);
  const isItself = map && map.sources && map.sources.length === 1 && path.basename(map.sources[0]) === path.basename(script);
  const sourceOf = (name) => (isItself && wanted.has(script) ? script : inTree(name, path.resolve(folder, map.sourceRoot || "")));
  const files = map && map.sources ? map.sources.map(sourceOf).filter(Boolean) : [];
  for (const file of [script, ...files]) log("loaded", file);
  if (!files.length) log("unmapped", script);
  const watched = [script, ...files].filter((file) => wanted.has(file));
  try {
    if (files.some((file) => wanted.has(file))) {
      const positions = new SourceMap(map);
      watch(scriptId, ({ lineNumber, columnNumber }) => {
        const entry = positions.findEntry(lineNumber, columnNumber);
        const isMapped = entry.generatedLine === lineNumber && entry.originalSource;
        return isMapped ? [sourceOf(entry.originalSource), entry.originalLine + 1, entry.originalColumn] : [];
      });
    } else if (watched.length) {
      // Without a map, the lines hold only if the code is that of the file. A wrapper may share its first line.
      const [code, source] = [ask("getScriptSource", { scriptId }).scriptSource, readFileSync(root + script, "utf8")];
      const isStripped = /\.[cm]?ts$/.test(script) && code.startsWith("\n", source.length - 1) && process.features.typescript;
      if (!isStripped && !code.slice(code.indexOf("\n")).startsWith(source.slice(source.indexOf("\n")))) throw new Error("transformed");
      watch(scriptId, (place) => [script, place.lineNumber - startLine + 1, place.columnNumber]);
    }
  } catch {
    for (const file of watched) log("unseen", file);
  }
}

function paused({ hitBreakpoints = [] }) {
  for (const breakpointId of hitBreakpoints.filter((id) => breakpoints.has(id))) {
    log("ran", ...breakpoints.get(breakpointId));
    ask("removeBreakpoint", { breakpointId });
  }
  ask("resume");
}

const withTracer = (options = "") => (options.includes(__filename) ? options : `${options} --require ${JSON.stringify(__filename)}`);

// A test may start one of the wanted files with variables of its own choice, which lack this tracer.
const startsWanted = (args) => args.flat().some((word) => typeof word === "string" && wanted.has(inTree(word, process.cwd())));
const traced = (each) => (each && each.env ? { ...each, env: { ...each.env, NODE_OPTIONS: withTracer(each.env.NODE_OPTIONS) } } : each);
const children = require("child_process");
for (const name of ["spawn", "spawnSync", "fork", "execFile", "execFileSync"]) {
  children[name] = new Proxy(children[name], { apply: (start, self, args) => start.apply(self, startsWanted(args) ? args.map(traced) : args) });
}

process.env.NODE_OPTIONS = withTracer(process.env.NODE_OPTIONS);
try {
  if (!RUNS_NO_TESTS.test(process.argv[1] || "")) {
    session = new (require("inspector").Session)();
    session.connect();
    session.on("Debugger.scriptParsed", ({ params }) => parsed(params));
    session.on("Debugger.paused", ({ params }) => paused(params));
    ask("enable", { maxScriptsCacheSize: 0 });
  }
} catch {
  // The process that starts the files of `node --test` has no inspector, and nor have some builds of Node.
}
