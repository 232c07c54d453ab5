"""Make a bundle from a git commit's objects. Nothing is checked out, and no filter or hook runs."""

import os
import posixpath
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import msgspec

from seatrial.core.base import Json
from seatrial.core.errors import InputError
from seatrial.core.policy import Policy
from seatrial.files.documents import read_document
from seatrial.files.project import lies_in
from seatrial.runner.git.repository import commit_named, git, holds_commit
from seatrial.store.artifacts import Artifacts
from seatrial.team.bundles.contents import Contents, attached
from seatrial.team.bundles.manifest import MAX_PART, MAX_PATH, Manifest
from seatrial.team.bundles.packed import ALONE, Companions, Packed

_LINK, _EXECUTABLE = "120000", "100755"

ReadObject = Callable[[str], Iterator[bytes]]


def pack_commit(
    artifacts: Artifacts,
    repository: Path,
    commit: str,
    suite_path: str,
    *,
    baseline: str | None = None,
    floors: Policy | None = None,
) -> str:
    """Store a bundle of the commit, and return its digest. The repository may be bare.

    `suite_path` starts from its top. The agent of the commit `baseline` will run beside this one.
    """
    suite = posixpath.normpath(suite_path)
    then = packed_commit(repository, baseline, suite) if baseline else None
    attachments = attached({"policy/policy.json": msgspec.json.encode(floors)} if floors else {})
    packed = packed_commit(repository, commit, suite, companions=Companions(then, attachments))
    if packed.manifest.suite is None:
        raise InputError(f"Commit {commit[:10]} does not hold the suite {suite_path}.")
    return packed.send(artifacts)


def packed_commit(
    folder: Path,
    reference: str,
    suite: str,
    withheld: Iterable[str] = (),
    companions: Companions = ALONE,
    variables: dict[str, str] | None = None,
) -> Packed:
    commit, contents = commit_named(folder, reference), Contents(withheld)
    with ExitStack() as readers:
        missing = dict(_add_commit(contents, folder, commit, readers))
        contents.drop_credentials(_named_by_suite(contents, suite))
        held = suite if contents.holds(suite) else None
        about = Manifest(held, variables=variables, commit=commit, missing_submodules=missing)
        return contents.packed(about, companions)


def _named_by_suite(contents: Contents, suite: str) -> list[str]:
    """List the paths that the commit's suite gives its agent by name, as `exposed_files` does for a loaded one."""
    if suite not in contents.members:
        return []
    with tempfile.TemporaryDirectory() as scratch:
        (copy := Path(scratch, posixpath.basename(suite))).write_bytes(contents.read(suite))
        try:
            data = read_document(copy).data
        except InputError:  # The worker says what is wrong with it.
            return []
    keys = data if isinstance(data, dict) else {}
    agent = keys["agent"] if isinstance(keys.get("agent"), dict) else {}

    def paths(value: Json) -> list[str]:
        words = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
        folder = posixpath.dirname(suite)
        return [posixpath.normpath(posixpath.join(folder, word)) for word in words if isinstance(word, str)]

    given = (*paths(keys.get("env")), *paths(agent.get("command")), *paths(agent.get("mounts")))
    return [*paths(keys.get("expose")), *(name for name in given if name in contents.members)]


def _add_commit(
    contents: Contents, folder: Path, commit: str, readers: ExitStack, prefix: str = ""
) -> Iterator[tuple[str, str]]:
    """Add what the commit has under `folder`. Yields the path and commit of each submodule that is not at hand."""
    read = readers.enter_context(_objects_of(folder))
    listing = git(folder, "ls-tree", "-r", "-z", "--long", commit)
    if listing is None:
        raise InputError(f"git could not read commit {commit} at {folder}. Fetch it in full.")
    for entry in filter(None, listing.split("\0")):
        facts, _, name = entry.partition("\t")
        mode, kind, object_id, size = facts.split()
        place, name = folder / name, prefix + name
        # A pushed tree can hold any name, and must not lead to another repository.
        if kind == "commit" and lies_in(folder, place) and holds_commit(place, object_id):
            yield from _add_commit(contents, place, object_id, readers, f"{name}/")
        elif kind == "commit" and not (place.is_dir() and not any(place.iterdir())):
            yield name, object_id
        if kind == "blob" and not size.isdigit():
            raise InputError(f"The repository at {folder} lacks {name} of commit {commit}. Fetch it in full.")
        if mode == _LINK and int(size) <= MAX_PATH:
            target = os.fsdecode(b"".join(read(object_id)))
            contents.add_link(name, posixpath.normpath(posixpath.join(posixpath.dirname(name), target)))
        elif kind == "blob" and mode != _LINK:
            contents.add_file(name, int(size), mode == _EXECUTABLE, partial(read, object_id))


@contextmanager
def _objects_of(repository: Path) -> Iterator[ReadObject]:
    command, pipe = ["git", "cat-file", "--batch"], subprocess.PIPE
    with subprocess.Popen(command, cwd=repository, stdin=pipe, stdout=pipe) as process:

        def read(object_id: str) -> Iterator[bytes]:
            assert process.stdin and process.stdout
            process.stdin.write(f"{object_id}\n".encode())
            process.stdin.flush()
            size = int(process.stdout.readline().split()[2])
            for start in range(0, size, MAX_PART):
                yield process.stdout.read(min(MAX_PART, size - start))
            process.stdout.read(1)

        yield read
