// Times one Node shell for bench/bindings.py. Arguments: the package and a JSON request. Prints JSON.
const assert = require("node:assert");

const [name, request] = [process.argv[2], JSON.parse(process.argv[3])];
const { Bash, OverlayFs, Shell } = require("node:module").createRequire(`${process.cwd()}/`)(name);
const create = () => (Shell ? Shell.create() : new Bash());

/** Gives the function that runs a script. */
async function openShell(root) {
  if (Shell) {
    const shell = await Shell.create({ binds: root ? [{ source: root, destination: "/workspace", mode: "copy" }] : [] });
    await shell.run("cd /workspace");
    return (script) => shell.run(script);
  }
  const caps = ["maxCommandCount", "maxLoopIterations", "maxAwkIterations", "maxSedIterations", "maxJqIterations"];
  const files = root && { fs: new OverlayFs({ root, mountPoint: "/workspace" }), cwd: "/workspace" };
  const shell = new Bash({ ...files, executionLimits: Object.fromEntries(caps.map((cap) => [cap, 1e8])) });
  return (script) => shell.exec(script);
}

async function median(work, batch) {
  const times = [];
  for (const end = performance.now() + request.budget * 1000; performance.now() < end; ) {
    const start = performance.now();
    for (let done = 0; done < batch; done++) await work();
    times.push((performance.now() - start) / 1000);
  }
  return times.sort((a, b) => a - b)[times.length >> 1] / batch;
}

async function scale() {
  const shells = await Promise.all(Array.from({ length: request.shells }, create));
  for (const shell of shells) assert.equal((await shell.run("echo hello > note; cat note")).stdout, "hello\n");
  const memory = process.resourceUsage().maxRSS / 1024;
  const work = async (shell) => {
    for (let done = 0; done < 10; done++) await shell.run(request.loop);
  };
  const together = (count) => median(() => Promise.all(shells.slice(0, count).map(work)), 1);
  return { memory, threads: (2 * (await together(1))) / (await together(2)) };
}

async function speed() {
  const tiny = await openShell();
  assert.equal((await tiny("echo hello")).stdout, "hello\n");
  const results = { create: await median(create, 20), "tiny command": await median(() => tiny("echo hello"), 100) };
  const words = (text) => text.trim().split(/\s+/).join(" ");
  for (const [title, [script, expected]] of Object.entries(request.workloads)) {
    const run = await openShell(request.root);
    results[title] = words((await run(script)).stdout) === words(expected) ? await median(() => run(script), 1) : null;
  }
  return results;
}

(request.shells ? scale() : speed()).then((results) => console.log(JSON.stringify(results)));
