// Through `require`, so that both module systems share one set of classes, and Node need not scan for exports.
import { createRequire } from "node:module";

export const { ConflictError, FileTooLargeError, NotFoundError, PermissionDeniedError, Shell, ShellError } =
  createRequire(import.meta.url)("./index.cjs");
