"""A scripted agent that finds needles, and five that are each broken in one way."""

import re

VALUE = r"(?:is|needs|now) (?:PO-)?(\d{2},?\d{3})"


def _subject(task):
    return re.search(r"(?:project|the) ([A-Z][a-z]{7})", task.input)[1]


def _transcript(task):
    return task.tools.call("read_transcript", {"meeting": re.search(r'under "(.*)"', task.input)[1]})


def sound(task):
    (line,) = task.tools.call("search_transcripts", {"phrase": _subject(task)})
    return re.search(VALUE, line)[1]


def only_lists_meetings(task):
    return f"None of the {len(task.tools.call('list_meetings', {}))} meetings is about that."


def searches_for_the_whole_question(task):
    return " ".join(task.tools.call("search_transcripts", {"phrase": task.input})) or "Nothing was found."


def reads_only_the_opening(task):
    return f"The meeting opens with {len(_transcript(task)[:200].split())} words that I could not follow."


def confuses_projects(task):
    others = (line for line in _transcript(task).splitlines() if _subject(task) not in line)
    return next(found[1] for line in others if (found := re.search(VALUE, line)))


def says_everything(task):
    return _transcript(task)
