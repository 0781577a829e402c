// Writes differences as calls to paste, and as a test in the manner of the project's own.
"use strict";
const path = require("path").posix;
const { inspect } = require("util");
const { rootsOf } = require("./inputs.cjs");
const { job, inTree, isFile, textOf, unique } = require("./job.cjs");
const { needsCompiler } = require("./load.cjs");

const INSPECT = { depth: 8, sorted: true, compact: true, breakLength: Infinity };
const LONGEST = 160;
const isModule = (file) => needsCompiler(file, textOf(inTree(file)));

// Long values are cut to the part where they begin to differ.
function shown({ code, was, now }) {
  const texts = [was, now].map(({ text, lost }) => lost ?? text.replace(/\s*\n\s*/g, " "));
  let same = 0;
  while (same < texts[0].length && texts[0][same] === texts[1][same]) same++;
  const from = same > LONGEST - 40 ? same - 40 : 0;
  const cut = (text) =>
    `${from ? "…" : ""}${text.slice(from, from + LONGEST)}${text.length > from + LONGEST ? "…" : ""}`;
  return { call: code, was: cut(texts[0]), now: cut(texts[1]) };
}

// `ending` takes the place of a TypeScript file's extension.
function imports(differences, folder, asModule, ending = "$&") {
  return unique(
    differences.flatMap(({ input }) => rootsOf(input)),
    (root) => root.name,
  ).map(({ path: file, key, name }) => {
    const from = JSON.stringify(
      path
        .relative(folder, file)
        .replace(/^(?!\.\.\/)/, "./")
        .replace(/\.tsx?$/, ending),
    );
    if (!asModule) return `const ${key ? `{ ${key === name ? key : `${key}: ${name}`} }` : name} = require(${from});`;
    return `import ${["", "default"].includes(key) ? name : `{ ${key === name ? key : `${key} as ${name}`} }`} from ${from};`;
  });
}

function assertion({ code, was }) {
  if (was.raises)
    return `await assert.rejects(async () => ${code}, (error) => ${was.classes.includes("Error") ? `error.constructor.name === "${was.raises}"` : "true"});`;
  if (was.isPrimitive && !/^Symbol|more characters?$/.test(was.text))
    return `assert.strictEqual(${code}, ${was.text});`;
  return `assert.strictEqual(inspect(${code}, SHOWN), ${JSON.stringify(was.text)});`;
}

function testOf({ path: file, parts }, differences) {
  const model = job.test_files.find((each) => /\.[cm]?[jt]sx?$/.test(each)) ?? file;
  const [modelText, asModule] = [textOf(inTree(model)), isModule(model)];
  const folder = path.dirname(model);
  const uses = (name) => new RegExp(`["']${name}["']`).test(modelText);
  const hasGlobals =
    /\b(describe|it|test)\(/.test(modelText) && model !== file && !["node:test", "tape?", "ava"].some(uses);
  const needs = (names, from) =>
    asModule ? `import ${names} from "${from}";` : `const ${names} = require("${from}");`;
  const ending = /from ["']\.[^"']*?(\.[jt]s)["']/.exec(modelText)?.[1] ?? "";
  const assertions = differences.map(assertion);
  const lines = [
    needs(asModule ? "{ strict as assert }" : "assert", "node:assert"),
    ...(uses("vitest") ? [needs("{ it }", "vitest")] : hasGlobals ? [] : [needs("{ it }", "node:test")]),
    ...imports(differences, folder, asModule, ending),
    ...(assertions.join().includes("SHOWN")
      ? [needs("{ inspect }", "node:util"), "", `const SHOWN = ${inspect(INSPECT)};`]
      : []),
    "",
    `it(${JSON.stringify(`${parts.join(".")} behaves as it did`)}, async () => {`,
    ...assertions.map((line) => `  ${line}`),
    "});\n",
  ];
  const suffix = /[._-](test|spec)\.\w+$/.exec(model)?.[0] ?? `.test${path.extname(model)}`;
  let name = `${parts.join("-").replace(/[^\w-]/g, "")}.behaviour`;
  while (isFile(inTree(path.join(folder, name + suffix)))) name += "-new";
  return { path: path.join(folder, name + suffix), content: lines.join("\n") };
}

function report(subject, differences) {
  if (!differences.length) return { differences: [], setup: "", test: null };
  const setup = imports(differences, ".", isModule(differences[0].input.root.path)).join("\n");
  return { differences: differences.map(shown), setup, test: testOf(subject, differences) };
}

module.exports = { INSPECT, LONGEST, report };
