use std::time::Duration;

use strands_shell::{Config, Limit, Limits, Shell};

use crate::{check, expect, run_in};

fn shell(timeout: Duration) -> Shell {
    let limits =
        Limits { timeout, max_memory: 8 << 20, max_fds: 32, max_output: 1 << 16, ..Limits::default() };
    Shell::new(Config { limits, ..Config::default() }).expect("the config is valid")
}

/// The program stops at the limit, even if it catches every error, and the shell is then as good as before.
#[track_caller]
fn stops(program: &str, limit: Limit) {
    let timeout = if limit == Limit::Time { Duration::from_millis(100) } else { Duration::from_secs(60) };
    let shell = &mut shell(timeout);
    for program in [program, &format!("while true do pcall(function() {program} end) end")] {
        let output = run_in(shell, program);
        assert!(output.limit == Some(limit) && output.status != 0, "{program}: {}", output.stderr_text());
    }
    expect(
        shell.run(strands_shell::Run::new("lua -e 'print(1)'").timeout(Duration::from_secs(60))),
        "1\n",
        0,
    );
}

#[test]
fn endless_programs_stop() {
    let spin = "local function spin() while true do end end";
    for program in [
        "spin()",
        "xpcall(spin, spin)",
        "while true do coroutine.resume(coroutine.create(spin)) end",
        "local x <close> = setmetatable({}, {__close = spin}) spin()",
        "coroutine.wrap(function() local x <close> = setmetatable({}, {__close = spin}) spin() end)()",
        "local function f() pcall(f) pcall(f) end f()",
        "error(setmetatable({}, {__tostring = spin})) spin()",
        "os.execute('sleep 100')",
    ] {
        stops(&format!("{spin} {program}"), Limit::Time);
    }
}

#[test]
fn long_library_calls_stop() {
    for program in [
        "('a'):rep(200):find(('.-'):rep(20) .. 'b')",
        "('a'):rep(200):gsub(('a*'):rep(20) .. 'b', '')",
        "('('):rep(1e6):match('%b()')",
        "table.move({}, 1, 1 << 60, 2)",
        "table.insert(setmetatable({}, {__len = function() return 1 << 60 end}), 1, 0)",
        "table.remove(setmetatable({}, {__len = function() return 1 << 60 end}), 1)",
        "table.sort(setmetatable({}, {__len = function() return 1 << 30 end, __index = rawlen, __newindex = type}))",
    ] {
        stops(&format!("local _ = {program}"), Limit::Time);
    }
    stops("local s, t = ('x'):rep(2e6), {} for i = 1, 2e4 do t[i] = s end table.sort(t)", Limit::Time);
    stops(
        "local s, t = (' '):rep(2e6), {} for i = 1, 2e4 do t[i] = s end table.sort(t, math.tointeger)",
        Limit::Time,
    );
    check("print(#(''):rep(1 << 60))", "0\n");
}

#[test]
fn memory_hungry_programs_stop() {
    for program in [
        "local s = 'x' while true do s = s .. s end",
        "local t = {} while true do t[#t + 1] = {} end",
        "local s = ('x'):rep(1 << 30)",
        "local s = ('x'):rep(1e4) s:gsub('.', s)",
        "local t = {('x'):rep(1e4)} for i = 1, 40 do t = {t, t} end json.encode(t)",
        "json.decode('[' .. ('{},'):rep(5e5) .. '1]')",
        "io.open('/dev/zero'):read('a')",
        "local function f() return 1 + f() end f()",
    ] {
        stops(program, Limit::Memory);
    }
}

#[test]
fn garbage_does_not_count() {
    let program =
        "local kept = ('k'):rep(3e6) for i = 1, 20 do local s = kept:sub(i, 2e6) io.open('/dev/null') end
        for i = 1, 200 do io.open('/dev/null') end print(#kept)";
    expect(run_in(&mut shell(Duration::from_secs(60)), program), "3000000\n", 0);
}

#[test]
fn output_and_open_files_are_limited() {
    stops("while true do print('x') end", Limit::Output);
    stops("t = {} while true do t[#t + 1] = io.open('/dev/null') end", Limit::Descriptors);
}

#[test]
fn deep_recursion_is_an_error() {
    for recursion in
        ["return 1 + f()", "return ('a'):gsub('a', f)", "return tostring(setmetatable({}, {__tostring = f}))"]
    {
        check(
            &format!("function f() {recursion} end print(select(2, pcall(f)):match('stack overflow'))"),
            "stack overflow\n",
        );
    }
}

#[test]
fn a_file_is_written_out_even_if_it_is_collected_with_the_stack_full() {
    let shell = &mut Shell::in_memory();
    // The collection happens in the deepest call that Lua's stack allows, where no finalizer can be called.
    let program = "collectgarbage('stop') io.open('kept', 'w'):write('text')
        local function dive() if not pcall(dive) then collectgarbage() end end dive()";
    expect(run_in(shell, program), "", 0);
    expect(shell.run("cat kept"), "text", 0);
}
