"""`seatrial calibrate` on LLMBar's recorded judges, beside the published figures.

python benchmarks/llmbar.py DATA/llmbar

LLMBar: Zeng, Yu, Gao, Meng, Goyal and Chen (ICLR 2024), MIT licence.
"""

import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

COLUMNS = ("judge", "label", "winner", "swapped_winner", "length_a", "length_b")


def winners(pair):
    return [pair["results"][0][f"swap = {swap}"]["winner"] for swap in (False, True)]


def check(folder, scratch):
    """For each run, its accuracy and order agreement as found, and as published."""
    published = {}
    with (scratch / "recorded.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(COLUMNS)
        for path in sorted(folder.rglob("result.json")):
            run = str(path.parent.relative_to(folder)).replace("evaluators/", "")
            for pair in json.loads(path.read_text()):
                rows.writerow(
                    [run, pair["label"], *winners(pair), len(pair["output_1"]), len(pair["output_2"])]
                )
            paper = json.loads(path.with_name("statistics.json").read_text())
            published[run] = [percentage(paper[name]) for name in ("correct_average", "equal")]
    command = [sys.executable, "-m", "seatrial", "calibrate", "--recorded", file.name, "--json"]
    reports = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return {each["judge"]: each["pairwise"] for each in reports}, published


def percentage(text):
    return float(text.rpartition("=")[2].strip(" %")) / 100


def matches(found, published):
    return abs(found["accuracy"] - published[0]) + abs(found["order_agreement"] - published[1]) < 1e-9


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        found, published = check(Path(sys.argv[1]), Path(scratch))
    for run, each in found.items():
        figures = (each["accuracy"], published[run][0], each["order_agreement"], published[run][1])
        print(f"{run:48}", *(f"{figure:7.1%}" for figure in figures), each["skill"])
    print(f"{sum(matches(found[run], published[run]) for run in published)} of {len(published)} runs match.")
