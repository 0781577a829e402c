// Wraps what the project's modules export, and what that returns, so that each call is told as a chain,
// with what it ran: the job's statements by their numbers, and the exported functions by their names.
"use strict";
const path = require("path");
const { describe, isName, isPlain, source } = require("./inputs.cjs");
const { job, root, isTestCode, textOf } = require("./job.cjs");
const { needsCompiler } = require("./load.cjs");
const { OPTIONS, parametersAt } = require("./types.cjs");

const MOST_STEPS = 12;
const LONGEST_MAKING = 200;
const MOST_CALLS = { outermost: 3000, inner: 300 }; // of each function
const histories = new WeakMap(); // for an object or function: { chain, names, isShared, isBusy, isWayIn }
const originals = new WeakMap();
const exported = []; // { path, names, value }
const files = new Set();
const setup = [];
let tell;

const chainOf = (value) => histories.get(value)?.chain;
const isClass = (value) => typeof value === "function" && /^_?[A-Z]/.test(value.name) && Boolean(value.prototype);
const isBuiltIn = (holder) =>
  !holder ||
  (Object.hasOwn(holder, "constructor") &&
    /\[native code]/.test(originals.get(holder.constructor) ?? holder.constructor));
const extended = (chain, step) => ({ ...chain, steps: [...chain.steps, step] });

const isExport = (node) => node?.type === "chain" && !node.steps.length;

function optionsAt(original) {
  const parameters = parametersAt(Function.prototype.toString.call(original).slice(0, 600), 0);
  return parameters.findIndex(({ name }) => new RegExp(`^(${OPTIONS}\\d*$|\\{)`).test(name));
}

// `member` is { name, owner, isGetter } for a method. Otherwise the wrapper itself has the history.
function traced(original, member) {
  const left = { ...MOST_CALLS };
  let options;
  function call(self, args, isNew, run) {
    const history = histories.get(member ? self : wrapper);
    const outer = globalThis.__demurRan;
    if (!history || (outer && history.isWayIn)) return run();
    const names = member
      ? [member.name, ...[member.owner, ...history.names].map((owner) => `${owner}.${member.name}`)]
      : history.names.flatMap((name) => [name, `${name}.constructor`]);
    for (const name of outer ? names : []) outer.add(name);
    const given = !history.isBusy && left[outer ? "inner" : "outermost"]-- > 0 && describe(args, chainOf);
    if (!given) return run();
    const { chain } = history;
    options ??= optionsAt(original);
    const step = { name: member?.name, args: member?.isGetter ? undefined : given, isNew, names, options };
    const ran = (globalThis.__demurRan = new Set());
    let [result, threw] = [undefined, true];
    history.isBusy = true;
    try {
      [result, threw] = [run(), false];
    } finally {
      history.isBusy = false;
      globalThis.__demurRan = outer;
      for (const each of outer ? ran : []) outer.add(each);
      tell({ ...extended(chain, step), setup: [...setup] }, { ran: [...ran], threw }, !outer);
    }
    if (member && history.isShared && !outer && setup.isOpen && isExport(given.items[0])) {
      setup.push(extended(chain, step));
      traceMethods(self);
    }
    const made = { ...step, awaited: result instanceof Promise };
    if (!history.isShared && step.args && chain.steps.length < MOST_STEPS)
      history.chain = extended(chain, { ...made, aside: true });
    const followed = (value) =>
      chain.steps.length < MOST_STEPS ? follow(value, { chain: extended(chain, made), names: [] }) : value;
    return made.awaited ? result.then(followed) : followed(result);
  }
  const wrapper = new Proxy(original, {
    apply: (_, self, args) => call(self, args, false, () => Reflect.apply(original, originals.get(self) ?? self, args)),
    construct: (_, args, target) =>
      target === wrapper
        ? call(null, args, true, () => new original(...args))
        : Reflect.construct(original, args, target),
  });
  originals.set(wrapper, original);
  return wrapper;
}

// Says whether it has any.
function traceMethods(value) {
  let hasMethods = !isPlain(value) && !isBuiltIn(Object.getPrototypeOf(value));
  for (let holder = value; !isBuiltIn(holder); holder = Object.getPrototypeOf(holder)) {
    for (const [name, property] of Object.entries(Object.getOwnPropertyDescriptors(holder))) {
      const kind = property.get ? "get" : "value";
      if (typeof property[kind] !== "function" || /^(_|constructor$)/.test(name) || !property.configurable) continue;
      hasMethods = true;
      if (originals.has(property[kind])) continue;
      const member = { name, owner: holder.constructor?.name.replace(/^_/, ""), isGetter: kind === "get" };
      Object.defineProperty(holder, name, { [kind]: traced(property[kind], member) });
    }
  }
  return hasMethods;
}

// Gives the value, or for a function its wrapper.
function follow(value, history) {
  if (Object(value) !== value || histories.has(value) || Array.isArray(value) || ArrayBuffer.isView(value))
    return value;
  const hasMethods = traceMethods(value);
  const followed = typeof value === "function" ? traced(value) : value;
  if (hasMethods || followed !== value) histories.set(followed, history);
  return followed;
}

// Called by each module as it ends. Outside the changed files, a function matters only as a way in from the tests.
// A class always does, since its objects may be arguments.
function loaded(file, exports, module, variables, scope) {
  const relative = path.relative(root, file);
  if (job.test_files.includes(relative) || job.other_test_files.includes(relative)) return;
  files.add(file);
  if (Object(exports) !== exports) return;
  const isChanged = job.functions.some((each) => each.path === relative);
  const isMoved = (key) => job.functions.some((each) => !each.lines && each.parts[0] === key);
  const usesThis = (value) => typeof value === "function" && !isClass(value) && /\bthis\b/.test(value);
  const isWhole = !needsCompiler(file, textOf(file)) && (!isPlain(exports) || Object.values(exports).some(usesThis));
  const values = variables.map((variable) => scope(`try { ${variable} } catch {}`));
  const wrappers = new Map();
  for (const key of isWhole ? [""] : Object.keys(exports).filter(isName)) {
    const value = key ? scope.call(null, "try { arguments[1][arguments[2]] } catch {}", exports, key) : exports;
    const isWayIn = !(isChanged || isClass(value) || isMoved(key));
    if (Object(value) !== value || (isWayIn && isTestCode(relative))) continue;
    const earlier = histories.get(value);
    if (isWayIn && earlier?.isShared) continue;
    const locals = variables.filter((_, at) => values[at] === value);
    const home = relative.replace(/(\/index)?\.\w+$/, "").replace(/^(src|lib|source)$/, "index");
    const stem = path.basename(home).replace(/\W+(.?)/g, (_, next) => next.toUpperCase());
    const name = [key, ...locals, stem, "subject"].find(
      (each) => isName(each) && !/default$|^(new|delete|class|function|package)$/.test(each),
    );
    const names = [key || "default", ...locals];
    const chain = { type: "chain", root: { path: relative, key, name }, steps: [] };
    const history = { chain, names, isShared: true, isWayIn };
    // What a factory made is better known by its export, unless it is an object that each call can cheaply make anew.
    if (earlier && !earlier.isShared && (typeof value === "function" || source(earlier.chain).length > LONGEST_MAKING))
      histories.set(value, history);
    const followed = wrappers.get(value) ?? follow(value, history);
    wrappers.set(value, followed); // one function may be exported under two names
    exported.push({ path: relative, names, value: followed });
    for (const variable of locals) scope(`try { ${variable} = arguments[1] } catch {}`, followed);
    if (key) Reflect.set(exports, key, followed);
    else module.exports = followed;
  }
}

// A call such as `library.extend(plugin)` at the top of a test file is repeated before each call of that file.
async function withSetup(load) {
  Object.assign(setup, { length: 0, isOpen: true });
  await load();
  setup.isOpen = false;
}

module.exports = { exported, files, loaded, withSetup, onCall: (listener) => (tell = listener) };
