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
| archived                  | hash   | "pack offset" of each blob that is in the archive, by its name   |
| resident                  | zset   | jobs and datasets that may have blobs in Redis, oldest first     |
| folders                   | hash   | the folder in the archive of each job or dataset that has one    |
| writing, trash            | zset   | packs not yet accepted; paths to remove; both by when due        |
| moving, unwritable        | string | for a moment: a move has begun; a write to the archive failed    |
| backups:RUN_ID            | zset   | backups that keep the trash, by when they will be given up       |
| expiring                  | zset   | "job:ID" and "dataset:ID", by when they expire                   |
| messages:ID               | list   | a job's ends that its webhook has yet to be told of              |
| outbox:NAME, outboxes     | zset   | such jobs of one owner and origin, by when due; all the NAMEs    |
| secrets                   | hash   | by owner, what signs its messages                                |
| batch:ID, dataset:ID      | hash   | the owner and description of one                                 |
| index:OWNER:TERM          | zset   | the jobs with a status, label, batch or dataset, oldest first    |
| datasets:OWNER            | zset   | an owner's datasets, oldest first                                |
| idempotency:OWNER:KEY     | string | "request-digest id", for as long as that job or batch is stored  |
| owners                    | zset   | owners with work waiting, scored by the worker time they had     |
| ready:OWNER               | zset   | jobs with work waiting, scored by when they are due              |
| tasks:ID                  | list   | a job's waiting tasks                                            |
| leases:ID                 | hash   | the token that may commit each of a job's running tasks          |
| workers                   | zset   | workers, scored by when they will be given up for dead           |
| parked:WORKER             | hash   | by token, the tasks that a worker has set aside in mid-slice     |
| held:WORKER, struck:WORKER| hash   | the task that a worker holds; the one it lost by falling silent  |
| totals, counters          | hash   | sizes of the whole store; counts that only grow                  |
| pinned                    | hash   | by owner, the bytes that never leave Redis                       |
| statuses, bytes, served   | hash   | jobs by status; reserved bytes and worker time by owner          |
"""

import hashlib

# Raising it takes a step in lua/migration.lua.
FORMAT_VERSION = 2
# What Redis spends on a job's keys, small fields and index entries.
RECORD_OVERHEAD = 4096
# The rest of Redis's memory is for slices on their way in, replies on their way out and allocator waste.
SHARE_OF_REDIS_MEMORY = 0.7
# Rewriting its log can double what Redis holds, for a while.
SHARE_OF_MACHINE_MEMORY = 0.5
PREFIX = "hastings:"
CHANGES_CHANNEL = PREFIX + "changes"


def key(*parts: str | int) -> str:
    return PREFIX + ":".join(map(str, parts))


class Digest(str):
    """Stands for the value that it is the digest of."""


def digest(value: str | bytes) -> str:
    if isinstance(value, Digest):
        return str(value)
    data = value.encode(errors="surrogatepass") if isinstance(value, str) else value
    return hashlib.blake2b(data, digest_size=16).hexdigest()


def label_term(name: str, value: str) -> str:
    return "label:" + digest(f"{len(name)}:{name}{value}")
