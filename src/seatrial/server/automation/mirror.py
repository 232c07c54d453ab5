"""Keep and query a bare clone of a registered repository."""

import os
import re
import subprocess
from pathlib import Path

from seatrial.authoring.editor.source_files import locked
from seatrial.core.base import digest
from seatrial.core.errors import InputError, PlatformError
from seatrial.files.cache import cache_folder
from seatrial.runner.git.repository import git
from seatrial.server.automation.forges import BRANCHES, git_login, git_url
from seatrial.server.automation.settings import Repository

_FETCH_SECONDS = 900


class Mirror:
    def __init__(self, repository: Repository, registry_folder: Path) -> None:
        self._repository, self._url = repository, git_url(repository)
        if ":" not in self._url:
            self._url = str(registry_folder / self._url)
        self.folder = cache_folder() / "mirrors" / f"{digest(self._url)}.git"

    def fetch(self, ref: str) -> None:
        """Bring the branches and `ref` up to date."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        wanted = [f"{BRANCHES}*"] if ref.startswith(BRANCHES) else [f"{BRANCHES}*", ref]
        with locked(self.folder):
            self._run("init", "--bare", "--quiet")
            self._run(
                "fetch",
                "--quiet",
                "--prune",
                "--no-tags",
                "--",
                self._url,
                *(f"+{each}:{each}" for each in wanted),
            )

    def reaches(self, refs: str, commit: str) -> bool:
        """Return whether any ref under `refs` contains the commit."""
        return bool(self._line("for-each-ref", "--count=1", "--contains", commit, refs))

    def protected_tip(self) -> str:
        name, branch = self._repository.name, self._repository.branch
        if tip := self._line("show-ref", "--verify", "--hash", BRANCHES + branch):
            return tip
        raise InputError(f"{name} has no branch {branch!r}. Set its `branch` in the registry.")

    def holds(self, tip: str, commit: str) -> bool:
        """Return whether `commit` is `tip` or an ancestor of it."""
        return git(self.folder, "merge-base", "--is-ancestor", commit, tip) is not None

    def merge_base(self, one: str, other: str) -> str | None:
        return self._line("merge-base", one, other)

    def parent(self, commit: str) -> str | None:
        return self._line("rev-parse", "--verify", f"{commit}^")

    def changed_paths(self, base: str, commit: str) -> list[str]:
        """Return the paths that differ between two commits. A moved file is listed under both names."""
        listing = git(self.folder, "diff-tree", "-r", "-z", "--name-only", "--no-renames", base, commit)
        if listing is None:
            raise PlatformError(f"git could not compare {base} with {commit}.")
        return listing.split("\0")[:-1]

    def _line(self, *args: str) -> str | None:
        return (git(self.folder, *args) or "").strip() or None

    def _run(self, *args: str) -> None:
        # In variables, since other users can read a command line and the copy's settings are stored.
        settings = {"http.followRedirects": "false", "credential.helper": ""}
        if re.match("https?://", self._url):
            settings["http.extraHeader"] = f"Authorization: Basic {git_login(self._repository)}"
        variables = {**os.environ, "GIT_DIR": str(self.folder), "GIT_TERMINAL_PROMPT": "0"}
        variables["GIT_CONFIG_COUNT"] = str(len(settings))
        for at, (name, value) in enumerate(settings.items()):
            variables |= {f"GIT_CONFIG_KEY_{at}": name, f"GIT_CONFIG_VALUE_{at}": value}
        try:
            done = subprocess.run(
                ["git", *args],
                env=variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_FETCH_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise PlatformError(f"git could not fetch {self._repository.name}: {error}") from None
        if done.returncode:
            raise PlatformError(
                f"git could not fetch {self._repository.name}: {os.fsdecode(done.stderr).strip()}"
            )
