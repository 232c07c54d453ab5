import os
import random
import time
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.errors import InputError
from seatrial.core.policy import Policy
from seatrial.files.cache import UNUSED_DAYS, make_once
from seatrial.runner.options import RunOptions
from seatrial.team.bundles import manifest, parts
from seatrial.team.bundles.commits import pack_commit
from seatrial.team.bundles.contents import attached
from seatrial.team.bundles.packing import pack
from seatrial.team.bundles.project import open_bundle
from seatrial.team.bundles.unpacking import unpack
from tests.bundles.helper import files_in, write_suite


def unpacked(path, store):
    return unpack(store, pack(path)[0].send(store.artifacts))


def every_byte(packed):
    return b"".join(map(packed.read, packed.parts))


@pytest.mark.parametrize("tracked", [False, True])
def test_secrets_and_stores_stay_behind(project, store, request, monkeypatch, tmp_path_factory, tracked):
    path = write_suite(project, env_file="settings.txt")
    project.write("settings.txt", "REGION=eu\nCRM_TOKEN=canary\n")
    for name in (".env", "a/.env.local", "a/prod.ENV", ".seatrial/store.db", "results/traces/one"):
        project.write(name, "canary")
    (outside := tmp_path_factory.mktemp("outside") / "key").write_text("canary")
    for name, target in {"to-env": ".env", "to-outside": outside, "to-agent": "agent.py"}.items():
        (project.folder / name).symlink_to(target)
    if tracked:
        request.getfixturevalue("git")("add", "--force", ".")
    monkeypatch.setenv("SEATRIAL_STORE", str(project.folder / "results"))
    packed, options = pack(path)
    assert b"canary" not in every_byte(packed)
    suite = open_bundle(store, packed.send(store.artifacts), options)[0].suite
    assert files_in(Path(suite.source.folder)) == {"suite.yaml", "agent.py", "to-agent"}
    assert suite.env == {"REGION": "eu", "CRM_TOKEN": "seatrial-placeholder"}


def test_what_git_ignores_is_sent_only_if_the_suite_names_it(project, store, git):
    project.write("pyproject.toml", "")
    project.write(".gitignore", "data/\n")
    project.write("data/orders.csv", "id,status\n1,open\n")
    for name in ("data/dump.sql", "venv/pyvenv.cfg", "venv/lib/a.py", "__pycache__/a.pyc"):
        project.write(name, "unwanted")
    project.write("run.sh", "true").chmod(0o755)
    world = {"tables": {"orders": "../data/orders.csv"}}
    project.write(
        "evals/suite.yaml",
        {"name": "s", "world": world, "cases": [{"id": "a", "input": "b", "expect": {"equals": "b"}}]},
    )
    root = unpacked(project.folder / "evals/suite.yaml", store)
    assert files_in(root) == {"pyproject.toml", ".gitignore", "data/orders.csv", "run.sh", "evals/suite.yaml"}
    assert os.access(root / "run.sh", os.X_OK) and not os.access(root / "pyproject.toml", os.X_OK)


def test_an_unchanged_large_file_is_sent_and_fetched_once(project, store, monkeypatch):
    path = write_suite(project)
    (project.folder / "large.bin").write_bytes(content := random.Random(0).randbytes(9 << 20))
    first = unpacked(path, store)
    project.write("agent.py", "def run(task):\n    return 2\n")
    packed, _ = pack(path)
    assert sum(len(packed.read(part)) for part in parts.missing(store.artifacts, packed.parts)) < 2000
    packed.send(store.artifacts)
    fetched, get = [], parts.get
    monkeypatch.setattr(parts, "get", lambda *args: fetched.append(get(*args)) or fetched[-1])
    assert (unpack(store, packed.digest) / "large.bin").read_bytes() == content
    assert 0 < sum(map(len, fetched)) < 2000
    assert (unpack(store, packed.digest) / "large.bin").samefile(first / "large.bin")


@given(
    st.dictionaries(
        st.text("abc", min_size=1), st.sampled_from([0, 1, 999, 127 << 10, 128 << 10]), min_size=1
    )
)
def test_the_parts_are_the_files_end_to_end(sizes):
    files = {name: (name.encode() * size)[:size] for name, size in sizes.items()}
    packed = attached(files)
    listed = packed.manifest
    assert b"".join(map(packed.read, listed.parts)) == b"".join(files[file.path] for file in listed.files)


def test_a_commit_is_packed_from_a_bare_repository(project, store, git, worker, tmp_path_factory):
    write_suite(project, "def run(task):\n    return 'old'\n")
    project.write(".env", "canary")
    project.write("lib/a.txt", "a")
    for name, target in {"first": "second/a.txt", "second": "lib", "out": "../..", "loop": "loop"}.items():
        (project.folder / name).symlink_to(target)
    git("add", "--force", ".")
    git("commit", "-m", "old")
    write_suite(project)
    git("commit", "-am", "new")
    project.write("agent.py", "not committed")
    git("clone", "--bare", ".", str(bare := tmp_path_factory.mktemp("bare")))
    floors = Policy(min_safety=1)
    digest = pack_commit(store.artifacts, bare, "HEAD", "./suite.yaml", baseline="HEAD~", floors=floors)
    new, old = open_bundle(store, digest, RunOptions())
    root = unpack(store, digest)
    assert files_in(root) == {"suite.yaml", "agent.py", "lib/a.txt", "first", "second"}
    assert (root / "first").read_text() == "a"
    commits = [new.host.project.head_commit(root)[0], old.host.checkout.commit]
    assert commits == git("rev-parse", "HEAD", "HEAD~").split()
    assert msgspec.json.decode(Path(new.options.policy).read_bytes(), type=Policy) == floors
    assert [worker.trials(each)["one"].trace.output for each in (new, old)] == ["hello", "old"]
    with pytest.raises(InputError, match="does not hold the suite absent"):
        pack_commit(store.artifacts, bare, "HEAD", "absent.yaml")


def test_options_travel_without_their_paths(project, worker, git):
    path = write_suite(project)
    git("add", ".")
    git("commit", "-m", "first")
    policy, baseline = project.write("floors.yaml", "min_safety: 1"), project.write("base.json", "{}")
    (opened,) = worker.open(path, policy=str(policy), baseline=str(baseline))
    assert Path(opened.options.policy).read_text() == "min_safety: 1"
    assert Path(opened.options.baseline).read_text() == "{}"
    assert files_in(Path(opened.suite.source.folder)) == {"suite.yaml", "agent.py"}
    assert worker.open(path, baseline_ref="HEAD")[1].host.checkout.commit == git("rev-parse", "HEAD")


def test_a_team_cannot_open_anothers_bundle_even_from_the_cache(project, store):
    digest = pack(write_suite(project))[0].send(store.artifacts)
    unpack(store, digest)
    with pytest.raises(InputError, match="has sent no bundle"):
        unpack(store.of_team("other"), digest)


def put(store, content):
    parts.put(store.artifacts, digest := parts.digest_of(content), content)
    return digest


@pytest.mark.parametrize(
    ("files", "links", "message"),
    [
        ([["../../../escaped", 2]], {}, "may not hold"),
        ([["OUTSIDE/escaped", 2]], {}, "may not hold"),
        ([["a/.git/config", 2]], {}, "may not hold"),
        ([["a\0", 2]], {}, "may not hold"),
        ([["a", 2]], {"link": "OUTSIDE"}, "does not hold"),
        ([["a", 2]], {"link": "../team"}, "does not hold"),
        ([["a/b", 1], ["link/escaped", 1]], {"link": "a"}, "there twice"),
        ([["a", 1], ["a", 1]], {}, "there twice"),
        ([["a" * 300, 2]], {}, "too long"),
        ([["a", 1]], {}, "hold more"),
        ([["a", 3]], {}, "hold less"),
        ([["a", 1 << 20]], {}, "hold less"),
        ([["a", 9 << 20]], {}, "hold less"),
        ([["a", -2]], {}, ">= 0"),
        ([["a", manifest.MAX_BYTES + 1]], {}, "at most 2 GB"),
        ([[f"{each}", 0] for each in range(manifest.MAX_FILES + 1)], {}, "at most 50,000 files"),
        ([[f"{each}/" * 200 + "a", 0] for each in range(300)], {}, "over 50,000 folders"),
    ],
)
def test_a_malformed_bundle_leaves_nothing(store, cache, tmp_path, files, links, message):
    listed = {"suite": None, "files": files, "links": links, "parts": [put(store, b"ab")]}
    digest = put(store, msgspec.json.encode(listed).replace(b"OUTSIDE", bytes(tmp_path)))
    with pytest.raises(InputError, match=message):
        unpack(store, digest)
    assert not files_in(tmp_path) and all("/parts/" in name for name in files_in(cache))


def test_a_part_must_be_what_its_digest_says(store):
    with pytest.raises(InputError, match="does not have the digest"):
        parts.put(store.artifacts, parts.digest_of(b"a"), b"b")
    with pytest.raises(InputError, match="at most 8 MB"):
        put(store, bytes(manifest.MAX_PART + 1))
    with pytest.raises(InputError, match="is not the digest"):
        unpack(store, "../other")


def test_the_cache_drops_what_is_long_unused(tmp_path):
    for name, days in {"old": UNUSED_DAYS + 2, "recent": UNUSED_DAYS - 1, "used": UNUSED_DAYS + 2}.items():
        (tmp_path / name).mkdir()
        os.utime(tmp_path / name, (time.time() - days * 86400,) * 2)
    make_once(tmp_path / "used", None)
    make_once(tmp_path / "new", Path.mkdir)
    assert sorted(os.listdir(tmp_path)) == ["new", "recent", "used"]
