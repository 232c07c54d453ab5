import io

import pytest

from seatrial.core.errors import InputError
from seatrial.files.output import replacing, write_new


def test_a_private_file_stays_private_when_it_is_replaced(tmp_path):
    path = tmp_path / "export.csv"
    path.touch(0o600)
    with replacing(path) as file, io.TextIOWrapper(file) as text:
        text.write("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_new_file_never_takes_the_place_of_another(tmp_path):
    write_new(tmp_path / "labels.csv", b"first")
    with pytest.raises(InputError, match="left alone"):
        write_new(tmp_path / "labels.csv", b"second")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"first"]
