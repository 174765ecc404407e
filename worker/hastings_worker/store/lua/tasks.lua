-- What workers do: claim a task under a lease, commit its slice, and recover the tasks of the dead.
--
-- A worker holds a task for as long as its heartbeat lasts. Only the token of the latest claim can commit, so
-- a worker that wakes after its task was given away changes nothing.

local MAX_STRIKES = 3

local CLAIM_FIELDS = {
  'status', 'goal', 'round_kind', 'round_draws', 'thin', 'checked', 'halted', 'spent', 'spent_before_goal',
}

local function failure_of(code, message)
  return cjson.encode({ code = code, message = message })
end

local function shard_values(job, name)
  local fields = {}
  for shard = 0, job.shards - 1 do
    fields[shard + 1] = name .. ':' .. shard
  end
  return call('HMGET', job.state, unpack(fields))
end

local function lease(job, task, worker)
  call('HSET', key('leases', job.id), task, worker.token)
  call('HSET', key('held', worker.name), 'job', job.id, 'task', task, 'token', worker.token)
  call('ZADD', key('workers'), now() + worker.lease_seconds, worker.name)
  if job.status == 'queued' then
    set_status(job, 'running')
    call('HSETNX', job.key, 'started_at', now())
    announce(job)
  end
  local claim = { job = job.id, task = task }
  for _, name in ipairs({ 'checkpoint', 'past_burn_in', 'draws', 'burn_in' }) do
    claim[name] = call('HGET', job.state, name .. ':' .. task)
  end
  for i, value in ipairs(call('HMGET', job.key, unpack(CLAIM_FIELDS))) do
    claim[CLAIM_FIELDS[i]] = value
  end
  return { cjson.encode(claim), task == LEAD and shard_values(job, 'report') or {} }
end

local function is_leased(held)
  return call('HGET', key('leases', held.job), held.task) == held.token
end

-- Puts a worker's parked tasks back in the queue, but for those with a token in `keep`, which it gives.
local function release_parked(worker_name, keep)
  local kept = {}
  for token, text in pairs(as_table(call('HGETALL', key('parked', worker_name)))) do
    local parked = cjson.decode(text)
    if keep[token] and is_leased(parked) then
      table.insert(kept, parked)
    else
      call('HDEL', key('parked', worker_name), token)
      if is_leased(parked) then
        call('HDEL', key('leases', parked.job), parked.task)
        enqueue(load_job(parked.job), { parked.task })
      end
    end
  end
  return kept
end

-- End a worker's lease. Gives the job and the task if they were still its own.
local function end_lease(worker_name)
  local held = as_table(call('HGETALL', key('held', worker_name)))
  if not held.job then
    return nil
  end
  call('DEL', key('held', worker_name))
  if not is_leased(held) then
    return nil
  end
  call('HDEL', key('leases', held.job), held.task)
  return load_job(held.job), held.task
end

local function hand_back(worker_name)
  release_parked(worker_name, {})
  local job, task = end_lease(worker_name)
  if job then
    enqueue(job, { task })
  end
end

-- A worker that lost a reply may hold a task without knowing it, so each claim first hands that back.
function operations.claim(request)
  hand_back(request.worker.name)
  local id = next_job_id()
  if id then
    local job = load_job(id)
    return lease(job, dequeue(job), request.worker)
  end
end

function operations.hand_back(request)
  hand_back(request.name)
end

local function others_wait(job, worker_name)
  return get_number(key('totals'), 'queued_slices') > call('LLEN', key('tasks', job.id))
    or call('EXISTS', key('parked', worker_name)) == 1
end

-- Wraps the operations that end a slice: the fence before, and the accounts after. With `go_on` the worker
-- is given the job's next task, if one waits. With `linger` it is too, unless other jobs wait.
local function committing(apply)
  return function(request, texts)
    if not is_leased(request) or call('HGET', key('held', request.worker.name), 'token') ~= request.token then
      refuse('FENCED', 'The task was cancelled or given to another worker.')
    end
    require_staged(request.checkpoint)
    for _, phase in ipairs(PHASES) do
      require_staged(request[phase] and request[phase].blob, request.packs)
    end
    accept_packs(request.packs)
    local job, task = end_lease(request.worker.name)
    call('HDEL', job.state, 'strikes:' .. task)
    update(job, { spent = job.spent + request.seconds })
    apply(job, task, request, texts)
    charge_time(job, request.seconds)
    count('slices')
    count('worker_seconds', request.seconds)
    announce(job)
    local stays = request.go_on or (request.linger and not others_wait(job, request.worker.name))
    local next_task = stays and dequeue(job)
    if next_task then
      return lease(job, next_task, request.worker)
    end
  end
end

local function least(values)
  local result = math.huge
  for _, value in ipairs(values) do
    result = math.min(result, tonumber(value) or 0)
  end
  return result
end

local function mean(values)
  local sum = 0
  for _, value in ipairs(values) do
    sum = sum + (tonumber(value) or 0)
  end
  return sum / #values
end

-- Readers see the draws that every shard has. After a cancel some shards may be past the round's end.
local function publish_progress(job)
  update(job, {
    available = math.min(least(shard_values(job, 'draws')), job.round_draws),
    burn_in_available = least(shard_values(job, 'burn_in')),
    progress = math.max(job.progress, mean(shard_values(job, 'progress'))),
    phase = least(shard_values(job, 'past_burn_in')) == 1 and 'sampling' or 'burn_in',
  })
end

-- Under `auto`, only a slice can show that a job's draws have statistics, and so need more room.
local function note_statistics(job, names)
  if call('HEXISTS', job.key, 'has:' .. names[1]) == 0 then
    local definition, chains = cjson.decode(call('HGET', job.key, 'definition')), 0
    for _, size in ipairs(definition.shards) do
      chains = chains + size
    end
    update(job, { draw_bytes = 8 * chains * (#definition.columns + 1 + STATISTICS) })
  end
  for _, name in ipairs(names) do
    call('HSET', job.key, 'has:' .. name, 1)
  end
end

local function reserve_slice(job, shard, request)
  local growth = blob_cost(request.checkpoint) - blob_cost(call('HGET', job.state, 'checkpoint:' .. shard))
  for _, phase in ipairs(PHASES) do
    growth = growth + blob_cost(request[phase] and request[phase].blob)
  end
  local draw_bytes = (request.draws and request.draws.bytes or 0) + (request.statistics and request.statistics.bytes or 0)
  local draws = math.max(job.planned, (job.used_by_draws + draw_bytes) / job.draw_bytes)
  local bytes = math.ceil(bytes_needed(job, draws, growth - draw_bytes))
  return try_to_reserve(job, bytes, function(room, quota) return room + overrun(quota) end)
end

-- A round under `until` that was too large to reserve takes its room slice by slice.
local function is_unreserved(job)
  return job.round_draws > job.planned
end

local function halt_for_room(job)
  if is_unreserved(job) then
    return halt(job, failure_of('precision_not_reached', 'The store ran out of room before the job met `until`. '
      .. 'Delete jobs or datasets, then extend this one.'))
  end
  halt(job, failure_of('storage_full', 'The store has no room for the burn-in, checkpoints and sample statistics '
    .. 'of this job. Delete jobs or datasets and extend it, or submit it with fewer chains or draws, or without "keep_burn_in".'))
end

-- `texts` holds the shard's report and its acceptance rates.
operations.commit_slice = committing(function(job, shard, request, texts)
  if request.statistics then
    note_statistics(job, request.statistics.names)
  end
  if not reserve_slice(job, shard, request) then
    drop_blob(request.checkpoint)
    for _, phase in ipairs(PHASES) do
      drop_blob(request[phase] and request[phase].blob)
    end
    return halt_for_room(job)
  end
  replace_checkpoint(job, shard, request.checkpoint)
  for _, phase in ipairs(PHASES) do
    if request[phase] then
      append_block(job, phase, shard, request[phase])
      count('draw_bytes_written', request[phase].bytes)
    end
  end
  call('HSET', job.state, 'report:' .. shard, texts[1],
    'progress:' .. shard, request.progress, 'past_burn_in:' .. shard, request.past_burn_in and 1 or 0)
  call('HSET', job.key, 'rates:' .. shard, texts[2])
  update(job, request.shown)
  publish_progress(job)
  if is_unreserved(job) and room_for(job) <= 0 then
    halt_for_room(job)
  elseif not request.done then
    enqueue(job, { shard })
  elseif call('HINCRBY', job.key, 'unfinished', -1) == 0 then
    update(job, { phase = job.available > 0 and 'checking' or 'sampling' })
    enqueue(job, { LEAD })
  end
end)

local function store_summary(job, summary)
  local replaced = call('STRLEN', key('summary', job.id))
  call('SET', key('summary', job.id), summary)
  update(job, { checked = job.available, used = job.used + #summary - replaced })
  set_reserved(job, math.max(job.reserved, job.used))
end

-- A round under `until` may never be finished, so it doesn't reserve more than half of the room that is left.
local function begin_sampling(job, round)
  if round.draws > job.planned and try_to_reserve(job, bytes_needed(job, round.draws, 0), function(room) return room / 2 end) then
    update(job, { planned = round.draws })
  end
  update(job, { thin = round.thin or false })
  begin_round(job, 'sample', round.draws)
end

-- The lead's slice leads to a round (a check again, with a checkpoint, if it is unfinished) or to the job's
-- end. `texts` holds the summary, if a check was completed.
operations.commit_lead = committing(function(job, task, request, texts)
  replace_checkpoint(job, task, request.checkpoint)
  update(job, request.shown)
  if texts[1] then
    store_summary(job, texts[1])
  end
  if not request.round then
    finish(job, request.failure and 'failed' or 'succeeded', request.failure)
  elseif request.round.kind == 'check' then
    begin_round(job, 'check', request.round.draws)
  else
    begin_sampling(job, request.round)
  end
end)

operations.commit_failure = committing(function(job, task, request)
  fail_task(job, task, request.failure)
end)

-- Give a dead worker's task to another, unless it has now killed too many. Gives the job's id.
local function recover(worker_name, cause)
  call('ZREM', key('workers'), worker_name)
  release_parked(worker_name, {})
  local job, task = end_lease(worker_name)
  if not job then
    return nil
  end
  count('slices_recovered')
  if call('HINCRBY', job.state, 'strikes:' .. task, 1) < MAX_STRIKES then
    call('HSET', key('struck', worker_name), 'job', job.id, 'task', task)
    call('EXPIRE', key('struck', worker_name), 3600)
    enqueue(job, { task })
  else
    fail_task(job, task, failure_of('worker_crashed', 'The same slice of this job ended its worker ' .. MAX_STRIKES
      .. ' times. The last one ' .. cause .. '. The job may need more memory than a worker has.'))
    announce(job)
  end
  return job.id
end

function operations.recover(request)
  return recover(request.name, request.cause)
end

-- A worker that comes back was paused or cut off, so its task did not kill it.
local function pardon(worker_name)
  local struck = as_table(call('HGETALL', key('struck', worker_name)))
  if struck.job then
    call('DEL', key('struck', worker_name))
    if get_number(key('state', struck.job), 'strikes:' .. struck.task) > 0 then
      call('HINCRBY', key('state', struck.job), 'strikes:' .. struck.task, -1)
    end
  end
end

-- A failover or a power cut may undo a commit, and so leave a task with a worker that is done with it.
function operations.renew(request)
  if request.idle then
    hand_back(request.name)
  end
  pardon(request.name)
  call('ZADD', key('workers'), now() + request.lease_seconds, request.name)
end

-- Recover the tasks of workers whose leases ran out. Gives their jobs' ids.
function operations.sweep(request)
  local time, workers, grace = now(), key('workers'), request.lease_seconds / 2
  -- If nobody has swept for a while, Redis itself was away: let the workers find it again.
  local everyone_was_silent = time - get_number(key('totals'), 'swept_at') > grace
  call('HSET', key('totals'), 'swept_at', time)
  local recovered = {}
  for _, name in ipairs(call('ZRANGE', workers, '-inf', everyone_was_silent and time + grace or time, 'BYSCORE')) do
    if everyone_was_silent then
      call('ZADD', workers, time + grace, name)
    else
      table.insert(recovered, (recover(name, 'stopped answering')))
    end
  end
  return recovered
end

-- A worker's name begins with its machine's. The idle workers there, less those that waiting tasks are about
-- to take, are shared among the slices that ask. A loan ends with the slice.
function operations.borrow_cores(request)
  local machine, idle, lent, borrowers = string.match(request.name, '%S+'), 0, 0, 1
  for _, name in ipairs(call('ZRANGE', key('workers'), now(), '+inf', 'BYSCORE')) do
    if name ~= request.name and string.match(name, '%S+') == machine then
      local job, borrowed = unpack(call('HMGET', key('held', name), 'job', 'borrowed'))
      idle, lent, borrowers = idle + (job and 0 or 1), lent + (borrowed or 0), borrowers + (borrowed and 1 or 0)
    end
  end
  idle = idle - get_number(key('totals'), 'queued_slices')
  local cores = math.max(0, math.min(request.most, idle - lent, math.ceil(idle / borrowers)))
  if call('EXISTS', key('held', request.name)) == 1 then
    call('HSET', key('held', request.name), 'borrowed', cores)
  end
  return cores
end

function operations.retire(request)
  hand_back(request.name)
  call('ZREM', key('workers'), request.name)
end

function operations.get_reports(request)
  return shard_values(load_job(request.id), 'report')
end

-- All that a worker needs to make a job's plan.
function operations.get_recipe(request)
  local definition, dataset = unpack(call('HMGET', key('job', request.id), 'definition', 'dataset'))
  if not definition then
    refuse('MISSING', 'There is no such job.')
  end
  return { call('GET', key('spec', request.id)), definition, dataset and call('HGET', key('dataset', dataset), 'table') }
end
