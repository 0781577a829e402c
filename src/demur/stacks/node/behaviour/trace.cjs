// Wraps what the project's modules export, and what that returns, so that each call is told as a chain.
"use strict";
const path = require("path");
const { describe, isName, isPlain } = require("./inputs.cjs");
const { job, root, textOf } = require("./job.cjs");
const { needsCompiler } = require("./load.cjs");

const MOST_STEPS = 12;
const MOST_CALLS = 3000;
const histories = new WeakMap(); // for an object or function: { chain, names, isShared, isBusy }
const originals = new WeakMap();
const exported = []; // { path, names, value }
const files = new Set();
let tell;

const chainOf = (value) => histories.get(value)?.chain;
const isClass = (value) => typeof value === "function" && /^_?[A-Z]/.test(value.name) && Boolean(value.prototype);
const isBuiltIn = (holder) =>
  !holder ||
  (Object.hasOwn(holder, "constructor") &&
    /\[native code]/.test(originals.get(holder.constructor) ?? holder.constructor));
const extended = (chain, step) => ({ ...chain, steps: [...chain.steps, step] });

// `member` is { name, owner, isGetter } for a method. Otherwise the wrapper itself has the history.
function traced(original, member) {
  let calls = 0;
  function call(self, args, isNew, run) {
    const history = histories.get(member ? self : wrapper);
    const given = history && !history.isBusy && calls++ < MOST_CALLS && describe(args, chainOf);
    if (!given) return run();
    const names = member
      ? [member.name, ...[member.owner, ...history.names].map((owner) => `${owner}.${member.name}`)]
      : history.names.flatMap((name) => [name, `${name}.constructor`]);
    const { chain } = history;
    const step = { name: member?.name, args: member?.isGetter ? undefined : given, isNew, names };
    tell(extended(chain, step));
    let result;
    history.isBusy = true;
    try {
      result = run();
    } finally {
      history.isBusy = false;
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

// Gives the value, or for a function its wrapper.
function follow(value, history) {
  if (Object(value) !== value || histories.has(value) || Array.isArray(value)) return value;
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
  const followed = typeof value === "function" ? traced(value) : value;
  if (hasMethods || followed !== value) histories.set(followed, history);
  return followed;
}

// Called by each module as it ends. Outside the changed files only classes matter, since their objects may be arguments.
function loaded(file, exports, module, variables, scope) {
  const relative = path.relative(root, file);
  if (job.test_files.includes(relative)) return;
  files.add(file);
  if (Object(exports) !== exports) return;
  const isChanged = job.functions.some((each) => each.path === relative);
  const isMoved = (key) => job.functions.some((each) => !each.lines && each.parts[0] === key);
  const usesThis = (value) => typeof value === "function" && !isClass(value) && /\bthis\b/.test(value);
  const isWhole = !needsCompiler(file, textOf(file)) && (!isPlain(exports) || Object.values(exports).some(usesThis));
  const valueOf = (variable) => scope(`try { ${variable} } catch {}`);
  for (const key of isWhole ? [""] : Object.keys(exports).filter(isName)) {
    const value = key ? scope.call(null, "try { arguments[1][arguments[2]] } catch {}", exports, key) : exports;
    if (Object(value) !== value || !(isChanged || isClass(value) || isMoved(key))) continue;
    const locals = variables.filter((variable) => valueOf(variable) === value);
    const stem = path.parse(file).name.replace(/\W+(.?)/g, (_, next) => next.toUpperCase());
    const name = [key, ...locals, `${stem}`, "subject"].find(
      (each) => isName(each) && !/default$|^(new|delete|class|function|package)$/.test(each),
    );
    const names = [key || "default", ...locals];
    const followed = follow(value, {
      chain: { type: "chain", root: { path: relative, key, name }, steps: [] },
      names,
      isShared: true,
    });
    exported.push({ path: relative, names, value: followed });
    for (const variable of locals) scope(`try { ${variable} = arguments[1] } catch {}`, followed);
    if (key) Reflect.set(exports, key, followed);
    else module.exports = followed;
  }
}

module.exports = { exported, files, loaded, onCall: (listener) => (tell = listener) };
