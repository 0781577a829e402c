// A process that replies with each call that the tests make, and with calls made from examples and types.
"use strict";
const fs = require("fs");
const Module = require("module");
const path = require("path");
const { pathToFileURL } = require("url");
const vm = require("vm");
const { attempt, confine, reply } = require("./confine.cjs");
const { source } = require("./inputs.cjs");
const { job, inTree, isReaching, isFile, isOwnCode, isTestCode, matches, root, textOf, unique } = require("./job.cjs");
const { EXTENSIONS, install, load, needsCompiler } = require("./load.cjs");
const rewrite = require("./rewrite.cjs");
const { GLOBALS, declared, runner } = require("./runner.cjs");
const trace = require("./trace.cjs");
const { parametersAt, split, typesIn } = require("./types.cjs");

const TEST_MILLISECONDS = 1500;
const MOST_OTHER_FILES = 25;
const ENOUGH_CALLS = 600;
const MOST_UNRELATED = 1000;
const told = new Set();
const called = new Set();
const waysIn = new Set(); // the names by which the tests came to the change
let arrivals = 0;
const run = (call) => attempt(call, 0, TEST_MILLISECONDS);
const paths = unique(job.functions.map((each) => each.path));
const testText = job.test_files.map(inTree).map(textOf).join("\n");

// The files that one imports by a relative path. Those that hold only types are never loaded.
const importsOf = (file) =>
  matches(textOf(file), /\bfrom ["'](\.[^"']*?)(?:\.js)?["']/g)
    .flatMap((name) => ["", ".d.ts", "/index.ts", ...EXTENSIONS].map((end) => path.resolve(file, "..", name + end)))
    .filter((each) => isOwnCode(each) && isFile(each));

// The arguments of the calls in a text that need nothing but literals.
function examples(name, text) {
  const calls = matches(
    text.replace(/^\s*\* ?/gm, ""),
    new RegExp(`(?<![\\w$])${name.replace(/\W/g, "\\$&")}\\((?=([^]{0,400}))`, "g"),
  );
  return unique(calls.map((rest) => split(rest, [","]).join(", "))).filter(
    (args) => /^["'`[{\d-]/.test(args) && !/=>|\(/.test(args.replace(/(["'`]).*?\1/g, "")),
  );
}

// Calls a function as its examples and types suggest. A method is called on new objects, after its class's other methods.
async function callAsDocumented({ path: file, parts, lines }, types) {
  const text = textOf(inTree(file));
  const offset = lines ? text.split("\n", lines[0] - 1).join("\n").length + (lines[0] > 1) : text.length;
  const owner = trace.exported.find((each) => each.path === file && each.names.includes(parts[0]))?.value;
  const isHidden = (at) => /^\s*(private|protected|static #|[#_])/.test(text.slice(at, at + 40));
  const parameters = parametersAt(text, offset);
  reply({ parameters, of: parts.join("."), isPublic: Boolean(owner) && !isHidden(offset) });
  if (!owner || isHidden(offset)) return;

  const typed = (at) => {
    const all = at < 0 ? [] : parametersAt(text, at);
    const gapless = (row) => row.filter(([parameter], index) => parameter === all[index]);
    return unique(
      types.rows(all).map((row) =>
        gapless(row)
          .map(([{ isRest }, value]) => (isRest ? `...${value}` : value))
          .join(", "),
      ),
    );
  };
  const values = (args) => vm.runInThisContext(`[${args}]`);
  const name = parts.at(-1);
  const documents = `${textOf(inTree("README.md"))}${matches(text, /\/\*[^]*?\*\//g).join("\n")}`;
  const shown = examples(name, called.has(parts.join(".")) ? documents : testText + documents).slice(0, 200);
  const calls = [...shown, ...(lines ? typed(offset) : [])];
  const start = Math.max(0, text.search(new RegExp(`\\bclass ${parts[0]}\\b`)));
  const methodAt = (method) => {
    const at = text.slice(start).search(new RegExp(`^[ \\t]+(\\w+ )*\\*?${method}(<.*>)?\\((.*\\{|.*\\}|)$`, "m"));
    return at < 0 ? at : start + at;
  };
  if (parts.length === 1 || name === "constructor") {
    for (const args of calls)
      await run(() => (name === "constructor" ? new owner(...values(args)) : owner(...values(args))));
  } else if (!owner.prototype || !(name in owner.prototype)) {
    for (const args of calls) await run(() => owner[name](...values(args)));
  } else {
    const others = Object.getOwnPropertyNames(owner.prototype).filter(
      (each) => /^\w+$/.test(each) && ![name, "constructor"].includes(each),
    );
    const preludes = others.flatMap((each) =>
      methodAt(each) < 0 || isHidden(methodAt(each)) ? [] : typed(methodAt(each)).map((args) => [each, args]),
    );
    const made = [
      ...examples(parts[0], testText + documents).slice(0, 3),
      ...(start || text.startsWith("class") ? typed(methodAt("constructor")) : []),
    ];
    const use = (object, method, args) =>
      typeof object[method] === "function" ? object[method](...values(args)) : undefined;
    for (const [at, steps] of (made.length
      ? [...calls.map((args) => [[name, args]]), ...preludes.map((step) => [step, [name, calls.at(-1)]])]
      : []
    ).entries()) {
      await run(async () => {
        const object = new owner(...values(made[at % made.length]));
        for (const [method, args] of steps) if (args !== undefined) await use(object, method, args);
      });
    }
  }
}

// Those that demur chose, and then others that name a way to the change. While none is known, any may have one.
function* testFiles() {
  yield* job.test_files;
  const changed = job.functions.filter((each) => each.changed);
  const words = unique(changed.flatMap((each) => matches(`${each.path} ${each.name}`, /[A-Za-z][a-z]{3,}/g)));
  const files = job.other_test_files.map((file) => ({ file, text: textOf(inTree(file)), score: 0 }));
  for (const word of words) {
    const pattern = new RegExp(word, "i");
    const naming = files.filter(({ file, text }) => pattern.test(file) || pattern.test(text));
    for (const each of naming) each.score += 1 / naming.length;
  }
  let count = 0;
  for (const { file, text } of files.sort((a, b) => b.score - a.score)) {
    if (count >= MOST_OTHER_FILES || arrivals > ENOUGH_CALLS) return;
    if (waysIn.size && !matches(text, /[\w$]+/g).some((word) => waysIn.has(word))) continue;
    count++;
    yield file;
  }
}

async function record() {
  globalThis.__demur = { runner, loaded: trace.loaded };
  Object.assign(globalThis, GLOBALS);
  let unrelated = 0;
  trace.onCall((chain, { ran, threw }, isOutermost) => {
    const text = source(chain);
    if (text.length > 5000 || told.has(text)) return;
    told.add(text);
    const { names } = chain.steps.at(-1);
    for (const name of names) called.add(name);
    const isRelated = [...ran, ...chain.steps.flatMap((step) => step.names)].some(isReaching);
    if (isRelated && isOutermost && names[0]) waysIn.add(names.find((name) => !name.startsWith("default")));
    arrivals += job.statements.some((each) => !each.is_old) ? ran.some(Number.isInteger) : isRelated;
    if (isRelated || (isOutermost && unrelated++ < MOST_UNRELATED)) reply({ chain, ran, threw });
  });
  const tests = job.test_files.map(inTree);
  if ([...paths.map(inTree), ...tests].some((file) => needsCompiler(file, textOf(file))))
    Module.register?.(pathToFileURL(require.resolve("./rewrite.cjs")));
  install(rewrite);
  confine(0);
  for (const file of paths.filter((each) => fs.existsSync(inTree(each)))) {
    await load(inTree(file)).catch((error) =>
      reply({ unloadable: file, reason: String(error?.message).split("\n")[0] }),
    );
  }
  const end = process.uptime() + Number(process.argv[2]);
  for (const file of testFiles()) {
    if (process.uptime() > end) break;
    await trace.withSetup(() => load(inTree(file)).catch(() => {})); // its literal calls are still read
    for (const test of declared()) if (process.uptime() < end) await run(test);
  }
  await trace.withSetup(() => {});
  const loaded = [...trace.files].filter((file) => !isTestCode(path.relative(root, file)));
  const sources = unique([...paths.map(inTree).flatMap((file) => [file, ...importsOf(file)]), ...loaded]);
  reply({ sources });
  const types = typesIn(sources.map(textOf).join("\n"));
  for (const each of job.functions) await callAsDocumented(each, types);
  reply({ isDone: true });
}

record();
