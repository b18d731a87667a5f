// Builds the addon into lib/, under this platform's name. Arguments go to cargo.
import { execFileSync } from "node:child_process";
import { copyFileSync, rmSync } from "node:fs";

const here = (path) => new URL(path, import.meta.url);
const cargo = ["build", "--locked", "--message-format=json-render-diagnostics", ...process.argv.slice(2)];
const messages = execFileSync("cargo", cargo, {
  cwd: here("."),
  encoding: "utf8",
  maxBuffer: Infinity,
  stdio: ["ignore", "pipe", "inherit"],
});
const library = messages
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line))
  .find((message) => message.target?.name === "strands_shell_node");

const addon = here(`lib/${process.platform}-${process.arch}.node`);
// Overwriting it in place would crash a process that has it loaded.
rmSync(addon, { force: true });
copyFileSync(library.filenames[0], addon);
copyFileSync(here("../../LICENSE"), here("LICENSE"));
