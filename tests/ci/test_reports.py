import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace
from rich.console import Console

import seatrial
from seatrial.core.score import Result
from seatrial.core.verdict import Reason, Verdict
from seatrial.report.evaluation import run_report
from seatrial.report.html import html_report
from seatrial.report.junit import junit_report
from seatrial.report.links import Dashboard
from seatrial.report.markdown import literal, markdown_report
from seatrial.report.terminal import print_blocks

REPORTS = ("--junit", "out/junit.xml", "--markdown", "out/summary.md", "--html", "out/report.html")
HOSTILE = (
    "<script>x</script> @octocat #12 [a](http://a.example) ![b](b) \\| `c` **d** ]]> \x1b[2J\x00\uffff\n# h"
)
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def read_reports(project):
    return [(project.folder / name).read_text() for name in REPORTS[1::2]]


def problems(xml):
    tests = ElementTree.fromstring(xml).iter("testcase")
    return {test.get("name"): each.tag for test in tests for each in test if each.tag != "system-out"}


@pytest.fixture
def evaluation(suite):
    return seatrial.run(suite(2))


def test_each_command_writes_each_report_with_links(project, suite):
    suite(repeats=2)
    site = {"SEATRIAL_URL": "https://seatrial.example.com/"}
    first = project.json(
        "ab", "suite.yaml", "agent.py:good", "agent.py:half", *REPORTS, env=site, exit_code=1
    )
    written = xml, markdown, html = read_reports(project)
    assert problems(xml) == {"verdict": "failure", "c0": "failure", "c2": "failure"}
    assert (
        ElementTree.fromstring(xml).attrib.items() >= {"tests": "5", "failures": "3", "errors": "0"}.items()
    )
    trial = f"https://seatrial.example.com/runs/{first['run']}/trial?case=c0&repeat=0"
    assert trial in Page(html).addresses and trial in Page(MARKDOWN.render(markdown)).addresses
    assert trial in "".join(ElementTree.fromstring(xml).itertext())
    for command, exit_code in (("gate", 1), ("show", 0)):
        project.seatrial(command, first["run"], *REPORTS, env=site, exit_code=exit_code)
        assert read_reports(project) == written


@pytest.mark.parametrize("decision", ["block", "review"])
def test_a_verdict_shows_though_no_case_failed(evaluation, decision):
    reason = Reason(decision, "max_cost_usd", "It costs too much.")
    evaluation = replace(evaluation, verdict=Verdict(decision, (reason,), ()))
    xml, markdown, html = (each(evaluation) for each in (junit_report, markdown_report, html_report))
    assert problems(xml) == {"verdict": "failure"}
    assert all(decision.upper() in each and reason.message in each for each in (xml, markdown, html))
    assert Page(html).addresses == [] and "script" not in Page(html).tags


def test_each_format_lists_as_many_failures_as_it_has_room_for(evaluation):
    failed = [replace(evaluation.results[0], case=f"lost-{n}", status="failed") for n in range(501)]
    evaluation, console = replace(evaluation, results=failed), Console(width=140)
    with console.capture() as terminal:
        print_blocks(console, run_report(evaluation, "terminal"))
    for text, listed, rest in (
        (terminal.get(), 10, "and 491 more"),
        (markdown_report(evaluation), 50, "and 451 more"),
        (html_report(evaluation), 500, "The first 500 of 501."),
    ):
        assert len(set(re.findall(r"lost-\d+", text))) == listed and rest in text


def test_a_run_that_stops_leaves_no_earlier_report(project, suite):
    suite()
    project.seatrial("run", "suite.yaml", *REPORTS, exit_code=0)
    assert problems(read_reports(project)[0]) == {}
    project.seatrial("run", "suite.yaml", "--agent", "agent.py:absent", *REPORTS, exit_code=2)
    assert list((project.folder / "out").iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("run", "suite.yaml", "--junit", "suite.yaml"), "Name a .xml file"),
        (("run", "suite.yaml", "--html", "agent.py/report.html"), "cannot be written"),
        (("run", "suite.yaml", "--resume", ""), "empty"),
        (("gate", "v1", "--policy", ""), "empty"),
        (("gate", "v1", "--baseline", ""), "empty"),
        (("show", "v1", "--trials", "--junit", "a.xml"), "whole run"),
    ],
)
def test_bad_options_are_refused_before_anything_runs(project, suite, arguments, said):
    path = suite()
    refused = project.seatrial(*arguments, exit_code=2).stderr
    assert said in refused and "to try" not in refused and path.exists()


def test_hostile_text_stays_text(evaluation):
    text = f"{HOSTILE} [[ATTACHMENT|/etc/hostname]]"
    evaluation = replace(
        evaluation,
        run=replace(evaluation.run, suite=text, label=text),
        verdict=Verdict("block", (Reason("block", "x", text, (text,), text),), (text,)),
        results=[Result(text, 0, "failed", text)],
    )
    site = Dashboard("https://seatrial.example.com")
    xml, markdown, html = (each(evaluation, site) for each in (junit_report, markdown_report, html_report))
    said = "".join(ElementTree.fromstring(xml).itertext())
    assert "<script>x</script>" in said and "[[ATTACHMENT" not in said
    rendered = MARKDOWN.render(markdown)
    for page in Page(rendered), Page(html):
        assert "<script>x</script>" in page.text and not page.tags & {"script", "img"}
        assert all(address.startswith(site.address) for address in page.addresses)
    assert "@" not in re.sub(r"<code>.*?</code>|<a .*?>", "", rendered)
    assert not re.search("[\x00\x1b]", xml + markdown + html)


@given(
    st.lists(st.sampled_from([*"ab1 _*`~<>[]()!\\|&#@:$%.;-\"'", "www.", "://", "GH-1", "&lt;"])).map("".join)
)
def test_any_words_render_as_themselves(text):
    tokens = MARKDOWN.parseInline(literal(text))[0].children
    assert {token.type for token in tokens} <= {"text", "code_inline"}
    assert "".join(token.content for token in tokens) == " ".join(text.split())
    prose = " ".join(token.content for token in tokens if token.type == "text")
    assert not re.search(r"[@#$]|www\.|://|GH-1|:\w+:", prose)


def test_a_large_run_fits_the_limits(evaluation):
    results = [Result(f"{'界' * 50}{number}", 0, "failed", "界" * 3000) for number in range(6000)]
    evaluation = replace(evaluation, results=results)
    markdown = markdown_report(evaluation, Dashboard("https://seatrial.example.com"))
    assert len(markdown.encode()) < 65_000 and "SHIP" in markdown[:20] and "Cut to fit" in markdown
    xml = junit_report(evaluation).encode()
    assert len(xml) < 30_000_000 and len(problems(xml)) == 6000


def test_held_out_cases_are_one_test(evaluation):
    results = [Result("held-out:a1", 0, "failed"), Result("held-out:b2", 0, "passed")]
    evaluation = replace(evaluation, results=results)
    xml, markdown, html = (each(evaluation) for each in (junit_report, markdown_report, html_report))
    assert problems(xml) == {"held-out:all": "failure"} and "1 of 2 trials passed" in xml
    assert "held-out:a1" not in xml + markdown + html
