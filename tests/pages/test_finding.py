"""Finding runs and trials in Chromium. All these tests share one server, and change nothing."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from seatrial.core.case import CaseInfo
from seatrial.core.run import AgentInfo, Plan, Run
from seatrial.core.trace import Trace
from seatrial.history import search
from seatrial.scoring.scores import decided, errored
from seatrial.store import baselines
from tests.pages.stored import a_trial, add_run
from tests.server.serving import serving

CASES = [CaseInfo(f"c{n}", "", tags=("few" if n < 9 else "many",)) for n in range(30)]


def a_version(failing):
    def trial(number, repeat=0):
        check, fault = ("contains[x]", "no refund") if number % 4 else ("tone", "too rude")
        score = (
            errored("judge", "it was down")
            if number == 29
            else decided(check, fault if number < failing else None)
        )
        return a_trial(f"c{number}", Trace("Hello", latency_ms=number * 100), repeat=repeat, scores=[score])

    return [*map(trial, range(30)), *(trial(1, repeat) for repeat in (1, 2) if failing)]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with serving(store=tmp_path_factory.mktemp("store")) as server:
        for day, (id, label, failing) in enumerate(
            [("good", "main", 0), ("bad", "fix/one", 20), ("same", "fix/two", 20)]
        ):
            started = datetime(2025, 6, 1, 23, 30, tzinfo=UTC) + timedelta(day)
            gated = {"baseline": "good", "plan": Plan(1), "verdict": "block"} if failing else {}
            run = Run(
                id,
                "shop",
                AgentInfo("shop", "python", entry=f"{id}.py:run"),
                started,
                30,
                "finished",
                label=label,
                **gated,
            )
            server.store.import_run(run, CASES, a_version(failing))
        baselines.promote(server.store.db, "good")
        for day in range(101):
            add_run(server.store, f"later-{day}", [a_trial(fault="wrong")], day=day, verdict="block")
        yield server.url


def picker(page, name):
    return page.get_by_role("combobox", name=name)


def first_cells(page, table):
    return page.get_by_role("region", name=table).locator("tbody tr > :first-child")


def test_every_count_leads_to_that_many_trials_or_cases(url, page):
    counts = {}
    for path in ("/?suite=shop", "/runs/bad", "/compare?candidate=bad"):
        page.goto(url + path)
        links = page.locator('main a[href*="/trials?"]').evaluate_all(
            "all => all.map(a => [a.href, a.innerText])"
        )
        for address, text in links:
            if found := re.match(r"(and )?(\d+)", text):
                counts[address] = int(found[2]) + 12 * bool(found[1])
    assert {"cause", "reason", "change", "status", "tag", "dimension", "unscored", "extra"} <= set(
        re.findall(r"(\w+)=", " ".join(counts))
    )
    for address, count in counts.items():
        found = re.search(r"<strong>(\d+) trials?</strong> of (\d+)", page.request.get(address).text())
        # A slice's count leaves out the case that errored, and a histogram's the trials that are extra too.
        spare = {"tag=many": 1, "sort=-latency": 1}.get(re.split("[?&]", address)[-1], 0)
        assert count + spare in map(int, found.groups()), address


def test_a_run_reads_from_causes_to_figures_in_the_pages_words(url, page):
    page.goto(url + "/?search=FIX/O")
    expect(page.get_by_role("row", name="fix/one")).to_contain_text(re.compile("bad.py:run.*9 of 29", re.S))
    for address in ("/runs/fix/one", "/runs/fix%2Fone"):
        page.goto(url + address)
        expect(page.locator(".stats")).to_contain_text("9 of 29")
    text = page.locator("main").inner_text()
    assert text.index("Causes") < text.index("Regressed") < text.index("Figures") < text.index("Against main")
    assert not re.search(r"`|--[a-z]|seatrial |min_|max_", text)
    assert (
        page.request.get(url + "/api/runs/fix%2Fone/trials").ok
        and page.request.get(url + "/runs/fix/one/trials").ok
    )


def test_a_dropdown_applies_at_once_and_back_shows_the_pages_own_choice(url, page):
    page.goto(url + "/runs/bad/trials")
    cause, found = picker(page, "Cause"), page.locator("#found")
    cause.select_option("2")
    expect(found).to_contain_text("5 trials of 5 cases: tone failed")
    picker(page, "Tag").select_option("few")
    expect(found).to_contain_text("3 trials")
    page.get_by_role("link", name="Latency").click()
    expect(first_cells(page, "Trials")).to_have_text(["c8", "c4", "c0"])
    page.reload()
    expect(first_cells(page, "Trials")).to_have_text(["c8", "c4", "c0"])
    for _ in range(3):
        page.go_back()
    expect(found).to_contain_text("32 trials")
    expect(cause).to_have_value("")

    cause.focus()
    for key in ("ArrowDown", "ArrowDown", "Tab"):
        page.keyboard.press(key)
    expect(found).to_contain_text("too rude")
    expect(picker(page, "Check not passed")).to_be_focused()


def test_on_a_slow_network_the_last_choice_wins(url, page):
    page.goto(url + "/runs/bad/trials")
    page.route("**/trials?cause=1", lambda route: None)  # It never answers.
    page.evaluate(
        """async () => {
            const list = document.querySelector("[name=cause]");
            const change = () => new Event("change", { bubbles: true });
            const choose = (value) => Object.assign(list, { value }).dispatchEvent(change());
            choose("1");
            setTimeout(choose, 100, "2");
        }"""
    )
    expect(page.locator("#found")).to_contain_text("too rude")


def test_a_search_of_many_runs_goes_on_by_itself(url, page, monkeypatch):
    monkeypatch.setattr(search, "SECONDS_TO_SEARCH", 0)
    page.goto(url + "/trials?check=tone&extra=false")
    expect(first_cells(page, "Trials").first).to_have_text("c0")
    page.goto(url + "/?check=none&since=2026-03-20")
    expect(page.get_by_role("status")).to_contain_text("No run matches")


def test_filters_work_with_no_script(url, browser):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(url + "/compare?baseline=good&candidate=bad")
        picker(page, "Candidate").select_option("same")
        page.get_by_role("button", name="Compare").click()
        expect(page.locator("h1")).to_have_text("fix/two against main")
        page.go_back()
        expect(picker(page, "Candidate")).to_have_value("bad")


def test_a_table_sorts_by_value_and_stays_sorted(url, page):
    page.goto(url + "/runs/bad")
    page.get_by_role("region", name="Trials").get_by_role("button", name="Latency").dblclick()
    slowest = [f"c{number}" for number in range(19, 7, -1)]  # From 1.9 s down to 800 ms.
    expect(first_cells(page, "Trials").nth(0)).to_have_text("c19")
    page.get_by_role("link", name="Trials", exact=True).last.click()
    page.go_back()
    page.reload()
    expect(page.locator("[aria-sort=descending]")).to_have_text("Latency")
    assert first_cells(page, "Trials").all_inner_texts()[:12] == slowest


def test_pages_pickers_and_dates_share_the_readers_time_zone(url, browser):
    with browser.new_context(timezone_id="Asia/Kolkata", locale="en-GB") as context:
        page = context.new_page()
        page.goto(url + "/?suite=shop")
        page.get_by_text("More filters").click()
        page.get_by_label("To", exact=True).fill("2025-06-02")
        expect(first_cells(page, "Runs")).to_have_text([re.compile("main")])
        expect(page.locator("time")).to_have_text("2 Jun 2025, 05:00")
        expect(page.get_by_label("To", exact=True)).to_have_value("2025-06-02")
        page.goto(url + "/compare?baseline=good&candidate=bad")
        expect(page.locator("[name=baseline] :checked")).to_have_text(re.compile("2 Jun 2025, 05:00$"))


def test_compare_reaches_old_runs_names_the_baseline_and_never_says_ship(url, page):
    page.goto(url + "/compare")
    expect(page.locator("[name=candidate] [value=same]")).to_have_count(0)
    page.get_by_label("Find older runs").fill("fix/")
    page.keyboard.press("Enter")
    picker(page, "Candidate").select_option("same")
    expect(page.locator(".title")).to_contain_text("the baseline is main")
    expect(page.locator("#verdict h2")).to_have_text("Worse")
    text = page.locator("main").inner_text()
    assert text.index("Regressed") < text.index("Metrics")
    page.goto(url + "/compare?baseline=later-0&candidate=later-1")
    expect(page.locator("#verdict.neutral header")).to_contain_text(re.compile("No worse.*Block", re.S))
    expect(page.locator("main")).not_to_contain_text("Ship")
