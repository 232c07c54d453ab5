"""`similar_to` and `duplicates`, on the real local model and on a scripted endpoint."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.errors import PlatformError
from seatrial.scoring.embedding import _pieces
from seatrial.scoring.entailment import load_entailment
from tests.entailment import write_scripted_model
from tests.gateway.provider import Raw, ScriptedProvider, error

GOLDEN = "Your refund will arrive on Friday."


def scored(desk, answers, **suite):
    cases = [{"id": name, "input": name, "expect": {"similar_to": GOLDEN}} for name in answers]
    desk.project.write("suite.yaml", {"name": "s", "cases": cases} | suite)
    desk.project.write("answers.json", [{"case": name, "output": text} for name, text in answers.items()])
    run = desk.json("import", "results", "answers.json", "--suite", "suite.yaml")["run"]
    return run, {each["case"]: each["status"] for each in desk.project.trials(run)}


@pytest.mark.needs("fastembed")
def test_the_local_model_passes_a_rewording_and_reads_to_the_end(desk):
    answers = {
        "reworded": "You will get your refund on Friday.",
        "unrelated": "We open at nine.",
        "empty": " ",
        "padded": f"{GOLDEN} " * 80 + "Llamas graze in the high Andes all summer. " * 300,
    }
    assert scored(desk, answers)[1] == dict.fromkeys(answers, "failed") | {"reworded": "passed"}


@pytest.mark.needs("fastembed")
def test_near_duplicates_are_found_unless_they_share_a_group(desk):
    inputs = [
        "How do I reset my password?",
        "Where is my parcel?",
        "How can I reset my password?",
        "Where's my parcel?",
    ]
    cases = [
        {"id": f"c{n}", "input": text, "group": "parcel" if n % 2 else None} for n, text in enumerate(inputs)
    ]
    desk.project.write("suite.yaml", {"name": "s", "expect": {"contains": ["x"]}, "cases": cases})
    assert [(each["case"], each["earlier"]) for each in desk.json("duplicates", "suite.yaml")] == [
        ("c2", "c0")
    ]
    assert "1 of 4 cases" in desk("duplicates", "suite.yaml").output


def test_an_endpoint_embeds_a_golden_answer_once_and_its_faults_pass_nothing(desk, monkeypatch):
    vectors = {
        GOLDEN: [2, 0],
        "near": [9, 1],
        "far": [1, 1],
        "zero": [0, 0],
        "short": [1],
        "words": ["a", "b"],
    }

    def embed(body):
        if body["input"] == ["refused"]:
            return error(400)
        return Raw(
            {"data": [{"index": n, "embedding": vectors[text]} for n, text in enumerate(body["input"])]}
        )

    answers = {name: name for name in ("near", "far", "zero", "short", "words", "refused")}
    with ScriptedProvider(embed) as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.environ["OPENAI_BASE_URL"])
        first, statuses = scored(desk, answers, embeddings="openai:one")
        desk("rescore", first, exit_code=None)
        assert [each.body["input"] for each in provider.requests].count([GOLDEN]) == 1
        second, _ = scored(desk, answers, embeddings="openai:two")
    assert statuses == dict.fromkeys(answers, "errored") | {
        "near": "passed",
        "far": "failed",
    }
    assert desk.json("compare", first, second)["cases"] == 0


def test_a_contradiction_fails_however_similar_the_answer_is(desk, monkeypatch, tmp_path):
    monkeypatch.setenv(
        "SEATRIAL_ENTAILMENT_MODEL", write_scripted_model(tmp_path / "model", contradicts=True)
    )
    with ScriptedProvider(lambda _: Raw({"data": [{"index": 0, "embedding": [1, 0]}]})) as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.environ["OPENAI_BASE_URL"])
        answers = {"negated": "It will not arrive.", "greeting": f"Hello! {GOLDEN}"}
        assert scored(desk, answers, embeddings="openai:one")[1] == {
            "negated": "failed",
            "greeting": "passed",
        }


def test_a_damaged_entailment_model_says_how_to_get_another(monkeypatch, tmp_path):
    monkeypatch.setenv("SEATRIAL_ENTAILMENT_MODEL", write_scripted_model(tmp_path, contradicts=False))
    (tmp_path / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(PlatformError, match=r"(?s)could not be loaded.*SEATRIAL_ENTAILMENT_MODEL"):
        load_entailment()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("anthropic:x", "local:MODEL"),
        pytest.param("local:none", "does not know", marks=pytest.mark.needs("fastembed")),
    ],
)
def test_an_unknown_model_is_refused(desk, model, message):
    cases = [{"id": "a", "input": "a", "expect": {"similar_to": GOLDEN}}]
    desk.project.write("suite.yaml", {"name": "s", "embeddings": model, "cases": cases})
    assert message in desk("duplicates", "suite.yaml", exit_code=2).output


@given(st.text("ab \né漢", min_size=1).filter(str.strip), st.integers(16, 40))
def test_a_text_is_cut_into_pieces_that_fit_and_lose_nothing(text, size):
    pieces = _pieces(text * 5, size)
    assert "".join(pieces) == " ".join((text * 5).split())
    assert all(piece.strip() and len(piece) <= size for piece in pieces)
