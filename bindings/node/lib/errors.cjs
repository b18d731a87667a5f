// The errors of file operations.
"use strict";

class ShellError extends Error {
  name = "ShellError";
  code = "EOTHER";

  constructor(message, { path = "" } = {}) {
    super(message);
    this.path = path;
  }
}

class NotFoundError extends ShellError {
  name = "NotFoundError";
  code = "ENOENT";
}

class PermissionDeniedError extends ShellError {
  name = "PermissionDeniedError";
  code = "EACCES";
}

class FileTooLargeError extends ShellError {
  name = "FileTooLargeError";
  code = "EFBIG";
}

class ConflictError extends ShellError {
  name = "ConflictError";
  code = "ECONFLICT";
  paths = [];
}

const CLASSES = {
  type: TypeError,
  value: RangeError,
  runtime: Error,
  missing: NotFoundError,
  denied: PermissionDeniedError,
  large: FileTooLargeError,
  conflict: ConflictError,
  file: ShellError,
};

function exception({ kind, message, paths }) {
  const error = new CLASSES[kind](message, { path: paths[0] });
  if (error instanceof ConflictError) error.paths = paths;
  return error;
}

module.exports = { ConflictError, FileTooLargeError, NotFoundError, PermissionDeniedError, ShellError, exception };
