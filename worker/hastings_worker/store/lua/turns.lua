-- Slices that overrun. A worker parks such a slice, under its lease, while it serves others. A parked task
-- has the place in line that it would have had in the queue, but only its worker can go on with it.

-- How far down one owner's queue a worker looks for a task that it can take.
local MOST_PASSED_OVER = 1000

local function park_held(worker_name, seconds)
  local held = as_table(call('HGETALL', key('held', worker_name)))
  call('DEL', key('held', worker_name))
  if held.job and is_leased(held) then
    local job = load_job(held.job)
    update(job, { spent = job.spent + seconds })
    charge_time(job, seconds)
    count('worker_seconds', seconds)
    held.due = due(job, 0)
    call('HSET', key('parked', worker_name), held.token, cjson.encode(held))
  end
end

local function goes_before(a, b)
  if not b or a.stays or b.stays then
    return not b or a.stays
  end
  return a.served < b.served or (a.served == b.served and a.due < b.due)
end

-- The first queued job that isn't `parked` and, if `most_spent` is given, has had less time than that.
local function first_to_take(parked, most_spent)
  for _, owner in ipairs(call('ZRANGE', key('owners'), 0, -1)) do
    local ready = call('ZRANGE', key('ready', owner), 0, MOST_PASSED_OVER, 'WITHSCORES')
    for i = 1, #ready, 2 do
      if not parked[ready[i]] and not (most_spent and get_number(key('job', ready[i]), 'spent') >= most_spent) then
        return { job = ready[i], due = tonumber(ready[i + 1]), served = time_served(owner) }
      end
    end
  end
end

-- Parks the task that the worker holds, and gives it the one that is first in line, unless it can `stay`. Of
-- its tasks the worker keeps those whose tokens are in `keep`. Gives the time that each job of those that are
-- still its own has had, by token, and then a new claim or the token to go on with.
function operations.switch_task(request)
  local name, keep, spent, jobs, chosen = request.worker.name, {}, {}, {}, nil
  for _, token in ipairs(request.keep) do
    keep[token] = true
  end
  park_held(name, request.seconds)
  for _, parked in ipairs(release_parked(name, keep)) do
    local job = load_job(parked.job)
    parked.served, jobs[job.id] = time_served(job.owner), true
    spent[parked.token] = job.spent - get_number(job.key, 'spent_before_goal')
    parked.stays = parked.token == request.stay
    chosen = goes_before(parked, chosen) and parked or chosen
  end
  local queued = chosen and first_to_take(jobs, request.most_spent)
  if queued and goes_before(queued, chosen) then
    local job = load_job(queued.job)
    call('HSET', key('totals'), 'last_served', queued.served)
    return { cjson.encode(spent), lease(job, dequeue(job), request.worker) }
  end
  if chosen then
    call('HSET', key('totals'), 'last_served', chosen.served)
    call('HDEL', key('parked', name), chosen.token)
    call('HSET', key('held', name), 'job', chosen.job, 'task', chosen.task, 'token', chosen.token)
  end
  return { cjson.encode(spent), chosen and chosen.token or false }
end

-- Those of these jobs that have a task, waiting or under way.
function operations.get_active(request)
  local active = {}
  for _, id in ipairs(request.ids) do
    if call('EXISTS', key('tasks', id), key('leases', id)) > 0 then
      table.insert(active, id)
    end
  end
  return active
end
