// Writes Vitest's results as Jest's JSON, with the errors outside any test, which its own JSON leaves out.
// The hook puts SETTINGS before this text.
import { existsSync, writeFileSync } from "node:fs";

const write = (testResults) => writeFileSync(SETTINGS.file, JSON.stringify({ testResults }));
// The stack of a timeout has a placeholder where its message would be.
const describe = (error) => String(error?.stack || error?.message || error).replace("STACK_TRACE_ERROR", () => error.message);
// In early versions a task has one `error`.
const errorsOf = ({ result }) => (result?.errors ?? (result?.error ? [result.error] : [])).map(describe);

function* results(parent, ancestorTitles) {
  for (const task of parent.tasks) {
    const state = task.result?.state;
    const result = { title: task.name, ancestorTitles, failureMessages: errorsOf(task) };
    if (task.type !== "suite") {
      yield { ...result, status: { pass: "passed", fail: "failed", run: "error" }[state] ?? "skipped" };
      continue;
    }
    yield* results(task, [...ancestorTitles, task.name]);
    if (result.failureMessages.length) yield { ...result, status: "error" };
  }
}

export default class Reporter {
  onInit(vitest) {
    for (const { config } of [vitest, ...(vitest.projects ?? [])]) config.bail = 0;
    // Some versions tell no reporter when they pass for having no tests.
    process.on("exit", (code) => code || existsSync(SETTINGS.file) || write([]));
  }

  onTestRunEnd(modules, errors) {
    this.onFinished(modules.map((module) => module.task), errors);
  }

  onFinished(files = [], errors = []) {
    const order = (file) => `${file.projectName} ${file.filepath}`;
    const tested = [...files].sort((a, b) => order(a).localeCompare(order(b))).map((file) => ({
      name: file.filepath,
      status: errorsOf(file).length ? "failed" : "passed",
      message: errorsOf(file).join("\n"),
      assertionResults: [...results(file, [])],
    }));
    const unhandled = errors.map((error) => ({
      name: error?.VITEST_TEST_PATH ?? "vitest",
      status: "failed",
      assertionResults: [
        {
          title: `unhandled error${error?.VITEST_TEST_PATH ? `: ${error.message?.split("\n")[0]}` : ""}`,
          // One that no test file caused, such as a browser that does not start, may have kept tests from running.
          status: error?.VITEST_TEST_PATH ? "failed" : "error",
          failureMessages: [error?.cause, error].filter(Boolean).map(describe),
        },
      ],
    }));
    write([...tested, ...unhandled]);
  }
}
