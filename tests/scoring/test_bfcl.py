import json

from benchmarks.bfcl import BASELINE, CANDIDATE, check


def test_recorded_model_outputs_get_their_known_verdicts(public_data, tmp_path):
    categories = {"simple_python", "parallel_multiple"}
    played, differences, comparison = check(public_data / "bfcl", tmp_path, every=6, categories=categories)
    assert (played, differences) == (140, [])
    assert comparison["verdict"] == "block"


def test_made_up_outputs_get_their_known_verdicts(project):
    kinds = {"city": {"type": "string"}, "nights": {"type": "integer"}, "pets": {"type": "boolean"}}
    parameters = {"type": "dict", "properties": kinds, "required": ["city", "nights"]}
    question = {
        "question": [[{"role": "user", "content": "Book two nights in New York."}]],
        "function": [{"name": "hotel.editable", "description": "Books a room.", "parameters": parameters}],
    }
    truth = [{"hotel.editable": {"city": ["New York", "NYC"], "nights": [2], "pets": ["", False]}}]
    right = {"city": "New York", "nights": 2}
    outputs = {
        "loose": ([right | {"city": "nyc"}], 1),
        "optional": ([right | {"pets": False}], 1),
        "wrong-value": ([right | {"nights": 3}], 0),
        "wrong-type": ([right | {"nights": "2"}], 0),
        "wrong-optional": ([right | {"pets": True}], 0),
        "missing": ([{"city": "NYC"}], 0),
        "invented": ([right | {"floor": 1}], 0),
        "twice": ([right, right], 0),
        "none": ([], 0),
    }

    def write(name, row_of):
        project.write(f"data/{name}", "\n".join(json.dumps({"id": id} | row_of(id)) for id in outputs))

    def result(calls):
        return {"result": [{"hotel.editable": json.dumps(args)} for args in calls]}

    name = "BFCL_v4_simple_python"
    write(f"{name}.json", lambda _: question)
    write(f"possible_answer/{name}.json", lambda _: {"ground_truth": truth})
    write(f"result/{BASELINE}/{name}_result.json", lambda _: result([right]))
    write(f"result/{CANDIDATE}/{name}_result.json", lambda id: result(outputs[id][0]))
    verdicts = [f"{BASELINE},simple_python,{id},1" for id in outputs]
    verdicts += [f"{CANDIDATE},simple_python,{id},{passes}" for id, (_, passes) in outputs.items()]
    project.write("data/verdicts.csv", "\n".join(["system,category,id,value_match", *verdicts]))
    played, differences, comparison = check(project.folder / "data", project.folder)
    assert (played, differences, comparison["verdict"]) == (18, [], "block")
