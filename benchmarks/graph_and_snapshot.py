"""CPU time of the graph and of snapshots. Usage: python benchmarks/graph_and_snapshot.py ACCOUNTS [GRAPH_URL]

Each generated account has 3 contacts, 100 emails, 3 meetings and 2 transcripts.
"""

import resource
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from seatrial.authoring.snapshots.capture import capture
from seatrial.authoring.snapshots.pseudonyms import pseudonymise
from seatrial.crm.ingest import ingest
from seatrial.crm.readers.exports import read_exports
from seatrial.demos.revenue.company import MOMENT, ORG, USER, write_exports
from seatrial.graph import LiveSellerData, SnapshotSellerData
from seatrial.world.data.snapshot import read_snapshot, write_snapshot
from seatrial.world.tables import Tables


def timed(label, work, repeats=1):
    cpu, wall = time.process_time(), time.perf_counter()
    for _ in range(repeats):
        result = work()
    cpu, wall = (
        (now - then) / repeats * 1000
        for now, then in ((time.process_time(), cpu), (time.perf_counter(), wall))
    )
    print(f"{label:42} {cpu:10,.1f} ms CPU {wall:10,.1f} ms wall")
    return result


def queries(side, data):
    buyer = data.find_contacts("purchasing")[0].id
    data.recent_emails_with_contact(buyer)
    timed(f"{side}: the first search of emails", lambda: data.search_emails("zebra"))
    timed(f"{side}: recent emails with a contact", lambda: data.recent_emails_with_contact(buyer), 20)
    timed(f"{side}: search emails, common word", lambda: data.search_emails("pricing"), 3)
    timed(f"{side}: search emails, no match", lambda: data.search_emails("zebra"), 3)
    timed(f"{side}: search transcripts, no match", lambda: data.search_transcripts("zebra"), 3)


def main(folder, accounts, graph):
    exports, file = folder / "exports", folder / "snapshot.json"
    write_exports(exports, accounts=accounts, emails_each=100)
    added = timed("ingest", lambda: ingest(graph, ORG, USER, read_exports([exports]))).added
    print(f"  {added:,} records, peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MB")
    timed("ingest the same again", lambda: ingest(graph, ORG, USER, read_exports([exports])))
    for number, sender in enumerate(["a new person", "a known person"]):
        email = folder / f"{number}.eml"
        email.write_text(f"From: new@anvils.example\nDate: 1 Mar 2026 10:00 +0000\n\nHello {number}")
        timed(f"ingest an email from {sender}", partial(ingest, graph, ORG, USER, read_exports([email])))
    live = LiveSellerData(graph, org=ORG, user=USER, now=MOMENT)
    queries("live", live)
    timed("capture and write", lambda: write_snapshot(file, capture(live)))
    print(f"  {file.stat().st_size / 1e6:,.1f} MB")
    snapshot = timed("read, with its digest checked", lambda: read_snapshot(file))
    timed("pseudonyms", lambda: pseudonymise(snapshot, ["contacts.name", "contacts.addresses"], b"key"))
    queries("snapshot", SnapshotSellerData(Tables.of(snapshot.tables), now=MOMENT, **snapshot.scope))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]), sys.argv[2] if sys.argv[2:] else f"{scratch}/graph.db")
