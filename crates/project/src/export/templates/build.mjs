// Run it as `npm run build`. Skills, policies and modules go beside the compiled agent, which looks for them there.
import { execSync } from "node:child_process";
import { cpSync, rmSync } from "node:fs";

rmSync("dist", { recursive: true, force: true });
cpSync("agent", "dist/agent", { recursive: true, filter: (path) => !/^agent.agent\.ts$/.test(path) });
execSync("tsc", { stdio: "inherit" });
