-- What clients do to jobs and batches: submit, cancel, extend and delete.

local THINNING_ADVICE = 'Ask for fewer draws or chains (a larger "thin" covers as many steps with fewer draws)'
-- A batch's jobs fall due one after another, so that a single job submitted later passes most of them.
local DELAY_PER_VARIANT = 0.05

local function require_same_request(first_digest, request)
  if first_digest ~= request.idempotency.request then
    refuse('REUSED', 'This Idempotency-Key was first used for a different request.')
  end
end

local function require_queue_room(request, added)
  local active = call('ZCARD', index_key(request.owner, 'status:queued'))
    + call('ZCARD', index_key(request.owner, 'status:running'))
  if active + added > request.max_queued_jobs then
    refuse('CROWDED', 'You have ' .. active .. ' jobs queued or running, and ' .. added .. ' more would pass the limit of '
      .. request.max_queued_jobs .. '. Wait for some to end, or cancel some.')
  end
end

local function create(owner, new, texts, delay)
  local spec, head, columns = texts[new.texts[1] + 1], texts[new.texts[2] + 1], texts[new.texts[3] + 1]
  local job = { id = new.id, key = key('job', new.id), reserved = 0, used_by_draws = 0, available = 0, spent = 0 }
  update(job, new.fields)
  update(job, {
    owner = owner,
    number = call('HINCRBY', key('totals'), 'submitted', 1),
    created_at = now(),
    definition = head .. columns,
    terms = cjson.encode(new.terms),
  })
  call('SET', key('spec', job.id), spec)
  for _, term in ipairs(new.terms) do
    call('ZADD', index_key(owner, term), job.number, job.id)
  end
  set_reserved(job, bytes_needed(job, job.planned, 0))
  set_pinned(owner, job.key, new.pinned)
  set_status(job, 'queued')
  begin_round(job, job.round_kind, job.round_draws, delay)
end

-- `texts` holds the jobs' specs and the two parts of their definitions.
-- Gives the id of the batch if there is one, else of the job.
function operations.submit(request, texts)
  local record = request.idempotency and key('idempotency', request.owner, request.idempotency.key)
  local earlier = record and call('GET', record)
  if earlier then
    local request_digest, id = string.match(earlier, '(%S+) (%S+)')
    require_same_request(request_digest, request)
    return id
  end
  local bytes, pinned = 0, 0
  for _, new in ipairs(request.jobs) do
    if new.fields.dataset then
      require_owner(request.owner, 'dataset', new.fields.dataset)
    end
    if new.parent then
      require_owner(request.owner, 'job', new.parent)
    end
    bytes = bytes + new.fields.allowance + new.fields.planned * new.fields.draw_bytes
    pinned = pinned + new.pinned
  end
  require_queue_room(request, #request.jobs)
  require_room(request, bytes, pinned, THINNING_ADVICE)

  for i, new in ipairs(request.jobs) do
    create(request.owner, new, texts, (i - 1) * DELAY_PER_VARIANT)
  end
  count('jobs_submitted', #request.jobs)
  local id = request.batch or request.jobs[1].id
  if request.batch then
    call('HSET', key('batch', id), 'owner', request.owner, 'created_at', now())
  end
  if record then
    call('SET', record, request.idempotency.request .. ' ' .. id)
    call('HSET', key(request.batch and 'batch' or 'job', id), 'idempotency', record)
  end
  return id
end

-- Gives the number of jobs found.
function operations.cancel(request)
  local found = 0
  for _, id in ipairs(request.ids) do
    local job = load_job(id)
    if job.owner == request.owner then
      found = found + 1
      if not has_ended(job.status) then
        cancel(job)
        announce(job)
      end
    end
  end
  return found
end

local function forget_strikes_and_progress(job)
  call('HDEL', job.state, 'strikes:' .. LEAD)
  for shard = 0, job.shards - 1 do
    call('HDEL', job.state, 'strikes:' .. shard, 'progress:' .. shard)
  end
end

-- Takes `more` draws, or `goal`: the JSON of a precision.
function operations.extend(request)
  require_owner(request.owner, 'job', request.id)
  local job = load_job(request.id)
  local record = request.idempotency and 'extension:' .. request.idempotency.key
  local earlier = record and call('HGET', job.state, record)
  if earlier then
    return require_same_request(earlier, request)
  end
  if not has_ended(job.status) then
    refuse('CONFLICT', 'The job is ' .. job.status .. '. Extend it when it has ended, or cancel it first.')
  end
  local total = job.available + (request.more or 0)
  local most = math.min(request.max_draws, math.floor(request.max_steps / math.max(1, get_number(job.key, 'thin'))))
  if total > most then
    refuse('LIMIT', string.format('That makes %.0f draws for each chain, and the limit is %.0f.', total, most))
  end
  require_queue_room(request, 1)
  local bytes = bytes_needed(job, total, 0)
  require_room(request, bytes - job.reserved, 0, THINNING_ADVICE)

  stop_work(job)
  stop_expiry('job', job.id)
  forget_strikes_and_progress(job)
  set_reserved(job, bytes)
  set_status(job, 'queued')
  update(job, {
    goal = request.goal or string.format('%.0f', total),
    planned = total,
    -- Findings depend on the precision asked for.
    checked = request.goal and 0 or job.checked,
    spent_before_goal = job.spent,
    progress = 0,
    ended_at = false,
    failure = false,
  })
  -- The next round follows from a check of the draws so far or, if there are none, from the end of burn-in.
  begin_round(job, job.available > 0 and 'check' or 'sample', job.available)
  if record then
    call('HSET', job.state, record, request.idempotency.request)
  end
  announce(job)
end

local function delete_with_idempotency(hash)
  local record = call('HGET', hash, 'idempotency')
  if record then
    call('DEL', record)
  end
  call('DEL', hash)
end

local function delete(job)
  for _, helper in ipairs(call('ZRANGE', index_key(job.owner, 'helper:' .. job.id), 0, -1)) do
    delete(load_job(helper))
  end
  stop_work(job)
  for shard = 0, job.shards - 1 do
    drop_blob(call('HGET', job.state, 'checkpoint:' .. shard))
    drop_blocks(job, shard)
  end
  local terms, batch, dataset = unpack(call('HMGET', job.key, 'terms', 'batch', 'dataset'))
  for _, term in ipairs(cjson.decode(terms)) do
    call('ZREM', index_key(job.owner, term), job.id)
  end
  if batch and call('EXISTS', index_key(job.owner, 'batch:' .. batch)) == 0 then
    delete_with_idempotency(key('batch', batch))
  end
  forget_status(job)
  set_reserved(job, 0)
  set_pinned(job.owner, job.key, 0)
  stop_expiry('job', job.id)
  forget_holder(job.id)
  drop_messages(job)
  local dataset_expires_at = dataset and call('HGET', key('dataset', dataset), 'expires_at')
  if dataset_expires_at then
    call('ZADD', key('expiring'), dataset_expires_at, 'dataset:' .. dataset)
  end
  call('DEL', job.state, key('spec', job.id), key('summary', job.id))
  delete_with_idempotency(job.key)
  call('PUBLISH', CHANGES_CHANNEL, job.id .. ' ended')
end

-- Gives the number of jobs deleted.
function operations.delete(request)
  local deleted = 0
  for _, id in ipairs(request.ids) do
    local job = load_job(id)
    if job.owner == request.owner and (has_ended(job.status) or not request.only_ended) then
      delete(job)
      deleted = deleted + 1
    end
  end
  return deleted
end
