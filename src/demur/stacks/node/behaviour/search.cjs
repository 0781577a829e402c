// Looks for inputs on which the two versions differ, makes them small, and confirms them in new processes.
"use strict";
const { EXITS, HANGS } = require("./confine.cjs");
const { chainSource, fieldSource, source } = require("./inputs.cjs");
const { unique } = require("./job.cjs");
const { telling } = require("./patterns.cjs");
const { LONGEST } = require("./report.cjs");
const { Version, secondsLeft } = require("./versions.cjs");

const NOT_REACHED = "no call reached it";
const FEWEST_CALLS = 100; // for a search that the clock stops to count
const MOST_HANGS = 6;
const MOST_FOUND = 10;
const AFTER_A_FIND = 300; // calls in which to look for other kinds of difference
const MOST_REPORTED = 3;
const USUAL_LENGTH = 140; // a longer call counts as several
const HUGE = /\d{5}|\de\+/;
const RISKS = [HUGE, /[([ ]-\d/]; // after one such input hangs, others like it are left out

const codeOf = (input) => (input.isTwice ? `[${source(input)}, ${source(input)}]` : source(input));
const plain = (input) => ({ input, code: codeOf(input) });
const keeping = (input) => (input.watch === undefined ? { input, code: chainSource(input, "__keep") } : plain(input));
const bySize = (a, b) => a.code.length - b.code.length || (a.code < b.code ? -1 : 1);
const shapeOf = ({ key, lost }) =>
  lost ??
  key
    .replace(/-?[\d.]+/g, "0")
    .replace(/string:(?:\\.|[^"])+/g, "a")
    .slice(0, 100);
const isCompared = ({ was, now }) => !was.lost && !now.lost && was.raises !== "ReferenceError";
const isTelling = ({ was, now }) => !(was.lost || now.lost || was.raises || was.isFunction);
const isSame = (a, b) => a.key === b.key && a.lost === b.lost;

// Two refusals are no difference, unless a caller can no longer catch one by the project's own class.
function differs({ code, was, now }) {
  if (was.lost || was.raises === "ReferenceError") return false;
  if (now.lost) return !was.raises && (now.lost === EXITS || (now.lost === HANGS && !HUGE.test(code)));
  return was.raises && now.raises ? was.isOwn && !now.classes.includes(was.raises) : was.key !== now.key;
}

// The input as it must be written to get at a promise's value or at what an iterator yields.
function reading(input, needs) {
  if (needs !== "awaited") return { ...input, read: needs };
  return { ...input, steps: [...input.steps.slice(0, -1), { ...input.steps.at(-1), awaited: true }] };
}

// For each edited statement, the inputs that ran it or, where none has, the last one before it that any ran.
function nearestTheEdit(through, targets) {
  const reached = [...through.keys()].filter((number) => through.get(number).length);
  return targets
    .map((target) => through.get(Math.max(...reached.filter((number) => number <= target))))
    .filter(Boolean);
}

class Search {
  old = new Version("old", 0);
  new = new Version("new", 0);
  starts = 0;
  namesFunctions = false; // whether only V8 can tell that one of the changed functions ran
  reported = new Set();

  // Each call with what it `was` and is `now`. The new code gets only those that the old code answered.
  async both(calls, world = 0) {
    const before = await this.old.run(calls, world);
    const after = await this.new.run(
      calls.filter((_, at) => !before[at].lost),
      world,
    );
    return calls.map((call, at) => ({ ...call, was: before[at], now: before[at].lost ? before[at] : after.shift() }));
  }

  async tried(calls) {
    const trials = await this.both(calls);
    const isUnread = ({ input, was }) => was.needs && !input.read;
    const unread = trials.filter(isUnread).map(({ input, was }) => keeping(reading(input, was.needs)));
    return [...trials.filter((trial) => !isUnread(trial)), ...(unread.length ? await this.tried(unread) : [])];
  }

  // The trials that differ, in a result or in what they leave behind, and whose old result holds at another time.
  async differing(trials) {
    const suspects = trials.flatMap((trial) => {
      if (differs(trial)) return trial.input;
      const [watch] = trial.was.kept?.find(([, key], at) => trial.now.kept && key !== trial.now.kept[at]?.[1]) ?? [];
      if (watch !== undefined) return { ...trial.input, watch };
      const field = telling(trial.was.patterns, trial.now.patterns);
      return field ? { ...trial.input, field } : [];
    });
    const first = new Map(trials.map((trial) => [trial.input, trial]));
    const again = await this.both(suspects.map(plain), 1);
    const steady = again.filter(({ input, was }) => !first.has(input) || isSame(was, first.get(input).was));
    // New code that differs from itself may keep something from one call to the next.
    const found = steady.map((trial) =>
      isSame(trial.now, (first.get(trial.input) ?? trial).now)
        ? trial
        : { ...trial, ...plain({ ...trial.input, isTwice: true }) },
    );
    return { found, unsteady: again.length - steady.length };
  }

  async shrunk(trial, smaller, hasTime) {
    if (trial.now.lost || trial.input.isTwice) return trial;
    for (let round = 0; round < 30 && hasTime(); round++) {
      const calls = unique(smaller(trial.input).map(plain), (call) => call.code).filter(
        (call) => call.code.length < trial.code.length,
      );
      const isAlike = (other) => differs(other) && !other.now.lost && other.was.raises === trial.was.raises;
      const best = (await this.both(calls.sort(bySize).slice(0, 100))).find(isAlike);
      if (!best) break;
      trial = best;
    }
    const ends =
      trial.input.read === "first" &&
      trial.input.watch === undefined &&
      [trial.was, trial.now].every(({ count }) => count < 20);
    return ends ? { ...trial, ...plain({ ...trial.input, read: "all" }) } : trial;
  }

  // A class may print its objects without the field that differs, and a long value hides it. Then that field is read.
  async narrowed(trial) {
    const [{ was, now }] = trial.now.lost || trial.input.isTwice ? [{}] : await this.both([trial], 1);
    if (!was?.parts || !now.parts || (was.text !== now.text && was.text.length <= LONGEST)) return trial;
    const key = Object.keys({ ...was.parts, ...now.parts }).find((each) => was.parts[each] !== now.parts[each]);
    if (key === undefined) return trial;
    const field = `${trial.input.field ?? ""}${fieldSource(key)}`;
    const [part] = await this.both([plain({ ...trial.input, field })], 1);
    return differs(part) && !part.now.lost ? this.narrowed(part) : trial;
  }

  // What each shows to someone who pastes it: in a new process, whatever the time and the random values.
  async confirmed(trials) {
    const confirmed = [];
    for (const trial of trials) {
      const first = async () => {
        this.new.isWatched ||= Boolean(trial.now.lost);
        return [...(await this.old.run([trial], 1, 1000)), ...(await this.new.run([trial], 1, 1000))];
      };
      if (trial === trials[0] || trial.input.isTwice || trial.input.setup?.length) this.restart();
      let [was, now] = await first();
      let holds = differs({ ...trial, was, now });
      // Either the search's earlier calls had left something behind, or each process has a result of its own.
      if (holds && !trial.input.isTwice && !isSame(was, trial.was)) {
        const earlier = was;
        this.restart();
        [was, now] = await first();
        holds = isSame(was, earlier) && differs({ ...trial, was, now });
      }
      for (let world = 2; holds && world < 8; world++) {
        const [before] = await this.old.run([trial], world);
        const [after] = now.lost || trial.input.isTwice ? [now] : await this.new.run([trial], world);
        holds = isSame(before, was) && isSame(after, now);
      }
      if (holds) confirmed.push({ ...trial, was, now });
      if (holds && (now.lost || trial.input.isTwice)) break; // the process is no longer as good as new
    }
    return confirmed;
  }

  // Runs the known inputs, and then variations of those that did something new.
  async explored(inputs, { varied, edit, isOwn }, most, hasTime) {
    const waiting = inputs.slice(0, most / 4).map(keeping);
    const [codes, kinds, risks] = [new Set(waiting.map(({ code }) => code)), new Set(), new Set()];
    const [pool, trials, found, functions] = [[], [], [], []];
    const through = new Map(); // for each of the job's statements, those of the pool that ran it
    const known = waiting.length;
    let [hangs, unsteady, tries, spent] = [0, 0, 0, known];
    if (this.namesFunctions) await this.old.functionsRun();
    for (
      let size = 10;
      hasTime() && hangs < MOST_HANGS && found.length < MOST_FOUND;
      size = hangs ? 10 : Math.min(size * 3, 200)
    ) {
      const nearest = nearestTheEdit(through, edit.targets);
      while (pool.length && waiting.length < size && spent < most && tries++ < most * 2) {
        const { input, code } = keeping(varied((tries % 4 && nearest[(tries >> 2) % nearest.length]) || pool));
        if (codes.has(code) || code.length > 5000 || [...risks].some((risk) => risk.test(code))) continue;
        codes.add(code);
        spent += Math.max(1, code.length / USUAL_LENGTH);
        if (isOwn(input)) waiting.push({ input, code });
      }
      if (!waiting.length) break;
      const batch = await this.tried(waiting.splice(0, size));
      for (const trial of batch) {
        const { input, code, was, now } = trial;
        if (now.lost === HANGS) {
          hangs++;
          risks.add(RISKS.find((risk) => risk.test(code)) ?? /(?!)/);
        }
        const isKnown = trials.push(trial) <= known;
        if (!isCompared(trial)) continue;
        const kind = `${now.statements.sort()} ${was.statements.sort()} ${shapeOf(was)}`;
        if (!isKnown && kinds.has(kind)) continue;
        kinds.add(kind);
        pool.push(input);
        for (const number of [...now.statements, ...was.statements]) {
          if (!through.has(number)) through.set(number, []);
          if (!was.isFunction) through.get(number).push(input); // two functions differ only when they are called
        }
      }
      // A process that was watched may be started anew, and would forget.
      if (this.namesFunctions && this.old.isWatched) functions.push(...(await this.old.functionsRun()));
      const differing = await this.differing(batch);
      found.push(...differing.found);
      unsteady += differing.unsteady;
      if (found.length) most = Math.min(most, spent + AFTER_A_FIND);
    }
    if (this.namesFunctions) functions.push(...(await this.old.functionsRun()));
    return { trials, found, functions, unsteady, ran: [...through.keys()] };
  }

  async compare(inputs, subject, most, seconds) {
    const end = secondsLeft() - seconds;
    const hasTime = () => secondsLeft() > end;
    const { trials, found, functions, unsteady, ran } = await this.explored(inputs, subject, most, hasTime);
    const isCutShort = !hasTime() && trials.length < FEWEST_CALLS;
    const kinds = unique(found.sort(bySize).reverse(), ({ was, now }) => `${shapeOf(was)} ${shapeOf(now)}`)
      .sort(bySize)
      .slice(0, MOST_REPORTED);
    const small = [];
    for (const trial of kinds)
      small.push(await this.narrowed(await this.shrunk(trial, subject.smaller, () => secondsLeft() > 0)));
    let differences = await this.confirmed(unique(small, ({ code }) => code).sort(bySize));
    // A smaller call may depend on the date.
    for (const trial of kinds)
      if (!differences.length) differences = await this.confirmed([await this.narrowed(trial)]);

    const ranIt = ({ now }) => now.statements?.some((number) => subject.edit.own.includes(number));
    const certain = trials.filter((trial) => subject.isDirect(trial.input) || ranIt(trial));
    const reaching = certain.length || !subject.isAmong(functions) ? certain : trials;
    const calls = trials.filter(isCompared).length - unsteady;
    const isLate = isCutShort || (secondsLeft() < 0 && found.length);
    const problem = differences.length ? "" : isLate ? "the time ran out" : problemOf(reaching, calls, found);
    const fresh = differences.filter(({ code }) => !this.reported.has(code));
    for (const { code } of fresh) this.reported.add(code);
    return { calls, differences: fresh, functions, ran, problem, isInVain: !found.length && !reaching.some(isTelling) };
  }

  restart() {
    this.stop();
    this.starts++;
    [this.old, this.new] = [new Version("old", this.starts), new Version("new", this.starts)];
  }

  stop() {
    this.old.stop();
    this.new.stop();
  }
}

function problemOf(trials, calls, found) {
  if (!trials.length) return NOT_REACHED;
  const [{ was, now }] = trials;
  if (trials.every((trial) => trial.now.lost))
    return was.lost ? `the old code ${was.lost}` : `the new code ${now.lost}`;
  if (trials.every((trial) => trial.now.lost || trial.was.raises))
    return now.lost ? `it ${now.lost}` : `every call ${was.text} (${was.message.slice(0, 100)})`;
  if (!trials.some(isTelling)) return "no test calls the function that it returns with plain values";
  return calls <= 0 || found.some((trial) => !trial.now.lost) ? "its results depend on chance or on earlier calls" : "";
}

module.exports = { Search, NOT_REACHED };
