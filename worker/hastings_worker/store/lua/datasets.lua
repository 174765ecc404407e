-- Datasets: a description, and a table in a blob.

local DATASET_ADVICE = 'Delete jobs or datasets that you no longer need.'

local function describe_dataset(id)
  return { id, unpack(call('HMGET', key('dataset', id), 'description', 'bytes', 'created_at', 'table')) }
end

-- Asked first, so that a table with no room is never sent.
function operations.require_dataset_room(request)
  require_room(request.bytes, request.budget, DATASET_ADVICE)
end

function operations.add_dataset(request, texts)
  require_staged(request.table)
  local bytes = blob_cost(request.table) + #texts[1]
  require_room(bytes, request.budget, DATASET_ADVICE)
  keep_blob(request.table)
  charge(request.owner, bytes)
  call('HSET', key('dataset', request.id),
    'owner', request.owner, 'description', texts[1], 'bytes', bytes, 'created_at', now(), 'table', request.table)
  call('ZADD', key('datasets', request.owner), call('HINCRBY', key('totals'), 'uploaded', 1), request.id)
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

-- A job that has ended still needs its dataset to be extended.
function operations.delete_dataset(request)
  require_owner(request.owner, 'dataset', request.id)
  local users = index_key(request.owner, 'dataset:' .. request.id)
  local user = first(users)
  if user then
    refuse('CONFLICT', 'Jobs that use this dataset: ' .. call('ZCARD', users) .. ', such as ' .. user .. '. Delete them first.')
  end
  local dataset = key('dataset', request.id)
  drop_blob(call('HGET', dataset, 'table'))
  charge(request.owner, -get_number(dataset, 'bytes'))
  call('DEL', dataset)
  call('ZREM', key('datasets', request.owner), request.id)
end
