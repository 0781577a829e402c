// Stands in for every test runner, since only the calls that the tests make are wanted, and not their results.
// So recording needs no runner's start-up, gets past a failing assertion, and meets no mock of the code to be compared.
"use strict";

const queue = [];
let hooks = [];
const bodyOf = (args) => args.findLast((each) => typeof each === "function");

// An assertion or a mock. It calls a function that it is given, as `toThrow` would.
const anything = new Proxy(function () {}, {
  get: (_, key) =>
    key === "then"
      ? undefined
      : key === Symbol.toPrimitive
        ? () => ""
        : key === Symbol.iterator
          ? () => [].values()
          : anything,
  construct: () => anything,
  apply(_, __, [first]) {
    try {
      if (typeof first === "function" && first.length === 0) first();
    } catch {
      // Throwing is what such a function is for.
    }
    return anything;
  },
});

function declaring(declare, members = {}) {
  const rows =
    (spread) =>
    (table) =>
    (...args) =>
      [...table].forEach((row) => declare(() => bodyOf(args)(...(spread && Array.isArray(row) ? row : [row]))));
  const after = (args) => args.slice(args.indexOf(bodyOf(args)) + 1); // AVA hands these to a macro
  const self = new Proxy(
    (...args) => void (bodyOf(args) && declare(() => bodyOf(args).call(runner, runner, ...after(args)))),
    {
      get: (_, key) => (key in known ? known[key] : anything),
      set: (_, key, value) => ((known[key] = value), true),
    },
  );
  const known = {
    __proto__: null,
    then: undefined,
    each: rows(true),
    for: rows(false),
    skipIf: () => self,
    runIf: () => self,
    ...members,
  };
  for (const name of ["only", "concurrent", "serial", "sequential", "default"]) known[name] = self;
  return self;
}

const enqueue = (body) => queue.push(...hooks, body);
const test = declaring(enqueue);
const before = declaring((body) => queue.push(body));
const beforeEach = declaring((body) => (hooks = [...hooks, body]));
const describe = declaring((body) => {
  const outer = hooks;
  anything(body);
  hooks = outer;
});
const ignore = () => {};
const GLOBALS = {
  ...{
    test,
    it: test,
    specify: test,
    describe,
    suite: describe,
    context: describe,
    before,
    beforeAll: before,
    beforeEach,
  },
  ...{ after: ignore, afterAll: ignore, afterEach: ignore, expect: anything, jest: anything, vi: anything },
};
const runner = declaring(enqueue, GLOBALS);

// Each test and hook of the file that was just loaded, and then those that they declare in turn.
function* declared() {
  hooks = [];
  while (queue.length) yield queue.shift();
}

module.exports = { GLOBALS, runner, declared };
