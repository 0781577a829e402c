// Loaded into each Node process of a command, down to its test runners, which it asks for a report.
// It takes itself out of a runner's environment, so the tests and what they start never meet it.
"use strict";
const { ChildProcess, spawnSync } = require("child_process");
const fs = require("fs");
const Module = require("module");
const path = require("path");

const own = (name) => path.join(__dirname, name);
const [start, selected] = fs.readFileSync(own("only"), "utf8").split("\n");
const only = JSON.parse(selected).map((file) => path.resolve(start, file));
const PRELOAD = ` --require ${JSON.stringify(__filename)}`;
const AS_TAP = "--test-reporter=tap";
const reporting = fs.existsSync(own("reports"));
if (fs.existsSync(own("lines.cjs"))) require(own("lines.cjs"));
const withoutHook = (folders) => folders.split(":").filter((folder) => folder !== __dirname).join(":");
const filters = (spell) => (only.length ? ["--passWithNoTests", ...only.map((file) => spell(path.basename(file)))] : []);

// `program` matches the runner's script, `other` a call that runs no tests, and `drop` the arguments that would make
// it watch, stop early or test only what git shows as changed.
// `report` and `select` give further arguments.
const JEST = {
  format: "jest",
  other: /--(listTests|clearCache|showConfig|init)\b/,
  drop: / (--watch(All)?|--bail|-b|--onlyChanged|-o|--lastCommit)(=\S*| \d+| true| false)?(?= )| --changedSince[= ]\S+/g,
  report(file, args) {
    const named = / --outputFile[= ](\S+)/.exec(` ${args.join(" ")}`);
    if (named) fs.symlinkSync(path.resolve(named[1]), file);
    return ["--bail=0", ...(named ? [] : [`--outputFile=${file}`]), ...(args.includes("--json") ? [] : ["--json"])];
  },
  select: () => filters((name) => name.replace(/[^\w]/g, "\\$&")),
};
const TAP = {
  format: "tap",
  other: /^(report|build|plugin|config|list|versions?)\b/,
  drop: / (--watch|-w|--bail|-b)(?= )/g,
};
const RUNNERS = [
  { ...JEST, program: /\/jest(-cli)?\/bin\/jest(\.js)?$/ },
  {
    ...JEST,
    program: /\/(react-scripts|craco|react-app-rewired|kcd-scripts)\/(dist\/)?(bin\/)?[\w-]+\.js$/,
    other: /^(?!test\b)/,
    report: (file, args) => [...JEST.report(file, args), ...(process.env.CI ? [] : ["--watchAll=false"])],
  },
  {
    program: /\/vitest\/(vitest|dist\/cli)\.m?js$/,
    format: "jest",
    other: /^(list|bench|init)\b/,
    drop: /^ (watch|dev)(?= )| (--watch|-w|--run|--ui|--bail)(=\S*| \d+)?(?= )| --changed([= ][^-\s]\S*)?(?= )/g,
    report: (file, args) => [
      "--run", // its settings may ask it to watch
      ...(args.some((word) => word.startsWith("--reporter")) ? [] : ["--reporter=default"]),
      `--reporter=${ownReporter("vitest.mjs", file)}`,
    ],
    select: () => filters((name) => name.replace(/^-+/, "")),
  },
  {
    program: /\/mocha\/bin\/_?mocha(\.js)?$/,
    format: "jest",
    drop: / (--watch|-w)(?= )/g,
    report: (file) => ["--reporter", ownReporter("mocha.cjs", file)],
  },
  {
    program: /\/ava\/(entrypoints\/)?cli\.m?js$/,
    format: "ava",
    other: /^reset-cache\b/,
    drop: / (--watch|-w|--fail-fast|--tap|-t)(?= )/g,
    report(file) {
      // AVA 6's TAP reporter crashes on a timeout, whose error lacks this field. Tests run in other threads.
      Object.defineProperty(Error.prototype, "originalError", { value: new Error("No test ended in time"), writable: true });
      copyOutput(() => file);
      return ["--tap", "--no-fail-fast"];
    },
  },
  {
    program: /\/jasmine\/bin\/jasmine\.js$/,
    format: "jest",
    other: /^(init|examples|help|version|enumerate|-[hv])\b/,
    drop: / --parallel=\S+/g,
    report: (file, args, script) => (require(own("jasmine.cjs"))(require(path.join(script, "../../lib/jasmine")), file, only), []),
  },
  { program: /\/uvu\/bin\.js$/, format: "jest", drop: / (--bail|-b)(?= )/g, report: (file) => (require(own("uvu.cjs"))(file), []) },
  { ...TAP, program: /\/tap\/bin\/run\.js$/, report: (file) => ["--no-bail", `--output-file=${file}`] },
  // From version 18, tap exits before its output file has the plan.
  { ...TAP, program: /\/tap\/dist\/\w+\/run\.m?js$/, report: (file) => (copyOutput(() => file), ["--no-bail", "--reporter=tap"]) },
  { program: /\/tape\/bin\/tape$|\/qunit\/bin\/qunit\.js$/, format: "tap", report: (file) => (copyOutput(() => file), []) },
  {
    program: /\/lab\/bin\/lab$/,
    format: "junit",
    other: /(^| )(-r|--reporter|-o|--output)[ =]/,
    drop: / --bail(?= )/g,
    report: (file) => ["-r", "console", "-o", "stdout", "-r", "junit", "-o", file],
  },
  {
    program: /\/borp\/borp\.js$/,
    format: "tap",
    drop: / (--watch|-w)(?= )/g,
    report: (file) => ["--reporter=spec", `--reporter=tap:${file}`],
  },
];

// These run the script in their arguments within their own process.
const LOADERS = /\/ts-node\/dist\/bin(-cwd|-script|-transpile)?\.js$|\/_babel-node\.js$/;

// Without `option`, each of these leaves the other packages untested after one failure. Its arguments match `call`.
const ORCHESTRATORS = [
  { program: /\/turbo\/bin\/turbo$/, call: /^(?!.* --continue)/, option: "--continue" },
  { program: /\/lerna\/(dist\/)?cli\.js$/, call: / run /, option: "--no-bail" },
  // Only for one script across packages: in any other call, the option makes pnpm hide the failure.
  { program: /\/pnpm(\.[cm]?js)?$/, call: /^(?!.* \/\S+\/ )( -\S+| run)* (-r|--recursive|--filter|-F)[ =]/, option: "--no-bail" },
];

// Reports are joined in the order of their names, each after a line with its format and folder.
function newReport(format, cwd = process.cwd()) {
  const stem = own(`reports/${Date.now()}-${process.pid}-${process.hrtime()[1]}`);
  fs.writeFileSync(`${stem}.head`, `\n\x1e${format} ${cwd}\n`);
  return `${stem}.text`;
}

// A copy of the reporter that knows where to write, since a runner may load it in another process.
function ownReporter(name, file) {
  const copy = own(`node_modules/${process.pid}-${name}`); // Vitest loads no other file outside the project
  fs.mkdirSync(path.dirname(copy), { recursive: true });
  fs.writeFileSync(copy, `const SETTINGS = ${JSON.stringify({ file, only })};\n${fs.readFileSync(own(name), "utf8")}`);
  return copy;
}

// `choose` is shown each piece of the standard output until it names a file for the rest.
function copyOutput(choose) {
  const { write } = process.stdout;
  const { openSync, writeSync } = fs; // tests may replace them
  let report;
  process.stdout.write = function (chunk, ...rest) {
    const file = report === undefined && choose(String(chunk));
    if (file) report = openSync(file, "a");
    if (report !== undefined) writeSync(report, chunk);
    return write.call(this, chunk, ...rest);
  };
}

// For a call of `node --test`, its arguments with the report and the selection.
function forNodeTest(args, cwd = process.cwd()) {
  const takesValue = /^(-r|-C|--(require|import|(experimental-)?loader|conditions|env-file(-if-exists)?|test-(reporter(-destination)?|concurrency|timeout|shard|global-setup|isolation|(name|skip)-pattern|coverage-\w+)))$/;
  let end = 0;
  while (end < args.length && args[end].startsWith("-") && args[end] !== "--") end += takesValue.test(args[end]) ? 2 : 1;
  const options = args.slice(0, end).filter((word) => word !== "--watch");
  if (!options.includes("--test")) return null;
  const count = (name) => options.filter((word) => word.split("=")[0] === name).length;
  if (reporting) {
    // Node lets a lone reporter go without a destination, but not one of two.
    if (!count("--test-reporter")) options.push("--test-reporter=spec");
    if (!count("--test-reporter-destination")) options.push("--test-reporter-destination=stdout");
    options.push(`--test-reporter=${own("node-test.mjs")}`, `--test-reporter-destination=${newReport("jest", cwd)}`);
  }
  const named = args.slice(end).map((file) => path.resolve(cwd, file));
  const narrows = only.length && only.every((file) => (named.length ? named.includes(file) : file.startsWith(`${cwd}/`)));
  return [...options, ...(narrows ? only.map((file) => `./${path.relative(cwd, file)}`) : args.slice(end))];
}

// As the `node` beside this file starts a script.
function withHook(args) {
  const needsTap = parseInt(process.versions.node) >= 23 && !`${process.env.NODE_OPTIONS} ${args}`.includes("--test-reporter");
  return ["--require", __filename, ...(needsTap ? [AS_TAP] : []), ...args];
}

function askRunner(runner, script, at) {
  const args = process.argv.slice(at + 1);
  process.env.PATH = withoutHook(process.env.PATH || "");
  if ((runner.other && runner.other.test(args.join(" "))) || args.includes("--version")) return;
  const line = ` ${args.map((word) => word.replace(/ /g, "\0")).join(" ")} `;
  const kept = line.replace(runner.drop || /^/, "").split(" ").filter(Boolean).map((word) => word.replace(/\0/g, " "));
  const added = [...(reporting ? runner.report(newReport(runner.format), kept, script) : []), ...(runner.select ? runner.select() : [])];
  kept.splice(kept.includes("--") ? kept.indexOf("--") : kept.length, 0, ...added);
  process.argv.splice(at + 1, Infinity, ...kept);
}

function keepGoing(script) {
  const end = process.argv.includes("--") ? process.argv.indexOf("--") : process.argv.length;
  const line = ` ${process.argv.slice(2, end).join(" ")} `;
  const found = / test\b/.test(line) && ORCHESTRATORS.find(({ program, call }) => program.test(script) && call.test(line));
  // pnpm gives the script whatever follows its name.
  if (found) process.argv.splice(/\/pnpm[^/]*$/.test(script) ? 2 : end, 0, found.option);
}

// Package managers and wrappers put another `node` first on PATH, or start Node by its full path.
// What it returns undoes this.
function followChildren() {
  const { spawn } = ChildProcess.prototype;
  ChildProcess.prototype.spawn = function (options) {
    const args = options.args.slice(1);
    const direct = options.file === process.execPath;
    const test = direct && forNodeTest(args, path.resolve(options.cwd || "."));
    if (direct) options.args = [options.args[0], ...(test || withHook(args))];
    const lead = test ? "" : `${__dirname}:`;
    options.envPairs = options.envPairs.map((pair) =>
      pair.startsWith("PATH=") && pair.includes(__dirname) ? `PATH=${lead}${yarnsLast(withoutHook(pair.slice(5)))}` : pair,
    );
    // pnpm hands its options down, and `--no-bail` is only for the call that got it.
    options.envPairs = options.envPairs.filter((pair) => !/^p?npm_config_bail=/.test(pair));
    if (isYarnWrapper(options)) {
      const given = options.envPairs.find((pair) => pair.startsWith("NODE_OPTIONS=")) || "NODE_OPTIONS=";
      options.envPairs = [...options.envPairs.filter((pair) => pair !== given), given + PRELOAD];
    }
    return spawn.call(this, options);
  };
  // This is how Yarn hands over to the release that a project commits.
  const children = require("child_process");
  const { execFileSync } = children;
  children.execFileSync = (file, args, ...rest) =>
    execFileSync(file, file === process.execPath && Array.isArray(args) ? ["--require", __filename, ...args] : args, ...rest);
  return () => {
    ChildProcess.prototype.spawn = spawn;
    children.execFileSync = execFileSync;
  };
}

// Nx, Angular's and Vue's command lines and other toolkits run Jest within their own process.
function askJestsApi(stopFollowing) {
  const load = Module._load;
  Module._load = function (name, ...rest) {
    const loaded = load.call(this, name, ...rest);
    if (name !== "@jest/core") return loaded;
    function runCLI(options, projects) {
      stopFollowing();
      process.env.PATH = withoutHook(process.env.PATH || "");
      if (options.listTests || options.clearCache || options.showConfig) return loaded.runCLI(options, projects);
      const outputFile = options.outputFile || newReport("jest");
      if (options.outputFile) fs.symlinkSync(path.resolve(outputFile), newReport("jest"));
      return loaded.runCLI({ ...options, json: true, outputFile, bail: 0, watch: false, watchAll: false }, projects);
    }
    return Object.defineProperty({ ...loaded, runCLI }, "__esModule", { value: true });
  };
}

// Yarn 1 leads PATH with a `yarn` of its own that names Node by its full path, and so would start without the hook.
function yarnsLast(folders) {
  const isYarns = (folder) => /\/yarn--[\d.-]+$/.test(folder);
  return folders.split(":").sort((a, b) => isYarns(a) - isYarns(b)).join(":");
}

// From version 2, Yarn starts a package's program through a shell script that names Node by its full path.
function isYarnWrapper({ file, envPairs }) {
  const folder = envPairs.find((pair) => pair.startsWith("BERRY_BIN_FOLDER="));
  return Boolean(folder) && file !== "node" && fs.existsSync(path.join(folder.split("=")[1], file));
}

function realPath(script) {
  const named = [script, `${script}.js`].find((file) => fs.existsSync(file));
  return named ? fs.realpathSync(named) : script;
}

if (require.main === module) {
  const test = forNodeTest(process.argv.slice(2));
  if (test) process.env.PATH = withoutHook(process.env.PATH);
  const done = spawnSync(process.execPath, test || withHook(process.argv.slice(2)), { stdio: "inherit" });
  process.exit(done.status === null ? 1 : done.status);
} else if (require("worker_threads").isMainThread) {
  if (process.env.NODE_OPTIONS) process.env.NODE_OPTIONS = process.env.NODE_OPTIONS.replace(PRELOAD, "");
  const at = process.execArgv.indexOf(__filename);
  if (at > 0) process.execArgv.splice(at - 1, process.execArgv[at + 1] === AS_TAP ? 3 : 2);
  const script = realPath(process.argv[1] || "");
  const scripts = LOADERS.test(script) ? process.argv.map(realPath) : ["", script];
  const runner = RUNNERS.find(({ program }) => scripts.some((each) => program.test(each)));
  if (runner) {
    const place = scripts.findIndex((each) => runner.program.test(each));
    askRunner(runner, scripts[place], place);
  } else if (/\/node_modules\/|\/(yarn|pnpm|npm|corepack)[^/]*$/.test(script)) {
    const stopFollowing = followChildren();
    keepGoing(script);
    if (reporting) askJestsApi(stopFollowing);
  } else if (reporting) {
    copyOutput((text) => /^TAP version \d/.test(text) && ((process.env.PATH = withoutHook(process.env.PATH || "")), newReport("tap")));
  }
}
