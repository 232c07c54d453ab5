"""A team's runs, made by workers that share only PostgreSQL, S3 and Redis.

A run passes through these modules in turn:

1. `submit` lists it and opens its ticket in the `ledger`, which queues `jobs`.
2. A `worker` takes a job through `dispatch` whenever its `slots` have room.
3. A `host` process sets the run up (`joining`), makes the trials it is asked for and commits them (`saving`).
4. With no batch left, `steering` queues more trials or records the verdict.

Meanwhile `upkeep` takes up the jobs of lost workers, and `live` and `pace` keep progress and rate limits in Redis.
"""
