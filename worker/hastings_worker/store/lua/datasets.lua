-- Datasets: a description, and a table in a blob.

local DATASET_ADVICE = 'Leave out rows or columns'

local function describe_dataset(id)
  return { id, unpack(call('HMGET', key('dataset', id), 'description', 'bytes', 'created_at', 'expires_at', 'table')) }
end

local function dataset_footprint(description)
  return BLOB_OVERHEAD + #description
end

-- Asked first, so that a table with no room is never sent.
function operations.require_dataset_room(request)
  require_room(request, request.bytes, 0, DATASET_ADVICE)
end

function operations.add_dataset(request, texts)
  local owner, dataset, bytes = request.owner, key('dataset', request.id), blob_cost(request.table) + #texts[1]
  require_staged(request.table, request.packs)
  require_room(request, bytes, dataset_footprint(texts[1]), DATASET_ADVICE)
  accept_packs(request.packs)
  keep_blob(request.table)
  offer_to_archive(request.id)
  set_charge(STORED, owner, dataset, 'bytes', bytes)
  set_pinned(owner, dataset, dataset_footprint(texts[1]))
  call('HSET', dataset, 'owner', owner, 'description', texts[1], 'created_at', now(), 'table', request.table)
  if request.expire_after then
    call('HSET', dataset, 'expire_after', request.expire_after)
    start_expiry('dataset', request.id)
  end
  call('ZADD', key('datasets', owner), call('HINCRBY', key('totals'), 'uploaded', 1), request.id)
  return describe_dataset(request.id)
end

function operations.get_dataset(request)
  require_owner(request.owner, 'dataset', request.id)
  return describe_dataset(request.id)
end

function operations.list_datasets(request)
  local found = {}
  for i, id in ipairs(call('ZRANGE', key('datasets', request.owner), 0, -1, 'REV')) do
    found[i] = describe_dataset(id)
  end
  return found
end

local function delete_dataset(owner, id)
  local dataset = key('dataset', id)
  drop_blob(call('HGET', dataset, 'table'))
  forget_holder(id)
  stop_expiry('dataset', id)
  set_charge(STORED, owner, dataset, 'bytes', 0)
  set_pinned(owner, dataset, 0)
  call('DEL', dataset)
  call('ZREM', key('datasets', owner), id)
end

-- A job that has ended still needs its dataset to be extended.
function operations.delete_dataset(request)
  require_owner(request.owner, 'dataset', request.id)
  local users = index_key(request.owner, 'dataset:' .. request.id)
  local user = first(users)
  if user then
    refuse('CONFLICT', 'Jobs that use this dataset: ' .. call('ZCARD', users) .. ', such as ' .. user .. '. Delete them first.')
  end
  delete_dataset(request.owner, request.id)
end
