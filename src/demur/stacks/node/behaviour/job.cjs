// What demur asks for, and the files that it concerns.
"use strict";
const fs = require("fs");
const path = require("path");

const own = (...names) => path.join(__dirname, ...names);
const job = JSON.parse(fs.readFileSync(own("job.json"), "utf8"));
const root = fs.realpathSync(job.root);
const inTree = (file) => path.resolve(root, file);
const isFile = (file) => fs.existsSync(file) && fs.statSync(file).isFile();
const textOf = (file) => (isFile(file) ? fs.readFileSync(file, "utf8").replace(/^\ufeff|\r/g, "") : "");
const isOwnCode = (file) => file.startsWith(`${root}/`) && !file.includes("/node_modules/", root.length);
const isTestCode = (file) => /(^|\/)(__\w+__|tests?|spec|fixtures)\/|[._-](test|spec)\./.test(file);
const unique = (items, keyOf = (item) => item) => [...new Map(items.map((item) => [keyOf(item), item])).values()];
const matches = (text, pattern) => [...text.matchAll(pattern)].map((match) => match[1] ?? match[0]);

for (const each of job.functions) each.parts = each.name.split(".").filter((part) => part !== "prototype");

// Whether what a call ran, a statement's number or a function's name, may be part of the change or lead to it.
const names = new Set(job.functions.map((each) => each.parts.join(".")));
const isReaching = (ran) => typeof ran === "number" || names.has(ran);

module.exports = { job, isReaching, root, own, inTree, isFile, textOf, isOwnCode, isTestCode, unique, matches };
