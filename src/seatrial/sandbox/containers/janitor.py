"""Removes a run's containers when the harness goes, however it goes. Run as a script.

Its arguments are a label, a folder to delete, and the engine's command.
"""

import shutil
import subprocess
import sys
import time


def sweep(engine: list[str], label: str) -> None:
    remove_containers(engine, label)
    # An image that was made of a container has its label.
    listing = [*engine, "images", "--quiet", "--filter", f"label={label}"]
    if images := subprocess.run(listing, capture_output=True, text=True).stdout.split():
        subprocess.run([*engine, "rmi", "--force", "--no-prune", *images], capture_output=True)


def remove_containers(engine: list[str], label: str) -> None:
    # A container whose network others use can be removed only after them.
    for _ in range(5):
        listing = [*engine, "ps", "--all", "--quiet", "--filter", f"label={label}"]
        containers = subprocess.run(listing, capture_output=True, text=True).stdout.split()
        if not containers:
            return
        subprocess.run([*engine, "rm", "--force", "--volumes", *containers], capture_output=True)


def main(label: str, folder: str, *engine: str) -> None:
    orderly = sys.stdin.read()
    # After a kill, containers that were still being made turn up late.
    for pause in (0,) if orderly else (0, 1, 4):
        time.sleep(pause)
        sweep(list(engine), label)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
