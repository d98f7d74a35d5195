-- Removes tasks, and gives the ids of those that were still there.
-- KEYS: the index, then each task and its journal. ARGV: their ids.
local removed = {}
for number, id in ipairs(ARGV) do
  local task, journal = KEYS[2 * number], KEYS[2 * number + 1]
  local stored = redis.call('HMGET', task, 'seq', 'headings')
  if stored[1] then
    local members = {}
    for heading in string.gmatch(stored[2], '[^\n]+') do members[#members + 1] = heading .. stored[1] .. id end
    redis.call('ZREM', KEYS[1], unpack(members))
    redis.call('UNLINK', task, journal)
    removed[#removed + 1] = id
  end
end
return removed
