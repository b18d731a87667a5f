//! The files that people write for us give the same result however they were saved, or a message that says why not.

use serde_json::{Value, json};
use strands_testkit::Server;

use crate::support::{World, calls, finish, say};

const FILES: [(&str, &str); 8] = [
    (
        "../home/.strands/cli/config.json",
        "{\"profile\": {\"instructions\": \"Réponds.\",\n\"agentConfig\": {\"backgroundTasks\": false}}}\n",
    ),
    ("vars.env", "# Café\nGREETING=\"déjà vu\"\n"),
    ("mcp.toml", "[mcp_servers.off]\ncommand = \"é\"\ndisabled = true\n"),
    ("AGENTS.md", "Règle un.\nRègle deux.\n"),
    (".agent/skills/tea/SKILL.md", "---\nname: tea\ndescription: Du thé\n---\nÉtape un.\nÉtape deux.\n"),
    (".agent/agents/aide.md", "---\ndescription: Aide zélée\ntools: Read\n---\nLis ça.\nPuis réponds.\n"),
    ("policy.cedar", "// Où\npermit(principal, action, resource);\n"),
    ("notes.txt", "première\ndeuxième\n"),
];

/// The requests of a run that uses every file, each saved by `save`.
fn requests(save: impl Fn(&str) -> Vec<u8>) -> String {
    let world = World::new();
    FILES.iter().for_each(|(path, text)| world.write(path, save(text)));
    let model = Server::scripted([
        calls([
            ("shell", json!({"command": "echo $GREETING"})),
            ("read", json!({"path": "notes.txt"})),
            ("skills", json!({"skill_name": "tea"})),
            ("subagent", json!({"agent_type": "aide", "task": "go"})),
        ]),
        say("helped"),
        say("done"),
    ]);
    let files = ["--env-file", "vars.env", "--mcp-config", "mcp.toml", "--interventions", "policy.cedar"];
    let ran =
        world.run(&model, &[&files[..], &["--sandbox", "off", "--session", "off", "-p", "go"]].concat()).ok();
    assert!(!ran.stderr.contains("skipped"), "{ran:#?}");
    let requests = model.requests().into_iter().map(|request| request.json());
    let sent: Value = requests.map(|body| json!([body["tools"], body["messages"]])).collect();
    sent.to_string().replace(&*world.root.to_string_lossy(), "")
}

fn from_windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}

#[test]
fn every_file_reads_the_same_however_it_was_saved() {
    let clean = requests(|text| text.into());
    for part in ["Réponds.", "déjà vu", "Règle deux.", "Du thé", "Étape deux.", "Puis réponds.", "deuxième"]
    {
        assert!(clean.contains(part), "no `{part}` in {clean}");
    }
    assert_eq!(requests(|text| from_windows(text).into()), clean);
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(requests(|text| from_windows(text).encode_utf16().flat_map(order).collect()), clean);
    }
    let typed = |text: &str| {
        text.replace("name: ", "Name : ").replace("description:", "DESCRIPTION:").replace("tools:", "Tools:")
    };
    assert_eq!(requests(|text| typed(text).into()), clean);
}

#[test]
fn the_list_of_mcp_servers_may_be_spelled_as_other_tools_do() {
    let world = World::new();
    for key in ["mcpServers", "MCPServers", "mcp-servers", "servers"] {
        world.write(
            "mcp.json",
            json!({key: {"mine": {"command": "x", "disabled": true}}, "inputs": []}).to_string(),
        );
        let listed = finish(world.bare().args(["mcp", "list", "--mcp-config", "mcp.json"])).ok().stdout;
        assert!(listed.starts_with("mine: disabled"), "{key}: {listed}");
    }
}

#[test]
fn another_encoding_is_named_with_its_line() {
    let (world, model) = (World::new(), Server::scripted([say("done")]));
    for (content, line) in [(&b"A=1\nB=caf\xe9\n"[..], 2), (b"A\0=\x001\0", 1)] {
        world.write("vars.env", content);
        let cause = format!("line {line} is not UTF-8 text");
        world.run(&model, &["--env-file", "vars.env", "-p", "go"]).failed_with(&cause);
    }
    world.write("AGENTS.md", b"caf\xe9");
    assert!(world.run(&model, &["-p", "go"]).ok().stderr.contains("save it as UTF-8"));
}
