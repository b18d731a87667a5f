use strands_shell::{Config, McpServer, Shell};

use crate::{expect, run_in};

const SERVER: &str = r#"
reply() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
text() { printf '{"type":"text","text":"%s"}' "$1"; }
while read -r line; do
    id=${line#*\"id\":}
    id=${id%%,*}
    case $line in
    *'"initialize"'*)
        reply '{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"sh","version":"1"}}' ;;
    *'"tools/list"'*) reply '{"tools":[{"name":"count"},{"name":"get-item"},{"name":"fail"},{"name":"die"}]}' ;;
    *'"count"'*) n=$((n + 1)); reply "{\"content\":[$(text $n)]}" ;;
    *'"get-item"'*'{"ids":[7]}'*) reply "{\"content\":[$(text a),$(text b)]}" ;;
    *'"fail"'*) reply "{\"isError\":true,\"content\":[$(text 'no such item')]}" ;;
    *'"die"'*) echo 'for the host alone' >&2; exit 3 ;;
    esac
done"#;

fn shell(command: &str) -> Shell {
    let server = McpServer {
        name: "issue-tracker".into(),
        command: command.into(),
        args: vec!["-c".into(), SERVER.into()],
    };
    Shell::new(Config { mcp_servers: vec![server], ..Config::default() }).expect("the config is valid")
}

#[test]
fn a_server_is_a_module_and_lasts_between_runs() {
    let shell = &mut shell("/bin/sh");
    let mut check = |code, stdout| {
        expect(run_in(shell, &format!("m = require('issue_tracker') print({code})")), stdout, 0)
    };
    check("m.count()", "1\n");
    check("m.count{}", "2\n");
    check("table.concat(m['get-item']{ids = {7}})", "ab\n");
    check("pcall(m.fail)", "false\tno such item\n");
    check(
        "select(2, pcall(m.count, 1)):match('the argument.*')",
        "the argument of 'count' must be a table of named values\n",
    );
    check(
        "select(2, pcall(m.die)):match('MCP.*')",
        "MCP server `issue-tracker` closed the connection: exit status: 3\n",
    );
    check("m.count()", "1\n");
}

#[test]
fn a_server_that_cannot_start_fails_only_its_require() {
    let shell = &mut shell("/no/such/server");
    expect(run_in(shell, "print(1)"), "1\n", 0);
    let output = run_in(shell, "require('issue_tracker')");
    assert!(output.status == 1 && output.stderr_text().contains("`issue-tracker` cannot be started"));
}
