-- From format 1 to 2. Each step can be repeated, and the store can be used between any two.

function operations.needs_migration()
  return call('GET', key('format')) == '1' or call('HEXISTS', key('totals'), 'migrating') == 1
end

-- The format is raised first, so that an older release never opens a store that is half done.
function operations.begin_migration()
  if call('GET', key('format')) == '1' then
    call('SET', key('format'), FORMAT_VERSION)
    call('HSET', key('totals'), 'migrating', 1)
    call('DEL', 'rq:queue:hastings', 'rq:job:hastings-slice')
  end
end

-- Takes the cursor of a scan of all keys, and gives the next.
function operations.migrate(request)
  local cursor, names = unpack(call('SCAN', request.cursor, 'MATCH', key('*'), 'COUNT', request.count, 'TYPE', 'hash'))
  for _, hash in ipairs(names) do
    local kind, id = string.match(string.sub(hash, #PREFIX + 1), '(%a+):(.+)')
    if kind == 'job' or kind == 'dataset' then
      local owner, created_at = unpack(call('HMGET', hash, 'owner', 'created_at'))
      set_pinned(owner, hash, kind == 'job' and job_footprint(load_job(id)) or dataset_footprint(call('HGET', hash, 'description')))
      call('ZADD', key('resident'), created_at, id)
    end
  end
  if cursor == '0' then
    call('HDEL', key('totals'), 'migrating')
  end
  return cursor
end
