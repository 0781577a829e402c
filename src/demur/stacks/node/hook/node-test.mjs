// Writes the results of `node --test` as Jest's JSON. Node 20's own JUnit names no file and loses a parent's failure.
import { resolve } from "node:path";
import { inspect } from "node:util";

export default async function* report(events) {
  const files = {};
  const titles = [];
  for await (const { type, data } of events) {
    if (!data?.file) continue;
    const name = resolve(data.file); // Node 24 names the file of printed text as it was given
    const file = (files[name] ??= { name, status: "passed", message: "", assertionResults: [] });
    if (type === "test:stderr") file.message += data.message;
    if (type === "test:start") titles.splice(data.nesting, Infinity, data.name);
    if (type !== "test:pass" && type !== "test:fail") continue;

    const error = data.details.error;
    if (data.nesting === 0 && /\.[cm]?[jt]sx?$/.test(data.name) && data.file.endsWith(data.name)) {
      if (error) file.status = "failed";
    } else if (error ? error.failureType !== "subtestsFailed" : data.details.type !== "suite") {
      const cause = error?.cause ?? error;
      file.assertionResults.push({
        title: data.name,
        ancestorTitles: titles.slice(0, data.nesting),
        status: data.skip || data.todo ? "skipped" : error ? "failed" : "passed",
        failureMessages: error ? [cause.stack ?? inspect(cause), error.failureType] : [],
      });
    }
  }
  // Node prints its warnings and a line of source ahead of the error.
  for (const file of Object.values(files)) file.message = file.message.replace(/^([^]*?)^(\w*Error\b[^]*)/m, "$2\n$1");
  yield JSON.stringify({ testResults: Object.values(files) });
}
