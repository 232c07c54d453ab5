import pytest

from tests.crm import messy

ACCOUNTS = "Name,Website\nExample Anvils,anvils.example\nExample Drums,drums.example\n"
ROBERT = "Robert Sample,robert@anvils.example,Example Anvils"


def contacts(graph, *rows):
    graph.ingest({"accounts.csv": ACCOUNTS, "contacts.csv": "\n".join(["Name,Email,Company,Phone", *rows])})
    return graph.live().find_contacts()


@pytest.mark.parametrize(
    "other",
    [
        '"SAMPLE, Robert",,EXAMPLE ANVILS INC.',
        "Bob Sample,,Example Anvils",
        "R. Sample,,Exampel Anvils",
        "Dr. Robert Smaple (he/him),,Example Anvils",
        "Robert Married,Robert+crm@anvils.example,",
        "Robert Sample,robert@eu.anvils.example,",
        "Robert Sample,robert@postbox.example,Example Anvils",
        ",robert@anvils.example,",
        "RobertSample,,Example Anvils (EMEA)",
        "Robert Sample-Married,,www.anvils.example",
        "RÃ³bert Sample | Buyer,,EA",
    ],
)
def test_spellings_of_one_person_are_merged(graph, other):
    [person] = contacts(graph, ROBERT, other)
    assert graph.live().get_company(person.company_id).name == "Example Anvils"


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        ("Robert Sample,robert2@anvils.example,Example Anvils", "like names, but different work addresses"),
        ("Robert Sample,,Example Drums", "one name, but no company in common"),
        ("Kilo Specimen,robert@anvils.example,", "one address, but different names"),
    ],
)
def test_doubtful_merges_are_listed_and_not_made(graph, other, reason):
    assert len(contacts(graph, ROBERT, other)) == 2
    assert [each[2] for each in graph.doubts()] == [reason]


@pytest.mark.parametrize(
    "rows",
    [
        ["Daniel Sample,,Example Anvils", "Daniela Sample,,Example Anvils"],
        ["Alfa Sample,,Self-employed", "A. Sample,,Self-employed"],
        ["Alfa Sample Jr,,Example Anvils", "Alfa Sample Sr,,Example Anvils"],
        ["Alfa B. Sample,,Example Anvils", "Alfa C. Sample,,Example Anvils"],
        ["Alfa Sample,info@anvils.example,,555 0100 200", "Alfa Specimen,info@anvils.example,,555 0100 200"],
        [ROBERT, "Rita Sample,rita@anvils.example,", "R. Sample,,Example Anvils"],
    ],
)
def test_different_people_stay_apart(graph, rows):
    assert len(contacts(graph, *rows)) == len(rows)


def test_companies_merge_by_domain_or_name_unless_the_other_speaks_against_it(graph):
    more = "Example Anvils Ltd.,https://www.anvils.example/about\nEXAMPLE ANVILS,\nOther Holdings,drums.example\n"
    graph.ingest({"accounts.csv": ACCOUNTS + more + "Example Drums,drums2.example\n"})
    assert len(graph.live().find_companies("anvils")) == 1
    assert sorted(graph.doubts()) == [
        ("Example Drums", "Example Drums", "one name, but not one domain"),
        ("Example Drums", "Other Holdings", "one domain, but unrelated names"),
    ]


def test_people_known_only_from_mail_are_that_users_own_contacts(graph):
    contacts(graph, "Robert Sample,,Example Anvils")
    mail = """
        From: Bob Sample <bob@anvils.example>
        To: seller@vendor.example, Kilo Specimen <kilo@anvils.example>
        Date: Sun, 1 Mar 2026 10:00:00 +0000

        Hello
    """
    graph.ingest({"one.eml": mail})
    kilo, robert = graph.live().find_contacts()
    assert graph.live().search_emails("hello")[0].contact_ids == sorted([kilo.id, robert.id])
    assert kilo.company_id == robert.company_id
    assert graph.live(user="colleague@vendor.example").find_contacts() == [robert]
    assert robert.addresses == []


def test_precision_and_recall_on_a_messy_export(tmp_path):
    """A floor against regressions. benchmarks/entity_resolution.py measures on held-out seeds."""
    resolved, doubts = messy.resolve(tmp_path, 7, messy.TUNED, 150)
    for labelled in resolved.values():
        right, merged, same, _ = messy.pair_counts(labelled, doubts)
        assert right / merged >= 0.99
        assert right / same >= 0.95
