-- What every operation uses. The files of this folder are joined into one program; keys.py lists the keys.
--
-- Redis never rolls a script back, so an operation makes all its refusals before its first write.

local operations = {}

-- Some releases of Redis would pass a round number on as 1e+8, which no command takes for an integer.
local function call(...)
  local words = { ... }
  for i = 2, #words do
    if type(words[i]) == 'number' then
      words[i] = string.format('%.17g', words[i])
    end
  end
  return redis.call(unpack(words))
end

local function key(...)
  return PREFIX .. table.concat({ ... }, ':')
end

local function refuse(word, message)
  error({ err = word .. ' ' .. message })
end

-- Redis's clock is the only one, so hosts need not agree on the time.
local function now()
  local time = call('TIME')
  return time[1] + time[2] / 1e6
end

local function get_number(hash, field)
  return tonumber(call('HGET', hash, field)) or 0
end

local function as_table(flat)
  local fields = {}
  for i = 1, #flat, 2 do
    fields[flat[i]] = flat[i + 1]
  end
  return fields
end

local function count(counter, amount)
  call('HINCRBYFLOAT', key('counters'), counter, amount or 1)
end

-- Someone else's job, batch or dataset looks just like one that doesn't exist.
local function owns(owner, kind, id)
  return call('HGET', key(kind, id), 'owner') == owner
end

local function require_owner(owner, kind, id)
  if not owns(owner, kind, id) then
    refuse('MISSING', 'There is no such ' .. kind .. '.')
  end
end

-- The fields of job:ID that the program works with. The others are only shown to clients.
local TEXT_FIELDS = { 'owner', 'status', 'round_kind', 'halted' }
local NUMBER_FIELDS = {
  'number', 'shards', 'round_draws', 'available', 'checked', 'progress', 'spent',
  'draw_bytes', 'allowance', 'planned', 'reserved', 'used', 'used_by_draws',
}

local function load_job(id)
  local job = { id = id, key = key('job', id), state = key('state', id) }
  for i, value in ipairs(call('HMGET', job.key, unpack(TEXT_FIELDS))) do
    job[TEXT_FIELDS[i]] = value
  end
  for i, value in ipairs(call('HMGET', job.key, unpack(NUMBER_FIELDS))) do
    job[NUMBER_FIELDS[i]] = tonumber(value) or 0
  end
  return job
end

-- Set fields in Redis and in the loaded job. `false` removes one.
local function update(job, fields)
  local flat = {}
  for name, value in pairs(fields) do
    job[name] = value
    if value then
      flat[#flat + 1] = name
      flat[#flat + 1] = value
    else
      call('HDEL', job.key, name)
    end
  end
  if #flat > 0 then
    call('HSET', job.key, unpack(flat))
  end
end

local function has_ended(status)
  return status ~= 'queued' and status ~= 'running'
end

local function announce(job)
  call('HINCRBY', job.key, 'revision', 1)
  call('HSET', job.key, 'changed_at', now())
  call('PUBLISH', CHANGES_CHANNEL, job.id .. (has_ended(job.status) and ' ended' or ' changed'))
end

-- Gives the operation's reply, and how many tasks waited before it and after.
local function dispatch()
  -- A primary that was replaced would go on answering reads, from data that may be stale.
  if not string.find(call('INFO', 'replication'), 'role:master', 1, true) then
    refuse('READONLY', 'This Redis is a replica.')
  end
  local stored = tonumber(call('GET', key('format')) or FORMAT_VERSION)
  if not stored or stored > FORMAT_VERSION then
    refuse('FORMAT', 'The stored data has format ' .. tostring(stored) .. ', and this release reads format '
      .. FORMAT_VERSION .. '. Upgrade Hastings. The data has not been touched.')
  end
  local texts = {}
  for i = 3, #ARGV do
    texts[i - 2] = ARGV[i]
  end
  local request, waited = cjson.decode(ARGV[2]), get_number(key('totals'), 'queued_slices')
  local reply = operations[ARGV[1]](request, texts) or false
  -- WAIT and WAITAOF need a write to wait for, even from a retry that finds its change already made.
  if request.kept then
    call('HINCRBY', key('totals'), 'commits', 1)
  end
  return { reply, waited, get_number(key('totals'), 'queued_slices') }
end
