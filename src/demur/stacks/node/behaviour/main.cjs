// The behaviour diff for JavaScript and TypeScript: reads job.json and writes result.json.
"use strict";
const fs = require("fs");
const { editOf } = require("./edit.cjs");
const { rootsOf, source } = require("./inputs.cjs");
const { job, own, textOf, unique } = require("./job.cjs");
const { report } = require("./report.cjs");
const { Search, NOT_REACHED } = require("./search.cjs");
const { shapesIn } = require("./shapes.cjs");
const { variations } = require("./vary.cjs");
const { recorded, secondsLeft } = require("./versions.cjs");

// A call costs Node a fraction of what it costs Python. One or two functions share what three would get by default.
const callsForEach = (count) => Math.max(4 * job.calls, Math.min(12 * job.calls, 6000) / count);

function calls({ path, parts, lines }, { root, steps }) {
  return (
    (root.path === path || !lines || parts.length > 1) && steps.some((step) => step.names.includes(parts.join(".")))
  );
}

// The recorded calls that came to a function, or to one that calls it. If it has no statement to watch, as a function
// of one line has not, also those for which its module was installed as a plugin.
function callsReaching(subject, edit, records) {
  const ways = job.functions.filter((each) => each === subject || each.reaches.includes(subject.name));
  const signs = new Set([...edit.own, ...ways.map((each) => each.parts.join("."))]);
  const installs = ({ setup }) => !edit.own.length && setup.flatMap(rootsOf).some(({ path }) => path === subject.path);
  return records.filter(
    ({ chain, ran }) => installs(chain) || ways.some((way) => calls(way, chain)) || ran.some((each) => signs.has(each)),
  );
}

// First those that ran the edited statements, or have a word of them, such as an option's name. What is rare says most.
function likeliestFirst(records, { targets, names }, near) {
  const rated = records.map(({ chain, ran }) => ({
    chain,
    ran,
    code: source(chain).replace(/(function|=>).*/, ""),
    score: 0,
  }));
  const rate = (weight, holds) =>
    rated
      .filter(holds)
      .forEach((each, _, all) => (each.score += weight / all.length / Math.sqrt(source(each.chain).length)));
  for (const number of targets) rate(4, ({ ran }) => ran.includes(number));
  for (const word of names) rate(2, ({ code }) => code.includes(word));
  for (const word of near) rate(0.5, ({ code }) => code.includes(word));
  return rated.sort((a, b) => b.score - a.score || a.code.length - b.code.length).map(({ chain }) => chain);
}

// V8 knows a function that ran by its own name, which may not be the one that it is exported under.
function isAmong(functions, { old_path, old_lines, parts }) {
  const header = textOf(own("old", old_path)).split("\n")[old_lines[0] - 1] ?? "";
  const known = /\bfunction[ *]+([\w$]+)/.exec(header)?.[1] ?? parts.findLast((part) => part !== "constructor");
  return functions.some(([url, name]) => url.endsWith(`/${old_path}`) && name.split(/[. ]/).at(-1) === known);
}

async function main() {
  const subjects = job.functions.filter((each) => each.changed);
  const edits = new Map(subjects.map((subject) => [subject, editOf(subject)])); // before the probes are in the files
  const search = new Search();
  const replies = await recorded();
  const records = replies.filter((reply) => reply.chain);
  const signatures = replies.filter((reply) => reply.parameters);
  const former = unique(subjects.map((each) => own("old", each.old_path)));
  const sources = [...replies.flatMap((reply) => reply.sources ?? []), ...former].map(textOf);
  const vary = variations({
    inputs: records.flatMap(({ chain, threw }) => (threw ? [] : chain)),
    ...shapesIn(sources.join("\n"), signatures),
  });
  const called = subjects.filter((subject) => records.some(({ chain }) => calls(subject, chain)));

  // A chain that ends on another changed function is left to that one, which would otherwise be reported twice.
  const endsOn = (subject, input) => calls(subject, { ...input, steps: input.steps.slice(-1) });
  const isOwn = (subject, input) => endsOn(subject, input) || !called.some((other) => endsOn(other, input));
  const inputsOf = (subject) =>
    callsReaching(subject, edits.get(subject), records).filter(({ chain }) => isOwn(subject, chain));
  const inputs = new Map(subjects.map((subject) => [subject, inputsOf(subject)]));
  const due = subjects.filter((subject) => inputs.get(subject).length);
  search.namesFunctions = subjects.some(
    (each) => !edits.get(each).own.length && !(called.includes(each) && due.includes(each)),
  );
  const results = new Map();

  // A function that its own search did not reach counts as compared if it ran in another's.
  function resultOf(subject) {
    const { path, name, lines } = subject;
    const { functions, isInVain, ...result } = results.get(subject) ?? {
      calls: 0,
      problem: NOT_REACHED,
      ...report(subject, []),
    };
    const isUnreached = result.problem === NOT_REACHED || result.problem.endsWith("is not exported");
    if (!isUnreached && (!isInVain || called.includes(subject))) return { path, name, ...result };
    const hasRun = [...results.values()].some(
      (each) =>
        !each.problem &&
        (each.ran.some((number) => edits.get(subject).own.includes(number)) || isAmong(each.functions, subject)),
    );
    const caller = due.find(
      (each) => each.reaches.includes(name) && ![NOT_REACHED, ""].includes(results.get(each)?.problem),
    );
    const signature = signatures[job.functions.indexOf(subject)];
    const failure = replies.find((reply) => reply.unloadable === path);
    const reasons = [
      [failure, `its module cannot be loaded (${failure?.reason})`],
      [hasRun || !lines, ""],
      [!isUnreached, result.problem],
      [!signature || [subject, caller].some((each) => due.includes(each) && !results.has(each)), "the time ran out"],
      [caller, `its caller ${caller?.name} was not: ${results.get(caller)?.problem}`],
      [
        signature?.isPublic,
        "no test calls it with arguments that can be written down, and its types do not say what it takes",
      ],
      [true, "it is not exported, and no call of an exported function reached it"],
    ];
    return { path, name, ...result, calls: 0, problem: reasons.find(([holds]) => holds)[1] };
  }
  // demur cannot read half a surrogate pair, which a value that was cut short may end in.
  const whole = (_, value) => (typeof value === "string" ? Buffer.from(value).toString() : value);
  const save = () => fs.writeFileSync(own("result.json"), JSON.stringify({ functions: subjects.map(resultOf) }, whole));

  save();
  for (const [at, subject] of due.entries()) {
    if (secondsLeft() <= 0) break;
    const edit = edits.get(subject);
    const { differences, ...found } = await search.compare(
      likeliestFirst(inputs.get(subject), edit, subject.dictionary.near),
      {
        ...vary({ ...subject.dictionary, edit, isMethod: subject.parts.length > 1 }),
        edit,
        isOwn: (input) => isOwn(subject, input),
        isDirect: (input) => calls(subject, input),
        isAmong: (functions) => isAmong(functions, subject),
      },
      callsForEach(due.length),
      secondsLeft() / Math.min(3, due.length - at),
    );
    results.set(subject, { ...found, ran: found.problem ? [] : found.ran, ...report(subject, differences) });
    save();
  }
  search.stop();
}

main();
