// Random choices that are the same for the same seed.
"use strict";

exports.seeded = (seed) => {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  const fraction = () => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32;
  const below = (limit) => Math.floor(fraction() * limit);
  return {
    fraction,
    below,
    pick: (items) => items[below(items.length)],
    pickEarly: (items) => items[Math.floor((items.length + 1) ** fraction()) - 1],
  };
};
