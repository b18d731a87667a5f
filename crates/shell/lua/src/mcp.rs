//! What the modules for MCP servers are made of.

use strands_shell_kit::text::show;
use strands_shell_kit::{Error, McpServer, fail};
use strands_shell_net::mcp;

use crate::call::{Call, Native, Outcome, Value};
use crate::json;

pub(crate) const NATIVES: &[Native] = &[(c"mcp_tools", tools), (c"mcp_call", call_tool)];
/// Parsed JSON can take this many times the memory of its text.
const PARSED_SIZE: usize = 40;

/// The names of the tools in a module, or nothing if no server has its name.
fn tools(call: &mut Call) -> Outcome {
    let Some(server) = server(call)? else { return Ok(0) };
    call.host.files.flush_output()?;
    let tools = mcp::tools(call.host.cx.process.grants(), server)?;
    call.push_list(tools.iter().map(String::as_bytes)).map(|()| 1)
}

/// Takes a module, a tool and its arguments, and gives the whole result.
fn call_tool(call: &mut Call) -> Outcome {
    let (Some(server), tool) = (server(call)?, show(call.bytes(2)?)) else { return Ok(0) };
    let text = json::text_of(call, 3, 0)?;
    let _memory = call.host.cx.budget.reserve(text.bytes.len().saturating_mul(PARSED_SIZE))?;
    let arguments: serde_json::Value = serde_json::from_slice(&text.bytes).map_err(Error::new)?;
    if call.argument(3) != Value::Table || !arguments.is_object() {
        fail!("the argument of '{tool}' must be a table of named values");
    }
    call.host.files.flush_output()?;
    let result = mcp::call(call.host.cx.process.grants(), server, &tool, arguments)?;
    json::push(call, result).map(|()| 1)
}

fn server<'a>(call: &Call<'a>) -> Outcome<Option<&'a McpServer>> {
    let (module, servers) = (show(call.bytes(1)?), &call.host.cx.process.grants().mcp_servers);
    let exact = servers.iter().find(|server| server.name == module);
    Ok(exact.or_else(|| servers.iter().find(|server| server.name.replace('-', "_") == module)))
}
