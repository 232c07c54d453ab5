"""Run a team's evaluations on workers that share only PostgreSQL, S3 and Redis.

A run passes through these modules in turn:

1. `submit` creates the run and adds it to the `run_queue`, which enqueues Procrastinate `tasks`.
2. A `worker` fetches a job through `dispatch` whenever its `slots` have room.
3. A `host` process sets the run up (`setup`), runs the trials it is sent and commits them (`writer`).
4. When no batch is left, the `coordinator` queues more trials or records the verdict.

A periodic task requeues the jobs of lost workers. `live` and `shared_rate_limit` keep progress and rate
limits in Redis.
"""
