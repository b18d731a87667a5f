// The interface of @strands-agents/shell.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { FileTooLargeError, NotFoundError, PermissionDeniedError, Shell, ShellError } from "strands-shell-rs";

const require = createRequire(import.meta.url);

function directory(t) {
  const path = mkdtempSync(join(tmpdir(), "shell-"));
  t.after(() => rmSync(path, { recursive: true }));
  return path;
}

test("both module systems get the same classes", async () => {
  assert.deepEqual({ ...require("strands-shell-rs") }, { ...(await import("strands-shell-rs")) });
  assert.throws(() => new Shell(), /Shell.create/);
});

test("a failing command is a status, and state lasts", async () => {
  const shell = await Shell.create({ env: { A: "a" } });
  assert.equal(await shell.setEnv("B", "$(b)"), undefined);
  const output = await shell.run("cd /tmp; echo é $A $B; echo no >&2; C=c; exit 3");
  assert.deepEqual(output, { status: 3, stdout: "é a $(b)\n", stderr: "no\n" });
  assert.deepEqual(await Promise.all(["C", "PWD", "D"].map((key) => shell.getEnv(key))), ["c", "/tmp", null]);
});

test("files are bytes", async () => {
  const [shell, content] = [await Shell.create(), Uint8Array.from({ length: 256 }, (_, byte) => byte)];
  await shell.writeFile("/tmp/d/e/f", content);
  await shell.writeFile("/tmp/d/g", Buffer.from("-abc-").subarray(1, 4));
  await shell.writeFile("/tmp/empty", new Uint8Array());
  assert.deepEqual(await shell.readFile("/tmp/d/e/f"), content);
  assert.deepEqual(await shell.readFile("/tmp/empty"), new Uint8Array());
  assert.deepEqual(await shell.listFiles("/tmp/d"), [
    { name: "e", isDir: true },
    { name: "g", isDir: false, size: 3 },
  ]);
  await shell.removeFile("/tmp/d/e/f");
  assert.equal((await shell.run("ls /tmp/d/e; cat /tmp/d/g")).stdout, "abc");
});

test("file errors have a class, a code and a path", async (t) => {
  const binds = [{ source: directory(t), destination: "/ro", readonly: true }];
  const shell = await Shell.create({ binds, limits: { maxFileSize: 4096 } });
  for (const [method, path, type, code] of [
    ["readFile", "/tmp/none", NotFoundError, "ENOENT"],
    ["readFile", "/tmp", ShellError, "EOTHER"],
    ["writeFile", "/ro/f", PermissionDeniedError, "EACCES"],
    ["writeFile", "/tmp/big", FileTooLargeError, "EFBIG"],
  ]) {
    const error = await shell[method](path, new Uint8Array(code === "EFBIG" ? 5000 : 1)).catch((error) => error);
    assert.ok(error instanceof ShellError);
    assert.deepEqual([error.constructor, error.name, error.code, error.path], [type, type.name, code, path]);
  }
});

test("a copy is private, and the default bind is live", async (t) => {
  const source = directory(t);
  const binds = [
    { source, destination: "/copy", mode: "copy" },
    { source, destination: "/live" },
  ];
  await (await Shell.create({ binds })).run("touch /copy/private /live/shared");
  assert.deepEqual(readdirSync(source), ["shared"]);
});

test("the config is frozen, builds on the file and holds no secret", async (t) => {
  const source = directory(t);
  const configFile = join(source, "shell.toml");
  writeFileSync(configFile, 'umask = "077"\nenv.A_B = "file"\n[limits]\nmax_depth = 9\nmax_fds = 9\n');
  const shell = await Shell.create({
    configFile,
    binds: [{ source, destination: "/w" }],
    credentials: [{ url: "https://a.invalid/", token: "hush" }],
    allowedUrls: ["https://b.invalid/"],
    timeout: undefined,
    limits: { maxFds: 20 },
  });
  const { limits, ...config } = await shell.config();
  assert.deepEqual(config, {
    binds: [{ source, destination: "/w", mode: "direct", readonly: false }],
    credentials: [
      { url: "https://a.invalid/", kind: "bearer", methods: [], param: null, envVar: null, fromLiteral: true },
    ],
    allowedUrls: ["https://b.invalid/"],
    env: { A_B: "file" },
    umask: 0o077,
    timeout: 30,
    network: "listed",
  });
  assert.deepEqual([limits.maxDepth, limits.maxFds, limits.maxBgJobs], [9, 20, 128]);
  assert.ok([limits, config.binds, config.credentials[0].methods].every(Object.isFrozen));
});

test("bad input rejects with its cause", async () => {
  const [shell, cycle] = [await Shell.create(), []];
  cycle.push(cycle);
  const bind = (more) => Shell.create({ binds: [{ source: tmpdir(), destination: "/w", ...more }] });
  for (const [attempt, name, message] of [
    [() => bind({ mode: "cpoy" }), "RangeError", /^binds\[0\].mode: unknown mode `cpoy`/],
    [() => bind({ readOnly: true }), "TypeError", /^binds\[0\]: unknown key `readOnly`/],
    [() => bind({ source: "/no/such" }), "Error", /^bind source not found: \/no\/such/],
    [() => Shell.create({ binds: cycle }), "TypeError", /^binds\[0\]: expected keys/],
    [() => Shell.create({ allowed_urls: [] }), "TypeError", /unknown key `allowed_urls`.*allowedUrls/],
    [() => Shell.create({ env: new Map([["A", "a"]]) }), "TypeError", /^env: .*got Map/],
    [() => Shell.create({ timeout: NaN }), "RangeError", /^timeout must be a positive, finite/],
    [() => Shell.create({ limits: { maxFds: 1.5 } }), "RangeError", /^limits.maxFds: expected a whole number/],
    [() => Shell.create({ credentials: [{ url: "https://a.invalid" }] }), "RangeError", /exactly one .* `envVar`/],
    [() => Shell.create({ configFile: "/no/such.toml" }), "Error", /^cannot read \/no\/such.toml: No such file/],
    [() => Shell.create("config"), "TypeError", /^config: expected keys with values, got a string/],
    [() => shell.run(), "TypeError", /^command: expected a string, got nothing/],
    [() => shell.run("true", { input: "" }), "TypeError", /unknown key `input`/],
    [() => shell.run("true", { encoding: "hex" }), "RangeError", /^encoding/],
    [() => shell.writeFile("f", "text"), "TypeError", /^content: expected bytes, got a string/],
    [() => shell.writeFile("f", new Float64Array(1)), "TypeError", /^content: expected bytes/],
    [() => shell.readFile(Symbol()), "TypeError", /^path: expected/],
    [() => shell.restore({}), "TypeError", /^snapshot: expected a snapshot/],
    [() => shell.register("a/b", () => 0), "RangeError", /^name: not a valid command name/],
  ]) {
    await assert.rejects(attempt(), { name, message });
  }
});

test("the command runs a script and serves MCP", () => {
  const manifest = require.resolve("strands-shell-rs/package.json");
  const command = join(manifest, "..", require(manifest).bin["strands-shell"]);
  const done = spawnSync(command, ["-c", "tr a-z A-Z; exit 4"], { input: "in", encoding: "utf8" });
  assert.deepEqual([done.status, done.stdout], [4, "IN"]);
  const input = `${JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/list" })}\n`;
  assert.equal(JSON.parse(spawnSync(command, ["--mcp"], { input }).stdout).result.tools.length, 4);
});
