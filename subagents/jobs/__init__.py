"""Background work: durable jobs, the outbox that delivers their results, and periodic rounds.

A job has an owner and a place to report to. It is `working` until its result is stored in the
outbox, `delivering` until that has been posted, and then `done`. One process holds it at a time.
If that process dies, the next recovery round of any bot resumes the job from its stored state.

| Module | Holds |
|---|---|
| `front_end` | what a chat service supplies: a way to post, edit and ask |
| `job`, `status` | a running job, with its progress message and Stop |
| `runner` | starting, resuming and ending jobs |
| `outbox` | delivering a result once |
| `records` | the stored state of jobs |
| `rounds` | periodic work |
| `presence` | which processes are alive |
| `executor`, `queues` | DBOS, which spreads a job's tasks and test runs over worker processes |

`subagents/background.py` lists the kinds of job and the rounds that a bot runs.
"""
