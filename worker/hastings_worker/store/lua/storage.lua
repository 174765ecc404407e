-- Blobs, and the blocks and checkpoints that they hold.

-- What Redis spends on a key and an index entry, beyond the value.
local BLOB_OVERHEAD = 256

local function blob_name(reference)
  return string.match(reference, '^%x+')
end

local function blob_size(reference)
  return tonumber(string.match(reference, ':(%d+)$'))
end

local function blob_cost(reference)
  return reference and blob_size(reference) + BLOB_OVERHEAD or 0
end

local function each_piece(reference, visit)
  for piece = 0, math.ceil(blob_size(reference) / PIECE_BYTES) - 1 do
    visit(key('blob', blob_name(reference), piece))
  end
end

-- "pack offset", if the blob is in the archive.
local function place_of(reference)
  return call('HGET', key('archived'), blob_name(reference))
end

local function set_place(reference, pack, offset)
  call('HSET', key('archived'), blob_name(reference), string.format('%s %.0f', pack, offset))
  call('HINCRBY', key('totals'), 'archived', blob_size(reference))
end

local function require_writing(pack)
  if not call('ZSCORE', key('writing'), pack) then
    refuse('LAPSED', 'The archive took too long to store the data. Try again shortly.')
  end
end

-- `packs` has, by their references, the new blobs that were written to the archive and not to Redis.
local function require_staged(reference, packs)
  if reference and packs and packs[reference] then
    require_writing(packs[reference])
  elseif reference then
    each_piece(reference, function(piece)
      if call('EXISTS', piece) == 0 then
        refuse('FULL', 'Redis had no room for the data. Delete jobs or datasets, or give it more memory.')
      end
    end)
  end
end

local function accept_packs(packs)
  for reference, pack in pairs(packs or {}) do
    call('ZREM', key('writing'), pack)
    set_place(reference, pack, 0)
  end
end

local function keep_blob(reference)
  each_piece(reference, function(piece) call('PERSIST', piece) end)
end

-- In the archive, its bytes stay until its holder is deleted.
local function drop_blob(reference)
  if reference and call('HDEL', key('archived'), blob_name(reference)) == 1 then
    call('HINCRBY', key('totals'), 'archived', -blob_size(reference))
  elseif reference then
    each_piece(reference, function(piece) call('DEL', piece) end)
  end
end

-- A holder is a job or a dataset.
local function offer_to_archive(holder)
  call('ZADD', key('resident'), 'NX', now(), holder)
end

local function forget_holder(holder)
  call('ZREM', key('resident'), holder)
  local folder = call('HGET', key('folders'), holder)
  if folder then
    call('HDEL', key('folders'), holder)
    call('ZADD', key('trash'), now(), folder)
  end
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
  offer_to_archive(job.id)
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

-- What stays in Redis of a job whose blobs have all moved.
local function job_footprint(job)
  local bytes = RECORD_OVERHEAD + call('HSTRLEN', job.key, 'definition')
    + call('STRLEN', key('spec', job.id)) + call('STRLEN', key('summary', job.id))
  for shard = 0, job.shards - 1 do
    bytes = bytes + call('HSTRLEN', job.key, 'rates:' .. shard) + call('HSTRLEN', job.state, 'report:' .. shard)
    for _, phase in ipairs(PHASES) do
      bytes = bytes + BLOB_OVERHEAD * call('ZCARD', key('blocks', job.id, phase, shard))
    end
  end
  return bytes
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
