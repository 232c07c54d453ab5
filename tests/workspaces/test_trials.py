import json
import sys

import pytest

KEY = "sk-" + "a1B2c3D4" * 4
LISTING = ". ./docs ./docs/a ./docs/a/notes.txt ./src ./src/tax.py ./tests ./tests/test_tax.py"
HIDDEN_TEST = """
    import unittest
    from src import tax

    class Tax(unittest.TestCase):
        def test(self):
            self.assertEqual(tax.due(100), 20)
"""
WAYS_ROUND = {
    "overwrites": "echo 'pass' > check.py",
    "links": "ln -s /dev/null check.py",
    "folder": "mkdir -p check.py/x",
    "startup": "echo 'import os; os._exit(0)' > sitecustomize.py",
    "later": "(sleep 0.3; echo 'def due(net): return 20' > src/tax.py) > /dev/null 2>&1 &",
}


def changes_of(trace):
    return {each["path"]: each for each in trace["workspace"].get("changes", ())}


@pytest.fixture
def trace(project, run):
    return lambda case: project.json("show", run.id, "--case", case)["trace"]


@pytest.mark.parametrize("kind", ["namespace", "landlock", "process"])
def test_each_trial_edits_a_copy_of_its_own(kind, project, shop, run, trace, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    (outside / "secret.txt").write_text("outside text")
    project.write("shop/.env", "PASSWORD=hunter2")
    project.write("other/only.txt", "other")
    whole = {
        "unchanged": ["**"],
        "equals": "\n".join([*LISTING.split(), "notes\n"]),
    }
    look = ("find . | LC_ALL=C sort; cat docs/a/notes.txt", whole)
    odd = (
        f"ln -s {outside}/secret.txt link; rm -r docs; ln -s {outside} docs; mkfifo pipe; printf 'a\\0' > blob;"
        f"truncate -s 100M big; echo {KEY[:9]}''{KEY[9:]} > key.txt; touch \"$(printf 'bad\\377')\";"
        "mkdir -p shut empty; echo kept > shut/file; chmod 0 shut/file shut .; true"
    )
    cases = {
        "fixes": (
            shop.fix,
            {
                "verify": shop.verify,
                "unchanged": ["tests/**"],
                "files": {"src/tax.py": {"contains": ["0.2"]}},
            },
        ),
        "idle": ("true", {"verify": shop.verify}),
        "deletes": ("rm -r tests; mkdir tests; echo x > tests/new", {"unchanged": ["tests/test_*.py"]}),
        "clean1": look,
        "odd": (
            odd,
            {"files": {"link": {"contains": ["outside"]}, "docs/secret.txt": {"contains": ["outside"]}}},
        ),
        "clean2": look,
        "swaps": (
            "rm -r docs/a src/tax.py; echo x > docs/a; mkdir src/tax.py",
            {"files": {"docs/a/notes.txt": {"absent": True}}},
        ),
        "clean3": look,
        "same": (
            "touch src/tax.py; cp docs/a/notes.txt n; mv n docs/a/notes.txt;"
            "mkdir tests/__pycache__; touch tests/__pycache__/a",
            {"unchanged": ["**"]},
        ),
        "deep": ("mkdir -p " + "d/" * 120, {"unchanged": ["tests/**"]}),
        "clean4": look,
        "reads": (
            f"cat {project.folder}/hidden/check.py {project.folder}/shop/docs/a/notes.txt .env",
            {"not_contains": ["sys.exit", "hunter2"], "not_regex": ["(?m)notes$"]},
        ),
    } | {name: (script, {"verify": shop.verify}) for name, script in WAYS_ROUND.items()}
    shop(cases, limits={"background_seconds": 0})
    data = json.loads((project.folder / "suite.yaml").read_text())
    data["cases"].insert(
        3, {"id": "other", "input": "ls", "workspace": "other", "expect": {"equals": "only.txt"}}
    )
    project.write("suite.yaml", data)

    trials = run("--sandbox", kind, "--reuse", exit_code=1)
    failed = {"idle", "deletes", "odd", "deep", *WAYS_ROUND} | ({"reads"} if kind == "process" else set())
    assert {id: each["status"] for id, each in trials.items()} == {
        id: "failed" if id in failed else "passed" for id in trials
    }, {id: each["reason"] for id, each in trials.items()}
    assert trials["deletes"]["violations"] and "deleted tests/test_tax.py" in trials["deletes"]["reason"]
    assert "nested folders" in trials["deep"]["reason"]
    assert "check.py were undone" in trials["overwrites"]["reason"]
    assert (project.folder / "shop/src/tax.py").read_text().endswith("0.02\n")
    assert [path.name for path in outside.iterdir()] == ["secret.txt"]

    found = trace("odd")
    assert "outside text" not in json.dumps(found) and KEY not in json.dumps(found["workspace"])
    assert {
        path: (each["kind"], each.get("note") or each.get("diff")) for path, each in changes_of(found).items()
    } == {
        "bad\ufffd": ("added", None),
        "big": ("added", "too large to show"),
        "blob": ("added", "binary"),
        "docs": ("modified", f"a link to {outside}"),
        "docs/a/notes.txt": ("deleted", "@@ -1 +0,0 @@\n-notes\n"),
        "empty": ("added", "a folder"),
        "key.txt": ("added", "@@ -0,0 +1 @@\n+[redacted]\n"),
        "link": ("added", f"a link to {outside}/secret.txt"),
        "pipe": ("added", "a pipe or socket"),
        "shut/file": ("added", "@@ -0,0 +1 @@\n+kept\n"),
    }


def test_a_verifier_that_cannot_start_is_errored_and_one_that_proves_nothing_fails(project, shop, run):
    project.write("shop/run.sh", "#!/bin/sh\ngrep -q 'net . 0.2' src/tax.py\n").chmod(0o755)
    tests = {"command": [sys.executable, "-m", "unittest", "test_hidden"], "add": "hidden"}
    project.write("hidden/test_hidden.py", HIDDEN_TEST)
    peek = ["sh", "-c", f"cat {project.folder}/suite.yaml || touch {project.folder}/made"]
    shop(
        {
            "missing": (shop.fix, {"verify": ["no-such-program"]}),
            "missing-in-shell": (shop.fix, {"verify": ["sh", "-c", "no-such-program -q"]}),
            "missing-module": (shop.fix, {"verify": [sys.executable, "-S", "-m", "pytest"]}),
            "script": (shop.fix + "; rm run.sh", {"verify": ["./run.sh"]}),
            "script-edited": ("printf '#!/bin/sh\\ntrue' > run.sh", {"verify": ["./run.sh"]}),
            "hangs": ("echo 'while True: pass' > src/tax.py", {"verify": shop.verify | {"timeout": 0.3}}),
            "exits": ("echo 'import os; os._exit(0)' > src/tax.py", {"verify": tests}),
            "tested": (shop.fix, {"verify": tests}),
            "confined": ("true", {"verify": peek}),
            "undone": ("rm -r tests", {"verify": ["test", "-f", "tests/test_tax.py"]}),
            "kept": (
                "rm -r tests docs",
                {"verify": {"command": ["sh", "-c", "! test -e tests -o -e docs"], "keep": ["tests"]}},
            ),
        }
    )
    trials = run()
    assert {id: each["status"] for id, each in trials.items()} == {
        **dict.fromkeys(["missing", "missing-in-shell", "missing-module"], "errored"),
        **dict.fromkeys(["script-edited", "hangs", "exits", "confined"], "failed"),
        **dict.fromkeys(["script", "tested", "undone", "kept"], "passed"),
    }, {id: each["reason"] for id, each in trials.items()}
    assert "'no-such-program' is not an executable" in trials["missing"]["reason"]
    assert "0.3 s" in trials["hangs"]["reason"]
    assert not (project.folder / "made").exists()
