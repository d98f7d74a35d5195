-- The field ARGV[1] of each task in KEYS, and its payload if that task's character in ARGV[2] is 1.
local rows = {}
for number, task in ipairs(KEYS) do
  if string.sub(ARGV[2], number, number) == '1' then
    rows[number] = redis.call('HMGET', task, ARGV[1], 'payload')
  else
    rows[number] = {redis.call('HGET', task, ARGV[1]), false}
  end
end
return rows
