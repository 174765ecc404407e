-- Deleting jobs and datasets whose time has come.

local EXPIRIES_PER_CALL = 100
-- How long the expiry of a job is put off while another reads its draws.
local POSTPONEMENT_SECONDS = 2

-- Takes `kind`, `id` and, unless it is to be kept, `seconds`.
function operations.set_expiry(request)
  require_owner(request.owner, request.kind, request.id)
  local hash = key(request.kind, request.id)
  stop_expiry(request.kind, request.id)
  call('HDEL', hash, 'expire_after')
  if request.seconds then
    call('HSET', hash, 'expire_after', request.seconds)
  end
  if has_ended(call('HGET', hash, 'status')) then
    start_expiry(request.kind, request.id)
  end
end

local function is_being_read(job)
  for _, link in ipairs({ 'parent:', 'helper:' }) do
    for _, status in ipairs({ 'status:queued', 'status:running' }) do
      if call('ZINTERCARD', 2, index_key(job.owner, link .. job.id), index_key(job.owner, status)) > 0 then
        return true
      end
    end
  end
end

function operations.has_expired()
  return call('ZCOUNT', key('expiring'), '-inf', now()) > 0
end

-- A dataset that jobs use leaves the schedule, and deleting any of them puts it back. So does a job with a
-- message to send, until that is settled.
function operations.expire()
  for _, entry in ipairs(call('ZRANGE', key('expiring'), '-inf', now(), 'BYSCORE', 'LIMIT', 0, EXPIRIES_PER_CALL)) do
    local kind, id = string.match(entry, '(%a+):(.+)')
    local owner = call('HGET', key(kind, id), 'owner')
    call('ZREM', key('expiring'), entry)
    if kind == 'job' and owner and is_being_read(load_job(id)) then
      call('ZADD', key('expiring'), now() + POSTPONEMENT_SECONDS, entry)
    elseif kind == 'job' and owner and not has_messages(id) then
      delete(load_job(id))
    elseif kind == 'dataset' and owner and call('EXISTS', index_key(owner, 'dataset:' .. id)) == 0 then
      delete_dataset(owner, id)
    end
  end
end
