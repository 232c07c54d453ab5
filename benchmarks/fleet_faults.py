"""One large run on three workers, each in a network namespace, while everything around them fails in turn.

python benchmarks/fleet_faults.py [TRIALS]

Needs root, iproute2, and PostgreSQL, Redis and MinIO on PATH. The script moves into a network namespace of its
own before it makes any bridge or address, so the machine's network is untouched.
"""

import ctypes
import os
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from functools import partial

import psutil
from fleet_rig import rig, wait

HUB = "10.77.0.1"
CLONE_NEWNET = 0x40000000
AWAY_SECONDS = 5


def ip(command, inside=()):
    subprocess.run([*inside, "ip", *command.split()], check=True)


def make_machine(stack, number):
    """Gives the start of a command that runs in a new namespace, wired to the bridge."""
    holder = subprocess.Popen(["unshare", "--net", "sleep", "infinity"])
    stack.callback(holder.wait)
    stack.callback(holder.kill)
    wait(lambda: os.readlink(f"/proc/{holder.pid}/ns/net") != os.readlink("/proc/self/ns/net"))
    inside = ("nsenter", f"--target={holder.pid}", "--net")
    ip(f"link add port{number} type veth peer name eth0 netns {holder.pid}")
    ip(f"link set port{number} master hub up")
    for command in (f"addr add 10.77.0.{number + 2}/24 dev eth0", "link set eth0 up", "link set lo up"):
        ip(command, inside)
    return inside


class Storm:
    def __init__(self, fleet, machines):
        self.fleet, self.machines = fleet, machines
        self.workers, self.ids, self.recoveries = {}, {}, []
        for number in range(len(machines)):
            self.start(number)

    def start(self, number):
        query = "SELECT coalesce(max(id), 0) FROM procrastinate_workers"
        newest = self.fleet.query(query)
        self.workers[number] = self.fleet.start_worker(8, self.machines[number])
        wait(lambda: self.fleet.query(query) != newest)
        self.ids[number] = self.fleet.query(query)[0][0]

    def kill(self, number, whole):
        """With `whole`, its children too, as when a machine loses power."""
        wait(lambda: self.jobs_of(number))
        worker = psutil.Process(self.workers[number].pid)
        for process in (worker, *(worker.children(recursive=True) if whole else ())):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.await_recovery(number, lambda: self.start(number))

    def cut_off(self, number):
        """Its packets vanish, and neither end is told."""
        wait(lambda: self.jobs_of(number))
        ip(f"link set port{number} nomaster")
        self.await_recovery(number)
        ip(f"link set port{number} master hub")

    def restart(self, service):
        service.stop()
        time.sleep(AWAY_SECONDS)
        service.start()

    def jobs_of(self, number):
        query = "SELECT id FROM procrastinate_jobs WHERE status = 'doing' AND task_name = 'batch' AND worker_id = %s"
        return [job for (job,) in self.fleet.query(query, self.ids[number])]

    def await_recovery(self, number, meanwhile=lambda: None):
        """Until each of its jobs has been begun by another worker."""
        started, lost = time.monotonic(), self.ids[number]
        time.sleep(0.5)
        jobs = self.jobs_of(number)
        meanwhile()
        query = "SELECT 1 FROM procrastinate_jobs WHERE id = ANY(%s) AND (status = 'todo' OR worker_id = %s)"
        wait(lambda: not self.fleet.query(query, jobs, lost), 0.25)
        if jobs:
            self.recoveries.append(time.monotonic() - started)
            print(f"  its {len(jobs)} jobs were taken up after {self.recoveries[-1]:.1f} s")


def main(trials):
    for command in (
        "link set lo up",
        "link add hub type bridge",
        f"addr add {HUB}/24 dev hub",
        "link set hub up",
    ):
        ip(command)
    with ExitStack() as stack:
        machines = [make_machine(stack, number) for number in range(3)]
        fleet = stack.enter_context(rig(HUB))
        # Slow enough that the run outlasts the faults.
        suite = fleet.write_suite(trials, seconds=min(3000 / trials, 1))
        storm, run = Storm(fleet, machines), fleet.submit(suite, reuse=True)
        faults = {
            "Kill a worker": partial(storm.kill, 0, whole=False),
            "Restart Redis": partial(storm.restart, fleet.redis),
            "Cut a worker off": partial(storm.cut_off, 1),
            "Restart PostgreSQL": partial(storm.restart, fleet.postgres),
            "Restart S3": partial(storm.restart, fleet.s3),
            "Kill a worker and all its processes": partial(storm.kill, 2, whole=True),
        }
        for place, (name, fault) in enumerate(faults.items(), 1):
            wait(lambda place=place: fleet.made(run) > trials * place / (len(faults) + 3), 0.5)
            assert not fleet.ended(run), "The run ended before the faults did."
            print(f"{name}, at {fleet.made(run):,} trials")
            fault()
        wait(lambda: fleet.ended(run), 0.5)
        check(fleet, run, suite, trials)
        print(f"Orphaned work was taken up within {max(storm.recoveries):.1f} s")
        assert max(storm.recoveries) < 30


def check(fleet, run, suite, trials):
    def outcomes(store, run_id):
        made = store.trials(run_id)  # From the traces, so that a row without its trace fails.
        return sorted(
            (each.result.case, each.result.repeat, each.result.status, each.trace.output) for each in made
        )

    laptop = fleet.run_on_a_laptop(suite, "--reuse", "--concurrency=64")
    [alone], ours = laptop.list_runs(), fleet.store.find_run(run.id)
    print(
        f"Workers: {ours.verdict}, {fleet.store.totals(run.id)}\nLaptop:  {alone.run.verdict}, {alone.totals}"
    )
    made = outcomes(fleet.store, run.id)
    assert len(made) == len({case for case, *_ in made}) == trials
    assert made == outcomes(laptop, alone.run.id)
    assert (ours.verdict, fleet.store.totals(run.id)) == (alone.run.verdict, alone.totals)
    print(f"Trials sent twice and kept once: {fleet.store.position_of(run.id).last_number - trials}")


if __name__ == "__main__":
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET):
        sys.exit(f"Cannot make a network namespace: {os.strerror(ctypes.get_errno())}. Run this as root.")
    main(int(sys.argv[1]) if sys.argv[1:] else 50_000)
