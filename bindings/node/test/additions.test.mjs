// What this package adds.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { Worker } from "node:worker_threads";
import { Shell } from "strands-shell-rs";

const text = (bytes) => new TextDecoder().decode(bytes);
const entry = JSON.stringify(createRequire(import.meta.url).resolve("strands-shell-rs"));

/** Starts a run that ends only when it is stopped, and gives it once it has begun. */
const busy = (shell, options) =>
  new Promise((started) => {
    const run = shell.run("echo; sleep 100; late=1", { ...options, onOutput: () => started({ run }) });
  });

test("stdin, bytes and a timeout for one run", async () => {
  const [shell, stdin] = [await Shell.create(), Uint8Array.of(97, 255)];
  const bytes = await shell.run("cat", { stdin, encoding: "bytes" });
  assert.deepEqual(bytes, { status: 0, stdout: stdin, stderr: new Uint8Array() });
  assert.equal((await shell.run("cat", { stdin })).stdout, "a\ufffd");
  assert.equal((await shell.run("sleep 100", { timeout: 0.01 })).limit, "timeout");
  assert.equal((await (await Shell.create({ limits: { maxOutput: 9 } })).run("yes")).limit, "maxOutput");
});

test("calls keep their order without being awaited", async () => {
  const shell = await Shell.create();
  const runs = Array.from({ length: 200 }, () => shell.run("echo $((++n)) >> log"));
  const lines = text(await shell.readFile("log")).trim().split("\n");
  assert.deepEqual(lines.map(Number), runs.map((_, index) => index + 1));
});

test("busy shells hold up neither the event loop nor Node's own threads", async () => {
  const shells = await Promise.all(Array.from({ length: 32 }, () => Shell.create()));
  const runs = await Promise.all(shells.map((shell) => busy(shell)));
  await readFile(new URL(import.meta.url));
  await Promise.all(shells.map((shell) => shell.close()));
  for (const { run } of runs) assert.equal((await run).limit, "cancelled");
  await assert.rejects(shells[0].run("true"), /the shell is closed/);
});

test("all output arrives before the result, and a failing reader stops the run", async () => {
  const shell = await Shell.create();
  const got = { stdout: "", stderr: "" };
  const onOutput = (channel, data) => (got[channel] += text(data));
  const output = await shell.run("for n in {1..500}; do echo $n; done; echo end >&2", { onOutput });
  assert.deepEqual([got.stdout, got.stderr, output.stdout], [(await shell.run("seq 500")).stdout, "end\n", ""]);
  await assert.rejects(shell.run("echo; sleep 100", { onOutput: () => assert.fail("enough") }), /enough/);
});

test("a signal stops only its own run, and cancel stops all that were asked for", async () => {
  const [shell, controller] = [await Shell.create(), new AbortController()];
  const { signal } = controller;
  const { run } = await busy(shell, { signal });
  const [waiting, other] = [shell.run("late=1", { signal }), shell.run("echo [$late]")];
  controller.abort();
  const stopped = [run, waiting, shell.run("late=1", { signal })];
  await Promise.all(stopped.map((it) => assert.rejects(it, { name: "AbortError" })));
  assert.equal((await other).stdout, "[]\n");

  const runs = [shell.run("sleep 100"), shell.run("late=1")];
  shell.cancel();
  assert.deepEqual((await Promise.all(runs)).map((it) => it.limit), ["cancelled", "cancelled"]);
  assert.equal(await shell.getEnv("late"), null);
});

test("snapshots, forks and commits", async (t) => {
  const source = await mkdtemp(join(tmpdir(), "shell-"));
  t.after(() => rm(source, { recursive: true }));
  const shell = await Shell.create({ binds: [{ source, destination: "/w", mode: "overlay" }] });
  await shell.run("x=1; echo one > /w/f");
  const [snapshot, fork] = [await shell.snapshot(), await shell.fork()];
  await shell.run("x=2; mkdir /tmp/d");
  assert.deepEqual(await shell.changes(snapshot), [{ path: "/tmp/d", kind: "added", isDir: true }]);
  await shell.restore(snapshot);
  assert.equal(await shell.getEnv("x"), "1");
  assert.match(await shell.diff(), /\+one\n$/);
  assert.deepEqual(await shell.commit(), [{ path: "/w/f", kind: "added", isDir: false }]);
  assert.equal(await readFile(join(source, "f"), "utf8"), "one\n");
  await writeFile(join(source, "f"), "the host's\n");
  await assert.rejects(fork.commit(), { name: "ConflictError", code: "ECONFLICT", paths: ["/w/f"] });
});

test("a JavaScript command works in a pipeline", async () => {
  const shell = await Shell.create();
  await shell.register("stamp", async ({ name, args, cwd, env, stdin, readFile, writeFile }) => {
    await writeFile("copy", stdin);
    const stdout = [name, ...args, cwd, env.A_B, text(await readFile("copy"))].join("|");
    return { stdout, stderr: "note\n", status: 5 };
  });
  const script = "cd /tmp; echo in | A_B=1 stamp 'a b' | tr a-z A-Z; echo ${PIPESTATUS[1]}; cat copy";
  const expected = { status: 0, stdout: "STAMP|A B|/TMP|1|IN\n5\nin\n", stderr: "note\n" };
  assert.deepEqual(await (await shell.fork()).run(script), expected);
  await shell.register("say", ({ args }) => args[0], { stdin: false });
  assert.equal((await shell.run("seq 3 | while read n; do say $n; done")).stdout, "123");
  assert.ok((await shell.commands()).includes("say"));
});

test("a command that fails, hangs or calls its own shell ends cleanly", async () => {
  const shell = await Shell.create();
  for (const [handler, status, stderr] of [
    [() => 7, 7, /^$/],
    [() => JSON.parse("{"), 1, /^it: SyntaxError/],
    [() => Promise.reject(Object.create(null)), 1, /^it: /],
    [() => ({ stdot: "" }), 1, /unknown key `stdot`/],
    [() => shell.run("true"), 1, /its own run/],
  ]) {
    await shell.register("it", handler);
    const output = await shell.run("it");
    assert.equal(output.status, status);
    assert.match(output.stderr, stderr);
  }
  await shell.register("hang", () => new Promise(() => {}));
  assert.equal((await shell.run("hang", { timeout: 0.05 })).limit, "timeout");
});

test("a worker can be terminated during a run", async () => {
  const code = `require(${entry}).Shell.create({ limits: { maxOutput: 0 } }).then((shell) =>
    shell.run("yes", { onOutput: () => require("node:worker_threads").parentPort.postMessage(0) }))`;
  const worker = new Worker(code, { eval: true });
  await once(worker, "message");
  assert.equal(await worker.terminate(), 1);
  assert.equal((await (await Shell.create()).run("echo fine")).stdout, "fine\n");
});

test("the process waits for a run, but not for an idle shell or after exit()", () => {
  for (const body of [
    `console.log((await shell.run("sleep 0.05; printf ok")).stdout)`,
    `shell.run("yes", { onOutput() { console.log("ok"); process.exit(); } })`,
  ]) {
    const code = `require(${entry}).Shell.create().then(async (shell) => { globalThis.kept = shell; ${body} })`;
    const done = spawnSync(process.execPath, ["-e", code], { encoding: "utf8", timeout: 20_000 });
    assert.deepEqual([done.status, done.stdout], [0, "ok\n"]);
  }
});

test("a run waits for an async reader, and rejects if that does", async () => {
  const [shell, got] = [await Shell.create(), []];
  const later = () => new Promise((resolve) => setTimeout(resolve, 20));
  await shell.run("echo a", { onOutput: (_, data) => later().then(() => got.push(text(data))) });
  assert.deepEqual(got, ["a\n"]);
  for (const script of ["echo", "echo; sleep 100"]) {
    await assert.rejects(shell.run(script, { onOutput: () => later().then(() => assert.fail("enough")) }), /enough/);
  }
});

test("a command is replaced in the order of the calls, and not by a call that fails", async () => {
  const [shell, other] = [await Shell.create(), await Shell.create()];
  await Promise.all([shell.register("which-one", () => "old"), other.register("which-one", () => "other")]);
  const [run, fork, snapshot] = [shell.run("which-one"), shell.fork(), shell.snapshot()];
  await shell.register("which-one", () => "new");
  await assert.rejects(shell.register("which-one", () => "bad", { stdin: "no" }), TypeError);
  await assert.rejects(shell.restore(await other.snapshot()), RangeError);
  const taken = await snapshot;
  const runs = [run, (await fork).run("which-one"), shell.run("which-one")];
  const restored = shell.restore(taken);
  runs.push(shell.run("which-one"));
  await restored;
  assert.deepEqual((await Promise.all(runs)).map((output) => output.stdout), ["old", "old", "new", "old"]);
});
