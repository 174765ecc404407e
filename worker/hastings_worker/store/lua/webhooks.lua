-- Messages that tell of jobs' ends. Each is recorded by the script that ends its job, and kept until it has
-- been delivered or given up. A job's messages go in order.
--
-- The jobs of one owner that name one origin share an outbox, so that a slow receiver delays only its own.

local has_messages, record_end, drop_messages

-- A block, as Lua allows the whole program only 200 locals at a time.
do
  local function outbox_of(job)
    local origin = call('HGET', job.key, 'webhook_origin')
    return origin and job.owner .. ':' .. origin
  end

  local function schedule_message(job, seconds)
    local outbox = outbox_of(job)
    call('HSET', job.key, 'webhook_due_at', now() + seconds)
    call('ZADD', key('outbox', outbox), now() + seconds, job.id)
    call('ZADD', key('outboxes'), 0, outbox)
  end

  function has_messages(id)
    return call('EXISTS', key('messages', id)) == 1
  end

  local function begin_message(job)
    update(job, { webhook_status = 'pending', webhook_attempts = 0, webhook_error = false })
    schedule_message(job, 0)
  end

  function record_end(job)
    if call('HEXISTS', job.key, 'webhook') == 1 then
      local verdict = job.available > 0 and job.checked == job.available and call('HGET', job.key, 'verdict')
      local message = cjson.encode({
        id = table.concat({ job.id, call('HINCRBY', job.key, 'ends', 1), job.status }, '_'),
        status = job.status,
        ended_at = string.format('%.17g', job.ended_at),
        draws_available = string.format('%.0f', job.available),
        failure = job.failure,
        passed = cjson.decode(verdict or '{}').passed,
      })
      if call('RPUSH', key('messages', job.id), message) == 1 then
        begin_message(job)
      end
    end
  end

  function drop_messages(job)
    local outbox = outbox_of(job)
    if outbox then
      call('DEL', key('messages', job.id))
      call('ZREM', key('outbox', outbox), job.id)
      if call('EXISTS', key('outbox', outbox)) == 0 then
        call('ZREM', key('outboxes'), outbox)
      end
    end
  end

  -- The sender has room for `most` attempts from each outbox, less those that are `busy`.
  local function due_jobs(request)
    local ids = {}
    for _, outbox in ipairs(call('ZRANGE', key('outboxes'), 0, -1)) do
      local room = request.most - (request.busy[outbox] or 0)
      for _, id in ipairs(call('ZRANGE', key('outbox', outbox), '-inf', now(), 'BYSCORE', 'LIMIT', 0, room)) do
        ids[#ids + 1] = id
      end
    end
    return ids
  end

  function operations.has_due_messages(request)
    return #due_jobs(request) > 0
  end

  -- Each falls due again after `lease_seconds`, in case its sender dies.
  function operations.claim_messages(request)
    local claimed = {}
    for i, id in ipairs(due_jobs(request)) do
      local job = load_job(id)
      schedule_message(job, request.lease_seconds)
      call('HINCRBY', job.key, 'webhook_attempts', 1)
      claimed[i] = {
        job.owner, id, call('LINDEX', key('messages', id), 0), outbox_of(job),
        unpack(call('HMGET', job.key, 'webhook', 'webhook_attempts', 'webhook_facts')),
      }
    end
    return claimed
  end

  -- Takes the `error` of an attempt that failed, and the `pause` before any next.
  function operations.settle_message(request)
    local job, message = load_job(request.job), call('LINDEX', key('messages', request.job), 0)
    local is_latest = get_number(job.key, 'webhook_attempts') == request.attempt
    if not message or cjson.decode(message).id ~= request.id or (request.error and not is_latest) then
      return
    end
    update(job, { webhook_error = request.error or false })
    if request.pause then
      return schedule_message(job, request.pause)
    end
    count(request.error and 'webhooks_failed' or 'webhooks_delivered')
    call('LPOP', key('messages', job.id))
    if has_messages(job.id) then
      return begin_message(job)
    end
    drop_messages(job)
    update(job, { webhook_status = request.error and 'failed' or 'delivered', webhook_due_at = false })
    local expires_at = call('HGET', job.key, 'expires_at')
    if expires_at then
      call('ZADD', key('expiring'), expires_at, 'job:' .. job.id)
    end
  end

  function operations.get_secret(request)
    return call('HGET', key('secrets'), request.owner)
  end

  -- Gives the one that is now in force.
  function operations.set_secret(request)
    if request.replace or not operations.get_secret(request) then
      call('HSET', key('secrets'), request.owner, request.secret)
    end
    return operations.get_secret(request)
  end
end
