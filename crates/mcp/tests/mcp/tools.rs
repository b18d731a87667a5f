use regex::Regex;
use strands_core::ToolSpec;

use super::*;

fn listing(tools: Value) -> testkit::Server {
    mock(move |method, _| (method == "tools/list").then(|| json!({"tools": tools})))
}

fn named(names: &[&str]) -> testkit::Server {
    listing(names.iter().map(|name| json!({"name": name, "inputSchema": {"type": "object"}})).collect())
}

async fn specs(tools: Value) -> (Vec<ToolSpec>, Vec<String>) {
    let Toolset { tools, skipped } = Toolset::new(&[connect(remote("s", &listing(tools))).await], &[]);
    (tools.iter().map(|tool| tool.spec().clone()).collect(), skipped)
}

async fn check_schema(listed: Value, offered: Value) {
    assert_eq!(*specs(json!([{"name": "t", "inputSchema": listed}])).await.0[0].input_schema, offered);
}

#[tokio::test]
async fn awkward_names_become_portable_and_map_back() {
    let long = ["x".repeat(80) + "1", "x".repeat(80) + "2"];
    let originals = ["a.b", "a_b", "c/d", &long[0], &long[1], "漢"];
    let mock = named(&originals);
    let server = connect(remote("9 lives", &mock)).await;
    let names = names(std::slice::from_ref(&server));
    let portable = Regex::new("^[A-Za-z_][A-Za-z0-9_-]{0,63}$").unwrap();
    assert!(names.iter().all(|name| portable.is_match(name)), "{names:?}");
    assert_eq!(names[1..3], ["_9_lives_a_b", "_9_lives_c_d"]);
    for name in names {
        call(&server, &name, json!({})).await.unwrap();
    }
    assert_eq!(sent(&mock, "tools/call"), originals.map(|name| json!({"name": name, "arguments": {}})));
}

#[tokio::test]
async fn a_bare_name_never_replaces_a_built_in_or_an_earlier_tool() {
    let mock = named(&["search", "shell"]);
    let bare = |name| connect(ServerConfig { prefix: String::new(), ..remote(name, &mock) });
    let names = names(&[bare("a").await, bare("b").await]);
    let stems: Vec<_> = names.iter().map(|name| name.split_once('_').map(|(stem, _)| stem)).collect();
    assert_eq!(stems, [None, Some("shell"), Some("search"), Some("shell")]);
    assert_ne!(names[1], names[3]);
}

#[tokio::test]
async fn filters_match_from_the_start_of_the_servers_names() {
    let mock = named(&["get_a", "get_secret", "forget"]);
    let mut config = remote("s", &mock);
    config.filter.allowed = Some(vec![Regex::new("get").unwrap()]);
    config.filter.rejected = vec![Regex::new(".*secret").unwrap()];
    assert_eq!(names(&[connect(config).await]), ["s_get_a"]);
}

#[tokio::test]
async fn an_unusable_tool_is_skipped_alone() {
    let tools = json!([
        {"name": "twice", "description": "First"},
        {"name": "twice", "description": "Second"},
        {"name": "blank", "description": " ", "inputSchema": null},
        {"name": "text", "inputSchema": {"type": "string"}},
        {"name": "vast", "inputSchema": {"description": "x".repeat(300_000)}},
        7,
    ]);
    let spec = |name: &str, description: &str| ToolSpec {
        name: name.into(),
        description: description.into(),
        input_schema: json!({"type": "object", "properties": {}}).into(),
    };
    let reasons = [
        ("", "it has no name"),
        ("text", "its input is not an object"),
        ("twice", "the server lists that name twice"),
        ("vast", "its schema is over 256 KiB"),
    ];
    let skipped =
        reasons.map(|(name, reason)| format!("skipped the tool `{name}` of MCP server `s`: {reason}"));
    assert_eq!(
        specs(tools).await,
        (vec![spec("s_blank", "blank"), spec("s_twice", "First")], skipped.into())
    );
}

#[tokio::test]
async fn the_order_of_a_listing_changes_no_byte() {
    let a = json!({"name": "a", "inputSchema": {"properties": {"x": {}, "y": {}}, "required": ["x", "y"]}});
    let shuffled =
        json!({"name": "a", "inputSchema": {"required": ["y", "x"], "properties": {"y": {}, "x": {}}}});
    let (first, second) =
        (specs(json!([a, {"name": "b"}])).await, specs(json!([{"name": "b"}, shuffled])).await);
    assert_eq!(format!("{first:?}"), format!("{second:?}"));
}

#[tokio::test]
async fn a_root_union_becomes_one_object() {
    let branch = |kind: &str, field: &str| json!({"properties": {"kind": {"const": kind}, field: {"type": "string"}}, "required": ["kind", field]});
    let properties = json!({"kind": {"anyOf": [{"const": "a"}, {"const": "b"}]}, "x": {"type": "string"}, "y": {"type": "string"}});
    let merged = |required| json!({"type": "object", "properties": properties, "required": required});
    let branches = [branch("a", "x"), branch("b", "y")];
    check_schema(json!({"anyOf": branches}), merged(json!(["kind"]))).await;
    check_schema(json!({"oneOf": branches}), merged(json!(["kind"]))).await;
    check_schema(json!({"allOf": branches}), merged(json!(["kind", "x", "y"]))).await;
}

#[tokio::test]
async fn references_are_followed_at_the_root_and_dropped_where_they_lead_nowhere() {
    let node = json!({"properties": {"next": {"$ref": "#/$defs/node"}}});
    let offered = json!({"type": "object", "properties": node["properties"], "$defs": {"node": node}});
    check_schema(json!({"$ref": "#/$defs/node", "$defs": {"node": node}}), offered).await;
    let lost = json!({"anyOf": [{"$ref": "#"}, {"$ref": "#"}], "properties": {"a": {"$ref": "other.json"}}});
    check_schema(lost, json!({"type": "object", "properties": {"a": {}}})).await;
}

#[tokio::test]
async fn old_and_invalid_keywords_are_repaired() {
    let listed = json!({"$schema": "http://json-schema.org/draft-04/schema#", "required": ["id", "ghost"], "properties": {
        "id": {"type": "number", "minimum": 0, "exclusiveMinimum": true, "required": true},
        "list": {"type": "array", "description": null},
        "pair": {"type": "array", "items": [{"type": "string"}, {"type": "int"}]},
        "type": true,
    }});
    let offered = json!({"type": "object", "required": ["id"], "properties": {
        "id": {"type": "number", "exclusiveMinimum": 0},
        "list": {"type": "array", "items": {}},
        "pair": {"type": "array", "items": {"anyOf": [{"type": "string"}, {}]}},
        "type": {},
    }});
    check_schema(listed, offered).await;
}

#[tokio::test]
async fn awkward_parameters_are_renamed_and_map_back() {
    let schema = json!({"properties": {"$filter": {}, "a.b": {}}, "required": ["$filter"]});
    let offered =
        json!({"type": "object", "properties": {"_filter": {}, "a.b": {}}, "required": ["_filter"]});
    check_schema(schema.clone(), offered).await;
    let mock = listing(json!([{"name": "t", "inputSchema": schema}]));
    call(&connect(remote("s", &mock)).await, "s_t", json!({"_filter": 1, "a.b": 2})).await.unwrap();
    assert_eq!(sent(&mock, "tools/call"), [json!({"name": "t", "arguments": {"$filter": 1, "a.b": 2}})]);
}
