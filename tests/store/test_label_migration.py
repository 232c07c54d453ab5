"""Labels stored before each person had their own are kept by the migration."""

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from seatrial.core.calibration import Label, label_that_counts
from seatrial.store import codec, labels
from seatrial.store.database import MIGRATIONS, Database
from seatrial.store.location import locate
from seatrial.store.store import open_store
from tests.store.filling import NOW


def test_each_label_becomes_its_givers_own(location):
    names = ["", "ann", "zoë\0", "long" * 1000]
    old = {f"f{number}": Label(2, name, NOW) for number, name in enumerate(names)}
    db = Database(locate(None, None).database, "payments")
    with db.write() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS))
        command.upgrade(config, "0001")
        rows = [{"subject": subject, "body": codec.encode(label)} for subject, label in old.items()]
        connection.execute(sa.text("INSERT INTO labels VALUES ('payments', :subject, :body)"), rows)
    db.engine.dispose()

    with open_store(team="payments") as store:
        assert labels.all_labels(store.db) == {subject: [label] for subject, label in old.items()}
        assert labels.all_labels(store.of_team("other").db) == {}

        labels.save_labels(
            store.db, [(subject, Label(5, it.by or "bob", NOW)) for subject, it in old.items()]
        )
        now = labels.all_labels(store.db).values()
        assert [(len(given), label_that_counts(given).score) for given in now] == [
            (2, 5),
            (1, 5),
            (1, 5),
            (1, 5),
        ]
        labels.undo_label(store.db, ("f1", "ann"), "run", None)
        assert labels.all_labels(store.db)["f1"] == [old["f1"]]
