"""The stored format: what each key holds, and how its name is made.

Every name below follows `hastings:`. OWNER is a digest, so users' text never reaches a name.

| key                       | type   | holds                                                            |
|---------------------------|--------|------------------------------------------------------------------|
| format                    | string | FORMAT_VERSION                                                   |
| job:ID                    | hash   | all that a client sees of a job, and its round and reservation   |
| spec:ID, summary:ID       | string | the spec as submitted; the latest check                          |
| state:ID                  | hash   | for each task: its checkpoint, report, counts and strikes        |
| blocks:ID:PHASE:SHARD     | zset   | "first-draw count blob" of each block, scored by its end         |
| blob:NAME:N               | string | piece N of a block, a checkpoint or a table                      |
| batch:ID, dataset:ID      | hash   | the owner and description of one                                 |
| index:OWNER:TERM          | zset   | the jobs with a status, label, batch or dataset, oldest first    |
| datasets:OWNER            | zset   | an owner's datasets, oldest first                                |
| idempotency:OWNER:KEY     | string | "request-digest id", for as long as that job or batch is stored  |
| owners                    | zset   | owners with work waiting, scored by the worker time they had     |
| ready:OWNER               | zset   | jobs with work waiting, scored by when they are due              |
| tasks:ID                  | list   | a job's waiting tasks                                            |
| leases:ID                 | hash   | the token that may commit each of a job's running tasks          |
| workers                   | zset   | workers, scored by when they will be given up for dead           |
| held:WORKER, struck:WORKER| hash   | the task that a worker holds; the one it lost by falling silent  |
| totals, counters          | hash   | sizes of the whole store; counts that only grow                  |
| statuses, bytes, served   | hash   | jobs by status; reserved bytes and worker time by owner          |
"""

import hashlib

# 2 adds the blocks of the phase "statistics". A store of format 1 is one that has none.
FORMAT_VERSION = 2
PREFIX = "hastings:"
CHANGES_CHANNEL = PREFIX + "changes"
RQ_QUEUE = "hastings"
# The id of the RQ job that every entry of the RQ queue names.
RQ_TICKET = "hastings-slice"


def key(*parts: str | int) -> str:
    return PREFIX + ":".join(map(str, parts))


def digest(value: str | bytes) -> str:
    data = value.encode(errors="surrogatepass") if isinstance(value, str) else value
    return hashlib.blake2b(data, digest_size=16).hexdigest()


def label_term(name: str, value: str) -> str:
    return "label:" + digest(f"{len(name)}:{name}{value}")
