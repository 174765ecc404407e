"""Refusing a Redis user that lacks a permission: a script that met a denial would stay half done."""

import redis

from hastings_worker.errors import StartupError
from hastings_worker.store.connection import scripted_commands

RULES = "~hastings:* ~rq:* &hastings:* &rq:* +@all -@dangerous +info"
# Those that RQ and this package send directly.
_COMMANDS = """
    BLMOVE DEL EVALSHA EXEC EXISTS EXPIRE GET GETRANGE HEXISTS HGET HGETALL HINCRBY HINCRBYFLOAT HSET INFO
    LLEN LMOVE LPOP LRANGE LREM MULTI PERSIST PING RPUSH SADD SET SMEMBERS SREM SUBSCRIBE UNLINK
    UNSUBSCRIBE UNWATCH WAIT WAITAOF WATCH XADD ZADD ZRANGE ZREM ZREMRANGEBYSCORE
"""
# Later releases of Redis insist on a count of arguments that suits the command. One it lacks is not needed.
_FIND_DENIED = """
local function is_denied(command, name)
  local words = { name, name, name, name, name }
  for count = #words, 0, -1 do
    local known, allowed = pcall(redis.acl_check_cmd, command, unpack(words, 1, count))
    if known then
      return not allowed
    end
  end
end

local function note(denied, rule, command, name)
  denied[#denied + 1] = is_denied(command, name) and rule or nil
end

local denied = {}
for _, prefix in ipairs({ 'hastings:', 'rq:' }) do
  note(denied, '~' .. prefix .. '*', 'HINCRBY', prefix .. 'any')
  note(denied, '&' .. prefix .. '*', 'PUBLISH', prefix .. 'any')
end
for _, command in ipairs(#denied == 0 and ARGV or {}) do
  note(denied, '+' .. string.lower(command), command, 'hastings:any')
end
return denied
"""


def require_permissions(client: redis.Redis) -> None:
    commands = sorted(scripted_commands().union(_COMMANDS.split()))
    try:
        denied = [rule.decode() for rule in client.eval(_FIND_DENIED, 0, *commands)]
    except redis.exceptions.NoPermissionError as error:
        denied = [f"a permission ({error})"]
    if denied:
        raise StartupError(f"The Redis user lacks {' '.join(denied)}. These rules are enough: {RULES}")
