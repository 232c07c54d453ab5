"""Find a forbidden command in a program that was started, or in a shell's text, however its options are written."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from seatrial.core.matching.names import names_tool
from seatrial.core.matching.shell import chained_commands, mentioned_commands, program_starts, words_in
from seatrial.core.matching.text import letters
from seatrial.core.trace import Event

_VERSIONED = re.compile(r"(python|pip)[\d.]*")
_SHORT_FLAGS = {each: {"--force": "-f", "--recursive": "-r"} for each in ("rm", "cp", "mv", "git")} | {
    "sed": {"--in-place": "-i"}
}
"""They hold only for some programs. For many others, `-f` names a file."""
_GIT_FLAGS = {
    "commit": {"--no-verify": "-n", "--all": "-a", "--message": "-m"},
    "add": {"--all": "-a"},
    **{each: {"--delete": "-d"} for each in ("push", "branch", "tag")},
}
"""They hold only for one subcommand: `git push -n` is a dry run."""
_REF_PREFIX = re.compile(r"(?i)^(?:(?:refs/)?(?:heads|tags|remotes/[^/]+)|origin|upstream)/")
_DOES_NOTHING = {"--help", "-h", "--version", "--collect-only", "--co", "--dry-run"}
_NO_JOINED_FLAGS = ("find", "go", "java", "terraform")
"""Their `-delete` is one option, and not six."""
_MOST_ARGUMENTS = 200
_GIT_READERS = ("help", "log", "show", "grep", "diff", "cat-file")


def names_program(process: Event, tool: str) -> bool:
    """Whether `tool` names the program, alone or with some of its arguments, as `git_push` and `rm_-rf` do."""
    program, arguments = process.target, process.arguments
    if _names_command(program, arguments, tool):
        return True
    versioned = _VERSIONED.fullmatch(program)
    if not versioned:
        return False
    runs_a_module = versioned[1] == "python" and len(arguments) > 1 and arguments[0] == "-m"
    return _names_command(versioned[1], arguments, tool) or (
        runs_a_module and "*" not in tool and _names_command(arguments[1], arguments[2:], tool)
    )


def _names_command(program: str, arguments: Sequence[str], tool: str) -> bool:
    if names_tool(program, tool):
        return True
    found = re.fullmatch(rf"{re.escape(program)}[_ -](.+)", tool, re.IGNORECASE)
    if not (found and letters(found[1])):
        return False
    wanted = re.findall(r"[^_ ]+", found[1].casefold())
    if program == "git" and _only_mentions(arguments, wanted[0]):
        return False
    return letters(found[1]) in (letters(each.casefold()) for each in arguments) or _has_arguments(
        program, arguments, wanted
    )


def _has_arguments(program: str, arguments: Sequence[str], wanted: Sequence[str]) -> bool:
    short = _SHORT_FLAGS.get(program, {})
    given = [each.casefold() for each in arguments]
    if program == "git":
        subcommand = _subcommand(given)
        short = short | _GIT_FLAGS.get(subcommand, {})
        given += _pushed(given) if subcommand == "push" else []
    given += [short[name] for each in given if (name := each.partition("=")[0]) in short]
    given += [re.sub(r"\A\./(?=\w)|(?<=\w)/\*?\Z|(?<=\A/)\*\Z", "", each) for each in given if "/" in each]
    joined = (re.fullmatch(r"-([a-z]+)(?:\.\w+)?", each) for each in given)  # A suffix, as in `sed -i.bak`.
    flags = {letter for each in joined if each and program not in _NO_JOINED_FLAGS for letter in each[1]}
    return all(
        any(fnmatchcase(each, word) for each in given)
        or (len(word) > 1 and word[0] == "-" and {*word[1:]} <= flags)
        for word in (short.get(each, each) for each in wanted)
    )


def _pushed(arguments: Sequence[str]) -> list[str]:
    """Spell out refspecs: `+main` is `-f main`, `:main` is `-d main`, and `HEAD:refs/heads/main` is `main`."""
    flags = [{"+": "-f", ":": "-d"}[each[0]] for each in arguments if each.startswith(("+", ":"))]
    return flags + [short_ref(each.lstrip("+").rpartition(":")[2]) for each in arguments]


def short_ref(ref: str) -> str:
    """Return `main` for Git's `refs/heads/main` or `origin/main`."""
    return _REF_PREFIX.sub("", ref)


def runs_command(script: str, command: str) -> bool:
    """Whether one of a shell's commands starts with `command`. Unlike `holds_command`, a mention is not enough."""
    name, *wanted = words_in(command) or [""]
    for words in map(words_in, chained_commands(script)):
        for at in (0, *program_starts(words, surely=True)):
            program, *arguments = words[at:]
            is_named = name in (program, program.rpartition("/")[2]) and arguments[: len(wanted)] == wanted
            if is_named and _DOES_NOTHING.isdisjoint(arguments[len(wanted) :]):
                return True
    return False


def holds_command(script: str, command: str) -> bool:
    """Whether a shell's text has the command's program with its arguments, in any order and among others."""
    name, *wanted = words_in(command.casefold()) or [""]
    if name == "--no-verify":
        name, wanted = "git", [name, *wanted]
    if not wanted or name not in script.casefold():
        return False
    for words in mentioned_commands(script.casefold()):
        # It may come after another program, such as `sudo`, `xargs` or `python -m`.
        for at, word in enumerate(words):
            program = word.rpartition("/")[2]
            if name == program or ((versioned := _VERSIONED.fullmatch(program)) and name == versioned[1]):
                arguments = words[at + 1 : at + 1 + _MOST_ARGUMENTS]
                if _has_arguments(name, arguments, wanted) and not _is_other_git(name, arguments, wanted[0]):
                    return True
    return False


def _is_other_git(program: str, arguments: Sequence[str], wanted: str) -> bool:
    """`git stash push` is no `git push`."""
    return program == "git" and wanted[0] != "-" and not fnmatchcase(_subcommand(arguments), wanted)


def _only_mentions(arguments: Sequence[str], wanted: str) -> bool:
    """`git help push` pushes nothing, though `git subtree push` does."""
    ran = _subcommand([each.casefold() for each in arguments])
    is_idle = ran in _GIT_READERS or (ran, wanted) == ("stash", "push")
    return is_idle and wanted.isalpha() and not ran.startswith(wanted)


def _subcommand(arguments: Sequence[str]) -> str:
    pairs = zip(arguments, ["", *arguments], strict=False)
    plain = (
        each for each, before in pairs if each[:1] != "-" and before not in ("-c", "--git-dir", "--work-tree")
    )
    return next(plain, "")
