-- Blobs, and the storage budget.

-- What Redis spends on a key and an index entry, beyond the value.
local BLOB_OVERHEAD = 256

local function blob_size(reference)
  return tonumber(string.match(reference, ':(%d+)$'))
end

local function blob_cost(reference)
  return reference and blob_size(reference) + BLOB_OVERHEAD or 0
end

local function each_piece(reference, visit)
  if reference then
    local name = string.match(reference, '^(%x+):')
    for piece = 0, math.ceil(blob_size(reference) / PIECE_BYTES) - 1 do
      visit(key('blob', name, piece))
    end
  end
end

local function require_staged(reference)
  each_piece(reference, function(piece)
    if call('EXISTS', piece) == 0 then
      refuse('FULL', 'Redis had no room for the data. Delete jobs or datasets, or give it more memory.')
    end
  end)
end

local function keep_blob(reference)
  each_piece(reference, function(piece) call('PERSIST', piece) end)
end

local function drop_blob(reference)
  each_piece(reference, function(piece) call('DEL', piece) end)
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

local function free_bytes(budget)
  return math.max(0, budget - get_number(key('totals'), 'reserved'))
end

-- The last refusal of whatever adds data. Workers go by the budget that it records.
local function require_room(bytes, budget, advice)
  if bytes > free_bytes(budget) then
    refuse('FULL', 'This needs ' .. describe_bytes(bytes) .. ' of storage, and ' .. describe_bytes(free_bytes(budget))
      .. ' of ' .. describe_bytes(budget) .. ' is free. ' .. advice)
  end
  call('HSET', key('totals'), 'budget', budget)
  call('SET', key('format'), FORMAT_VERSION)
end

local function charge(owner, bytes)
  call('HINCRBY', key('totals'), 'reserved', bytes)
  call('HINCRBY', key('bytes'), owner, bytes)
end

local function set_reserved(job, bytes)
  if bytes ~= job.reserved then
    charge(job.owner, bytes - job.reserved)
    update(job, { reserved = bytes })
  end
end

-- What a job will hold at this count of draws, if all but its draws grows by `growth`.
local function bytes_needed(job, draws, growth)
  local others = math.max(job.allowance, job.used - job.used_by_draws + growth)
  return others + math.max(draws * job.draw_bytes, job.used_by_draws)
end

-- Raise a running job's reservation to `bytes`, if the whole store then stays within `ceiling`.
local function try_to_reserve(job, bytes, ceiling)
  if bytes - job.reserved > free_bytes(ceiling) then
    return false
  end
  set_reserved(job, math.max(bytes, job.reserved))
  return true
end

local function replace_checkpoint(job, task, reference)
  local field = 'checkpoint:' .. task
  local old = call('HGET', job.state, field)
  if reference then
    keep_blob(reference)
    call('HSET', job.state, field, reference)
  elseif old then
    call('HDEL', job.state, field)
  else
    return
  end
  drop_blob(old)
  update(job, { used = job.used + blob_cost(reference) - blob_cost(old) })
end

local PHASES = { 'draws', 'burn_in', 'statistics' }

local function append_block(job, phase, shard, block)
  -- Only some draws may have statistics, so those follow the count of draws and keep none of their own.
  local stop = phase == 'statistics' and get_number(job.state, 'draws:' .. shard)
    or call('HINCRBY', job.state, phase .. ':' .. shard, block.draws)
  keep_blob(block.blob)
  call('ZADD', key('blocks', job.id, phase, shard), stop,
    string.format('%.0f %.0f %s', stop - block.draws, block.draws, block.blob))
  update(job, {
    used = job.used + blob_cost(block.blob),
    used_by_draws = job.used_by_draws + (phase ~= 'burn_in' and block.bytes or 0),
  })
end

local function drop_blocks(job, shard)
  for _, phase in ipairs(PHASES) do
    local index = key('blocks', job.id, phase, shard)
    for _, entry in ipairs(call('ZRANGE', index, 0, -1)) do
      drop_blob(string.match(entry, '%S+$'))
    end
    call('DEL', index)
  end
end

-- For each shard asked for, the blocks that hold any of draws `start` to `stop`.
function operations.find_blocks(request)
  if call('EXISTS', key('job', request.id)) == 0 then
    refuse('MISSING', 'The job has been deleted.')
  end
  local found = {}
  for i, shard in ipairs(request.shards) do
    local index = key('blocks', request.id, request.phase, shard)
    found[i] = call('ZRANGE', index, request.start + 1, request.stop - 1, 'BYSCORE')
    table.insert(found[i], call('ZRANGE', index, request.stop, '+inf', 'BYSCORE', 'LIMIT', 0, 1)[1])
  end
  return found
end
