//! A robot as an agent's tool.

use serde_json::Value;
use strands_core::{
    Access, Image, ImageFormat, MediaSource, ResultBlock, Tool, ToolContext, ToolError, ToolOutput, ToolSpec,
    Unanswered, async_trait, is_yes,
};

use crate::{Caller, Consent, Question, Report, Runtime};

/// The tool `robot`. A real motion pauses the invocation with an interrupt, whose answer must be a yes.
pub struct RobotTool {
    runtime: Runtime,
    spec: ToolSpec,
}

impl RobotTool {
    /// Offers this runtime.
    pub fn new(runtime: Runtime) -> Self {
        Self { spec: runtime.spec(&[]), runtime }
    }
}

#[async_trait]
impl Tool for RobotTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn access(&self, input: &Value) -> Access {
        // No permission prompt may stand before a stop.
        match input["action"].as_str() {
            Some("stop" | "emergency_stop") => Access::Internal,
            _ => Access::External,
        }
    }

    async fn call(&self, cx: ToolContext, input: Value) -> Result<ToolOutput, ToolError> {
        Ok(match self.runtime.act_on(&input, &cx).await? {
            Report::Json(json) => json.into(),
            Report::Png(png) => {
                let image = Image { format: ImageFormat::Png, source: MediaSource::new(&png) };
                ToolOutput::new(vec![ResultBlock::Image(image)])
            }
        })
    }
}

#[async_trait]
impl Caller for ToolContext {
    async fn approve(&self, question: &Question) -> Consent {
        // After a stop the name differs, so an answer from before it is not found.
        match self.interrupt(&format!("robot-motion-{}", question.stops), question.text.as_str()) {
            Ok(answer) if is_yes(&answer) => Consent::Given,
            Ok(_) => Consent::Declined,
            Err(Unanswered::Paused) => Consent::Pending,
            Err(Unanswered::CannotPause) => Consent::Nobody,
        }
    }
}
