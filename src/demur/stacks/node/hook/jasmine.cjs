// Writes Jasmine's results as Jest's JSON. Its `--reporter` would replace the project's, and a helper may clear it.
const { writeFileSync } = require("fs");

module.exports = function report(Jasmine, file, only) {
  const { loadSpecs } = Jasmine.prototype;
  const homes = new Map();
  const testResults = [];
  const suites = [];

  function record(result, status, title = result.description) {
    const name = homes.get((suites[0] || result).id) || "jasmine";
    const failureMessages = result.failedExpectations.map(({ message, stack }) => `${message}\n${stack || ""}`);
    const ancestorTitles = suites.map((suite) => suite.description);
    testResults.push({ id: result.id || "", name, status: "passed", assertionResults: [{ title, ancestorTitles, status, failureMessages }] });
  }
  const reporter = {
    suiteStarted: (suite) => void suites.push(suite),
    specDone: (spec) => record(spec, spec.status),
    suiteDone(suite) {
      suites.pop();
      if ((suite.failedExpectations || []).length) record(suite, "error");
    },
    jasmineDone(run) {
      if (run && (run.failedExpectations || []).length) record(run, "error", "outside any spec");
      // Specs run in a random order, and those that share a title are told apart by their order.
      testResults.sort((a, b) => a.id.localeCompare(b.id, "en", { numeric: true }));
      writeFileSync(file, JSON.stringify({ testResults }));
    },
  };

  // Before version 5 a result names no file, so the files are loaded one by one. Old versions return no promise.
  Jasmine.prototype.loadSpecs = function () {
    Jasmine.prototype.loadSpecs = loadSpecs;
    const chosen = this.specFiles.filter((name) => only.includes(name));
    const after = (loading, next) => (loading ? loading.then(next) : next());
    const load = (name) => {
      this.specFiles = [name];
      return after(loadSpecs.call(this), () => {
        for (const { id } of this.env.topSuite().children) if (!homes.has(id)) homes.set(id, name);
      });
    };
    if (this.stopOnSpecFailure) this.stopOnSpecFailure(false);
    this.env.addReporter(reporter);
    return (chosen.length ? chosen : this.specFiles).reduce((loading, name) => after(loading, () => load(name)), undefined);
  };
};
