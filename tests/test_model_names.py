from genai_prices.data_snapshot import get_snapshot

from tests.model_names import CURRENT, NAME, ROOT, files


def test_only_current_models_are_named():
    named = {
        (name, str(path.relative_to(ROOT))) for path in files() for name in NAME.findall(path.read_text())
    }
    assert len(named) > 10
    assert sorted(each for each in named if each[0] not in CURRENT) == []


def test_each_has_a_price():
    for name in CURRENT:
        assert get_snapshot().find_provider_model(name, None, None, None)[1].prices
