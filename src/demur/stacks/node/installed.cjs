// Print each package that can be loaded from this folder, with the packages that it needs.
const fs = require("fs");
const path = require("path");

const found = Object.create(null);
const list = (folder) => (fs.existsSync(folder) ? fs.readdirSync(folder) : []);

function read(folder, depth) {
  const names = list(folder).flatMap((name) =>
    name.startsWith("@") ? list(path.join(folder, name)).map((inner) => `${name}/${inner}`) : [name],
  );
  for (const name of names.filter((each) => fs.existsSync(path.join(folder, each, "package.json")))) {
    const manifest = JSON.parse(fs.readFileSync(path.join(folder, name, "package.json"), "utf8").trim());
    const entry = (found[name] = found[name] || { needs: [], modules: [] });
    entry.needs.push(...Object.keys({ ...manifest.dependencies, ...manifest.optionalDependencies }));
    const optional = manifest.peerDependenciesMeta || {};
    entry.needs.push(...Object.keys(manifest.peerDependencies || {}).filter((peer) => !optional[peer]));
    if (depth === 0) entry.modules.push(name);
    // A link may lead back up the tree, so the depth is limited.
    if (depth < 3) read(path.join(folder, name, "node_modules"), depth + 1);
  }
}

for (const folder of module.paths) read(folder, 0);
console.log(JSON.stringify(found));
