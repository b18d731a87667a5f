"""The file operations that a shell and a running command share."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from os import PathLike
    from typing import Any, TypeAlias

    from ._records import FileInfo

    Path: TypeAlias = str | bytes | PathLike[str]
    Buffer: TypeAlias = bytes | bytearray | memoryview


class Files:
    """Extra keywords are ignored, as the Strands SDK's `Sandbox` interface asks."""

    def read_file(self, path: Path, **kwargs: object) -> bytes:
        content: bytes = self._call("read_file", path)
        return content

    def write_file(self, path: Path, content: Buffer, **kwargs: object) -> None:
        """Creates or replaces a file, and creates its missing parents."""
        self._call("write_file", path, content)

    def remove_file(self, path: Path, **kwargs: object) -> None:
        """Removes a file, but not a directory."""
        self._call("remove_file", path)

    def list_files(self, path: Path, **kwargs: object) -> list[FileInfo]:
        """The entries of a directory, sorted by name."""
        from ._records import FileInfo

        return [FileInfo(**entry) for entry in self._call("list_files", path)]

    def _call(self, method: str, *arguments: object) -> Any:
        raise NotImplementedError
