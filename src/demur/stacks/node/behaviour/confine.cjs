// Runs one call with a fixed clock, seeded chance, a time limit and no side effects.
"use strict";
const children = require("child_process");
const crypto = require("crypto");
const fs = require("fs");
const net = require("net");
const vm = require("vm");
const { seeded } = require("./chance.cjs");

const HANGS = "does not return";
const EXITS = "exits";
const MOST_IDLE = 100; // turns of about a millisecond, in which a promise waits for nothing that is known
const real = { setTimeout, setImmediate, writeSync: fs.writeSync };
let clock, chance, timers, effect;
let loading = 0;

const intercept = (holder, name, apply) => holder[name] && (holder[name] = new Proxy(holder[name], { apply }));

function refuse(holder, names, what, applies = () => !loading) {
  for (const name of names.split(" ").flatMap((each) => [each, `${each}Sync`])) {
    intercept(holder, name, (original, self, args) => {
      if (applies(...args)) throw new Error((effect = what));
      return original.apply(self, args);
    });
  }
}

// Each number stands for another date and other random values.
function reset(world) {
  [clock, chance, timers, effect] = [Date.UTC(2024, 0, 15, 12) + world * 70_123_456_789, seeded(world), new Set(), ""];
}

function confine(world) {
  reset(world);
  for (const files of [fs, fs.promises]) {
    refuse(files, "appendFile chmod chown copyFile cp createWriteStream link mkdir mkdtemp rename", "writes files");
    refuse(files, "rm rmdir symlink truncate unlink utimes writeFile", "writes files");
    refuse(
      files,
      "open",
      "writes files",
      (_, flags) => !loading && (/[wa+]/.test(typeof flags === "string" ? flags : "") || flags & 3),
    );
  }
  refuse(children, "exec execFile spawn", "starts a program");
  refuse(children.ChildProcess.prototype, "spawn", "starts a program");
  refuse(net.Socket.prototype, "connect", "uses the network");
  refuse(net.Server.prototype, "listen", "uses the network");
  refuse(require("dgram").Socket.prototype, "bind send", "uses the network");
  refuse(globalThis, "fetch", "uses the network");
  refuse(process, "kill chdir", "changes the process");
  refuse(process, "exit abort", EXITS, () => true);

  Date.now = performance.now = () => clock;
  globalThis.Date = Date.prototype.constructor = new Proxy(Date, {
    construct: (original, args, target) => Reflect.construct(original, args.length ? args : [clock], target),
  });
  Math.random = () => chance.fraction();
  const randomUUID = () => "xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx".replace(/x/g, () => chance.below(16).toString(16));
  for (const holder of [crypto, crypto.webcrypto]) holder.randomUUID = randomUUID;
  intercept(crypto, "randomBytes", (original, _, args) =>
    args[1] ? original(...args) : original(args[0]).map(() => chance.below(256)),
  );
  intercept(globalThis, "setTimeout", (original, _, [run, delay, ...args]) => {
    if (loading) return original(run, delay, ...args);
    const timer = { at: clock + (Number(delay) || 0), run: () => run(...args), ref: () => timer, unref: () => timer };
    timers.add(timer);
    return timer;
  });
  intercept(globalThis, "clearTimeout", (original, _, [timer]) => void (timers.delete(timer) || original(timer)));
  require("module").syncBuiltinESMExports();
  for (const event of ["uncaughtException", "unhandledRejection"]) process.on(event, () => {});
}

// A module may do as it loads what it does under the tests, and a compiler needs its own process and files.
function whileLoading(load) {
  loading++;
  let result;
  try {
    return (result = load());
  } finally {
    if (result instanceof Promise) result.catch(() => {}).then(() => loading--);
    else loading--;
  }
}

const START = new vm.Script("globalThis[Symbol.for('demur.call')]()");

// Gives { value }, { error }, or { lost } with the reason why the call says nothing. Stopping a call that
// hangs takes a thread, which costs more than most calls do, so it can be left to whoever started the process.
async function attempt(call, world, milliseconds, isWatched = true) {
  reset(world);
  let ended;
  const before = isWatched && process.cpuUsage();
  const start = (globalThis[Symbol.for("demur.call")] = async () => call());
  try {
    (isWatched ? START.runInThisContext({ timeout: milliseconds }) : start()).then(
      (value) => (ended = { value }),
      (error) => (ended = { error }),
    );
  } catch {
    // On a busy machine the time can pass without the call having had it.
    const wasStarved = process.cpuUsage(before).user / 1000 < milliseconds / 10 && milliseconds < 1000;
    return wasStarved ? attempt(call, world, milliseconds * 3) : { lost: HANGS };
  }
  await new Promise(process.nextTick);
  for (let turn = 0, idle = 0; !ended && !effect && turn < 2000 && idle < Math.min(milliseconds, MOST_IDLE); turn++) {
    await new Promise(idle > 2 ? real.setTimeout : real.setImmediate);
    const isReading = !ended && process.getActiveResourcesInfo().some((name) => /FSReq|CloseReq/.test(name));
    const [next] = ended || isReading ? [] : [...timers].sort((a, b) => a.at - b.at);
    if (timers.delete(next)) {
      clock = next.at;
      real.setImmediate(next.run);
    } else idle++;
  }
  return effect || !ended ? { lost: effect || HANGS } : ended;
}

// Written at once, so that a later call that ends the process loses no earlier answer.
const reply = (...messages) => real.writeSync(3, messages.map((message) => `${JSON.stringify(message)}\n`).join(""));

module.exports = { HANGS, EXITS, confine, whileLoading, attempt, reply };
