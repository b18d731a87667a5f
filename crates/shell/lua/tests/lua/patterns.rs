//! Random patterns give what they give in Lua's own matcher.

use std::ffi::{CStr, CString};

use mlua_sys::{lua_close, lua_pcall, lua_tostring, luaL_loadstring, luaL_newstate, luaL_openlibs};
use strands_shell::Shell;

use crate::run_in;

const PROGRAM: &str = r#"
math.randomseed(1)
local function draw(pieces, most)
  local text = ''
  for _ = 1, math.random(0, most) do text = text .. pieces[math.random(#pieces)] end
  return text
end
local items = {'a', 'b', '.', '%a', '%D', '%s', '*', '+', '-', '?', '(', ')', '()', '(a*)', '(.-)', '[', ']', '[^a]',
  '[a-b]', '[%d-]', '^', '$', '%', '%1', '%b()', '%bab', '%f[%a]', '%f[^a]'}
local function all(subject, pattern, start)
  local found = {}
  for first, second in string.gmatch(subject, pattern, start) do found[#found + 1] = first .. '/' .. (second or '') end
  return table.concat(found, ',')
end
local function show(succeeded, ...)
  local values = table.pack(...)
  for index = 1, values.n do values[index] = tostring(values[index]) end
  return succeeded and table.concat(values, '|') or 'error'
end
local lines = {}
for _ = 1, 5000 do
  local s, p, n = draw({'a', 'a', 'b', '1', ' ', '(', ')', ']', '-', '^'}, 7), draw(items, 4), math.random(-3, 4)
  lines[#lines + 1] = table.concat({s, p, n, show(pcall(string.find, s, p, n)), show(pcall(string.match, s, p)),
    show(pcall(string.gsub, s, p, '<%1>')), show(pcall(string.gsub, s, p, string.upper, n)), show(pcall(all, s, p, n))}, '\t')
end
return table.concat(lines, '\n')"#;

#[test]
fn random_patterns_match_as_in_stock_lua() {
    let source = CString::new(PROGRAM).unwrap();
    // SAFETY: the program runs protected and leaves a string, which is copied before the state is closed.
    let expected = unsafe {
        let state = luaL_newstate();
        luaL_openlibs(state);
        assert_eq!((luaL_loadstring(state, source.as_ptr()), lua_pcall(state, 0, 1, 0)), (0, 0));
        let text = CStr::from_ptr(lua_tostring(state, -1)).to_string_lossy().into_owned();
        lua_close(state);
        text
    };
    let output = run_in(&mut Shell::in_memory(), &format!("print((function() {PROGRAM} end)())"));
    let actual = output.stdout_text();
    assert_eq!(actual.lines().count(), 5000, "{}", output.stderr_text());
    actual.lines().zip(expected.lines()).for_each(|(actual, expected)| assert_eq!(actual, expected));
}
