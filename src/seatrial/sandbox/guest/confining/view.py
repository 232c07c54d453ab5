"""List the files that the agent may read: the system's, its interpreter's and its project's, less secrets."""

from __future__ import annotations

import os
import sys
from os.path import basename, dirname, isdir, join, realpath

from seatrial.sandbox.guest.plan import Failed, Plan
from seatrial.sandbox.guest.protocol import INSIDE

MAX_ENTRIES = 20_000

_SYSTEM = "/usr /bin /sbin /lib /lib32 /lib64 /nix/store /sys/devices/system/cpu"
_SETTINGS = (
    "alternatives ca-certificates crypto-policies fonts java ld.so. localtime mime.types nsswitch.conf "
    "os-release protocols python services timezone"
)
_CERTIFICATES = "ssl/certs ssl/cert.pem ssl/openssl.cnf pki/ca-trust pki/tls/certs pki/tls/cert.pem"
_PARTS_OF_AN_INSTALLATION = "bin lib lib64 libexec conf ssl share/zoneinfo pyvenv.cfg"
_OWN_FOLDERS = (".git", ".seatrial")
_HOLD_NO_USER_FILES = ("site-packages", "dist-packages", "node_modules", "__pycache__")


class View:
    """A folder that holds something hidden is never shown whole, only entry by entry.

    Covering the hidden file instead would expose it as soon as an editor renamed a new one into place.
    """

    def __init__(self, plan: Plan) -> None:
        self.whole: list[str] = []
        """Files and folders that are shown with all they hold."""
        self.partial: list[str] = []
        """Folders of which only some entries are shown."""
        self.links: dict[str, str] = {}
        self._shared = set(plan.shared_folders)
        self._exposed = set(plan.exposed)
        self._roots: set[str] = set()
        self.hidden: set[str] = set()
        self._searched: set[str] = set()
        for path in plan.hidden:
            self._hide(path)
        for path, name in (
            plan.private_links.items() if plan.private_root and plan.kind == "namespace" else ()
        ):
            self._hide(path)
            self.links[realpath(path)] = f"{INSIDE}/{name}"
        self.hidden |= {folder for folder in self._shared if folder.startswith("/usr/")}
        self._add_system()
        self._add_python(plan)
        for path in (plan.project, plan.folder, *plan.shown):
            self._add_users(path)
        if plan.environment:
            self._add(plan.environment)
        if plan.boundary:
            self._add_submitted_agent(plan, plan.boundary)
        else:
            self._add_agent(plan)
        # The likeliest places for a secret to be written during the run.
        busy = [join(realpath(folder), ".env") for folder in (plan.project, plan.folder)]
        self._split = {folder for path in (*self.hidden, *busy) for folder in _parents(path)}
        self._lay_out()
        if plan.redirected:
            shown = (*self.whole, *self.partial, *self.links)
            folders = {*self.partial, *(folder for path in shown for folder in _parents(path))}
            self._redirect(plan.redirected[0], plan.redirected[1], folders, {*self.whole, *self.links})

    def _redirect(self, path: str, copy: str, folders: set[str], taken: set[str]) -> None:
        if path in taken:
            return
        if path not in folders:
            self.links[path] = copy
            return
        for entry in _entries(copy):
            self._redirect(join(path, entry.name), entry.path, folders, taken)

    def _add_system(self) -> None:
        names = tuple(_SETTINGS.split())
        settings = [name for name in os.listdir("/etc") if name.startswith(names)] + _CERTIFICATES.split()
        for path in (*_SYSTEM.split(), *(f"/etc/{name}" for name in settings)):
            self._add(path)

    def _add_python(self, plan: Plan) -> None:
        for path in (sys.executable, *plan.harness_python[:1], *filter(None, [plan.support])):
            self._add(path)
        prefixes = {sys.prefix, sys.base_prefix, sys.base_exec_prefix, *plan.harness_python[1:]}
        for prefix in prefixes:
            self._add_installation(prefix)
        libraries = tuple(join(prefix, "lib") for prefix in prefixes)
        for path in (*sys.path, *plan.editable, *sys.modules["seatrial"].__path__):
            if path.startswith(libraries):
                self._add(path)
            else:
                self._add_users(path)

    def _add_agent(self, plan: Plan) -> None:
        for path in plan.python_paths:
            self._add_users(path)
        module = (plan.python or "").rpartition(":")[0]
        if module.endswith(".py"):
            self._add_users(dirname(join(plan.folder, module)))
        if plan.command:
            self._add_program(plan.command[0], plan)
        for argument in plan.command[1:]:
            path = join(plan.folder, argument)
            places = [realpath(path), *_parents(realpath(path))]
            if os.path.isfile(path) and not any(is_secret(each) or each in self.hidden for each in places):
                self._add(path)

    def _add_submitted_agent(self, plan: Plan, boundary: str) -> None:
        """Its words and variables could name any file, so only the harness's own PATH leads out."""
        module = (plan.python or "").rpartition(":")[0]
        files = filter(os.path.isfile, (join(plan.folder, word) for word in plan.command))
        entry = [dirname(join(plan.folder, module))] if module.endswith(".py") else []
        for path in map(realpath, (*plan.python_paths, *files, *entry)):
            places = [path, *_parents(path)]
            if boundary in places and self.hidden.isdisjoint(places[: places.index(boundary)]):
                self._add_users(path)
        if plan.command and "/" not in plan.command[0]:
            own = os.pathsep.join(filter(os.path.isabs, plan.search_path.split(os.pathsep)))
            try:
                self._add_program(plan.command[0], Plan(folder="/", env={"PATH": own}))
            except Failed:
                return  # It may be one of the project's or the environment's.

    def _add_program(self, name: str, plan: Plan) -> None:
        program = find_program(name, plan)
        self._add(program)
        for path in (program, realpath(program)):
            if basename(dirname(path)) == "bin":
                self._add_installation(dirname(dirname(path)))
        interpreter = _interpreter_of(program)
        if interpreter and interpreter != name:
            self._add_program(interpreter, plan)

    def _add_installation(self, prefix: str) -> None:
        if realpath(prefix) not in self._shared:
            for part in _PARTS_OF_AN_INSTALLATION.split():
                self._add(join(prefix, part))

    def _add_users(self, path: str) -> None:
        """Add something of the user's own, where secrets may lie."""
        real = self._resolve(path)
        if real in self._shared:
            self.partial.append(real)
            for entry in _entries(real):
                is_code = entry.name.endswith(".py") or os.path.isfile(join(entry.path, "__init__.py"))
                if is_secret(entry.path):
                    self._hide(entry.path)
                elif is_code and not entry.is_symlink() and entry.path not in self._shared:
                    self._add_users(entry.path)
        else:
            self._add(real)
            self._search(real)

    def _add(self, path: str) -> None:
        if os.path.exists(path):
            self._roots.add(self._resolve(path))

    def _resolve(self, path: str) -> str:
        """The real path, noting each link on the way so that `path` still leads there."""
        if not os.path.exists(path):
            return realpath(path)
        current = "/"
        for part in path.split("/"):
            current = os.path.normpath(join(current, part))
            if os.path.islink(current):
                self.links[current] = target = os.readlink(current)
                current = self._resolve(join(dirname(current), target))
        return current

    def _search(self, root: str) -> None:
        folders = [root]
        while folders:
            folder = folders.pop()
            if folder in self._searched or basename(folder) in _HOLD_NO_USER_FILES:
                continue
            self._searched.add(folder)
            for entry in _entries(folder):
                if "." in entry.name and is_secret(entry.path) and entry.path not in self._exposed:
                    self._hide(entry.path)
                elif entry.is_dir(follow_symlinks=False):
                    if entry.path not in self.hidden:
                        folders.append(entry.path)
                elif not entry.is_file(follow_symlinks=False) and not entry.is_symlink():
                    # A socket or a pipe can be written to even on a read-only mount.
                    self._hide(entry.path)

    def _hide(self, path: str) -> None:
        real = realpath(path)
        self.hidden |= {real, join(realpath(dirname(path)), basename(path))}
        if real.endswith(".py"):
            compiled = _entries(join(dirname(real), "__pycache__"))
            self.hidden |= {each.path for each in compiled if each.name.startswith(basename(real)[:-2])}

    def _lay_out(self) -> None:
        for root in sorted(self._roots - self.hidden):
            holder = next(
                (each for each in _parents(root) if each in self._roots or each in self.hidden), None
            )
            if holder is None or holder in self.hidden:
                self._show(root)
        if len(self.whole) > MAX_ENTRIES:
            crowded = max(self.partial, key=lambda folder: len(_entries(folder)))
            raise Failed(
                f"More than {MAX_ENTRIES:,} files lie beside files that the agent must not read, most of "
                f"them in {crowded}. Move them into a folder of their own."
            )

    def _show(self, path: str) -> None:
        if path not in self._split or not isdir(path):
            self.whole.append(path)
            return
        self.partial.append(path)
        for entry in _entries(path):
            if entry.path in self.hidden:
                continue
            if entry.is_symlink():
                self.links[entry.path] = os.readlink(entry.path)
            else:
                self._show(entry.path)


def find_program(name: str, plan: Plan) -> str:
    folders = [""] if "/" in name else plan.env["PATH"].split(os.pathsep)
    for folder in folders:
        path = join(plan.folder, folder, name)
        if os.path.isfile(path) and os.access(path, os.X_OK):
            return path
    where = f"in {plan.folder}" if "/" in name else "on the PATH"
    raise Failed(f"The agent's command {name!r} is not an executable file {where}.")


def _interpreter_of(program: str) -> str | None:
    with open(program, "rb") as file:
        line = os.fsdecode(file.readline(256))
    words = line[2:].split() if line.startswith("#!") else []
    return next(
        (word for word in words if basename(word) != "env" and word[0] != "-" and "=" not in word), None
    )


def is_secret(path: str) -> bool:
    name = path.rpartition("/")[2].lower()
    if name in _OWN_FOLDERS or not has_secret_name(name):
        return name in _OWN_FOLDERS
    return not os.path.exists(join(path, "pyvenv.cfg"))  # Some people name a virtual environment so.


def has_secret_name(name: str) -> bool:
    name = name.lower()
    return name.startswith(".env") or name.endswith(".env") or name in _OWN_FOLDERS


def _parents(path: str) -> list[str]:
    return [] if path == "/" else [dirname(path), *_parents(dirname(path))]


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []
