//! The `strands-robot` program, spoken to line by line.

use std::io::Write;
use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};
use strands_robots::Safety;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::emulator::{Emulator, pty};
use crate::hardware::{slow_motion, under_way};
use crate::support::{latched, until};

struct Server {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
    directory: TempDir,
}

fn program(directory: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_strands-robot"));
    command.arg("--state").arg(directory).current_dir(directory).kill_on_drop(true);
    command
}

impl Server {
    /// Serves with the file `file`, which holds `content`.
    async fn start(arguments: &[&str], content: &str) -> Self {
        let directory = TempDir::new().unwrap();
        std::fs::write(directory.path().join("file.xml"), content).unwrap();
        let mut command = program(directory.path());
        let mut child = command
            .arg("serve")
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut server = Self { child, output, directory };
        let client = json!({ "name": "test", "version": "1" });
        let params = json!({ "protocolVersion": "2025-06-18", "capabilities": { "elicitation": {} }, "clientInfo": client });
        server.send(json!({ "id": "hello", "method": "initialize", "params": params })).await;
        server.receive().await;
        server.send(json!({ "method": "notifications/initialized" })).await;
        server
    }

    /// Asks for a slow real motion, and answers the question so, or not at all.
    async fn moving(emulator: &Emulator, watchdog: &str, answer: Value) -> Self {
        let arguments =
            ["--port", emulator.port.to_str().unwrap(), "--calibration", "file.xml", "--watchdog", watchdog];
        let mut server = Self::start(&arguments, &Emulator::calibration().to_string()).await;
        server.call("move", "robot", slow_motion()).await;
        let question = server.receive().await;
        assert_eq!(question["method"], "elicitation/create");
        if !answer.is_null() {
            server.send(json!({ "id": question["id"], "result": answer })).await;
        }
        server
    }

    async fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.child.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).await.unwrap();
    }

    async fn call(&mut self, id: &str, name: &str, arguments: Value) {
        self.send(
            json!({ "id": id, "method": "tools/call", "params": { "name": name, "arguments": arguments } }),
        )
        .await;
    }

    async fn receive(&mut self) -> Value {
        serde_json::from_str(&self.output.next_line().await.unwrap().unwrap()).unwrap()
    }

    /// The text of a call's result. Pings go unanswered.
    async fn result(&mut self, id: &str) -> String {
        loop {
            let message = self.receive().await;
            if message["id"] == id {
                return message["result"]["content"][0]["text"].as_str().unwrap().into();
            }
        }
    }

    fn latch(&self) -> Option<String> {
        Safety::open(self.directory.path()).unwrap().latched()
    }
}

fn yes() -> Value {
    json!({ "action": "accept", "content": { "move": true } })
}

#[tokio::test]
async fn only_an_explicit_yes_approves() {
    let no = json!({ "action": "accept", "content": { "move": false } });
    for answer in
        [json!({ "action": "decline" }), json!({ "action": "cancel" }), json!({ "action": "accept" }), no]
    {
        let emulator = Emulator::start();
        let result = Server::moving(&emulator, "60000", answer).await.result("move").await;
        assert_eq!(result, "refused: the person did not approve this motion");
        assert_eq!(emulator.bus().positions(), [2048; 6]);
    }
}

#[tokio::test]
async fn a_stop_takes_an_open_question_back() {
    let emulator = Emulator::start();
    let mut server = Server::moving(&emulator, "60000", Value::Null).await;
    server.call("stop", "stop", json!({})).await;
    let messages = [server.receive().await, server.receive().await, server.receive().await];
    assert!(messages.iter().any(|message| message["method"] == "notifications/cancelled"), "{messages:?}");
    assert_eq!(emulator.bus().positions(), [2048; 6]);
}

#[tokio::test]
async fn the_stop_tool_and_a_cancellation_end_a_motion_without_latching() {
    for cancel in [false, true] {
        let emulator = Emulator::start();
        let mut server = Server::moving(&emulator, "60000", yes()).await;
        under_way(&emulator).await;
        if cancel {
            server
                .send(json!({ "method": "notifications/cancelled", "params": { "requestId": "move" } }))
                .await;
        } else {
            server.call("stop", "stop", json!({})).await;
            assert!(server.result("move").await.starts_with("stopped"));
        }
        let log = server.directory.path().join("audit.jsonl");
        let event = if cancel { r#""event":"cancelled""# } else { r#""event":"stopped""# };
        until(|| std::fs::read_to_string(&log).unwrap().contains(event)).await;
        until(|| server.directory.path().join("moving.json").metadata().unwrap().len() == 0).await;
        assert!(emulator.bus().positions()[0] < 3026);
        assert_eq!(server.latch(), None);
    }
}

#[tokio::test]
async fn a_client_that_hangs_or_leaves_and_a_server_that_is_killed_latch_the_stop() {
    let emulator = Emulator::start();
    let mut server = Server::moving(&emulator, "100", yes()).await;
    assert_eq!(server.result("move").await, latched("the controlling process went quiet"));

    let emulator = Emulator::start();
    let mut server = Server::moving(&emulator, "60000", yes()).await;
    under_way(&emulator).await;
    server.child.wait().await.unwrap();
    assert_eq!(server.latch().unwrap(), "the controlling process went away");

    let emulator = Emulator::start();
    let mut server = Server::moving(&emulator, "60000", yes()).await;
    under_way(&emulator).await;
    server.child.kill().await.unwrap();
    assert_eq!(server.latch().unwrap(), "the process that drove the robot died during a motion");
}

#[tokio::test]
async fn only_a_person_at_a_terminal_resumes() {
    let mut server = Server::start(&[], "").await;
    let directory = server.directory.path().to_owned();
    assert!(program(&directory).arg("emergency-stop").output().await.unwrap().status.success());
    server.call("a", "robot", json!({ "action": "resume" })).await;
    assert!(server.result("a").await.contains("unknown variant `resume`"));
    server.call("b", "robot", json!({ "action": "reset" })).await;
    assert_eq!(server.result("b").await, latched("an operator asked for it"));

    let piped = program(&directory).arg("resume").stdin(Stdio::null()).output().await.unwrap();
    assert_eq!(piped.stderr, b"error: only a person at a terminal can clear the emergency stop\n");
    for (answer, cleared) in [("\n", false), ("y\n", true)] {
        let (mut master, path) = pty();
        let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY;
        let terminal = rustix::fs::open(path, flags, rustix::fs::Mode::empty()).unwrap();
        master.write_all(answer.as_bytes()).unwrap();
        let run = program(&directory).arg("resume").stdin(terminal).output().await.unwrap();
        assert_eq!((run.status.success(), server.latch().is_none()), (cleared, cleared));
    }
}

#[tokio::test]
async fn bad_input_and_an_unstable_scene_are_errors_and_leave_the_protocol_whole() {
    let scene = r#"<mujoco><worldbody><body><joint type="slide" stiffness="1e9" springref="1"/>
        <geom size="0.1"/></body></worldbody></mujoco>"#;
    let mut server = Server::start(&["--scene", "file.xml"], scene).await;
    for (input, error) in [
        (
            json!({ "action": "joints", "targets": { "a": "NaN" } }),
            "invalid type: string \"NaN\", expected f64",
        ),
        (json!({ "action": "gripper", "opening": 1, "speed": 9 }), "unknown field `speed`"),
        (json!({}), "missing field `action`"),
        (json!({ "action": "step", "seconds": 1 }), "the simulation became unstable, and was reset"),
    ] {
        server.call("call", "robot", input).await;
        let result = server.result("call").await;
        assert!(result.contains(error), "{result}");
    }
    assert!(!server.directory.path().join("MUJOCO_LOG.TXT").exists());
}

#[tokio::test]
async fn contacts_that_do_not_fit_are_an_error() {
    let cube =
        |at| format!(r#"<body pos="1 {at}e-2 .1"><freejoint/><geom type="box" size=".02 .02 .02"/></body>"#);
    let cubes: String = (0..36).step_by(3).map(cube).collect();
    let scene = format!(
        r#"<mujoco><size memory="30K"/><worldbody><geom type="plane" size="1 1 1"/>{cubes}</worldbody></mujoco>"#
    );
    let mut server = Server::start(&["--scene", "file.xml"], &scene).await;
    server.call("call", "robot", json!({ "action": "step", "seconds": 1 })).await;
    let result = server.result("call").await;
    assert!(result.starts_with("the simulation has no room for its contacts"), "{result}");
}

#[tokio::test]
async fn each_stop_is_offered_only_as_a_tool_of_its_own() {
    let mut server = Server::start(&[], "").await;
    server.send(json!({ "id": "list", "method": "tools/list" })).await;
    let tools = &server.receive().await["result"]["tools"];
    assert_eq!([&tools[1]["name"], &tools[2]["name"]], ["stop", "emergency_stop"]);
    assert!(!tools[0]["inputSchema"].to_string().contains("stop"));
    server.call("call", "emergency_stop", json!({ "reason": "smoke" })).await;
    server.result("call").await;
    assert_eq!(server.latch().unwrap(), "the agent asked for it");
}

#[tokio::test]
async fn an_operators_stop_needs_no_log_but_the_right_directory() {
    let other = TempDir::new().unwrap();
    let run = program(other.path()).arg("emergency-stop").output().await.unwrap();
    assert!(!run.status.success() && String::from_utf8_lossy(&run.stderr).contains("no robot has used"));
    assert_eq!(other.path().read_dir().unwrap().count(), 0);

    let emulator = Emulator::start();
    let mut server = Server::moving(&emulator, "60000", yes()).await;
    under_way(&emulator).await;
    let log = server.directory.path().join("audit.jsonl");
    std::fs::remove_file(&log).and_then(|()| std::fs::create_dir(&log)).unwrap();
    assert!(program(server.directory.path()).arg("emergency-stop").output().await.unwrap().status.success());
    assert!(server.result("move").await.starts_with("the emergency stop is latched"));
}
