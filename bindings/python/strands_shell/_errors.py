"""The exceptions of file operations."""

from __future__ import annotations

import builtins
import errno

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any


class ShellError(Exception):
    """A file operation failed on `path`."""

    def __init__(self, message: str, *, path: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.path = path


class FileNotFoundError(ShellError, builtins.FileNotFoundError):
    """The path does not exist."""

    errno = errno.ENOENT


class PermissionDeniedError(ShellError, PermissionError):
    """The bind is read-only, or the file's mode forbids it."""

    errno = errno.EACCES


class FileTooLargeError(ShellError, OSError):
    """`max_file_size`, `max_inodes` or `max_memory` would be exceeded."""

    errno = errno.EFBIG


class ConflictError(ShellError):
    """`commit` wrote nothing, because `paths` have changed on the host too."""

    paths: Sequence[str] = ()


_CLASSES: dict[str, type[Exception]] = {
    "type": TypeError,
    "value": ValueError,
    "runtime": RuntimeError,
    "missing": FileNotFoundError,
    "denied": PermissionDeniedError,
    "large": FileTooLargeError,
    "conflict": ConflictError,
    "file": ShellError,
}


def exception(failure: dict[str, Any]) -> Exception:
    """Called by the native module."""
    error = _CLASSES[failure["kind"]](failure["message"])
    if isinstance(error, ShellError):
        error.path = next(iter(failure["paths"]), "")
    if isinstance(error, ConflictError):
        error.paths = tuple(failure["paths"])
    return error
