import re
import shlex

import pytest
from click.testing import CliRunner

from seatrial.cli import main
from seatrial.cli._contents import SECTIONS
from tests.reference.cli import ROOT, leaves


def examples(context):
    lines = re.findall(r"^ *(seatrial (?:.*\\\n)*.*)", context.command.help, re.MULTILINE)
    return [shlex.split(line.replace("\\\n", "").partition(" > ")[0], comments=True) for line in lines]


@pytest.mark.parametrize("context", leaves(), ids=lambda context: context.command_path)
def test_each_command_has_examples_that_it_accepts(context, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "exports").mkdir()
    path = context.command_path.split()
    own = [words[len(path) :] for words in examples(context) if words[: len(path)] == path]
    assert own
    for arguments in own:
        context.command.make_context(context.info_name, arguments)


def test_each_command_is_listed_under_a_job_with_a_whole_summary_on_one_line():
    names = main.list_commands(ROOT)
    assert sorted(" ".join(SECTIONS.values()).split()) == names
    shown = CliRunner().invoke(main, ["--help"], terminal_width=78).output
    assert [name for name in names if not re.search(rf"^  {name}  +\w.*\w\.$", shown, re.MULTILINE)] == []


@pytest.mark.parametrize(("typed", "meant"), [("chekc", "check"), ("baseline promot", "promote")])
def test_a_misspelt_command_gets_a_suggestion(typed, meant):
    done = CliRunner().invoke(main, typed.split())
    assert done.exit_code == 2
    assert f"Did you mean {meant!r}?" in done.output
