// Only compiled: what the declarations must accept and refuse.
import { NotFoundError, Shell, ShellError } from "strands-shell-rs";
import type * as Types from "strands-shell-rs";

const bind: Types.BindConfig = { source: ".", destination: "/w", mode: "copy" };
const credential: Types.CredConfig = { url: "https://a.invalid", envVar: "TOKEN" };
const limits: Types.ShellLimits = { maxOutput: 1 };
await using shell = await Shell.create({ binds: [bind], credentials: [credential], limits } satisfies Types.ShellConfig);

(await shell.run("true", { signal: AbortSignal.timeout(1) })) satisfies Types.Output;
(await shell.run("true", { encoding: "bytes" })).stdout satisfies Uint8Array;
(await shell.listFiles("/")) satisfies Types.FileInfo[];
await shell.register("count", async ({ args, readFile }) => ({ stdout: await readFile(args[0]), status: 1 }));
await shell.restore(await shell.snapshot());
const config: Types.ShellConfigSnapshot = await shell.config();
export const parts: [Types.BindInfo, Types.CredInfo, Types.LimitsInfo] = [config.binds[0], config.credentials[0], config.limits];
export const code = (error: unknown): Types.ShellErrorCode | false => error instanceof ShellError && error.code;
new NotFoundError("gone").code satisfies "ENOENT";

// @ts-expect-error
new Shell();
// @ts-expect-error
await Shell.create({ binds: [{ ...bind, mode: "cpoy" }] });
// @ts-expect-error
await shell.writeFile("f", "text");
// @ts-expect-error
await shell.restore({});
// @ts-expect-error
config.limits.maxFds = 1;
