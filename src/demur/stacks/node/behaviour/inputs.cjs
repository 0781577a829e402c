// An input is a tree that can be varied and written as source. What is run is that source, so a pasted call does the same.
//
// A leaf has a `type` and a `value`. Other nodes have `items`, and an object has `keys` too. A chain starts at an export,
// its `root`, and goes through `steps`: each calls the value so far, or its member `name`, with `args` (none for a
// getter). A step that is an `aside` is made only for its effect on that value. So an object is always built through its
// public interface, and no input depends on how either version keeps its state. `setup` has the chains that install
// plugins before it.
"use strict";
const { types } = require("util");
const vm = require("vm");

const MOST_NODES = 300;
const GLOBALS = new Set([
  ...Object.getOwnPropertyNames(globalThis),
  ..."function if for while switch catch return typeof this async".split(" "),
]);
const isName = (text) => /^[a-z_$][\w$]*$/i.test(text);
const isPlain = (value) => [null, Object.prototype].includes(Object.getPrototypeOf(value));
const code = (value) => ({ type: "code", value });
const escaped = (text) =>
  text.replace(/[^ -~\p{L}\p{Emoji_Presentation}]/gu, (each) => `\\u{${each.codePointAt(0).toString(16)}}`);
const quoted = (text) => (/[^ -~]/.test(text) ? escaped(JSON.stringify(text)) : JSON.stringify(text));

// Stands in for a callback that cannot be written, and keeps as many of its arguments as that one named.
const spySource = (count) =>
  `Object.assign(function spy(...args) { spy.calls.push(args.slice(0, ${count})); }, { calls: [] })`;

function functionSource(value) {
  if (globalThis[value.name] === value) return value.name;
  const text = Function.prototype.toString
    .call(value)
    .replace(/^\s*\/\/.*/gm, "")
    .replace(/\s*\n\s*/g, " ");
  const parses = (source) => {
    try {
      return new vm.Script(`(${source})`);
    } catch {
      return false;
    }
  };
  // A name that is only ever used, and never declared, is a variable of the test.
  const bare = text.replace(/(["'`/]).*?\1/g, "");
  const isForeign = (name) => !GLOBALS.has(name) && !new RegExp(`(?<![\\w.])${name}\\b(?![.(])`).test(bare);
  const hasForeign = (bare.match(/(?<![\w.$]|^|function )[a-z]\w*(?=[.(])/gi) ?? []).some(isForeign);
  return (
    (text.length < 300 && !hasForeign && [text, text.replace(/^(async )?/, "$1function ")].find(parses)) ||
    spySource(Number(value.length) || 1)
  );
}

// The node for a list of arguments, or null if one cannot be written. `chainOf` tells how an object was made.
function describe(args, chainOf) {
  let nodes = 0;
  const made = (by, from) => ({ type: "made", by, items: [node(from)] });
  function node(value) {
    if (++nodes > MOST_NODES || (typeof value === "string" && value.length > 4000)) throw new RangeError();
    if (["string", "boolean"].includes(typeof value) || Number.isFinite(value)) return { type: typeof value, value };
    if (typeof value === "bigint") return { type: "bigint", value: String(value) };
    if (typeof value === "symbol") return code("Symbol()");
    if (Object(value) !== value || types.isRegExp(value)) return code(String(value));
    if (chainOf(value)) return chainOf(value);
    if (typeof value === "function") return code(functionSource(value));
    if (types.isDate(value)) return isNaN(value) ? code("new Date(NaN)") : { type: "date", value: value.getTime() };
    if (Buffer.isBuffer(value))
      return made("Buffer.from", Buffer.from(`${value}`).equals(value) ? `${value}` : [...value]);
    if (Array.isArray(value)) return { type: "array", items: Array.from(value, node) };
    if (isPlain(value)) return { type: "object", keys: Object.keys(value), items: Object.values(value).map(node) };
    const { name } = value.constructor;
    if (globalThis[name] !== value.constructor) throw new TypeError();
    if (/^(Map|Set|\w+Array)$/.test(name)) return made(`new ${name}`, [...value]);
    if (/^URL|Error$/.test(name)) return made(`new ${name}`, value.message ?? String(value));
    throw new TypeError();
  }
  try {
    return { type: "arguments", items: args.map(node) };
  } catch {
    return null;
  }
}

// The node for a literal's source, which can then be varied.
const nodeOf = (text) =>
  /^(true|false|-?\d+(\.\d+)?|"[^"\\]*"|'[^'\\]*')$/.test(text)
    ? describe([vm.runInThisContext(text)]).items[0]
    : code(text);

const list = (node) => node.items.map(source).join(", ");
const fieldSource = (key) => (isName(key) ? `.${key}` : `[${/^\d+$/.test(key) ? key : quoted(key)}]`);
const keySource = (key) => (key === "__proto__" ? '["__proto__"]' : isName(key) ? key : quoted(key));
const SOURCES = {
  string: ({ value }) => quoted(value),
  bigint: ({ value }) => `${value}n`,
  date: ({ value }) => `new Date("${new Date(value).toISOString()}")`,
  array: (node) => `[${list(node)}]`,
  made: (node) => `${node.by}(${list(node)})`,
  object: ({ keys, items }) =>
    keys.length ? `{ ${keys.map((key, at) => `${keySource(key)}: ${source(items[at])}`).join(", ")} }` : "{}",
  chain: (node) => chainSource(node),
};
const source = (node) => SOURCES[node.type]?.(node) ?? String(node.value);

const FIRST_ITEMS = (loop, call) =>
  `const items = []; ${loop} (const item of ${call}) if (items.push(item) === 20) break; return items;`;
const READINGS = {
  all: (call) => `[...${call}]`,
  first: (call) => block(FIRST_ITEMS("for", call)),
  stream: (call) => block(FIRST_ITEMS("for await", call)),
};
const block = (body) => (/\bawait\b/.test(body) ? `await (async () => { ${body} })()` : `(() => { ${body} })()`);

// `watch` asks for what the last step leaves in an argument, or at -1 in its receiver, and `read` for what it yields.
// `field` reads a part of that. With `keep`, the receiver and the arguments of the last step pass through a function of that name.
function chainSource({ root, steps, watch, read, field = "", setup = [] }, keep) {
  const lines = setup.map((each) => `${source(each)};`);
  const named = (text, name = `made${lines.length || ""}`) =>
    isName(text) ? text : (lines.push(`const ${name} = ${text};`), name);
  let subject = root.name;
  for (const step of steps) {
    const isLast = step === steps.at(-1);
    const args = step.args?.items.map(source);
    const pass = (text, at) =>
      !isLast ? text : keep ? `${keep}(${at}, ${text})` : at === watch ? named(text, "kept") : text;
    if (step.aside || (isLast && watch >= 0)) subject = named(subject);
    const receiver = step.name
      ? pass(subject.startsWith("await ") ? `(${subject})` : subject, -1)
      : subject.replace(/^await .*/, "($&)");
    const member = step.name ? fieldSource(step.name) : "";
    const callee = step.isNew && !isName(receiver) ? `(${receiver}${member})` : receiver + member;
    const call = `${step.awaited ? "await " : ""}${step.isNew ? "new " : ""}${callee}${args ? `(${args.map(pass).join(", ")})` : ""}`;
    if (step.aside) lines.push(`${call};`);
    else subject = call;
  }
  if (read) subject = READINGS[read](subject);
  if (watch !== undefined) lines.push(`${subject};`);
  const result = watch === undefined ? subject : "kept";
  const part = field && result.startsWith("await ") ? `(${result})${field}` : result + field;
  return lines.length ? block(`${lines.join(" ")} return ${part};`) : part;
}

const within = (node) => node.steps?.flatMap((step) => step.args ?? []).concat(node.setup ?? []) ?? node.items ?? [];
const rootsOf = (node) => [...(node.root ? [node.root] : []), ...within(node).flatMap(rootsOf)];

module.exports = { describe, nodeOf, source, chainSource, fieldSource, quoted, rootsOf, isName, isPlain };
