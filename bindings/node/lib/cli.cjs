#!/usr/bin/env node
"use strict";

process.exitCode = require("./native.cjs").addon.commandLine(["strands-shell", ...process.argv.slice(2)]);
