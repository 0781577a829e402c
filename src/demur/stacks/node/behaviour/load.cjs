// Loads the project's modules. What Node cannot run is turned into CommonJS by a compiler that the project has.
"use strict";
const { createHash } = require("crypto");
const fs = require("fs");
const Module = require("module");
const path = require("path");
const { pathToFileURL } = require("url");
const { whileLoading } = require("./confine.cjs");
const { job, root, own, isFile, isOwnCode, isTestCode, textOf } = require("./job.cjs");

const EXTENSIONS = [".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs"];
const usesImports = (text) => /^(import\s*[\w{*"']|export\s)/m.test(text);
const needsCompiler = (file, text) => /\.([cm]?ts|[jt]sx)$/.test(file) || usesImports(text);

// The quickest first. `through` lists chains of packages that bring it along, for package managers that hide it.
const COMPILERS = [
  {
    name: "esbuild",
    through: [[], ["vite"], ["vitest", "vite"], ["tsx"], ["tsup"]],
    compile(entry, text, file, compilerOptions) {
      const loader = /\.[cm]?ts$/.test(file) ? "ts" : file.endsWith(".tsx") ? "tsx" : "jsx";
      const target = `node${process.versions.node}`;
      const options = { loader, target, format: "cjs", jsx: "automatic", supported: { "dynamic-import": false } };
      return require(entry).transformSync(text, { ...options, tsconfigRaw: { compilerOptions } }).code;
    },
  },
  {
    name: "typescript",
    through: [[]],
    compile(entry, text, file, given) {
      const compilerOptions = {
        ...given,
        module: "commonjs",
        target: "es2022",
        jsx: "react-jsx",
        esModuleInterop: true,
      };
      return require(entry).transpileModule(text, { compilerOptions, fileName: file.replace(/\.m([jt]s)$/, ".$1") })
        .outputText;
    },
  },
  { name: "rolldown", through: [[], ["vite"], ["vitest", "vite"], ["tsdown"]], compile: require("./rolldown.cjs").compile },
  {
    name: "@babel/core",
    through: [["babel-jest"], ["jest", "jest-cli", "jest-config"], ["@babel/register"]],
    compile: (entry, text, filename) => require(entry).transformSync(text, { filename, envName: "test" }).code,
  },
];

function firstThatWorks(ways) {
  let failure;
  for (const way of ways) {
    try {
      return way();
    } catch (error) {
      failure ??= error;
    }
  }
  throw failure;
}

// The nearest tsconfig.json over those that it extends. `aliasRoot` is the folder from which its paths start.
function settingsFor(
  folder,
  file = ["tsconfig.json", "jsconfig.json"].map((name) => path.join(folder, name)).find(isFile),
) {
  if (!file) return isOwnCode(folder) ? settingsFor(path.dirname(folder)) : {};
  const { extends: parents = [], compilerOptions: given = {} } =
    new Function(
      `return ${textOf(file)
        .replace(/^[^]*?(?=^\s*\{)/m, "")
        .trim()}`,
    )() ?? {};
  const files = [parents]
    .flat()
    .flatMap((parent) => [parent, `${parent}.json`].map((name) => path.resolve(folder, name)));
  const inherited = Object.assign({}, ...files.filter(isFile).map((each) => settingsFor(path.dirname(each), each)));
  const aliasRoot = given.baseUrl
    ? path.resolve(folder, given.baseUrl)
    : (inherited.aliasRoot ?? (given.paths && folder));
  return { ...inherited, ...given, aliasRoot };
}

// Kept on disk, so that most processes never load a compiler.
function compiled(text, file) {
  const {
    experimentalDecorators,
    target,
    useDefineForClassFields = /^es(next|202[2-9])/i.test(target ?? "esnext"),
  } = settingsFor(path.dirname(file));
  const options = { experimentalDecorators, useDefineForClassFields };
  const kept = own(
    `${createHash("sha256")
      .update(JSON.stringify([file, text, options]))
      .digest("hex")}.compiled`,
  );
  if (isFile(kept)) return textOf(kept);
  const meta = { url: pathToFileURL(file), filename: file, dirname: path.dirname(file), env: { MODE: "test" } };
  // An ES module often declares these for itself, which in CommonJS would hide the ones that its imports need.
  const source = text
    .replace(/\bimport\.meta\b/g, `(${JSON.stringify(meta)})`)
    .replace(/^const require = createRequire\(.*/m, "");
  const find = (from, name) => Module.createRequire(from).resolve(name);
  const ways = COMPILERS.flatMap(({ name, through, compile }) =>
    through.map((chain) => () => compile([...chain, name].reduce(find, file), source, file, options)),
  );
  const code = `"use strict";${firstThatWorks(ways)
    .replace(/^#!.*/, "")
    .replace(/^(const|let)(?= __(dir|file)name\b)/gm, "var")}`;
  fs.writeFileSync(kept, code);
  return code;
}

// What else a bundler or TypeScript would take a specifier to mean.
function* meanings(specifier, from) {
  yield specifier.replace(/\.([cm]?)js$/, ".$1ts");
  yield specifier.replace(/\.jsx?$/, ".tsx");
  const { paths = {}, aliasRoot } = settingsFor(path.dirname(from));
  for (const [alias, targets] of Object.entries(aliasRoot ? { ...paths, "*": paths["*"] ?? ["*"] } : {})) {
    const [prefix] = alias.split("*");
    if (alias === prefix ? specifier !== alias : !specifier.startsWith(prefix)) continue;
    for (const target of targets)
      yield path.resolve(aliasRoot, target.replace("*", specifier.slice(prefix.length))).replace(/\.js$/, "");
  }
}

// A test that imports a build gets the source instead, since only that has two versions.
function sourcesOf(specifier, from) {
  const built = /^((?:\.\.?\/)+)(dist|distribution|build|out|lib\w*)(?:\/(?:esm|cjs|src)(?=\/))?(.*?)(?:\.[cm]?js)?$/;
  const [, up, folder, rest] = (isTestCode(path.relative(root, from)) && built.exec(specifier)) || [];
  const isSource = job.functions.some((each) => each.path.split("/").includes(folder));
  return up && !isSource && !/^[^/]/.test(rest) ? ["src", "source"].map((home) => up + home + rest) : [];
}

// `rewrite` may change the text of each of the project's files, `before` and `after` it is compiled.
function install(rewrite = { before: (text) => text, after: (text) => text }) {
  const { _resolveFilename: resolve, _extensions: loaders } = Module;
  const plain = loaders[".js"];
  Module._resolveFilename = function (specifier, parent, ...rest) {
    const way = (name) => () => resolve.call(this, name, parent, ...rest);
    return firstThatWorks(
      (function* () {
        if (isOwnCode(parent?.filename ?? "")) yield* sourcesOf(specifier, parent.filename).map(way);
        yield way(specifier);
        if (isOwnCode(parent?.filename ?? "")) yield* [...meanings(specifier, parent.filename)].map(way);
      })(),
    );
  };
  for (const extension of EXTENSIONS) {
    loaders[extension] = (module, file) => {
      if (!isOwnCode(file)) return plain(module, file);
      const original = textOf(file);
      const text = rewrite.before(original, file);
      const code = needsCompiler(file, original) ? whileLoading(() => compiled(text, file)) : text;
      module._compile(rewrite.after(code, file), file, "commonjs");
    };
  }
  for (const extension of [".css", ".scss", ".svg", ".png"]) loaders[extension] = () => {};
}

// Node's own loader takes an ES module for which the project has no compiler, or which awaits at its top level.
const load = (file) =>
  whileLoading(async () => {
    try {
      return { exports: require(file) };
    } catch (error) {
      if (!needsCompiler(file, textOf(file))) throw error;
      const exports = await import(pathToFileURL(file)).catch((native) => {
        if (!/Cannot find module 'esbuild'/.test(error.message)) throw error;
        throw native.code === "ERR_UNKNOWN_FILE_EXTENSION"
          ? new Error("the project has no typescript, esbuild, Rolldown or Babel")
          : native;
      });
      return { exports };
    }
  });

module.exports = { EXTENSIONS, install, load, needsCompiler };
