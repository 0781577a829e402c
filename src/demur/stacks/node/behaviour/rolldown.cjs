// Compiles one module with Rolldown. Only its bundler writes CommonJS, and `require` cannot await that, so a thread does.
"use strict";
const { MessageChannel, Worker, isMainThread, receiveMessageOnPort, workerData } = require("worker_threads");

const PATIENCE = 20_000; // milliseconds
let thread;

function start(entry) {
  const { port1: port, port2 } = new MessageChannel();
  const done = new Int32Array(new SharedArrayBuffer(4));
  new Worker(__filename, { workerData: { entry, done, port: port2 }, transferList: [port2] }).unref();
  return { port, done };
}

function compile(entry, text, file, options) {
  const { port, done } = (thread ??= start(entry));
  Atomics.store(done, 0, 0);
  port.postMessage({ text, file, options });
  Atomics.wait(done, 0, 0, PATIENCE);
  const { code, problem } = receiveMessageOnPort(port)?.message ?? { problem: "Rolldown did not answer" };
  if (problem) throw new Error(problem);
  return code;
}

async function bundled(entry, { text, file, options }) {
  const { rolldown } = await import(entry);
  const bundle = await rolldown({
    input: file,
    platform: "node",
    external: (_, importer) => Boolean(importer),
    makeAbsoluteExternalsRelative: false,
    treeshake: false,
    optimization: { inlineConst: false },
    transform: { decorator: { legacy: Boolean(options.experimentalDecorators) } },
    // Under its own name, Rolldown would import other modules as Node does, and miss a compiled one's default export.
    plugins: [{ name: "text", resolveId: () => `/module${file.replace(/.*\.[cm]?/, ".")}`, load: () => text }],
    logLevel: "silent",
  });
  const { output } = await bundle.generate({ format: "cjs", exports: "named", esModule: true, dynamicImportInCjs: false });
  return output[0].code;
}

if (!isMainThread && workerData?.entry) {
  const { entry, done, port } = workerData;
  port.on("message", async (module) => {
    port.postMessage(await bundled(entry, module).then((code) => ({ code }), (error) => ({ problem: error.message })));
    Atomics.store(done, 0, 1);
    Atomics.notify(done, 0);
  });
}

module.exports = { compile };
