// Makes other inputs from known ones, and smaller ones from one that shows a difference. Both keep to the shapes that
// the known inputs have, since two versions may do as they like with an input that the function was never meant for.
//
// A slot is a place in a call that always means the same, such as `total()0[].price`.
"use strict";
const { seeded } = require("./chance.cjs");
const { source } = require("./inputs.cjs");
const { unique } = require("./job.cjs");

const NUMBERS = [0, 1, -1, 2, 3, 7, 10, 100, 255, 256, 1000, -100, 65536, 2 ** 31, Number.MAX_SAFE_INTEGER];
const FRACTIONS = [0.5, -0.5, 0.1, 1.005, 1.5, 2.5, -1.5, 0.001];
const WORDS = [
  ...` \n\t.,-_/\\:;=&?#%+@*$"'()[]{}<>aZ01éßİЖ中😀٣\xa0`,
  "  ",
  "\r\n",
  "..",
  "//",
  "[]",
  "%20",
  "$&",
  "10",
  "-1",
  "1.5",
  "12345678901234567890",
];
const DAY = 86_400_000;
const TOKEN = /[\p{L}\d]+|[^]/gu;

const replaced = (items, at, ...others) => [...items.slice(0, at), ...others, ...items.slice(at + 1)];
const aside = (step) => ({ ...step, aside: true });
const without = (node, at) => ({
  ...node,
  items: replaced(node.items, at),
  keys: node.keys && replaced(node.keys, at),
});

// `known` has the `inputs`, the `words`, `numbers` and `near` of the code, `isField(key)` and `isClosed(slot)`.
function variations(known) {
  const { below, pick, pickEarly } = seeded(1);
  const seen = new Map();
  const seenAt = (slot) => seen.get(slot) ?? [];
  const isMixed = (node) => node.items.length < 5 && unique(node.items.map((item) => item.type)).length > 1;

  // Each node with its slot, and a function that gives the whole input with another node in its place.
  function* places(node, slot = "", put = (whole) => whole) {
    yield { node, slot, put };
    for (const [at, step] of (node.steps ?? []).entries()) {
      const into = (args) => put({ ...node, steps: replaced(node.steps, at, { ...step, args }) });
      if (step.args) yield* places(step.args, `${step.name ?? (at ? `${node.root.name}()` : node.root.name)}()`, into);
    }
    for (const [at, item] of (node.items ?? []).entries()) {
      const key = node.keys && (known.isField(node.keys[at]) ? `.${node.keys[at]}` : ".*");
      const inner = key ?? (node.type !== "array" ? at : isMixed(node) ? `[${at}]` : "[]");
      yield* places(item, inner === ".*" && slot.endsWith(inner) ? slot : slot + inner, (other) =>
        put({ ...node, items: replaced(node.items, at, other) }),
      );
    }
  }
  for (const { node, slot } of known.inputs.flatMap((input) => [...places(input)]))
    (seen.get(slot) ?? seen.set(slot, []).get(slot)).push(node);
  for (const [slot, nodes] of seen)
    seen.set(
      slot,
      unique(nodes, (node) => (node.type === "arguments" ? node.items.map(source).join() : source(node))),
    );

  const alike = (node, slot) => seenAt(slot).filter((other) => other.type === node.type);
  const hasDataKey = (node, at = 0) => node.keys?.length > at && !known.isField(node.keys[at]);
  function isTuple(node, slot) {
    const others = alike(node, slot);
    const isFixed =
      node.items.length === 2 &&
      others.length > (slot.endsWith("]") ? 0 : 2) &&
      others.every((other) => other.items.length === 2);
    return isFixed || isMixed(node);
  }
  function canDrop(node, slot, at) {
    if (node.type === "array") return !isTuple(node, slot);
    if (node.type === "arguments")
      return at === node.items.length - 1 && alike(node, slot).some((other) => other.items.length === at);
    return (
      node.type === "object" &&
      (!known.isField(node.keys[at]) || alike(node, slot).some((other) => !other.keys.includes(node.keys[at])))
    );
  }

  const word = () => (known.words.length && below(2) ? pickEarly(known.words) : pick(WORDS));
  function otherText(text, slot) {
    const parts = text.match(TOKEN) ?? [];
    const at = below(parts.length);
    const other = pick(alike({ type: "string" }, slot))?.value ?? text;
    const edit = (...others) => replaced(parts, at, ...others).join("");
    const letters = [...text];
    return pick([
      () =>
        pick([
          "",
          word(),
          text.toUpperCase(),
          text.toLowerCase(),
          text + text,
          text + other,
          [...parts].reverse().join(""),
        ]),
      () => word() + text,
      () => text + word(),
      () => edit(word()),
      () => edit(word(), parts[at]),
      () => edit(parts[at], word(), pick(parts)),
      () => pick([edit(), edit(parts[at], parts[at]), edit(parts[at]?.toUpperCase())]),
      () => pick([parts.slice(at), parts.slice(0, at), [...parts, ...parts.slice(at)]]).join(""),
      () => parts.slice(0, at).join("") + other.slice(below(other.length)),
      () => replaced(letters, below(letters.length), word()).join(""),
      () =>
        /\d/.test(text)
          ? text.replace(pick(text.match(/\d+/g)), (digits) => otherNumber(Number(digits), slot))
          : text.padEnd(length(), letters.at(-1) ?? "a"),
    ])();
  }
  const length = () =>
    Math.max(
      0,
      pickEarly([...known.numbers.filter((each) => Number.isInteger(each) && each < 300), 3, 11]) + below(3) - 1,
    );
  function otherNumber(value, slot) {
    const mayBeFraction = [...known.numbers, ...alike({ type: "number" }, slot).map((node) => node.value)].some(
      (each) => each % 1,
    );
    const near = (each) => each + pick([0, 0, 1, -1, ...(mayBeFraction ? [pick(FRACTIONS)] : [])]);
    const literal = () => pickEarly([...known.numbers, 0]);
    const other = pick([
      near(literal()),
      near(literal()),
      near(value),
      pick(NUMBERS),
      -value,
      value * pick([2, 10]),
      below(200),
      literal() * literal(),
    ]);
    return Number.isFinite(other) ? other + 0 : 0;
  }

  // Only code that looks for values that are no ordinary numbers is meant to get them.
  const checksValidity = known.near.some((each) => /NaN|Finite|Infinity|Integer/.test(each));
  const invalid = (...texts) => checksValidity && !below(5) && { type: "code", value: pick(texts) };

  const CHANGES = {
    string: (node, slot) => ({ ...node, value: otherText(node.value, slot).slice(0, 4000) }),
    number: (node, slot) =>
      invalid("NaN", "Infinity", "-Infinity", "1.5") || { ...node, value: otherNumber(node.value, slot) },
    bigint: (node, slot) => ({ ...node, value: String(BigInt(Math.trunc(otherNumber(Number(node.value), slot)))) }),
    boolean: (node) => ({ ...node, value: !node.value }),
    date: (node) =>
      invalid("new Date(NaN)") || {
        ...node,
        value:
          Math.abs(node.value + pick([1, -1]) * pick([1, DAY / 24, DAY / 2, DAY, 29 * DAY, below(400) * DAY])) % 8e15,
      },
    array(node, slot) {
      const { items } = node;
      const [at, item] = [below(items.length), pick([...seenAt(`${slot}[]`), ...items])];
      if (!item || isTuple(node, slot)) return node;
      const more = () => changed(item, `${slot}[]`);
      const lists = [
        () => [],
        () => [item],
        () => replaced(items, at),
        () => [...items].reverse(),
        () => [...items, item],
        () => [...items, more()],
        () => [more(), ...items],
      ];
      return { ...node, items: pick([...lists, () => Array.from({ length: Math.min(length(), 40) }, more)])() };
    },
    object(node, slot) {
      const [at, other] = [below(node.keys.length), pick(alike(node, slot)) ?? node];
      const set = (base, key, item) =>
        base.keys.includes(key) || !item ? base : { ...base, keys: [...base.keys, key], items: [...base.items, item] };
      const from = below(other.keys.length);
      if (hasDataKey(node, at) && below(3))
        return set(pick([node, without(node, at)]), otherText(node.keys[at], slot), node.items[at]);
      if (below(2) || !node.keys.length) return set(node, other.keys[from], other.items[from]);
      return canDrop(node, slot, at) ? without(node, at) : node;
    },
    arguments(node, slot) {
      const other = pick(alike(node, slot)) ?? node;
      const at = 1 + below(node.items.length);
      return { ...node, items: [...node.items.slice(0, at), ...other.items.slice(at)] };
    },
    // Repeats or adds a call that the receiver gets first, or ends on another of its methods.
    chain(node, slot) {
      const step = !slot && pick(stepsFor(node));
      if (!step) return node;
      const [head, last] = [node.steps.slice(0, -1), node.steps.at(-1)];
      const endings = head.length ? [[aside(step), last], [aside(last), step], [aside(last), last]] : [[last, step]];
      return { type: "chain", root: node.root, steps: [...head, ...pick(endings).map((each) => ({ ...each }))] };
    },
  };

  // The calls that the known inputs make on an object like the one that this input makes first.
  const isOneObject = ({ steps }) => steps.slice(1, -1).every((step) => step.aside);
  const stepsFor = (input) =>
    seenAt("")
      .filter((other) => other.root.name === input.root.name && other.steps[0].name === input.steps[0].name)
      .filter((other) => other.steps.length > 1 && isOneObject(other) && isOneObject(input))
      .map((other) => other.steps.at(-1));

  // Fills the object, calls a few of its methods with the same values, and then pushes those out or drains it.
  function history(input, calls) {
    const [first, ...own] = input.steps;
    const size = pick([3, 4, 5, 6, 9, Math.min(length(), 60) + 2]);
    const kinds = [pick(own) ?? pick(calls), ...Array.from({ length: 1 + below(3) }, () => pick(calls))];
    const filler = pick([own[0] ?? kinds[0], pick(kinds)]);
    const times = (count, step, number) => Array.from({ length: count }, (_, at) => withValues(step(), () => number(at)));
    const ending = pick([filler, pick(kinds)]);
    const steps = [
      ...times(pick([0, size - 1, size, size]), () => filler, (at) => at),
      ...times(1 + below(6), () => pick(kinds), () => below(size + 1)),
      ...times(below(size + 1), () => ending, (at) => size + at),
    ];
    const made = below(5) ? withValues(first, () => size - below(2), ["number"]) : first;
    const last = withValues(pick(calls), () => below(size + 1));
    return { type: "chain", root: input.root, steps: [made, ...steps.map(aside), last] };
  }

  // With a given number for each of its own, and for each word the letter that such a number stands for.
  function withValues(step, number, types = ["number", "string"]) {
    const renewed = (node, slot) => {
      const items = node.items?.map((item, at) => renewed(item, node.keys ? `.${node.keys[at]}` : slot + at));
      if (items) return { ...node, items };
      if (!types.includes(node.type) || known.isClosed(slot)) return node;
      return { ...node, value: node.type === "number" ? number() : (number() + 10).toString(36) };
    };
    return { ...step, args: step.args && renewed(step.args, `${step.name}()`) };
  }

  function changed(node, slot) {
    const all = [...places(node, slot)];
    const isData = ({ node: each }) =>
      hasDataKey(each) || (/string|number/.test(each.type) && !known.isField(each.value));
    const place = pick(below(2) ? all : all.filter(isData)) ?? pick(all);
    const isOpen = CHANGES[place.node.type] && (place.node.items || !known.isClosed(place.slot));
    const borrowed = place.slot && pick(seenAt(place.slot));
    return place.put(
      isOpen && below(known.isField(place.node.value) ? 2 : 8)
        ? CHANGES[place.node.type](place.node, place.slot)
        : borrowed || place.node,
    );
  }

  // Many faults need two things at once, such as two options that no test gives together.
  function crossed(input, other) {
    const [own, theirs] = [input, other].map(({ steps }) => steps.at(-1));
    if (!own.args || !theirs.args || own.name !== theirs.name) return input;
    const items = own.args.items.map((item, at) => {
      const given = theirs.args.items[at] ?? item;
      const isOptions = [item, given].every(({ keys }) => keys?.every(known.isField));
      if (!isOptions) return pick([item, given]);
      const keys = unique([...item.keys, ...given.keys]);
      return {
        ...item,
        keys,
        items: keys.map((key) => item.items[item.keys.indexOf(key)] ?? given.items[given.keys.indexOf(key)]),
      };
    });
    return { ...input, steps: [...input.steps.slice(0, -1), { ...own, args: { ...own.args, items } }] };
  }

  function* smallerNodes(node, slot) {
    for (const at of (node.items ?? []).keys()) if (canDrop(node, slot, at)) yield without(node, at);
    for (const [at, step] of (node.steps ?? []).entries())
      for (const size of step.aside ? [1, 4] : [])
        yield { ...node, steps: node.steps.filter((each, n) => !each.aside || n < at || n >= at + size) };
    if (node.type === "array" && node.items.length > 3)
      yield* [[0, node.items.length >> 1], [node.items.length >> 1]].map((range) => ({
        ...node,
        items: node.items.slice(...range),
      }));
    if (node.items || known.isClosed(slot)) return;
    if (node.type === "number")
      yield* [0, 1, -1, Math.trunc(node.value), Math.trunc(node.value / 10)].map((value) => ({
        ...node,
        value: value + 0,
      }));
    const letters = node.type === "string" ? [...node.value] : [];
    for (let size = letters.length; size >= Math.max(1, letters.length / 16); size >>= 1) {
      for (let at = 0; at < letters.length; at += size)
        yield { ...node, value: [...letters.slice(0, at), ...letters.slice(at + size)].join("") };
    }
  }

  return {
    // One of the inputs, the earlier the likelier, with a change or a few.
    varied(inputs) {
      const choose = () => pick([pick, pickEarly, pickEarly])(inputs);
      let input = choose();
      const calls = below(3) ? [] : stepsFor(input);
      if (calls.length) return history(input, calls);
      input = input.steps.at(-1).args?.items.length > 1 && below(2) ? crossed(input, choose()) : changed(input, "");
      while (below(5) < 2) input = changed(input, "");
      return input;
    },
    smaller: (input) => [...places(input)].flatMap(({ node, slot, put }) => [...smallerNodes(node, slot)].map(put)),
  };
}

module.exports = { variations };
