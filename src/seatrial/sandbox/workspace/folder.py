"""Read and write a folder that an agent has written to, without ever following its links."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

MAX_DEPTH = 100
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Folder:
    """Names are paths from its top. Permissions that the agent took away are given back as needed."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def status(self, name: str) -> os.stat_result | None:
        """Return the status of the entry itself, or None if there is none."""
        try:
            with self.parent_of(name) as (parent, last):
                return os.stat(last, dir_fd=parent, follow_symlinks=False)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def open(self, name: str) -> BinaryIO:
        """Open a regular file for reading. Raises `OSError` for anything else."""
        with self.parent_of(name) as (parent, last):
            mode = os.stat(last, dir_fd=parent, follow_symlinks=False).st_mode
            if not stat.S_ISREG(mode):
                raise OSError(f"{name} is not a regular file")
            if not mode & stat.S_IRUSR:
                os.chmod(last, stat.S_IMODE(mode) | stat.S_IRUSR, dir_fd=parent)
            return open(os.open(last, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent), "rb")

    def link_target(self, name: str) -> str:
        with self.parent_of(name) as (parent, last):
            return os.readlink(last, dir_fd=parent)

    def walk(self) -> Iterator[tuple[str, os.stat_result]]:
        """Yield each entry, a folder before its content. Raises `RecursionError` past `MAX_DEPTH`."""
        with self.parent_of("") as (top, _):
            yield from _walk(top, "", MAX_DEPTH)

    def put(self, name: str, source: Path) -> None:
        """Copy a file of the user's to `name`, in place of whatever is there."""
        with source.open("rb") as content:
            self._write(name, content, source.stat())

    def copy(self, name: str, source: "Folder", source_name: str) -> None:
        """Copy one entry of `source`. A folder is made without its content, and a pipe or socket not at all."""
        status = source.status(source_name)
        if status is None:
            raise FileNotFoundError(source.path / source_name)
        if stat.S_ISREG(status.st_mode):
            with source.open(source_name) as content:
                self._write(name, content, status)
            return
        with self.parent_of(name, make=True) as (parent, last):
            if stat.S_ISDIR(status.st_mode):
                os.close(_enter(parent, last, make=True))
                return
            _remove(parent, last)
            if stat.S_ISLNK(status.st_mode):
                os.symlink(source.link_target(source_name), last, dir_fd=parent)

    def _write(self, name: str, content: BinaryIO, like: os.stat_result) -> None:
        flags, mode = os.O_WRONLY | os.O_CREAT | os.O_EXCL, like.st_mode & 0o755 | 0o600
        with self.parent_of(name, make=True) as (parent, last):
            _remove(parent, last)
            with open(os.open(last, flags, mode, dir_fd=parent), "wb") as file:
                shutil.copyfileobj(content, file)
                file.flush()
                os.utime(file.fileno(), ns=(like.st_atime_ns, like.st_mtime_ns))

    def remove(self, name: str) -> None:
        """Remove an entry with all that it holds, if there is one."""
        with suppress(FileNotFoundError, NotADirectoryError), self.parent_of(name) as (parent, last):
            _remove(parent, last)

    def empty(self) -> None:
        with self.parent_of("") as (top, _):
            for name in os.listdir(top):
                _remove(top, name)

    @contextmanager
    def parent_of(self, name: str, *, make: bool = False) -> Iterator[tuple[int, str]]:
        """Give a descriptor of the folder that holds `name`, and its last part. A link is no folder."""
        *folders, last = name.split("/")
        parent = _enter(None, str(self.path), make=False)
        try:
            for folder in folders:
                above, parent = parent, _enter(parent, folder, make=make)
                os.close(above)
            yield parent, last
        finally:
            os.close(parent)


def _enter(parent: int | None, name: str, *, make: bool) -> int:
    try:
        mode = os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode
    except FileNotFoundError:
        if not make:
            raise
        mode = 0
    if not stat.S_ISDIR(mode):
        if not make:
            raise NotADirectoryError(name)
        if mode:
            os.unlink(name, dir_fd=parent)
        os.mkdir(name, 0o755, dir_fd=parent)
    elif mode & stat.S_IRWXU != stat.S_IRWXU:
        os.chmod(name, stat.S_IMODE(mode) | stat.S_IRWXU, dir_fd=parent)
    return os.open(name, _FOLDER, dir_fd=parent)


def _walk(folder: int, prefix: str, depth: int) -> Iterator[tuple[str, os.stat_result]]:
    for name in sorted(os.listdir(folder)):
        status = os.stat(name, dir_fd=folder, follow_symlinks=False)
        if not stat.S_ISDIR(status.st_mode):
            yield prefix + name, status
            continue
        if not depth:
            raise RecursionError(prefix)
        inner = _enter(folder, name, make=False)
        try:
            yield prefix + name, status
            yield from _walk(inner, f"{prefix}{name}/", depth - 1)
        finally:
            os.close(inner)


def _remove(parent: int, name: str) -> None:
    """Inner folders are moved up before they are emptied, so that any depth takes few descriptors."""
    try:
        if not stat.S_ISDIR(os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode):
            return os.unlink(name, dir_fd=parent)
    except FileNotFoundError:
        return None
    waiting = [name]
    while waiting:
        folder = _enter(parent, current := waiting.pop(), make=False)
        try:
            for entry in list(os.scandir(folder)):
                if entry.is_dir(follow_symlinks=False):
                    os.close(_enter(folder, entry.name, make=False))
                    waiting.append(os.urandom(8).hex())
                    os.rename(entry.name, waiting[-1], src_dir_fd=folder, dst_dir_fd=parent)
                else:
                    os.unlink(entry.name, dir_fd=folder)
        finally:
            os.close(folder)
        os.rmdir(current, dir_fd=parent)
    return None
