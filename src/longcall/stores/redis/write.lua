-- One batch of writes. For each it gives whether it is stored, now or by an earlier try.
-- KEYS: the counters, the index, then each write's task and journal.
local counters, index = KEYS[1], KEYS[2]
local writer, voice, channel = ARGV[1], ARGV[2], ARGV[3]

-- This comes first, as a full Redis refuses only a script's first write.
local batch = redis.call('HINCRBY', counters, 'batches', 1)
if redis.call('HGET', counters, 'voice') ~= voice then
  redis.call('HSET', counters, 'voice', voice, 'others_latest', batch - 1)
end

local function move_in_index(old, new, tail)
  local leaving, added, removed = {}, {}, {}
  for heading in string.gmatch(old, '[^\n]+') do leaving[heading] = true end
  for heading in string.gmatch(new, '[^\n]+') do
    if leaving[heading] then
      leaving[heading] = nil
    else
      added[#added + 1] = '0'
      added[#added + 1] = heading .. tail
    end
  end
  for heading in pairs(leaving) do removed[#removed + 1] = heading .. tail end
  if #added > 0 then redis.call('ZADD', index, unpack(added)) end
  if #removed > 0 then redis.call('ZREM', index, unpack(removed)) end
end

local outcomes, announcement, at = {}, {voice}, 4
for key = 3, #KEYS, 2 do
  local task, journal = KEYS[key], KEYS[key + 1]
  local id, expected, version, receipt, has_payload, count = string.match(ARGV[at], '(%S+) (%d+) (%d+) (%d+) (%d) (%d+)')
  local unique, headings, record, payload = ARGV[at + 1], ARGV[at + 2], ARGV[at + 3], ARGV[at + 4]
  local first_entry = at + 5
  at = first_entry + tonumber(count)

  local stored = redis.call('HMGET', task, 'version', 'seq', 'headings', writer)
  local seq, was_stored = false, false
  if expected ~= '0' then
    seq, was_stored = stored[1] == expected and stored[2], stored[4] == receipt
  elseif stored[1] then
    was_stored = true
  elseif unique == '' or redis.call('ZLEXCOUNT', index, '[' .. unique, '(' .. unique .. '~') == 0 then
    seq = string.format('%012x', redis.call('HINCRBY', counters, 'seq', 1))
  end

  if seq then
    redis.call('HSET', task, 'version', version, 'seq', seq, 'headings', headings, 'record', record, writer, receipt)
    if has_payload == '1' then redis.call('HSET', task, 'payload', payload) end
    if headings ~= stored[3] then move_in_index(stored[3] or '', headings, seq .. id) end
    for entry = first_entry, at - 1 do redis.call('RPUSH', journal, ARGV[entry]) end
    announcement[#announcement + 1] = id
  end
  outcomes[#outcomes + 1] = (seq or was_stored) and 1 or 0
end

-- A user without the right to publish is served by polling.
redis.pcall('PUBLISH', channel, table.concat(announcement, ' '))
return outcomes
