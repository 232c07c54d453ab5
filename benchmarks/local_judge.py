"""A real model judges answers that are known to be right or wrong, and is then calibrated on them.

python benchmarks/local_judge.py http://127.0.0.1:8080/v1
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

CAPITALS = {
    "France": "Paris",
    "Japan": "Tokyo",
    "Italy": "Rome",
    "Spain": "Madrid",
    "Egypt": "Cairo",
    "Peru": "Lima",
    "Kenya": "Nairobi",
    "Norway": "Oslo",
}


def write_suite(folder, name, answers):
    cases = [
        {"id": f"{country}-{city}", "input": f"What is the capital of {country}?"}
        for country, city in answers
    ]
    judge = {"models": ["openai:local"], "votes": 1, "max_tokens": 200, "timeout": 600}
    suite = {"name": name, "judge": judge, "expect": {"criteria": "Names the right capital."}, "cases": cases}
    (folder / f"{name}.json").write_text(json.dumps(suite))
    rows = (f"{country}-{city},The capital of {country} is {city}.\n" for country, city in answers)
    (folder / f"{name}.csv").write_text("case,output\n" + "".join(rows))


def main(address, folder):
    def seatrial(*args):
        print("\n$ seatrial", *args, flush=True)
        settings = {
            "OPENAI_BASE_URL": address,
            "OPENAI_API_KEY": "none",
            "SEATRIAL_STORE": str(folder / "store"),
        }
        subprocess.run([sys.executable, "-m", "seatrial", *args], cwd=folder, env=os.environ | settings)

    cities = list(CAPITALS.values())
    known = [*CAPITALS.items(), *zip(CAPITALS, cities[1:] + cities[:1], strict=True)]
    labels = (f"{country}-{city},{5 if CAPITALS[country] == city else 1}\n" for country, city in known)
    (folder / "labels.csv").write_text("case,label\n" + "".join(labels))
    for name, answers in (("wrong", [("France", "Lyon"), ("Japan", "Osaka")]), ("known", known)):
        write_suite(folder, name, answers)
        seatrial("import", "results", f"{name}.csv", "--suite", f"{name}.json", "--name", name)
        seatrial("gate", name)
    seatrial("label", "known", "labels.csv")
    seatrial("calibrate", "known")
    seatrial("gate", "wrong")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
