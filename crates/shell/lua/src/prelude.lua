-- Builds the standard library from the native functions, then does what the command line asks.
--
-- Invariant: no function of Lua's C library that could run for long, or reach the host, stays within reach.

local native = ...
local check, halted, traceback = native.check, native.halted, native.traceback
local error, ipairs, pcall, select, tostring, type = error, ipairs, pcall, select, tostring, type
local concat, move, pack, sort, unpack = table.concat, table.move, table.pack, table.sort, table.unpack
local find, gsub, match, sub = native.find, native.gsub, native.match, string.sub
local maxinteger, min, tointeger = math.maxinteger, math.min, math.tointeger

print, setmetatable = native.print, native.setmetatable
debug = { traceback = traceback }

-- Errors and coroutines. After a halt, Lua would run message handlers and __close with the hook off.

local raw_xpcall = xpcall
local function xpcall(body, handler, ...)
  if type(handler) ~= "function" then error("bad argument #2 to 'xpcall' (function expected)", 2) end
  return raw_xpcall(body, function(problem)
    if not halted() then return handler(problem) end
  end, ...)
end
_G.xpcall = xpcall

do
  local create, close, resume, status = coroutine.create, coroutine.close, coroutine.resume, coroutine.status
  -- A new coroutine starts its own count of instructions.
  function coroutine.create(body) check() return create(body) end
  function coroutine.close(thread) check() return close(thread) end
  local function pass(thread, succeeded, ...)
    if succeeded then return ... end
    check()
    local problem = ...
    if status(thread) == "dead" then
      local closed, last = close(thread)
      if not closed then problem = last end
    end
    error(problem, 2)
  end
  function coroutine.wrap(body)
    check()
    local thread = create(body)
    return function(...) return pass(thread, resume(thread, ...)) end
  end
end

-- Strings

do
  local next_match, rep = native.gmatch, string.rep
  string.find, string.gsub, string.match, string.dump = find, gsub, match, nil
  function string.gmatch(subject, pattern, start)
    local last
    local function note(ending, ...)
      if not ending then return nil end
      last = ending
      return ...
    end
    return function() return note(next_match(subject, pattern, start, last)) end
  end
  function string.rep(text, count, separator)
    if text == "" and (separator or "") == "" then count = 0 end
    return rep(text, count, separator)
  end
end

-- Tables that are long, or whose metamethods could make them so, are handled in steps.

do
  local STEP = 1 << 16
  local function move_in_steps(source, first, last, to, target)
    local f, l, t = tointeger(first), tointeger(last), tointeger(to)
    if not (f and l and t) or l < f or l - f < STEP or t > maxinteger - (l - f) then
      return move(source, first, last, to, target)
    end
    local from, upto, by = 0, l - f, STEP
    if t > f then from, upto, by = upto - upto % STEP, 0, -STEP end
    for offset = from, upto, by do
      check()
      move(source, f + offset, f + offset + min(STEP - 1, l - f - offset), t + offset, target)
    end
    return target or source
  end
  table.move = move_in_steps

  local function position_in(name, position, last)
    position = tointeger(position)
    if position and position >= 1 and position <= last then return position end
    error("bad argument #2 to '" .. name .. "' (position out of bounds)", 4)
  end
  local function length(list, name)
    if type(list) == "table" then return #list end
    error("bad argument #1 to '" .. name .. "' (table expected, got " .. type(list) .. ")", 4)
  end
  table.insert = native.when_small(table.insert, function(list, ...)
    local size, count, position, value = length(list, "insert"), select("#", ...), ...
    if count == 1 then list[size + 1] = position return end
    if count ~= 2 then error("wrong number of arguments to 'insert'", 3) end
    position = position_in("insert", position, size + 1)
    move_in_steps(list, position, size, position + 1)
    list[position] = value
  end)
  table.remove = native.when_small(table.remove, function(list, position)
    local size = length(list, "remove")
    position = (position == nil or position == size) and size or position_in("remove", position, size + 1)
    local value = list[position]
    if position < size then move_in_steps(list, position + 1, size, position) end
    list[position < size and size or position] = nil
    return value
  end)
  table.concat = native.when_small(concat, function(list, separator, first, last)
    local size, copy = length(list, "concat"), {}
    first, last = first or 1, last or size
    for index = first, last do
      copy[index] = list[index]
      if copy[index] == nil then break end
    end
    return concat(copy, separator, first, last)
  end)
  -- Only a comparison in Lua can be interrupted, and one of long strings is slow.
  local is_interpreted = native.is_interpreted
  local is_plain = native.when_small(type, function() return false end)
  local function is_quick_to_sort(list)
    if is_plain(list) ~= "table" then return false end
    for index = 1, #list do
      local kind = type(list[index])
      if kind ~= "number" and (kind ~= "string" or #list[index] > 256) then return false end
    end
    return true
  end
  function table.sort(list, before)
    if is_interpreted(before) or before == nil and is_quick_to_sort(list) then return sort(list, before) end
    return sort(list, before and function(a, b) return before(a, b) end or function(a, b) return a < b end)
  end
end

-- Files

local open, read, write, close, flush = native.open, native.read, native.write, native.close, native.flush
local stdin, stdout, stderr
do
  local kind = native.type
  local function lines(file, closes, ...)
    local formats = pack(...)
    local function pass(first, ...)
      if first then return first, ... end
      if ... then error((...), 2) end
      if closes then close(file) end
    end
    return function() return pass(read(file, unpack(formats, 1, formats.n))) end
  end
  local function open_or_fail(path, mode)
    local file, problem = open(path, mode)
    return file or error(problem, 3)
  end

  local meta = native["FILE*"]
  meta.__index = { read = read, write = write, close = close, flush = flush, seek = native.seek }
  meta.__index.setvbuf = native.setvbuf
  function meta.__index:lines(...) return lines(self, false, ...) end
  function meta:__close() if kind(self) == "file" then close(self) end end
  function meta:__tostring() return kind(self) == "file" and ("file (%p)"):format(self) or "file (closed)" end
  meta.__gc, meta.__metatable = native.collect_file, false

  stdin, stdout, stderr = native.standard_files()
  local input, output = stdin, stdout
  io = { open = open, popen = native.popen, type = kind, stdin = stdin, stdout = stdout, stderr = stderr }
  function io.read(...) return read(input, ...) end
  function io.write(...) return write(output, ...) end
  function io.flush() return flush(output) end
  function io.close(file) return close(file or output) end
  function io.input(file)
    input = file and (kind(file) and file or open_or_fail(file, "r")) or input
    return input
  end
  function io.output(file)
    output = file and (kind(file) and file or open_or_fail(file, "w")) or output
    return output
  end
  function io.lines(path, ...)
    if path == nil then return lines(input, false, ...) end
    local file = open_or_fail(path, "r")
    return lines(file, true, ...), nil, nil, file
  end
  function io.tmpfile() return open(native.tmpname(), "w+") end

  local warns = false
  function warn(...)
    local text = concat({ ... })
    if sub(text, 1, 1) == "@" and select("#", ...) == 1 then
      warns = text == "@on" or warns and text ~= "@off"
    elseif warns then
      write(stderr, "Lua warning: ", text, "\n")
    end
  end
end

-- The system

os = {}
for _, name in ipairs { "clock", "execute", "exit", "getenv", "remove", "rename", "tmpname" } do
  os[name] = native[name]
end
do
  local function fill(fields, zone, time)
    local next_number = string.gmatch(native.date(zone .. "%Y %m %d %H %M %S %j %w", time), "%S+")
    for _, name in ipairs { "year", "month", "day", "hour", "min", "sec", "yday", "wday" } do
      fields[name] = tonumber(next_number())
    end
    fields.wday, fields.isdst = fields.wday + 1, native.date(zone .. "*t", time)
    return fields
  end
  function os.date(format, time)
    local zone = match(format or "", "^(!?)%*t")
    return zone and fill({}, zone, time or native.time()) or native.date(format or "%c", time)
  end
  function os.time(date)
    if date == nil then return native.time() end
    for _, name in ipairs { "year", "month", "day" } do
      if date[name] == nil then error("field '" .. name .. "' missing in date table", 2) end
    end
    local time = native.time(date.year, date.month, date.day, date.hour or 12, date.min, date.sec)
    fill(date, "", time)
    return time
  end
  function os.difftime(later, earlier) return later - earlier + 0.0 end
  function os.setlocale(name) return (name == nil or name == "" or name == "C") and "C" or nil end
end

-- JSON

json = { decode = native.decode, encode = native.encode, null = native.null() }
native["json.array"].__metatable = "json.array"
function json.array(list) return native.setmetatable(list or {}, native["json.array"]) end

-- Loading code: source only, since crafted bytecode can corrupt memory.

local raw_load = load
local function load(chunk, name, mode, ...)
  local source = type(chunk) == "function" and function() return chunk() end or chunk
  return raw_load(source, name, find(mode or "t", "t") and "t" or "", ...)
end
local function loadfile(path, mode, ...)
  local file, text, problem = stdin, nil, nil
  if path then file, problem = open(path) end
  if not file then return nil, "cannot open " .. problem end
  text, problem = read(file, "a")
  if path then close(file) end
  if not text then return nil, "cannot read " .. (path or "stdin") .. ": " .. problem end
  text = gsub(gsub(text, "^\xEF\xBB\xBF", ""), "^#[^\n]*", "")
  return load(text, path and "@" .. path or "=stdin", mode, ...)
end
local function loaded(chunk, problem) return chunk or error(problem, 0) end
_G.load, _G.loadfile = load, loadfile
function dofile(path) return loaded(loadfile(path))() end

local package = { config = "/\n;\n?\n!\n-\n", cpath = "", loaded = {}, preload = {} }
package.path = "/usr/share/lua/?.lua;/usr/share/lua/?/init.lua;./?.lua;./?/init.lua"
_G.package = package
for name in string.gmatch("_G coroutine debug io json math os package string table utf8", "%S+") do
  package.loaded[name] = _G[name]
end

function package.searchpath(name, path, separator, replacement)
  if separator ~= "" then
    name = gsub(name, gsub(separator or ".", "%p", "%%%0"), function() return replacement or "/" end)
  end
  local tried = {}
  for template in string.gmatch(path, "[^;]+") do
    local candidate = gsub(template, "%?", function() return name end)
    local file = open(candidate)
    if file then close(file) return candidate end
    tried[#tried + 1] = "no file '" .. candidate .. "'"
  end
  return nil, concat(tried, "\n\t")
end

local function call_tool(server, tool, arguments)
  local result, texts = native.mcp_call(server, tool, arguments or {}), {}
  for _, block in ipairs(type(result.content) == "table" and result.content or {}) do
    if block.type == "text" then texts[#texts + 1] = block.text end
  end
  if result.isError == true then error(texts[1] or "the tool '" .. tool .. "' failed", 0) end
  if #texts > 0 then return #texts == 1 and texts[1] or texts end
  return result.structuredContent or type(result.content) == "table" and result.content[1] and result.content or nil
end

package.searchers = {
  function(name) return package.preload[name] or "no field package.preload['" .. name .. "']", ":preload:" end,
  function(name)
    local tools = native.mcp_tools(name)
    if not tools then return "no MCP server '" .. name .. "'" end
    local module = {}
    for _, tool in ipairs(tools) do
      module[tool] = function(arguments) return call_tool(name, tool, arguments) end
    end
    return function() return module end
  end,
  function(name)
    local path, problem = package.searchpath(name, package.path)
    return path and loaded(loadfile(path)) or problem, path
  end,
}

local function require(name)
  if type(name) ~= "string" then error("bad argument #1 to 'require' (string expected)", 2) end
  if package.loaded[name] then return package.loaded[name] end
  local tried = { "module '" .. name .. "' not found:" }
  for _, search in ipairs(package.searchers) do
    local loader, origin = search(name)
    if type(loader) == "function" then
      local module = loader(name, origin)
      if module ~= nil then package.loaded[name] = module end
      if package.loaded[name] == nil then package.loaded[name] = true end
      return package.loaded[name], origin
    end
    tried[#tried + 1] = loader
  end
  error(concat(tried, "\n\t"), 2)
end
_G.require = require

-- The command

local function explain(problem)
  local meta = getmetatable(problem)
  if type(meta) == "table" and meta.__tostring then return tostring(problem) end
  if type(problem) ~= "string" and type(problem) ~= "number" then
    problem = "(error object is a " .. type(problem) .. " value)"
  end
  return (gsub(traceback(problem, 2), "^(.*)\n\t%[C%]: in upvalue 'raw_xpcall'.*", "%1"))
end

local function run(chunk, problem, ...)
  if not chunk then return false, problem end
  return xpcall(chunk, explain, ...)
end

local function finish(succeeded, problem)
  if succeeded then return end
  write(stderr, "lua: ", tostring(problem), "\n")
  native.exit(1)
end

local function interact()
  local function show(succeeded, ...)
    if not succeeded then write(stderr, tostring((...)), "\n") elseif select("#", ...) > 0 then print(...) end
  end
  local pending
  while write(stdout, pending and ">> " or "> ") do
    local line = read(stdin)
    if not line then return write(stdout, "\n") end
    local source = pending and pending .. "\n" .. line or line
    local chunk, problem = load("return " .. source, "=stdin")
    if not chunk then chunk, problem = load(source, "=stdin") end
    pending = not chunk and sub(problem, -5) == "<eof>" and source or nil
    if not pending then show(run(chunk, problem)) end
  end
end

local words, options, has_script = native.command()
local given = {}
arg = words
for index = 1, #options, 2 do given[options[index]] = true end
local extra_path = not given.E and (native.getenv("LUA_PATH_5_4") or native.getenv("LUA_PATH"))
if extra_path then package.path = gsub(extra_path, ";;", function() return ";" .. package.path .. ";" end) end
if given.v or given.i then print(_VERSION) end
for index = 1, #options, 2 do
  local name, value = options[index], options[index + 1]
  if name == "e" then
    finish(run(load(value, "=(command line)")))
  elseif name == "l" then
    local global, module = match(value, "^(.-)=(.*)")
    finish(pcall(function() _G[global or value] = require(module or value) end))
  elseif name == "W" then
    warn("@on")
  end
end
if has_script or not (given.e or given.v or given.i) then
  local chunk, problem = loadfile(has_script and words[0] ~= "-" and words[0] or nil)
  finish(run(chunk, problem, unpack(words, 1, has_script and #words or 0)))
end
if given.i then interact() end
native.exit(0)
