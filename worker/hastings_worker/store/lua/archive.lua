-- Which blobs are in the archive, which go next, and what is to be removed from it. See archive.py.

-- Above this share of Redis's limit, the oldest blobs move.
local MOVING_SHARE = 0.5
-- How long others leave a move, or a removal, to the process that began it.
local TURN_SECONDS = 5
local BACKUP_SECONDS = 60
-- The most of each that one call looks at.
local HOLDERS_PER_CALL, BLOCKS_PER_CALL = 16, 1000

local function is_stored(holder)
  return call('EXISTS', key('job', holder), key('dataset', holder)) > 0
end

function operations.get_announced()
  return call('HGET', key('totals'), 'archive')
end

function operations.announce_archive(request)
  call('HSET', key('totals'), 'archive', request.archive)
end

-- Or the API could not read what this process writes, and trash would be forgotten without being removed.
local function require_same_archive(request)
  if (call('HGET', key('totals'), 'archive') or request.archive) ~= request.archive then
    refuse('LAPSED', 'This process has another HASTINGS_ARCHIVE_URL than the last `hastings serve` to start.')
  end
end

local function begin_pack(holder, name)
  local is_first = call('HSETNX', key('folders'), holder, holder .. '-' .. name)
  local path = call('HGET', key('folders'), holder) .. '/' .. name
  call('ZADD', key('writing'), now() + STAGING_SECONDS, path)
  return path, is_first
end

local function holder_of(path)
  return string.match(path, '^(.+)%-%x+/')
end

local function discard_pack(path)
  local holder, folder = holder_of(path), string.match(path, '^[^/]+')
  call('ZREM', key('writing'), path)
  if not is_stored(holder) then
    forget_holder(holder)
  end
  call('ZADD', key('trash'), now(), call('HGET', key('folders'), holder) == folder and path or folder)
end

-- Gives the pack's path, and whether its folder is new.
function operations.begin_pack(request)
  require_same_archive(request)
  return { begin_pack(request.holder, request.name) }
end

function operations.renew_pack(request)
  require_writing(request.path)
  call('ZADD', key('writing'), now() + STAGING_SECONDS, request.path)
end

-- A writer can't always know whether its pack was accepted, so this looks.
function operations.give_up_pack(request)
  if request.unwritable then
    call('SET', key('unwritable'), 1, 'EX', 3 * TURN_SECONDS)
  else
    call('DEL', key('moving'))
  end
  for _, reference in ipairs(request.references) do
    if string.match(place_of(reference) or '', '^%S+') == request.path then
      return
    end
  end
  discard_pack(request.path)
end

-- Gives a list of runs (see moves.py), and a function that adds an entry to it if the pack has room. That is
-- for one blob of any size, or for as many as still fit in an object when they have been joined.
local function new_runs()
  local runs, bytes, blobs, stop = {}, 0, 0, nil
  return runs, function(index, entry)
    bytes, blobs = bytes + blob_size(entry), blobs + 1
    if blobs > 1 and (bytes > OBJECT_BYTES / 2 or blobs > BLOCKS_PER_CALL) then
      return false
    end
    local first, draws = string.match(entry, '^(%d+) (%d+) ')
    if not (first and tonumber(first) == stop and runs[#runs][1] == index) then
      runs[#runs + 1] = { index, {} }
    end
    table.insert(runs[#runs][2], entry)
    stop = first and first + draws
    return true
  end
end

local function reference_in(entry)
  return string.match(entry, '%S+$')
end

-- Add a shard's blocks that are in Redis. Gives whether it came to their end.
local function add_blocks(job, phase, shard, add)
  local index, cursor = key('blocks', job.id, phase, shard), 'moved:' .. phase .. ':' .. shard
  local start, leading = get_number(job.state, cursor), true
  local entries = call('ZRANGE', index, start, start + BLOCKS_PER_CALL - 1)
  for i, entry in ipairs(entries) do
    if not place_of(reference_in(entry)) then
      leading = false
      if not add(index, entry) then
        return false
      end
    elseif leading then
      call('HSET', job.state, cursor, start + i)
    end
  end
  return #entries < BLOCKS_PER_CALL
end

-- A running job's checkpoints are soon replaced, so they stay.
local function add_blobs(holder, add)
  local function add_other(reference)
    return not reference or place_of(reference) or add('', reference)
  end
  local job = load_job(holder)
  for shard = 0, job.shards - 1 do
    for _, phase in ipairs(PHASES) do
      if not add_blocks(job, phase, shard, add) then
        return false
      end
    end
    if has_ended(job.status) and not add_other(call('HGET', job.state, 'checkpoint:' .. shard)) then
      return false
    end
  end
  return add_other(call('HGET', key('dataset', holder), 'table'))
end

local function is_short()
  local limit, used = memory()
  return used > MOVING_SHARE * limit
end

-- Gives a pack's path, whether its folder is new, and runs of the oldest holder's blobs. It gives no runs if
-- it has yet to find some, and nothing if none should move.
function operations.begin_move(request)
  if not is_short() or call('EXISTS', key('resident')) == 0 or call('EXISTS', key('moving')) == 1 then
    return nil
  end
  require_same_archive(request)
  for _, holder in ipairs(call('ZRANGE', key('resident'), 0, HOLDERS_PER_CALL - 1)) do
    local runs, add = new_runs()
    local complete = add_blobs(holder, add)
    if #runs > 0 then
      call('SET', key('moving'), 1, 'EX', TURN_SECONDS)
      local path, is_first = begin_pack(holder, request.name)
      return { path, is_first, runs }
    elseif complete then
      call('ZREM', key('resident'), holder)
    end
  end
  return { '', 0, {} }
end

-- Gives whether it did: not if any of its blobs was deleted, or moved by another, meanwhile.
local function move_run(run, path, offset)
  for _, entry in ipairs(run.entries) do
    if call('EXISTS', key('blob', blob_name(reference_in(entry)), 0)) == 0 then
      return false
    end
  end
  for _, entry in ipairs(run.entries) do
    drop_blob(reference_in(entry))
  end
  if #run.entries > 1 then
    local first, stop = string.match(run.entries[1], '^%d+'), call('ZSCORE', run.index, run.entries[#run.entries])
    call('ZREM', run.index, unpack(run.entries))
    call('ZADD', run.index, stop, string.format('%s %.0f %s', first, stop - first, run.to))
  end
  set_place(run.to, path, offset)
  return true
end

function operations.finish_move(request)
  require_writing(request.path)
  local offset, moved = 0, false
  for _, run in ipairs(request.runs) do
    moved = move_run(run, request.path, offset) or moved
    offset = offset + blob_size(run.to)
  end
  call('ZREM', key('writing'), request.path)
  call('DEL', key('moving'))
  local job = load_job(holder_of(request.path))
  if not moved then
    discard_pack(request.path)
  elseif job.owner and has_ended(job.status) then
    set_pinned(job.owner, job.key, job_footprint(job))
  end
end

function operations.get_memory()
  local limit, used = memory()
  return { limit, used }
end

local function due_in(name)
  return call('ZRANGE', key(name), '-inf', now(), 'BYSCORE', 'LIMIT', 0, HOLDERS_PER_CALL)
end

-- A snapshot has the hold of the backup that took it, which must mean nothing to the Redis that is restored.
local function backups_key()
  return key('backups', string.match(call('INFO', 'server'), 'run_id:(%x+)'))
end

local function backup_runs()
  return call('ZCOUNT', backups_key(), now(), '+inf') > 0
end

function operations.has_trash()
  return #due_in('trash') + #due_in('writing') > 0 and not backup_runs()
end

-- Gives the time at which others may take them again, and some paths to remove.
function operations.take_trash(request)
  require_same_archive(request)
  for _, path in ipairs(due_in('writing')) do
    discard_pack(path)
  end
  local again, paths = math.ceil(now() + TURN_SECONDS), backup_runs() and {} or due_in('trash')
  for _, path in ipairs(paths) do
    call('ZADD', key('trash'), again, path)
  end
  return { again, paths }
end

-- A path that has another time by now was written to again, or taken by another.
function operations.forget_trash(request)
  if tonumber(call('ZSCORE', key('trash'), request.path)) == request.again then
    call('ZREM', key('trash'), request.path)
  end
end

-- `keep` begins or ends a backup's hold on the trash. Without it, this renews one, and gives whether it lasted.
function operations.keep_trash(request)
  call('ZREMRANGEBYSCORE', backups_key(), '-inf', now())
  local lasted = call('ZREM', backups_key(), request.name) == 1
  if request.keep or lasted and request.keep == nil then
    call('ZADD', backups_key(), now() + BACKUP_SECONDS, request.name)
    call('EXPIRE', backups_key(), BACKUP_SECONDS)
  end
  return lasted
end

-- Those that a snapshot taken since the trash has been kept may need, and the least that they hold.
function operations.list_folders()
  return { call('HVALS', key('folders')), call('ZRANGE', key('trash'), 0, -1), get_number(key('totals'), 'archived') }
end

function operations.find_places(request)
  local places = {}
  for i, name in ipairs(request.names) do
    places[i] = call('HGET', key('archived'), name)
  end
  return places
end

function operations.any_place()
  return call('HRANDFIELD', key('archived'), 1, 'WITHVALUES')[2]
end
