// The addon, and its outcomes as values, exceptions and promises.
"use strict";

const { exception } = require("./errors.cjs");

function load() {
  const platform = `${process.platform}-${process.arch}`;
  try {
    return require(`./${platform}.node`);
  } catch (cause) {
    throw new Error(`strands-shell-rs cannot load its addon for ${platform}: ${cause.message}`, { cause });
  }
}

const addon = load();

function unwrap([outcome, value]) {
  if (outcome === "error") throw exception(value);
  return value;
}

/** Calls `start` with a listener, and waits for the outcome that it hears. */
async function outcomeOf(start) {
  return unwrap(await new Promise((listener) => unwrap(start(listener))));
}

/** Calls a method on another thread. */
const call = (object, method, ...args) => outcomeOf((listener) => addon.call(object, method, args, listener));

/** Calls a method that never waits. */
const callNow = (object, method, ...args) => unwrap(addon.call(object, method, args));

module.exports = { addon, call, callNow, outcomeOf, unwrap };
