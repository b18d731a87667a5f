use strands_shell::Shell;

use crate::{check, expect, run_in};

#[track_caller]
fn prints(expressions: &str, line: &str) {
    check(&format!("print({expressions})"), &format!("{}\n", line.replace(" | ", "\t")));
}

#[track_caller]
fn fails(program: &str, message: &str) {
    let output = run_in(&mut Shell::in_memory(), program);
    assert!(output.status == 1 && output.stderr_text().contains(message), "{}", output.stderr_text());
}

#[test]
fn a_program_comes_from_an_option_a_file_or_standard_input() {
    let shell = &mut Shell::in_memory();
    expect(shell.run("lua -e 'x = 2' -e 'print(x ^ 2, 7 // 2, _VERSION)'"), "4.0\t3\tLua 5.4\n", 0);
    let script =
        r"printf '\357\273\277#!/usr/bin/env lua\r\nprint(arg[0], #arg, ...)\r\n' >a.lua; lua a.lua -x b";
    expect(shell.run(script), "a.lua\t2\t-x\tb\n", 0);
    expect(shell.run("echo 'print(...)' | lua - one"), "one\n", 0);
    expect(
        shell.run("echo 'return {n = 3}' >m.lua; lua -l q=m -e 'print(q.n, require(\"m\") == q)'"),
        "3\ttrue\n",
        0,
    );
    expect(
        shell.run(r"printf '1 + 1\nif true then\nprint(3) end\n' | lua -i"),
        "Lua 5.4\n> 2\n> >> 3\n> \n",
        0,
    );
    expect(shell.run("lua missing.lua 2>&1"), "lua: cannot open missing.lua: No such file or directory\n", 1);
}

#[test]
fn an_error_names_its_line_and_stays_a_plain_value() {
    let trace =
        "lua: stdin:2: boom\nstack traceback:\n\t[C]: in function 'error'\n\tstdin:2: in main chunk\n";
    assert_eq!(run_in(&mut Shell::in_memory(), "\nerror('boom')").stderr_text(), trace);
    fails("\nio.write('a', nil)", "stdin:2: bad argument #2 to 'write' (string expected, got nil)");
    fails("x = = 1", "stdin:1: unexpected symbol near '='");
    prints("pcall(string.find, 'a', '[')", "false | malformed pattern (missing ']')");
    prints("select(2, pcall(string.gsub, 'a', 'a', function() error({code = 4}) end)).code", "4");
    prints("xpcall(error, string.upper, 'x')", "false | X");
}

#[test]
fn exit_passes_through_pcall_and_writes_files_out() {
    let shell = &mut Shell::in_memory();
    let program =
        "f = io.open('f', 'w') f:write('kept') io.write('a') pcall(coroutine.wrap(os.exit), 3) print('b')";
    expect(run_in(shell, program), "a", 3);
    expect(shell.run("cat f"), "kept", 0);
}

#[test]
fn patterns() {
    prints("('hello world'):find('o w')", "5 | 7");
    prints("('a.b'):find('.', 1, true)", "2 | 2");
    prints("('abc'):find('', 10), ('abc'):find('b', -1), ('abc'):find('', 4)", "nil | nil | 4 | 3");
    prints("(' key = value '):match('^%s*(%w+)%s*=%s*(.-)%s*$')", "key | value");
    prints("('hello'):find('()(l+)()')", "3 | 4 | 3 | ll | 5");
    prints("('f(a(b)c)d'):match('%b()'), ('x\"y\"'):match('([\"])(.-)%1')", "(a(b)c) | \" | y");
    prints("('a]-^b'):match('[]^-]+'), ('aB1'):match('[^%l%d]'), ('a$b'):match('a$b')", "]-^ | B | a$b");
    prints("('THE (quick) fox'):gsub('%f[%a]%a', string.lower)", "tHE (quick) fox | 3");
    prints("('abc'):gsub('', '-')", "-a-b-c- | 4");
    prints("('a b  c'):gsub('%s*', '.')", ".a.b.c. | 4");
    prints("('aaa'):gsub('^a', '%0%%')", "a%aa | 1");
    prints("('one two'):gsub('(%w+) (%w+)', '%2 %1', 1)", "two one | 1");
    prints("('$a $b'):gsub('%$(%w)', {a = 1})", "1 $b | 2");
    check("for k, v in ('a=1, b=2'):gmatch('(%w)=(%w)') do io.write(v, k) end", "1a2b");
    check("for w in ('a,,b'):gmatch('[^,]*') do io.write('<', w, '>') end", "<a><><b>");
    fails("('a'):gsub('a', '%2')", "invalid capture index %2");
    fails("('a'):match('(a')", "unfinished capture");
    fails("('a'):rep(300):match(('a?'):rep(300))", "pattern too complex");
}

#[test]
fn tables_with_metatables_and_long_ones_behave_as_others() {
    let steps = "table.insert(t, 'c') table.insert(t, 1, 'b') table.insert(t, 2, 'a') table.insert(t, 'd')
        io.write(table.remove(t), table.remove(t, 1)) table.sort(t, function(a, b) return a > b end)
        print(table.concat(t, ','), #t)";
    check(&format!("t = {{}} {steps}"), "dbc,a\t2\n");
    check(&format!("t = setmetatable({{}}, {{}}) {steps}"), "dbc,a\t2\n");
    let moves = "t = {} for i = 1, 140000 do t[i] = i end table.move(t, 1, 140000, 3) print(t[3], t[65540], t[140002])
        table.move(t, 3, 140002, 1) print(t[1], t[65538], t[140000])";
    check(moves, "1\t65538\t140000\n1\t65538\t140000\n");
    check(
        "for n in coroutine.wrap(function() coroutine.yield(1) coroutine.yield(2) end) do io.write(n) end",
        "12",
    );
}

#[test]
fn files() {
    let write = "f = assert(io.open('f', 'w')) f:write('one\\n', 2, ' 0x10 -1.5e1\\nrest'):close()";
    check(
        &format!("{write} print(io.open('f'):read('L', 'n', 'n', 'n', 1, 'a', 'l'))"),
        "one\n\t2\t16\t-15.0\t\n\trest\tnil\n",
    );
    check(&format!("{write} for line in io.lines('f') do io.write(#line, ' ') end"), "3 13 4 ");
    let update =
        "f = io.open('f', 'r+') f:read(1) f:write('N') print(f:seek('set'), f:read(), f:seek('end'))";
    check(&format!("{write} {update}"), "0\toNe\t22\n");
    let append = "f = io.open('f', 'a+') f:read(1) f:write('!') f:seek('end', -5) print(f:read('a'))";
    check(&format!("{write} {append}"), "rest!\n");
    check(
        &format!("{write} print(io.type(f), os.rename('f', 'g'), os.remove('g'))"),
        "closed file\ttrue\ttrue\n",
    );
    check("os.execute('mkdir d') print(os.remove('d'))", "true\n");
    prints("io.open('/no')", "nil | /no: No such file or directory | 2");
    fails("f = io.tmpfile() f:close() f:read()", "attempt to use a closed file");
}

#[test]
fn commands_run_in_the_sandbox() {
    check("io.write('a') print(os.execute('echo b; exit 3'))", "ab\nnil\texit\t3\n");
    check("p = io.popen('yes') print(p:read(), p:close())", "y\tnil\texit\t141\n");
    check("p = io.popen('cat', 'w') p:write('x') print(p:close())", "xtrue\texit\t0\n");
    prints("os.getenv('HOME'), os.getenv('CARGO')", "/home/lash | nil");
    expect(Shell::in_memory().run("lua -e 'while true do pcall(print, 1) end' | head -n 1"), "1\n", 0);
}

#[test]
fn dates() {
    prints("os.date('!%F %T', 86399), os.date('%c', 0)", "1970-01-01 23:59:59 | Thu Jan  1 00:00:00 1970");
    prints("os.time{year = 1999, month = 13, day = 1, hour = 0}, os.date('*t', 0).wday", "946684800 | 5");
}

#[test]
fn json() {
    prints(
        r#"json.encode(json.decode('{"b":[1,2.5,null,[]],"a":{},"c":"é\\n"}'))"#,
        r#"{"a":{},"b":[1,2.5,null,[]],"c":"é\n"}"#,
    );
    prints(
        "json.encode({[1] = true, [3] = json.array()}), require('json') == json",
        r#"{"1":true,"3":[]} | true"#,
    );
    prints("json.encode({a = {1}}, 1)", "{\n \"a\": [\n  1\n ]\n}");
    fails("json.decode('[1] x')", "invalid JSON: trailing characters at line 1 column 5");
    fails("json.decode(('['):rep(1e5))", "recursion limit exceeded");
    fails("t = {} t.t = t json.encode(t)", "holds itself");
    fails("json.encode({print})", "cannot encode a function");
}

#[test]
fn nothing_reaches_past_the_sandbox() {
    prints("string.dump, package.loadlib, debug.getinfo, getmetatable(io.stdout)", "nil | nil | nil | false");
    prints("load('\\27Lua', 'x', 'bt')", "nil | attempt to load a binary chunk (mode is 't')");
    prints("load('return x', 'x', 't', {x = 1})(), load('return _VERSION')()", "1 | Lua 5.4");
    fails("setmetatable({}, {__gc = print})", "__gc is not supported");
}
