-- Room: what the store may hold, and how much of that one owner may.
--
-- There are two accounts, each with a total and a hash by owner. `STORED` has all that is stored or reserved.
-- `PINNED` has the part that never leaves Redis, and matters only if the rest can go to an archive.

local STORED = { total = 'reserved', owners = 'bytes', name = 'storage' }
local PINNED = { total = 'pinned', owners = 'pinned', name = "Redis's memory, for what can't be archived" }
-- Of the free space on an archive's disk. The rest is for Redis's log and for other programs.
local SHARE_OF_DISK = 0.8
-- This share of an account is divided among the keys, and each one's part is kept for it alone.
local SHARE_KEPT = 0.5

-- Checkpoints, burn-in and a job's last slice can't be sized in advance. To hold them, a running job may pass
-- a limit by this much, which still leaves Redis short of its own.
local function overrun(limit)
  return math.floor(0.15 * limit) + 16 * 2 ^ 20
end

local memory_info

-- The most that Redis may hold, what it does, and whether it has been given that limit.
local function memory()
  memory_info = memory_info or call('INFO', 'memory')
  local function number(name)
    return tonumber(string.match(memory_info, '\n' .. name .. ':(%d+)')) or 0
  end
  local limit = number('maxmemory')
  return limit > 0 and limit or SHARE_OF_MACHINE_MEMORY * number('total_system_memory'),
    number('used_memory') - number('mem_not_counted_for_evict'), limit > 0
end

local function memory_budget()
  return math.floor(SHARE_OF_REDIS_MEMORY * memory())
end

-- `given` comes with an API's request: see budget.py. Workers go by the last that an API recorded.
local function read_policy(given)
  if not given then
    local bytes, in_memory, quotas = unpack(call('HMGET', key('totals'), 'budget', 'in_memory', 'quotas'))
    return { bytes = tonumber(bytes) or 0, in_memory = in_memory == '1', quotas = quotas or '{}' }
  end
  if given.disk_free then
    local disk = math.floor(SHARE_OF_DISK * (given.disk_free + get_number(key('totals'), 'archived')))
    given.bytes = math.max(disk, memory_budget())
  end
  return given
end

local function budget_of(account, policy)
  if account == PINNED or policy.bytes == 0 then
    return memory_budget()
  end
  local _, _, limited = memory()
  return policy.in_memory and limited and math.min(policy.bytes, memory_budget()) or policy.bytes
end

-- The bytes that an owner can add, which may be fewer than none, and the most that it could ever hold.
local function room_of(account, owner, policy)
  local budget, quotas, keys = budget_of(account, policy), cjson.decode(policy.quotas), 0
  for _ in pairs(quotas) do
    keys = keys + 1
  end
  local function quota(holder)
    return account == STORED and (quotas[holder] or 0) > 0 and quotas[holder] or budget
  end
  local function part(holder)
    return keys > 1 and quotas[holder] and math.min(quota(holder), math.floor(SHARE_KEPT * budget / keys)) or 0
  end
  local held = keys > 1 and as_table(call('HGETALL', key(account.owners))) or {}
  local others, unused = 0, 0
  for other in pairs(quotas) do
    if other ~= owner then
      others, unused = others + part(other), unused + math.max(0, part(other) - (held[other] or 0))
    end
  end
  local own, free = get_number(key(account.owners), owner), budget - get_number(key('totals'), account.total)
  local room = math.min(free - unused, quota(owner) - own)
  if own < part(owner) then
    -- Others' overruns don't come out of it.
    room = math.max(room, math.min(part(owner) - own, free + overrun(budget)))
  end
  return room, math.min(quota(owner), budget - others)
end

local function describe_bytes(bytes)
  for _, unit in ipairs({ 'bytes', 'KiB', 'MiB', 'GiB', 'TiB' }) do
    if bytes < 1024 then
      return string.format('%.4g %s', bytes, unit)
    end
    bytes = bytes / 1024
  end
  return string.format('%.4g PiB', bytes)
end

local function require_room_in(account, request, bytes, policy, advice)
  local room, most = room_of(account, request.owner, policy)
  if bytes > math.max(0, room) then
    local deleting_helps = bytes <= room + get_number(key(account.owners), request.owner)
    refuse('FULL', 'This needs ' .. describe_bytes(bytes) .. ' of ' .. account.name .. ', and '
      .. describe_bytes(math.max(0, room)) .. ' of the ' .. describe_bytes(most) .. ' that you may use is free. ' .. advice
      .. (deleting_helps and ', or delete jobs or datasets that you no longer need.' or ', or ask the operator for more room.'))
  end
end

-- The last refusal of whatever adds data, of which `pinned` bytes will stay in Redis.
local function require_room(request, bytes, pinned, advice)
  local policy = read_policy(request.policy)
  require_room_in(STORED, request, bytes, policy, advice)
  if not policy.in_memory then
    require_room_in(PINNED, request, pinned, policy, 'Ask for fewer columns or chains, upload large data as a dataset')
  end
  call('HSET', key('totals'), 'budget', policy.bytes, 'in_memory', policy.in_memory and 1 or 0, 'quotas', policy.quotas)
  call('SET', key('format'), FORMAT_VERSION, 'NX')
end

-- Set what a job or a dataset, whose hash is `hash`, counts for in an account. The hash keeps that in `field`.
local function set_charge(account, owner, hash, field, bytes)
  local change = bytes - get_number(hash, field)
  if change ~= 0 then
    call('HINCRBY', key('totals'), account.total, change)
    call('HINCRBY', key(account.owners), owner, change)
    call('HSET', hash, field, bytes)
  end
end

local function set_reserved(job, bytes)
  job.reserved = bytes
  set_charge(STORED, job.owner, job.key, 'reserved', bytes)
end

local function set_pinned(owner, hash, bytes)
  set_charge(PINNED, owner, hash, 'pinned', bytes)
end

-- What a job will hold at this count of draws, if all but its draws grows by `growth`.
local function bytes_needed(job, draws, growth)
  local others = math.max(job.allowance, job.used - job.used_by_draws + growth)
  return others + math.max(draws * job.draw_bytes, job.used_by_draws)
end

local function room_for(job)
  return room_of(STORED, job.owner, read_policy())
end

-- Raise a running job's reservation to `bytes`, if that adds no more than `allowed(room_for(job))`.
local function try_to_reserve(job, bytes, allowed)
  if bytes > job.reserved then
    if bytes - job.reserved > allowed(room_for(job)) then
      return false
    end
    set_reserved(job, bytes)
  end
  return true
end
