//! Videos, as far as they need no FFmpeg. `interop/test_cosmos.py` has real ones.

use std::fs;
use std::sync::Arc;

use serde_json::json;
use strands_core::{Access, Agent, AgentBuilder, Block, Document, MediaSource, Run, Tool};
use strands_sandbox::{HostSandbox, Mode, Policy};
use strands_testkit::{ScriptedModel, Step};
use strands_tools::{MediaTags, cosmos_tools, read};

use crate::Workspace;

const MP4: &[u8] = b"\0\0\0\x18ftypisom";

fn video(name: &str) -> Block {
    Block::Document(Document { format: "mp4".into(), name: name.into(), source: MediaSource::new(MP4) })
}

/// Its commands find no program.
fn agent(workspace: &Workspace, model: Arc<ScriptedModel>) -> AgentBuilder {
    let mut policy = Policy::new(Mode::Off, workspace.dir.path());
    policy.env = vec![("PATH".into(), workspace.dir.path().into())];
    Agent::builder(model).sandbox(Arc::new(HostSandbox::new(policy).unwrap()))
}

#[tokio::test]
async fn a_tool_sends_the_file_and_is_judged_as_a_read() {
    let (workspace, model) = (Workspace::with("a.MP4", MP4), ScriptedModel::new([Step::text("At 2 s.")]));
    let tool = &cosmos_tools(model.clone(), model.clone())[1];
    let input = json!({"path": "a.MP4", "focus": "the fall"});
    assert_eq!(tool.access(&input), Access::ReadFile("a.MP4".into()));
    assert_eq!(tool.call(workspace.cx.clone(), input).await, Ok(String::from("At 2 s.").into()));
    let question = &model.requests()[0].messages[0];
    assert_eq!(question.content[0], video("a.MP4"));
    assert!(question.text().ends_with("the fall"));
}

#[tokio::test]
async fn tags_become_blocks_before_the_text() {
    let (workspace, model) = (Workspace::with("a b.mp4", MP4), ScriptedModel::new([Step::text("Yes.")]));
    let mut agent = agent(&workspace, model.clone()).hook(MediaTags).build();
    agent.invoke(vec!["Is <video> a tag? <video> a b.mp4 </video>".into()], &Run::default()).await.unwrap();
    assert_eq!(model.requests()[0].messages[0].content, [video("a b.mp4"), "Is <video> a tag?".into()]);
}

#[tokio::test]
async fn a_quoted_file_attaches_nothing() {
    let (workspace, model) = (Workspace::with("a.mp4", MP4), ScriptedModel::new([Step::text("Yes.")]));
    let mut agent = agent(&workspace, model.clone()).hook(MediaTags).build();
    let quoted = "file:///a.md\n````\n```\n<video>a.mp4</video> <image>b.png</image>\n````\n<video></video>";
    agent.invoke(vec![Block::Text(format!("{quoted} <video>a.mp4</video>"))], &Run::default()).await.unwrap();
    assert_eq!(model.requests()[0].messages[0].content, [video("a.mp4"), quoted.into()]);
}

#[tokio::test]
async fn what_cannot_be_sent_is_refused_by_name() {
    let (workspace, outside) = (Workspace::with("notes.mp4", "text"), Workspace::with("far.mp4", MP4));
    let (inside, far) = (workspace.dir.path(), outside.dir.path().join("far.mp4"));
    std::os::unix::fs::symlink(&far, inside.join("link.mp4")).unwrap();
    fs::write(inside.join("big.mp4"), MP4).unwrap();
    fs::File::options().write(true).open(inside.join("big.mp4")).unwrap().set_len(30_000_001).unwrap();
    let model = ScriptedModel::new([]);
    let tool = &cosmos_tools(model.clone(), model.clone())[0];
    for (path, cause) in [
        (far.to_str().unwrap(), "it is outside the workspace"),
        ("../far.mp4", "it is outside the workspace"),
        ("link.mp4", "it is outside the workspace"),
        ("big.mp4", "the mp4 video is over 30000000 bytes; make a smaller copy"),
        ("notes.mp4", "it is not an image, or an MP4, MOV, WebM, MKV or AVI video"),
        ("https://videos.invalid/a.mp4", "it is a URL; download it into the workspace first"),
    ] {
        let expected = format!("cannot send `{path}`: {cause}");
        assert_eq!(tool.call(workspace.cx.clone(), json!({"path": path})).await.unwrap_err().0, expected);
        let mut agent = agent(&workspace, model.clone()).hook(MediaTags).build();
        let prompt = vec![Block::Text(format!("<video>{path}</video>"))];
        assert_eq!(agent.invoke(prompt, &Run::default()).await.unwrap_err().to_string(), expected);
    }
    assert_eq!(model.requests().len(), 0);
}

#[tokio::test]
async fn read_says_what_it_lacks_to_show_a_video() {
    let (workspace, input) = (Workspace::with("a.mp4", MP4), json!({"path": "a.mp4"}));
    let cx = agent(&workspace, ScriptedModel::new([])).build().tool_context("call", &Run::default());
    assert_eq!(
        read(true).call(cx, input.clone()).await.unwrap_err().0,
        "cannot read `a.mp4`: viewing a video needs `ffmpeg` and `ffprobe`, which are not installed"
    );
    assert_eq!(
        workspace.text(&read(false), input).await,
        "[mp4 video, 12 bytes. This model cannot view it.]"
    );
}

#[tokio::test]
async fn a_tag_in_the_prompt_of_a_subagent_or_a_node_is_text() {
    let (workspace, model) = (Workspace::with("a.mp4", MP4), ScriptedModel::new([Step::text("Yes.")]));
    let mut agent = agent(&workspace, model.clone()).hook(MediaTags).build();
    let prompt = vec![Block::from("From scout:\n<video>a.mp4</video>")];
    agent.invoke(prompt.clone(), &Run::default().nested("node")).await.unwrap();
    assert_eq!(model.requests()[0].messages[0].content, prompt);
}
