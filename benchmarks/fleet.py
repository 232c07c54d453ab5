"""What workers cost and gain. Needs PostgreSQL, Redis and MinIO on PATH.

python benchmarks/fleet.py cost [TRIALS [SECONDS]]   CPU a trial, against a laptop's
python benchmarks/fleet.py verdict [TRIALS]          the wait from the last trial to the verdict
python benchmarks/fleet.py scaling [TRIALS]          four workers against one, with an agent that takes 2 s
python benchmarks/fleet.py idle                      what a worker with nothing to do costs
"""

import resource
import sys
import time

import psutil
from fleet_rig import rig, stop_worker, wait


def cpu_of(pid):
    """Seconds, with those of its children, living and dead."""
    total, top = 0, psutil.Process(pid)
    for process in (top, *top.children(recursive=True)):
        try:
            total += sum(process.cpu_times()[:4])
        except psutil.NoSuchProcess:
            continue
    return total


def cpu_of_ended_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def connections(fleet):
    """Less this script's two."""
    return fleet.query("SELECT count(*) - 2 FROM pg_stat_activity WHERE backend_type = 'client backend'")[0][
        0
    ]


def commit_times(fleet):
    """When each commit of trials reached the object store, which is just before it reaches the database."""
    from obstore.store import from_url

    listed = from_url(str(fleet.store.location.artifacts)).list().collect()
    return sorted(each["last_modified"].timestamp() for each in listed if "/traces/" in each["path"])


def cost(fleet, trials=50_000, seconds=0):
    """A process is kept across trials, so that starting processes does not drown the difference."""
    suite = fleet.write_suite(int(trials), seconds, spread=0.5)
    before = cpu_of_ended_children()
    fleet.run_on_a_laptop(suite, "--reuse")
    laptop = cpu_of_ended_children() - before
    worker = fleet.start_worker(16)
    fleet.await_workers(1)
    pids = {"worker": worker.pid, "PostgreSQL": fleet.postgres.pid}
    pids |= {"S3": fleet.s3.process.pid, "Redis": fleet.redis.process.pid}
    before = {name: cpu_of(pid) for name, pid in pids.items()}
    run = fleet.submit(suite, reuse=True)
    wait(lambda: fleet.made(run) > trials / 2, 0.5)
    tree = [psutil.Process(worker.pid), *psutil.Process(worker.pid).children()]
    print(
        f"Busy: {connections(fleet)} connections; worker and hosts {[p.memory_info().rss >> 20 for p in tree]} MB"
    )
    wait(lambda: fleet.ended(run), 0.5)
    wait(lambda: len(psutil.Process(worker.pid).children()) == 1)  # Only the spare host is left.
    used = {name: cpu_of(pid) - before[name] for name, pid in pids.items()}
    for name, spent in (*used.items(), ("in all", sum(used.values())), ("a laptop", laptop)):
        print(f"{name:>12}: {spent / trials * 1000:.3f} ms of CPU a trial")
    print(f"Coordination: {(sum(used.values()) - laptop) / trials * 1000:.3f} ms of CPU a trial")
    commits = commit_times(fleet)
    print(
        f"{len(commits)} commits; PostgreSQL took {used['PostgreSQL'] / len(commits) * 1000:.1f} ms for each"
    )


def verdict(fleet, trials=50_000):
    run = fleet.submit(fleet.write_suite(int(trials), 0), reuse=True)
    fleet.start_worker(16)
    wait(lambda: fleet.made(run) > trials - 2000, 0.2)
    wait(lambda: fleet.store.find_run(run.id).verdict, 0.02)
    print(
        f"The verdict came {time.time() - commit_times(fleet)[-1]:.2f} s after the last of {trials:,.0f} trials"
    )


def scaling(fleet, trials=640):
    """From the submission to the verdict, so every cost of starting and ending counts."""
    suite, seconds = fleet.write_suite(int(trials), 2), {}
    for count in (1, 4):
        workers = [fleet.start_worker(4) for _ in range(count)]
        fleet.await_workers(count)
        started, run = time.monotonic(), fleet.submit(suite)
        wait(lambda run=run: fleet.ended(run))
        seconds[count] = time.monotonic() - started
        assert fleet.made(run) == trials
        print(f"{count} of 4 slots: {seconds[count]:.1f} s, against an ideal {trials * 2 / 4 / count:.0f} s")
        for worker in workers:
            stop_worker(worker)
    print(f"Four workers give {seconds[1] / seconds[4]:.2f} times the throughput of one")


def idle(fleet, seconds=30):
    workers = [fleet.start_worker(16) for _ in range(2)]
    fleet.await_workers(2)
    time.sleep(5)
    before = cpu_of(fleet.postgres.pid)
    time.sleep(seconds)
    share = (cpu_of(fleet.postgres.pid) - before) / seconds / len(workers) * 1000
    print(
        f"An idle worker: {connections(fleet) / len(workers):g} connections, {share:.1f} ms of PostgreSQL a second"
    )


if __name__ == "__main__":
    measure = {each.__name__: each for each in (cost, verdict, scaling, idle)}[sys.argv[1]]
    with rig() as fleet:
        measure(fleet, *map(float, sys.argv[2:]))
