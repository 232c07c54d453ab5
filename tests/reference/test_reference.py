import pytest

from tests.reference import suite
from tests.reference.__main__ import FOLDER, PAGES


@pytest.mark.parametrize("name", PAGES)
def test_the_generated_page_is_current(name):
    assert (FOLDER / name).read_text() == PAGES[name](), "Run `python -m tests.reference`."


def test_every_suite_key_has_a_docstring():
    assert [line for line in suite.page().splitlines() if line.endswith("|  |")] == []
