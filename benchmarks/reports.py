"""The CPU time of writing reports and exports of a large run, and of converting a large file of cases.

python benchmarks/reports.py [CASES]
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path


def seatrial(folder: Path, command: str) -> None:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(
        [sys.executable, "-m", "seatrial", *command.split()],
        cwd=folder,
        env={"SEATRIAL_STORE": str(folder / "store")},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime:6.2f} s  {command}")


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        results = (f"c{number},{number % 10 > 0},Answer {number}\n" for number in range(count))
        (folder / "rows.csv").write_text("case,passed,output\n" + "".join(results))
        tests = (f"Question {number},icontains:answer,not-contains:{number}\n" for number in range(count))
        (folder / "tests.csv").write_text("question,__expected1,__expected2\n" + "".join(tests))
        seatrial(folder, "import results rows.csv --suite large --name v1")
        for option in ("", "--junit junit.xml", "--markdown summary.md", "--html report.html"):
            seatrial(folder, f"show v1 {option}")
        for suffix in ("csv", "jsonl", "parquet"):
            seatrial(folder, f"export results v1 --out v1.{suffix}")
        seatrial(folder, "import suite tests.csv --out suite.yaml")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 50_000)
