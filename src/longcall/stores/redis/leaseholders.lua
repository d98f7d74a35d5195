-- The workers in the index KEYS[1], found by leaping from each one's first task past its last.
local workers, after = {}, 'worker\t'
while true do
  local member = redis.call('ZRANGEBYLEX', KEYS[1], '(' .. after, '(worker\n', 'LIMIT', 0, 1)[1]
  if not member then return workers end
  workers[#workers + 1] = string.match(member, '\t([^\t]*)\t')
  after = 'worker\t' .. workers[#workers] .. '\t~'
end
