// The shell. index.d.cts documents it, and the addon checks the arguments that it gets.
"use strict";

const { fileInfo, refuseReentry, serve } = require("./commands.cjs");
const { ConflictError, FileTooLargeError, NotFoundError, PermissionDeniedError, ShellError } = require("./errors.cjs");
const { addon, call, callNow, outcomeOf, unwrap } = require("./native.cjs");

const PRIVATE = Symbol("private");
/** What each snapshot stands for. */
const snapshots = new WeakMap();

class Shell {
  #native;
  /** Replaced, never changed, so that a call which waits its turn keeps those that it was made with. */
  #handlers;
  /** Shared with its forks. */
  #family;

  constructor(key, native, handlers = new Map(), family = Symbol("family")) {
    if (key !== PRIVATE) throw new TypeError("use `await Shell.create()`");
    this.#native = native;
    this.#handlers = handlers;
    this.#family = family;
  }

  static async create(config) {
    // With nothing to read from the host, making a shell takes less than handing it to a thread.
    const readsHost = config?.binds?.length || config?.configFile;
    const native = readsHost ? await outcomeOf((listener) => addon.open(config, listener)) : unwrap(addon.open(config));
    return new Shell(PRIVATE, native);
  }

  async run(command, options) {
    const { stdin, timeout, encoding, signal, onOutput } = runOptions(options);
    refuseReentry(this.#native);
    signal?.throwIfAborted();
    const [handlers, reading] = [this.#handlers, new Set()];
    let job, failure;
    const fail = (error) => {
      failure ??= { error };
      callNow(job, "cancel");
    };
    const abort = () => fail(signal.reason);
    const read = (channel, data) => {
      const result = onOutput(channel, data);
      if (typeof result?.then !== "function") return;
      const settled = Promise.resolve(result).then(() => reading.delete(settled), fail);
      reading.add(settled);
    };
    const outcome = await new Promise((resolve) => {
      const listener = (event) => {
        const [kind, first, second] = event;
        try {
          if (kind === "command") serve(this.#native, handlers.get(second.name), first, second);
          else if (kind !== "output") resolve(event);
          else if (!failure) read(first, second);
        } catch (error) {
          fail(error);
        }
      };
      job = unwrap(addon.run(this.#native, command, stdin, timeout, encoding === "bytes", !!onOutput, listener));
      signal?.addEventListener("abort", abort);
    });
    signal?.removeEventListener("abort", abort);
    if (reading.size && !failure) await Promise.all(reading);
    if (failure) throw failure.error;
    return unwrap(outcome);
  }

  cancel() {
    callNow(this.#native, "cancel");
  }

  async setEnv(key, value) {
    await this.#call("set_env", key, value);
  }

  getEnv(key) {
    return this.#call("get_env", key);
  }

  readFile(path) {
    return this.#call("read_file", path);
  }

  async writeFile(path, content) {
    await this.#call("write_file", path, content);
  }

  async removeFile(path) {
    await this.#call("remove_file", path);
  }

  async listFiles(path) {
    return (await this.#call("list_files", path)).map(fileInfo);
  }

  async config() {
    return frozen(callNow(this.#native, "config"));
  }

  commands() {
    return this.#call("commands");
  }

  async register(name, handler, options) {
    if (typeof handler !== "function") throw new TypeError(`handler: expected a function, got ${typeof handler}`);
    const { stdin = true } = known(options, ["stdin"]);
    if (typeof stdin !== "boolean") throw new TypeError(`stdin: expected a boolean, got ${typeof stdin}`);
    refuseReentry(this.#native);
    this.#handlers = new Map(this.#handlers).set(name, handler);
    await this.#call("register", name, stdin);
  }

  async snapshot() {
    const snapshot = Object.freeze({ [Symbol.toStringTag]: "Snapshot" });
    snapshots.set(snapshot, { handlers: this.#handlers, family: this.#family, native: await this.#call("snapshot") });
    return snapshot;
  }

  async restore(snapshot) {
    const taken = snapshots.get(snapshot);
    refuseReentry(this.#native);
    if (taken?.family === this.#family) this.#handlers = new Map([...this.#handlers, ...taken.handlers]);
    await this.#call("restore", taken?.native ?? snapshot);
  }

  async fork() {
    const handlers = this.#handlers;
    return new Shell(PRIVATE, await this.#call("fork"), handlers, this.#family);
  }

  changes(since) {
    return this.#call("changes", snapshots.get(since)?.native ?? since);
  }

  diff() {
    return this.#call("diff");
  }

  commit() {
    return this.#call("commit");
  }

  async close() {
    this.cancel();
    await call(this.#native, "close");
  }

  [Symbol.asyncDispose ?? Symbol.for("Symbol.asyncDispose")]() {
    return this.close();
  }

  async #call(method, ...args) {
    refuseReentry(this.#native);
    return await call(this.#native, method, ...args);
  }
}

function runOptions(options) {
  const checked = known(options, ["stdin", "timeout", "encoding", "signal", "onOutput"]);
  const { encoding, signal, onOutput } = checked;
  if (!["utf8", "bytes"].includes(encoding ?? "utf8")) throw new RangeError("encoding: expected `utf8` or `bytes`");
  if (signal != null && !signal.throwIfAborted) throw new TypeError("signal: expected an AbortSignal");
  if (onOutput != null && typeof onOutput !== "function") throw new TypeError("onOutput: expected a function");
  return checked;
}

function known(options, keys) {
  if (typeof (options ??= {}) !== "object") throw new TypeError(`options: expected an object, got ${typeof options}`);
  const unknown = Object.keys(options).find((key) => !keys.includes(key));
  if (unknown !== undefined) throw new TypeError(`options: unknown key \`${unknown}\`; expected ${keys.join(", ")}`);
  return options;
}

function frozen(value) {
  if (typeof value === "object" && value !== null) Object.values(value).forEach(frozen);
  return Object.freeze(value);
}

module.exports = { ConflictError, FileTooLargeError, NotFoundError, PermissionDeniedError, Shell, ShellError };
