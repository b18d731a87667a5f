// Only compiled: the declarations, as CommonJS sees them.
import strandsShell = require("strands-shell-rs");

export const output: Promise<strandsShell.Output> = strandsShell.Shell.create().then((shell) => shell.run("true"));
