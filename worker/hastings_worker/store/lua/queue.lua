-- Whose turn it is.
--
-- A task is a shard's number, or LEAD: the work between rounds. Each RQ job runs whichever task is first
-- here when it starts:
--   * of the owners, the one that has had the least worker time;
--   * of its jobs, the one due first. A job is due later the more time it has had, up to a limit, so
--     small jobs pass long ones and none waits for ever.

local LEAD = 'lead'
local LONGEST_DELAY = 60
local DELAY_PER_SECOND_SPENT = 50

local function first(sorted_set)
  return unpack(call('ZRANGE', sorted_set, 0, 0, 'WITHSCORES'))
end

local function due(job, delay)
  return now() + math.min(LONGEST_DELAY, delay + DELAY_PER_SECOND_SPENT * job.spent)
end

-- An owner earns no credit by being idle: it is level with the last one to have had a turn, or behind.
local function time_served(owner)
  return math.max(get_number(key('served'), owner), get_number(key('totals'), 'last_served'))
end

local function enqueue(job, tasks, delay)
  call('RPUSH', key('tasks', job.id), unpack(tasks))
  call('ZADD', key('ready', job.owner), 'NX', due(job, delay or 0), job.id)
  call('ZADD', key('owners'), 'NX', time_served(job.owner), job.owner)
  call('HINCRBY', key('totals'), 'queued_slices', #tasks)
end

local function charge_time(job, seconds)
  local served = time_served(job.owner) + seconds
  call('HSET', key('served'), job.owner, served)
  call('ZADD', key('owners'), 'XX', served, job.owner)
end

local function leave_queue(job)
  call('ZREM', key('ready', job.owner), job.id)
  if call('EXISTS', key('ready', job.owner)) == 0 then
    call('ZREM', key('owners'), job.owner)
  end
end

local function next_job_id()
  local owner, served = first(key('owners'))
  if owner then
    call('HSET', key('totals'), 'last_served', served)
    return (first(key('ready', owner)))
  end
end

local function dequeue(job)
  local task = call('LPOP', key('tasks', job.id))
  if not task then
    return nil
  end
  call('HINCRBY', key('totals'), 'queued_slices', -1)
  if call('EXISTS', key('tasks', job.id)) == 0 then
    leave_queue(job)
  else
    call('ZADD', key('ready', job.owner), due(job, 1), job.id)
  end
  return task
end

-- Take back all of a job's tasks. Workers that hold one will be fenced off when they commit.
local function withdraw(job)
  local waiting = call('LLEN', key('tasks', job.id))
  if waiting > 0 then
    call('HINCRBY', key('totals'), 'queued_slices', -waiting)
    leave_queue(job)
  end
  call('DEL', key('tasks', job.id), key('leases', job.id))
end

-- From 1, supposing that owners take turns.
local function queue_position(owner, id)
  local ahead = call('ZRANK', key('ready', owner), id) or 0
  local position = 1
  for _, other in ipairs(call('ZRANGE', key('owners'), 0, -1)) do
    position = position + math.min(ahead, call('ZCARD', key('ready', other)))
  end
  return position
end
