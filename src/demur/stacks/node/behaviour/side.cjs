// A process that holds one version of the code, and replies with what each call does.
"use strict";
const { inspect, types } = require("util");
const { attempt, confine, reply } = require("./confine.cjs");
const { fieldSource, isPlain } = require("./inputs.cjs");
const { inTree } = require("./job.cjs");
const { install, load } = require("./load.cjs");
const { INSPECT } = require("./report.cjs");

const { world, ...fields } = JSON.parse(require("fs").readFileSync(process.argv[2], "utf8"));
const [hidden, tested] = [new Set(fields.hidden), new Set(fields.tested)];
const MARKUP = Symbol(); // two trees of components can differ and draw the same page
const evaluate = eval; // under another name it sees none of the variables here
const modules = new Map();
const isIterator = (value) => typeof value?.next === "function" && Symbol.iterator in value;
const isData = (value) => isPlain(value) && !Object.values(value).some((each) => typeof each === "function");

// Each regular expression in a result, with its field, unless it keeps a position from one match to the next.
function patternsIn(value, field = "", depth = 2) {
  if (types.isRegExp(value)) return value.global || value.sticky ? [] : [[field, value]];
  if (!depth || Object(value) !== value || !(Array.isArray(value) ? value.length < 100 : isData(value))) return [];
  return Object.entries(value).flatMap(([key, each]) => patternsIn(each, field + fieldSource(key), depth - 1));
}

// The same for two values that a caller would take to be the same. It leaves out the order of keys, the wording of
// errors, how an object of a class keeps its state, and the `patterns`, which are compared by what they match.
function essence(value, patterns = [], outer = []) {
  if (typeof value === "function") return value.name === "spy" && !outer.length ? essence(value.calls) : "function";
  if (Object(value) !== value) return `${typeof value}:${String(value)}`;
  if (outer.includes(value) || outer.length > 30) return "nested";
  if (value.$$typeof) throw MARKUP;
  if (patterns.includes(value)) return "pattern";
  const of = (inner) => essence(inner, patterns, [...outer, value]);
  if (value instanceof Error) return "error";
  if (types.isDate(value)) return `date ${value.getTime()}`;
  if (Array.isArray(value)) return value.length > 1e5 ? ["long", value.length] : Array.from(value, of);
  if (types.isMap(value) || types.isSet(value))
    return { [value[Symbol.toStringTag]]: [...value].map((each) => JSON.stringify(of(each))).sort() };
  if (types.isTypedArray(value) || types.isRegExp(value) || value instanceof URL || value instanceof URLSearchParams)
    return `text ${value}`;
  const isOpen = isData(value);
  const isPublic = (key) =>
    isOpen || (!key.startsWith("_") && !hidden.has(key) && (Object(value[key]) !== value[key] || tested.has(key)));
  const keys = Object.keys(value)
    .filter((key) => value[key] !== undefined && isPublic(key))
    .sort();
  return { kind: value instanceof Promise ? "promise" : "object", fields: keys.map((key) => [key, of(value[key])]) };
}

const digest = (value, patterns) => {
  const text = JSON.stringify(essence(value, patterns));
  return text.length < 1000
    ? text
    : text.slice(0, 200) + require("crypto").createHash("sha1").update(text).digest("hex");
};

// The digest of each of an object's compared fields, or of an array's items.
function partsOf(value, patterns) {
  const whole = essence(value);
  const parts = whole.fields ?? (Array.isArray(value) ? [...whole.entries()] : []);
  return Object.fromEntries(parts.slice(0, 1000).map(([key]) => [key, digest(value[key], patterns)]));
}

function describeResult(value, kept, isShown) {
  const fields = patternsIn(value);
  const patterns = fields.map(([, pattern]) => pattern);
  const outcome = {
    key: digest(value, patterns),
    patterns: Object.fromEntries(fields.map(([field, { source, flags }]) => [field, [source, flags]])),
    text: isShown ? inspect(value, INSPECT).slice(0, 20_000) : undefined,
    parts: isShown ? partsOf(value, patterns) : undefined,
    kept: kept.map(([at, each]) => [at, digest(each)]),
    isPrimitive: Object(value) !== value,
    isFunction: typeof value === "function",
    count: Array.isArray(value) ? value.length : undefined,
  };
  if (typeof value?.then === "function") outcome.needs = "awaited";
  else if (value?.[Symbol.asyncIterator]) outcome.needs = "stream";
  else if (isIterator(value)) outcome.needs = "first";
  return outcome;
}

function describeError(error) {
  if (error === MARKUP) return { lost: "returns a React element" };
  if (/^(Maximum call stack|Invalid (string|array) length)/.test(error?.message)) return { lost: "runs out of memory" };
  const classes = [];
  for (let each = Object(error); (each = Object.getPrototypeOf(each));)
    classes.push(each.constructor?.name.replace(/^_/, ""));
  const raises = error instanceof Error ? classes[0] : typeof error;
  return {
    key: `raises ${raises}`,
    text: `raises ${raises}`,
    raises,
    classes,
    isOwn: error instanceof Error && !(raises in globalThis),
    message: String(error?.message),
  };
}

async function exportOf({ path, key }) {
  if (!modules.has(path)) {
    reply({ isLoading: true });
    modules.set(path, await load(inTree(path)).catch((error) => ({ failure: String(error?.message).split("\n")[0] })));
    reply({ isLoading: false });
  }
  const { exports, failure } = modules.get(path);
  if (failure) return { lost: `cannot be loaded (${failure})` };
  const value = key ? (exports[key] ?? (key === "default" ? exports : undefined)) : (exports.default ?? exports);
  return value === undefined ? { lost: "is not exported" } : { value };
}

async function outcomeOf({ code, roots }, { world: callWorld, milliseconds, isWatched }) {
  const found = [];
  for (const root of roots) found.push(await exportOf(root));
  if (found.some((each) => each.lost)) return found.find((each) => each.lost);
  const ran = (globalThis.__demurRan = new Set());
  const { value, error, lost } = await attempt(
    () => {
      const kept = [];
      const keep = (at, each) => (Object(each) === each && kept.push([at, each]), each);
      const header = `${code.includes("await ") ? "async " : ""}function (__keep, __end, ${roots.map((root) => root.name)})`;
      const call = evaluate(`"use strict"; (${header} { return __end(${code}); })`);
      return call(keep, (result) => describeResult(result, kept, callWorld > 0), ...found.map((each) => each.value));
    },
    callWorld,
    milliseconds,
    isWatched,
  );
  return lost ? { lost } : { ...(value ?? describeError(error)), statements: [...ran] };
}

let session;

// The functions that have run since this was last asked, each as its file and its name.
function replyWithCoverage() {
  if (!session) {
    (session = new (require("inspector").Session)()).connect();
    session.post("Profiler.enable");
    session.post("Profiler.startPreciseCoverage", { callCount: true });
    return reply({ ran: [] });
  }
  session.post("Profiler.takePreciseCoverage", (_, { result }) => {
    const ran = ({ url, functions }) =>
      functions.filter(({ ranges }) => ranges[0].count).map(({ functionName }) => [decodeURI(url), functionName]);
    reply({ ran: result.filter(({ url }) => url.startsWith("file:") && !url.includes("/node_modules/")).flatMap(ran) });
  });
}

install();
confine(world);
process.send = undefined; // the code under test must not take this for its own parent
process.on("message", async ({ calls, ...how }) => {
  if (!calls[0].code) return replyWithCoverage();
  const outcomes = [];
  for (const call of calls) {
    outcomes.push(await outcomeOf(call, how));
    if (how.isWatched || call === calls.at(-1)) reply(...outcomes.splice(0));
  }
});
