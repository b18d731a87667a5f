//! Shows videos and images to a Cosmos model: from another model, by tools, and from a person, by tags.
//!
//! Invariant: only a file in the workspace is sent, wherever its name and its links lead.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use strands_core::hook::{BeforeInvocation, HookResult, Scope};
use strands_core::{
    Access, Block, Hook, Message, Model, ResultBlock, Sandbox, StopReason, Tool, ToolContext, ToolError,
    ToolOutput,
};

use crate::builtin::Builtin;
use crate::media::Media;
use crate::read::{cannot, plain, sniff};

const TAGS: [(&str, &str); 2] = [("<image>", "</image>"), ("<video>", "</video>")];
const MAX_TAGS: usize = 8;

/// Tools that ask a Cosmos model about a file. `direct` answers at once, and `reasoning` thinks first.
pub fn cosmos_tools(direct: Arc<dyn Model>, reasoning: Arc<dyn Model>) -> Vec<Arc<dyn Tool>> {
    let tool = |name, description: &str, model: &Arc<dyn Model>, request| {
        Arc::new(Ask { model: model.clone(), request }.named(name, description)) as Arc<dyn Tool>
    };
    vec![
        tool("cosmos3_caption", "Describe a video or image.", &direct, "Describe what is shown, in detail."),
        tool(
            "cosmos3_temporal",
            "Find when things happen in a video.",
            &direct,
            "Say what happens and when, with the start and end of each event in seconds.",
        ),
        tool(
            "cosmos3_ground",
            "Find where objects are in an image or video, as bounding boxes.",
            &direct,
            "Give the label and the bounding box of each object, as JSON.",
        ),
        tool(
            "cosmos3_embodied",
            "Ask what a robot or person in a video or image should do next.",
            &reasoning,
            "Name the one action to take next.",
        ),
    ]
}

struct Ask {
    model: Arc<dyn Model>,
    request: &'static str,
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    path: PathBuf,
    /// The object, event or task of interest
    focus: Option<String>,
}

#[async_trait]
impl Builtin for Ask {
    type Input = Input;

    fn access(&self, input: Input) -> Access {
        Access::ReadFile(input.path)
    }

    async fn call(&self, cx: ToolContext, input: Input) -> Result<ToolOutput, ToolError> {
        let media = load(&**cx.sandbox()?, &input.path).await?;
        let focus = input.focus.filter(|focus| !focus.trim().is_empty());
        let focus = focus.map(|focus| format!(" Attend only to this: {}", focus.trim())).unwrap_or_default();
        let question = Message::user(vec![media, Block::Text(format!("{}{focus}", self.request))]);
        let reply = cx.run.ask(&*self.model, "", &[Arc::new(question)]).await?;
        let reply = reply.ok_or_else(|| ToolError::new("it was cancelled"))?;
        let mut answer = Message::assistant(reply.content).text();
        if reply.stop_reason == StopReason::MaxTokens {
            answer += "\n[The reply was cut off at the model's output limit.]";
        }
        Ok(answer.into())
    }
}

/// A hook that puts the files which `<video>PATH</video>` and `<image>PATH</image>` name before the rest of
/// the prompt. No permission is asked, so only the user's own tags count: one in a code block, or in a run that
/// [is relayed](strands_core::Run::is_relayed), is text.
pub struct MediaTags;

#[async_trait]
impl Hook for MediaTags {
    async fn before_invocation(&self, cx: &mut Scope<'_>, event: &mut BeforeInvocation) -> HookResult {
        if cx.run.is_relayed {
            return Ok(());
        }
        let mut paths = Vec::new();
        for block in &mut event.input {
            if let Block::Text(text) = block {
                for tag in TAGS {
                    take_tags(text, tag, &mut paths);
                }
            }
        }
        if paths.len() > MAX_TAGS {
            return Err(format!("a prompt can name at most {MAX_TAGS} videos and images").into());
        }
        let tools = cx.agent.tool_context("", cx.run);
        for (index, path) in paths.iter().enumerate() {
            event.input.insert(index, load(&**tools.sandbox()?, path).await?);
        }
        Ok(())
    }
}

/// Moves the paths of whole tags from `text` to `paths`. Code blocks are passed over, since an editor quotes an
/// attached file in one, and a file must not attach another.
fn take_tags(text: &mut String, (open, close): (&str, &str), paths: &mut Vec<PathBuf>) {
    let (mut kept, mut fence) = (String::new(), 0);
    for mut line in text.split_inclusive('\n') {
        let ticks = line.trim_start().bytes().take_while(|&byte| byte == b'`').count();
        if ticks >= fence.max(3) {
            fence = if fence == 0 { ticks } else { 0 };
        }
        while fence == 0
            && let Some((before, after)) = line.split_once(close)
        {
            match before.rsplit_once(open).filter(|(_, path)| !path.trim().is_empty()) {
                Some((before, path)) => {
                    kept += before;
                    paths.push(path.trim().into());
                }
                None => kept.extend([before, close]),
            }
            line = after;
        }
        kept += line;
    }
    if kept.len() < text.len() {
        kept.trim().clone_into(text);
    }
}

async fn load(sandbox: &dyn Sandbox, path: &Path) -> Result<Block, ToolError> {
    let name = plain(path)?.to_owned();
    let loading = async {
        if path.to_string_lossy().contains("://") {
            return Err(io::Error::other("it is a URL; download it into the workspace first"));
        }
        let resolved = sandbox.resolve(path)?;
        if !resolved.starts_with(sandbox.workspace()) {
            return Err(io::Error::other("it is outside the workspace"));
        }
        let file = sandbox.open(&resolved).await?;
        tokio::task::spawn_blocking(move || read_media(&name, file.reader)).await?
    };
    loading.await.map_err(|error| cannot("send", path, error))
}

fn read_media(path: &Path, content: impl Read) -> io::Result<Block> {
    let (head, rest) = sniff(content)?;
    let media = Media::detect(path, &head)?.filter(|media| !matches!(media, Media::Document(_)));
    match media.map(|media| media.load(path, head.as_slice().chain(rest))).transpose()? {
        Some(ResultBlock::Image(image)) => Ok(Block::Image(image)),
        Some(ResultBlock::Document(video)) => Ok(Block::Document(video)),
        _ => Err(io::Error::other("it is not an image, or an MP4, MOV, WebM, MKV or AVI video")),
    }
}
