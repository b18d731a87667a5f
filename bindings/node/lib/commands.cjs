// Commands written in JavaScript.
"use strict";

const { call, callNow } = require("./native.cjs");

/** The commands that the current code was called from. Tracking slows every promise, so it starts on first use. */
let enclosing;

/** Runs `handler` for a call that the script waits on. It never rejects. */
async function serve(shell, handler, command, details) {
  enclosing ??= new (require("node:async_hooks").AsyncLocalStorage)();
  const turn = { holds: shell };
  const files = {
    readFile: (path) => call(command, "read_file", path),
    writeFile: async (path, content) => void (await call(command, "write_file", path, content)),
    removeFile: async (path) => void (await call(command, "remove_file", path)),
    listFiles: async (path) => (await call(command, "list_files", path)).map(fileInfo),
  };
  try {
    const turns = [...(enclosing.getStore() ?? []).filter((outer) => outer.holds), turn];
    callNow(command, "finish", await enclosing.run(turns, handler, { ...details, ...files }));
  } catch (error) {
    callNow(command, "fail", error instanceof Error ? String(error) : require("node:util").inspect(error));
  } finally {
    turn.holds = undefined;
  }
}

/** A handler is not on the run's thread, so the addon cannot tell that it would wait for itself. */
function refuseReentry(shell) {
  if (enclosing?.getStore()?.some((turn) => turn.holds === shell)) {
    throw new Error("the shell cannot be called from its own run");
  }
}

const fileInfo = ({ size, ...entry }) => (size === null ? entry : { ...entry, size });

module.exports = { fileInfo, refuseReentry, serve };
