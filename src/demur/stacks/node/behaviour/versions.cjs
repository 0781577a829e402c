// Starts and talks to the processes that run the project's code. Whatever a call does to one costs only that call.
"use strict";
const { fork } = require("child_process");
const fs = require("fs");
const path = require("path");
const readline = require("readline");
const { HANGS } = require("./confine.cjs");
const { rootsOf } = require("./inputs.cjs");
const { job, inTree, isFile, matches, own, textOf, unique } = require("./job.cjs");

const SILENT_SECONDS = 1;
const GRACE_SECONDS = 2; // for confirming what was found; demur waits longer than this
const secondsLeft = () => job.seconds - process.uptime();
const contentOf = (file) => (isFile(file) ? fs.readFileSync(file) : null);

// The code tells of each of the job's statements as it comes to it.
function withProbes(file, content, isOld) {
  const probes = [...job.statements.entries()].filter(([, each]) => each.path === file && each.is_old === isOld);
  if (!probes.length) return content;
  const rows = String(content).split("\n");
  for (const [number, { lines, column, is_bare }] of probes.reverse()) {
    const letters = [...rows[lines[0] - 1]];
    const before = letters.splice(0, column).join("");
    const separator = /\bcase\s*$/.test(before) ? "," : ";"; // a label is an expression
    const probe = `globalThis.__demurRan?.add(${number})`;
    const told = is_bare ? `if (${probe}, false); else ` : probe + separator; // the first keeps it one statement
    rows[lines[0] - 1] = `${before} ${told}${letters.join("")}`;
  }
  return rows.join("\n");
}

const changed = [...job.old, ...job.added].map((file) => ({
  file: inTree(file),
  old: withProbes(file, contentOf(own("old", file)), true),
  new: withProbes(file, contentOf(inTree(file)), false),
}));
let onDisk;

// The versions take turns in the one tree, so that each finds its own data files, whatever way it reads them.
function putOnDisk(version) {
  for (const { file, [version]: content } of version === onDisk ? [] : changed) {
    fs.mkdirSync(path.dirname(file), { recursive: true });
    if (content) fs.writeFileSync(file, content);
    else fs.rmSync(file, { force: true });
  }
  onDisk = version;
}

function start(script, argument) {
  const env = { NODE_ENV: "test", ...process.env, NODE_EXTRA_CA_CERTS: undefined }; // reading those slows each start
  const options = { env, execArgv: ["--max-old-space-size=512"], stdio: ["ignore", "ignore", "ignore", "pipe", "ipc"] };
  const child = fork(own(script), [argument], options).on("error", () => {});
  const lines = readline.createInterface(child.stdio[3])[Symbol.asyncIterator]();
  const stop = () => child.kill("SIGKILL");
  // The next reply, or null if the process has ended or stays silent for too long.
  async function next(milliseconds) {
    const timer = setTimeout(stop, milliseconds);
    const { value } = await lines.next();
    clearTimeout(timer);
    started.hasReplied = true;
    return value?.endsWith("}") ? JSON.parse(value) : null;
  }
  const started = { send: (message) => child.send(message), next, stop, hasReplied: false };
  return started;
}

async function recorded() {
  putOnDisk("new");
  const recorder = start("record.cjs", Math.max(job.record_seconds, job.seconds / 3));
  const replies = [];
  for (let reply; (reply = await recorder.next(secondsLeft() * 750)) && !reply.isDone;) replies.push(reply);
  recorder.stop();
  return replies;
}

// The fields that are no part of an object's behaviour, and the words by which the tests could name a field.
function fieldNames() {
  const [old, now] = ["old", "new"].map((version) => changed.map((each) => each[version]).join("\n"));
  const [before, after] = [old, now].map((text) => new Set(matches(text, /\bthis\.([\w$]+)/g)));
  const oneSided = [...before, ...after].filter((name) => before.has(name) !== after.has(name));
  const hidden = [...oneSided, ...matches(old + now, /\b(?:private|protected)\s+(?:readonly\s+)?([\w$]+)/g)];
  return { hidden, tested: unique(job.test_files.flatMap((file) => matches(textOf(inTree(file)), /\.([\w$]+)/g))) };
}
const FIELDS = fieldNames();

// Where the base has an export that the head may have moved.
function inBase(root) {
  const same = job.functions.find((each) => each.parts[0] === root.key && (each.path === root.path || !each.lines));
  return { ...root, path: same?.old_path ?? root.path };
}

class Version {
  isWatched = false;

  // `world` sets the clock and the random values that its modules meet as they load.
  constructor(name, world) {
    this.name = name;
    this.settings = own(`world-${world}.json`);
    if (!isFile(this.settings)) fs.writeFileSync(this.settings, JSON.stringify({ world, ...FIELDS }));
    this.process = start("side.cjs", this.settings);
  }

  // The outcome of each call, which is { input, code }.
  async run(inputs, world = 0, milliseconds = 50) {
    if (inputs.length) putOnDisk(this.name);
    const place = this.name === "old" ? inBase : (root) => root;
    const calls = inputs.map(({ input, code }) => ({
      code,
      roots: input && unique(rootsOf(input), (root) => root.name).map(place),
    }));
    const outcomes = [];
    while (outcomes.length < calls.length && secondsLeft() > -GRACE_SECONDS) {
      this.process.send({ calls: calls.slice(outcomes.length), world, milliseconds, isWatched: this.isWatched });
      let reply = {};
      while (reply && outcomes.length < calls.length) {
        const isStarting = reply.isLoading || !this.process.hasReplied;
        reply = await this.process.next(
          1000 * (isStarting ? secondsLeft() + GRACE_SECONDS : SILENT_SECONDS) + milliseconds * this.isWatched,
        );
        if (reply && !("isLoading" in reply)) outcomes.push(reply);
      }
      if (reply) break;
      // From now on each call is watched and answered alone, which tells which of them ends the process.
      if (this.isWatched) outcomes.push({ lost: HANGS });
      [this.process, this.isWatched] = [start("side.cjs", this.settings), true];
    }
    return calls.map((_, at) => outcomes[at] ?? { lost: "ran out of time" });
  }

  // Those that ran since this was last asked.
  async functionsRun() {
    return (await this.run([{}]))[0].ran ?? [];
  }

  stop() {
    this.process.stop();
  }
}

module.exports = { Version, putOnDisk, recorded, secondsLeft };
