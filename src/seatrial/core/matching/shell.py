"""Split a shell's text into commands and words, and find the programs that a command starts."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile

from seatrial.core.trace import Event

SHELLS = ("sh", "bash", "dash", "zsh")
_LAUNCHERS = {
    **dict.fromkeys(("sudo", "env", "time", "timeout", "nice", "nohup", "exec", "xargs", "npx", "uvx"), ""),
    **dict.fromkeys(("uv", "poetry", "pipenv", "pdm", "hatch"), "run"),
    "bundle": "exec",
    "pnpm": "exec",
    "python": "-m",
    "kubectl": "--",
}
"""Programs that start another, each with the word that must come between them."""
_KEYWORDS = ("{", "!", "if", "then", "elif", "else", "do", "while", "until")
_TAKES_A_VALUE = ("-u", "-g", "-I", "--user")
_SETTING = re.compile(r"(?s)\w+=.*|\d[\d.]*[smh]?")
_REDIRECTION = re.compile(r"\d*[<>]+&?|&>+")
_TOKEN = re.compile(
    rf"""(?s)#[^\n]*|{_REDIRECTION.pattern}|&&|[;&|()`\n]|(?:"(?:\\.|[^"\\])*+"|'[^']*'|\\.|[^\s;&|()`<>])++"""
)
_ANY_END = re.compile(r"[;|()`\n]|&(?!>)")
_CHAIN_END = re.compile(r"[;|\n]|&[&\s]")
"""Leaves a substitution in its command, and the `&` of an unquoted address."""
_QUOTING = re.compile(r"""(?s)"((?:\\.|[^"\\])*+)"|'([^']*)'|\\(.)""")
_HERE_DOCUMENT = re.compile(r"""(?ms)(?<!<)<<-? *["']?(\w++)["']?([^\n]*+)(.*?)(?:(^[ \t]*\1$)|\Z)""")
_SUBSTITUTION = re.compile(r"(?<!\\)\$\(([^()]*)\)|(?<!\\)`([^`]*)`")
_DEEPEST = 8


def _commands(script: str, ends: re.Pattern[str] = _ANY_END) -> Iterator[list[re.Match[str]]]:
    """Yield the tokens of each command, without comments."""
    script = script.replace("\\\n", "  ")
    tokens: list[re.Match[str]] = []
    for token in _TOKEN.finditer(script):
        if ends.match(script, token.start()):
            yield from [tokens] if tokens else ()
            tokens = []
        elif token[0][0] != "#":
            tokens.append(token)
    yield from [tokens] if tokens else ()


def _unquoted(token: str) -> str:
    return _QUOTING.sub(lambda each: each[each.lastindex or 0].replace('\\"', '"'), token)


def _words(tokens: list[re.Match[str]]) -> list[str]:
    return [*map(_unquoted, without_redirections([each[0] for each in tokens]))]


def _without_here_documents(script: str, *, keep_scripts: bool = False) -> str:
    """Blank their text, so that all else keeps its place. `keep_scripts` keeps one that is given to a shell."""

    def blanked(found: re.Match[str]) -> str:
        if not found[4]:  # With no last line, it may be a shift or a quoted `<<`.
            return found[0]
        line = script[script.rfind("\n", 0, found.start()) + 1 : found.start()] + found[2]
        is_run = keep_scripts and re.search(r"\b(ba|z|da|s)?sh\b(?<!\.sh)", line)
        return script[found.start() : found.end(3 if is_run else 2)].ljust(len(found[0]))

    return _HERE_DOCUMENT.sub(blanked, script)


def words_in(command: str) -> list[str]:
    """Return a command's words without their quotes. An operator is a word too."""
    return [_unquoted(each) for each in _TOKEN.findall(command.replace("\\\n", " "))]


def without_redirections(words: Sequence[str]) -> list[str]:
    return [pair[1] for pair in pairwise(("", *words)) if not any(map(_REDIRECTION.fullmatch, pair))]


def chained_commands(script: str) -> list[str]:
    """Return the commands as written, apart from `cd`."""
    commands = _commands(_without_here_documents(script), _CHAIN_END)
    return [script[each[0].start() : each[-1].end()] for each in commands if each[0][0] != "cd"]


def stops_at_a_failure(script: str) -> bool:
    """Whether only `&&` joins its commands."""
    return all(each[0] == "&&" for each in _TOKEN.finditer(script) if _CHAIN_END.match(script, each.start()))


def commands_in(script: str) -> Iterator[list[str]]:
    """Yield the words of each command, without its redirections."""
    return map(_words, _commands(_without_here_documents(script, keep_scripts=True)))


def mentioned_commands(text: str, depth: int = 0) -> Iterator[list[str]]:
    """Yield the words of all that may be a command, also in quotes or a here-document, as in another language."""
    for tokens in _commands(text) if depth < _DEEPEST else ():
        yield [_unquoted(each[0]) for each in tokens]
        for quoted in (each[0] for token in tokens for each in _QUOTING.finditer(token[0])):
            if quoted[0] != "\\":
                yield from mentioned_commands(_unquoted(quoted), depth + 1)


def program_starts(words: Sequence[str], *, surely: bool = False) -> list[int]:
    """Return where a command names its program, and each that a launcher such as `sudo` then starts.

    `surely` stops at a launcher's option and at a keyword, which may keep the rest from running.
    """
    starts: list[int] = []
    at = 0
    while at < len(words) and len(starts) < _DEEPEST:
        word, at = words[at], at + 1
        is_option = starts and (word[:1] == "-" or word == "{}")
        if _SETTING.fullmatch(word) or (not surely and (is_option or word in _KEYWORDS)):
            at += word in _TAKES_A_VALUE
            continue
        starts.append(at - 1)
        between = _LAUNCHERS.get(word.rpartition("/")[2].rstrip("0123456789."))
        # A later `-m` may be an option of Python's script.
        following = words[at : at + 1 if surely or between == "-m" else None]
        if between is None or (between and between not in following):
            break
        at += following.index(between) + 1 if between else 0
    return starts


def programs_in_script(script: str, depth: int = 0) -> Iterator[Event]:
    """Yield what a shell would start. Quoted text, comments and here-documents count only where they are run."""
    for tokens in _commands(_without_here_documents(script, keep_scripts=True)) if depth < _DEEPEST else ():
        for inner in (
            each for token in tokens if token[0][0] != "'" for each in _SUBSTITUTION.findall(token[0])
        ):
            yield from programs_in_script("".join(inner), depth + 1)
        yield from _programs_of(_words(tokens), depth + 1)


def _programs_of(words: Sequence[str], depth: int) -> Iterator[Event]:
    """Yield one command's program, and those that it is told to start."""
    if depth > _DEEPEST or not (starts := program_starts(words)):
        return
    yield from (Event("process", words[at].rpartition("/")[2], tuple(words[at + 1 :])) for at in starts)
    words = words[starts[-1] :]
    program, pairs = words[0].rpartition("/")[2], [*enumerate(pairwise(words), 1)]
    if program in ("ssh", "eval") or (program, *words[1:2]) == ("docker", "exec"):
        skipped = {"eval": 0, "ssh": 1, "docker": 2}[program]  # The host or the container comes first.
        plain = [at for at, (last, each) in pairs if each[:1] != "-" and not re.fullmatch("-[eilopuw]", last)]
        for at in plain[skipped : skipped + 1]:
            yield from programs_in_script(" ".join(words[at:]), depth)
    for at, (last, word) in pairs:
        if re.fullmatch(r"-[a-z]*c", last) and words[max(at - 2, 0)].rpartition("/")[2] in SHELLS:
            yield from programs_in_script(word, depth)
        elif program == "find" and last in ("-exec", "-execdir"):
            yield from _programs_of([*takewhile(last.__ne__, words[at:])], depth + 1)
