from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import pytest

from seatrial.core.errors import InputError
from seatrial.crm.ingest import ingest
from seatrial.crm.readers.exports import read_exports
from seatrial.crm.reading import trace_node
from seatrial.demos.revenue.company import MOMENT, USER, write_exports

DEALS = "Id,Name,Company,Stage,Amount\n1,Renewal,Example Anvils,Proposal,100\n"


@pytest.fixture
def filled(either_graph, tmp_path):
    write_exports(tmp_path / "exports", accounts=2)
    ingest(either_graph.location, "vendor", USER, read_exports([tmp_path / "exports"]))
    return either_graph


def test_queries_give_what_the_exports_hold(filled):
    data = filled.live()
    [anvils] = data.find_companies("anvils.example")
    [buyer] = data.find_contacts("purchasing", company_id=anvils.id)
    assert (anvils.name, buyer.name, buyer.profile.headline) == (
        "Example Anvils",
        "Alfa Sample",
        "Buys for Example Anvils",
    )
    assert (data.get_company(anvils.id), data.get_contact(buyer.id)) == (anvils, buyer)

    [deal] = data.open_opportunities(anvils.id)
    assert (deal.amount, deal.close_date, deal.contact_ids) == (24_500, date(2026, 3, 12), [buyer.id])
    assert [each.open for each in data.find_opportunities("anvils")] == [True, False]

    emails = data.recent_emails_with_contact(buyer.id)
    assert [(MOMENT - each.at).days for each in emails] == [10, 20, 50, 60]
    assert (
        data.recent_emails_with_contact(buyer.id, days=30)
        == emails[:2]
        == data.get_thread(emails[0].thread_id)
    )
    assert data.search_emails("RENEW", anvils.id, limit=1) == emails[:1]
    assert data.search_emails("newal") == []

    assert [each.title for each in data.upcoming_meetings(anvils.id)] == ["Example Anvils signing"]
    assert data.upcoming_meetings(anvils.id, days=4) == []
    meetings, calls = data.recent_meetings_with_contact(buyer.id), data.recent_transcripts(anvils.id)
    assert [each.meeting_id for each in calls] == [each.id for each in meetings] != []
    [match] = data.search_transcripts("security review", anvils.id, limit=1)
    assert all("security review" in line for line in match.excerpts)
    assert match.excerpts[0] in data.get_transcript(match.id).text
    assert [each.title for each in data.recent_news(anvils.id)] == ["Example Anvils opens a second plant"]


def test_what_happens_after_the_moment_is_unseen(filled):
    earlier = filled.live(now=MOMENT - timedelta(days=55))
    assert len(earlier.search_emails("")) == len(earlier.aggregate()["emails"]) == 2
    assert earlier.get_transcript(filled.live().recent_transcripts()[0].id) is None


def test_ingesting_again_or_file_by_file_gives_the_same_graph(filled, tmp_path):
    before = filled.live().aggregate()
    again = ingest(filled.location, "vendor", USER, read_exports([tmp_path / "exports"]))
    assert (again.added, again.updated, filled.live().aggregate()) == (0, 0, before)

    for path in sorted((tmp_path / "exports").iterdir(), reverse=True):
        ingest(filled.location, "stepwise", USER, read_exports([path]))
    stepwise = filled.live(org="stepwise")
    assert {kind: len(rows) for kind, rows in stepwise.aggregate().items()} == {
        k: len(v) for k, v in before.items()
    }
    [buyer] = stepwise.find_contacts("alfa sample")
    assert len(stepwise.recent_emails_with_contact(buyer.id)) == 4


def test_a_newer_export_updates_rows_and_keeps_their_ids(either_graph):
    either_graph.ingest({"deals.csv": DEALS})
    [before] = either_graph.live().open_opportunities()
    result = either_graph.ingest({"deals-april.csv": DEALS.replace("Proposal", "Closed Lost")})
    [after] = either_graph.live().find_opportunities()
    assert (result.added, result.updated, after.id, after.open) == (0, 1, before.id, False)
    assert either_graph.live().open_opportunities() == []


def test_a_contact_keeps_its_id_and_its_sources_as_records_join(either_graph):
    either_graph.ingest({"contacts.csv": "Name,Email,Title\nA. Sample,alfa@anvils.example,Buyer\n"})
    [first] = either_graph.live().find_contacts()
    either_graph.ingest({"leads.csv": "Name,Email,Title\n\nAlfa Sample,ALFA@anvils.example,Director\n"})
    [joined] = either_graph.live().find_contacts()
    assert (joined.id, joined.name, joined.title) == (first.id, "Alfa Sample", "Director")
    sources = trace_node(either_graph.location, "vendor", None, joined.id).sources
    assert [str(each).rpartition("/")[2] for each in sources] == ["contacts.csv:2", "leads.csv:3"]


def test_a_bad_file_leaves_the_graph_as_it_was(either_graph):
    either_graph.ingest({"deals.csv": DEALS})
    before = either_graph.live().aggregate()
    with pytest.raises(InputError, match=r"deals.csv:2: Expected a number, but found 'lots'"):
        either_graph.ingest(
            {"contacts.csv": "Name\nAlfa Sample\n", "deals.csv": DEALS.replace("100", "lots")}
        )
    assert either_graph.live().aggregate() == before


def test_ingests_at_the_same_time_lose_nothing(either_graph):
    def add(number):
        either_graph.ingest(
            {f"contacts{number}.csv": f"Email\nperson{number}@anvils.example\n"}, kind="contacts"
        )

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(4)))
    assert len(either_graph.live().find_contacts()) == 4


def test_a_nul_in_the_data_is_stored(either_graph):
    either_graph.ingest({"companies.jsonl": '{"name": "Example\\u0000 Anvils"}'})
    assert [each.name for each in either_graph.live().find_companies("anvils")] == ["Example\0 Anvils"]


def test_one_id_for_two_rows_is_refused_unless_they_come_from_two_systems(graph):
    other = DEALS.replace("Renewal", "Pilot")
    with pytest.raises(InputError, match=r"deals.csv:2, but other values.*--source"):
        graph.ingest({"deals.csv": DEALS, "other deals.csv": other})
    graph.ingest({"deals.csv": DEALS})
    graph.ingest({"other deals.csv": other}, source="other")
    assert len(graph.live().open_opportunities()) == 2


def test_a_colleague_sees_neither_private_mail_nor_its_sources(filled):
    [email] = filled.live().search_emails("", limit=1)
    assert trace_node(filled.location, "vendor", USER, email.id).sources
    with pytest.raises(InputError, match="no node"):
        trace_node(filled.location, "vendor", "colleague@vendor.example", email.id)


def test_records_need_an_organisation_and_mail_a_user(graph, tmp_path):
    with pytest.raises(InputError, match="--org NAME"):
        graph.ingest({"deals.csv": DEALS}, org="")
    write_exports(tmp_path / "exports", accounts=1)
    with pytest.raises(InputError, match="Pass --user"):
        ingest(graph.location, "vendor", None, read_exports([tmp_path / "exports"]))


def test_reading_a_missing_graph_makes_no_empty_one(graph, tmp_path):
    with pytest.raises(InputError, match="There is no graph"):
        graph.live()
    assert list(tmp_path.iterdir()) == []


def test_a_totals_row_does_not_become_a_deal(graph):
    with pytest.raises(InputError, match=r"deals.csv:3: .* looks like a sum"):
        graph.ingest({"deals.csv": DEALS + ",Grand Totals (1 record),,,100\n"})


def test_a_misspelt_user_is_refused_rather_than_captured_without_mail(filled):
    with pytest.raises(InputError, match=f"Did you mean '{USER}'"):
        filled.live(user="seler@vendor.example").aggregate()
    shared = filled.live(user="").aggregate()
    assert shared["companies"] and not shared["emails"]


def test_only_an_address_is_one_user_in_any_case(graph):
    for number, user in enumerate(["Seller@Vendor.example", USER, "005Ab", "005aB"], 1):
        graph.ingest({f"2026-01-0{number}-call.txt": f"Buyer: Point {number}."}, user=user)
    assert len(graph.live(user=USER.upper()).aggregate()["transcripts"]) == 2
    assert len(graph.live(user="005Ab").aggregate()["transcripts"]) == 1
