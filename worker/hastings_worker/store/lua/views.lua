-- Reading: jobs and why they wait, listings, batches, and the state of the whole store.

local STATUSES = { 'queued', 'running', 'succeeded', 'failed', 'cancelled' }
-- The most index entries that one call looks at, so that no listing holds Redis up.
local SEARCH_STEP = 2000

local function live_workers()
  return call('ZCOUNT', key('workers'), now(), '+inf')
end

local function store_is_full()
  local info = call('INFO', 'memory', 'persistence')
  local limit = tonumber(string.match(info, '\nmaxmemory:(%d+)'))
  -- Workers stall as soon as one more slice doesn't fit, which is a little short of the limit.
  return string.find(info, 'aof_last_write_status:err', 1, true) ~= nil or call('EXISTS', key('unwritable')) == 1
    or (limit > 0 and tonumber(string.match(info, '\nused_memory:(%d+)')) > 0.95 * limit)
end

-- Gives a function that says why a job waits: a reason, a place in the queue, or false.
local function explain_waiting()
  local full
  return function(owner, id)
    local status, changed_at, created_at = unpack(call('HMGET', key('job', id), 'status', 'changed_at', 'created_at'))
    if has_ended(status) then
      return false
    end
    if now() - (changed_at or created_at) > 1 then
      if full == nil then
        full = store_is_full()
      end
      if full then
        return 'store_full'
      end
    end
    if live_workers() == 0 then
      return 'no_worker'
    end
    return status == 'queued' and queue_position(owner, id)
  end
end

-- Stops once the jobs' fields pass `max_bytes`. Gives the jobs, each with its place among the ids, and how
-- many ids it looked at.
function operations.get_jobs(request)
  local found, bytes, why = {}, 0, explain_waiting()
  for i, id in ipairs(request.ids) do
    if owns(request.owner, 'job', id) then
      local fields = call('HGETALL', key('job', id))
      found[#found + 1] = { i, fields, why(request.owner, id) }
      for _, field in ipairs(fields) do
        bytes = bytes + #field
      end
      if bytes >= request.max_bytes then
        return { found, i }
      end
    end
  end
  return { found, #request.ids }
end

-- The spec or summary of each job; false where there is none, and 0 where there is no such job.
function operations.get_documents(request)
  local found = {}
  for i, id in ipairs(request.ids) do
    found[i] = not owns(request.owner, 'job', id) and 0 or call('GET', key(request.kind, id))
  end
  return found
end

local function in_all(indexes, id)
  for i = 2, #indexes do
    if not call('ZSCORE', indexes[i], id) then
      return false
    end
  end
  return true
end

local function outcome_of(id)
  local status, verdict = unpack(call('HMGET', key('job', id), 'status', 'verdict'))
  if status == 'succeeded' then
    return verdict and cjson.decode(verdict).passed == false and 'failed' or 'passed'
  end
  return status
end

-- Jobs that have every term and a number below `before`, newest first, by walking the smallest index.
-- Gives each one's id and number, and the number to go on from if there may be more.
function operations.search(request)
  local indexes = {}
  for i, term in ipairs(request.terms) do
    indexes[i] = index_key(request.owner, term)
  end
  table.sort(indexes, function(a, b) return call('ZCARD', a) < call('ZCARD', b) end)
  local step = #indexes == 1 and not request.outcome and request.limit or SEARCH_STEP
  local entries = call('ZRANGE', indexes[1], request.before and request.before - 1 or '+inf', '-inf',
    'BYSCORE', 'REV', 'LIMIT', 0, step, 'WITHSCORES')
  local found = {}
  for i = 1, #entries, 2 do
    if in_all(indexes, entries[i]) and (not request.outcome or outcome_of(entries[i]) == request.outcome) then
      found[#found + 1] = { entries[i], entries[i + 1] }
      if #found == request.limit then
        return { found, entries[i + 1] }
      end
    end
  end
  return { found, #entries == 2 * step and entries[#entries] }
end

local function count_by_status(count_one)
  local counts = {}
  for _, status in ipairs(STATUSES) do
    counts[status] = count_one(status)
  end
  return counts
end

function operations.get_batch(request)
  require_owner(request.owner, 'batch', request.id)
  local members = index_key(request.owner, 'batch:' .. request.id)
  local counts = count_by_status(function(status)
    return call('ZINTERCARD', 2, members, index_key(request.owner, 'status:' .. status))
  end)
  return { call('ZRANGE', members, 0, -1), cjson.encode(counts), call('HGET', key('batch', request.id), 'created_at') }
end

function operations.get_quota(request)
  return select(2, room_of(STORED, request.owner, read_policy(request.policy)))
end

function operations.usage(request)
  local policy = read_policy(request.policy)
  local room, quota = room_of(STORED, request.owner, policy)
  return cjson.encode({
    budget_bytes = budget_of(STORED, policy),
    quota_bytes = quota,
    free_bytes = math.max(0, room),
    archived_bytes = get_number(key('totals'), 'archived'),
    reserved_bytes = get_number(key('totals'), 'reserved'),
    own_bytes = get_number(key('bytes'), request.owner),
    datasets = call('ZCARD', key('datasets', request.owner)),
    jobs = count_by_status(function(status)
      return call('ZINTERCARD', 2, index_key(request.owner, 'all'), index_key(request.owner, 'status:' .. status))
    end),
  })
end

function operations.list_workers()
  return call('ZRANGE', key('workers'), now(), '+inf', 'BYSCORE')
end

function operations.overview(request)
  return cjson.encode({
    budget_bytes = request.policy and budget_of(STORED, read_policy(request.policy)),
    archived_bytes = get_number(key('totals'), 'archived'),
    workers = live_workers(),
    queued_slices = get_number(key('totals'), 'queued_slices'),
    reserved_bytes = get_number(key('totals'), 'reserved'),
    counters = as_table(call('HGETALL', key('counters'))),
    jobs = count_by_status(function(status) return get_number(key('statuses'), status) end),
  })
end
