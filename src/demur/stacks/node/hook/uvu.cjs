// Writes uvu's results as Jest's JSON. It has no reporters, and a suite's tests show only as it binds them to its runner.
const { writeFileSync } = require("fs");
const { inspect } = require("util");

module.exports = function report(file) {
  const { bind } = Function.prototype;
  const testResults = [];

  function watch(suite, name) {
    const assertionResults = [];
    const [home] = globalThis.UVU_QUEUE[globalThis.UVU_INDEX || 0];
    testResults.push({ name: home || "uvu", status: "passed", assertionResults });
    for (const test of [...suite.tests, ...suite.only]) {
      const isChosen = !suite.only.length || suite.only.includes(test);
      const result = { title: String(test.name), ancestorTitles: name ? [name] : [], status: "skipped" };
      if (isChosen) Object.assign(result, { status: "error", failureMessages: ["It did not start, or did not end."] });
      assertionResults.push(result);
      const { handler } = test;
      test.handler = async (state) => {
        try {
          await handler(state);
          Object.assign(result, { status: "passed", failureMessages: [] });
        } catch (error) {
          const compared = error && error.operator ? [`actual: ${inspect(error.actual)}`] : [];
          Object.assign(result, { status: "failed", failureMessages: [String((error && error.stack) || error), ...compared] });
          throw error;
        }
      };
    }
  }

  Function.prototype.bind = function (...args) {
    if (this.name === "runner" && args[1] && args[1].bEach) watch(args[1], args[2]);
    return Reflect.apply(bind, this, args);
  };
  process.on("exit", () => testResults.length && writeFileSync(file, JSON.stringify({ testResults })));
};
