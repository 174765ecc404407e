-- The changes of a job's status and round.

local function index_key(owner, term)
  return key('index', owner, term)
end

local function forget_status(job)
  call('ZREM', index_key(job.owner, 'status:' .. job.status), job.id)
  call('HINCRBY', key('statuses'), job.status, -1)
end

local function set_status(job, status)
  if job.status then
    forget_status(job)
  end
  call('ZADD', index_key(job.owner, 'status:' .. status), job.number, job.id)
  call('HINCRBY', key('statuses'), status, 1)
  update(job, { status = status })
end

local function begin_round(job, kind, draws, delay)
  update(job, { round_kind = kind, round_draws = draws, unfinished = kind == 'sample' and job.shards or 0 })
  if kind == 'check' then
    update(job, { phase = 'checking' })
    enqueue(job, { LEAD }, delay)
    return
  end
  if draws > 0 and job.available > 0 then
    update(job, { phase = 'sampling' })
  end
  local shards = {}
  for i = 1, job.shards do
    shards[i] = i - 1
  end
  enqueue(job, shards, delay)
end

-- `kind` is 'job' or 'dataset'.
local function start_expiry(kind, id)
  local seconds = call('HGET', key(kind, id), 'expire_after')
  if seconds then
    call('HSET', key(kind, id), 'expires_at', now() + seconds)
    call('ZADD', key('expiring'), now() + seconds, kind .. ':' .. id)
  end
end

local function stop_expiry(kind, id)
  call('HDEL', key(kind, id), 'expires_at')
  call('ZREM', key('expiring'), kind .. ':' .. id)
end

-- `failure` is the JSON of a code and a message.
local function finish(job, status, failure)
  if not has_ended(job.status) then
    set_status(job, status)
    update(job, { ended_at = now(), failure = failure or false })
    count('jobs_' .. status)
    start_expiry('job', job.id)
    record_end(job)
  end
  update(job, { halted = false, phase = false, progress = job.status == 'succeeded' and 1 or job.progress })
  set_reserved(job, job.used)
  set_pinned(job.owner, job.key, job_footprint(job))
  offer_to_archive(job.id)
end

local function stop_work(job)
  withdraw(job)
  replace_checkpoint(job, LEAD, nil)
end

local function needs_check(job)
  return job.available > job.checked
end

-- Fail a job once its draws so far have been checked. Until then `halted` holds the failure.
local function halt(job, failure)
  stop_work(job)
  if needs_check(job) then
    update(job, { halted = failure })
    begin_round(job, 'check', job.available)
  else
    finish(job, 'failed', failure)
  end
end

-- When the check itself fails there is no other to wait for, and an earlier failure is the one to report.
local function fail_task(job, task, failure)
  if task == LEAD then
    stop_work(job)
    finish(job, 'failed', job.halted or failure)
  else
    halt(job, failure)
  end
end

-- A cancelled job ends at once, whether or not a worker is up, and is checked afterwards.
local function cancel(job)
  stop_work(job)
  finish(job, 'cancelled')
  if needs_check(job) then
    begin_round(job, 'check', job.available)
  end
end
