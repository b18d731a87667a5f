//! What a person's commands mean to a remote agent.

use serde_json::{Value, json};
use strands_core::Block;
use strands_core::text::clip;
use strands_harness::commands::{Builtin, Input, Line, Panel, Response, Spec};
use strands_harness::{Command, Error, Relay, Result, Update};

use super::session::Session;

const SERVED: [Builtin; 3] = [Builtin::Clear, Builtin::Model, Builtin::Effort];

impl Session {
    pub(super) async fn obey(&mut self, command: Command) -> Result<()> {
        match command {
            Command::Input(input) => return self.read(input).await,
            // The protocol cannot add to a running turn, so steering starts the next one.
            Command::Prompt(input) | Command::Steer(input) => self.turn(input).await,
            _ => return Err(unavailable("that")),
        }
        Ok(())
    }

    async fn read(&mut self, input: Input) -> Result<()> {
        let word = input.text.split_whitespace().next();
        let is_offered = self.agent.commands.iter().any(|[name, _]| Some(name.as_str()) == word);
        let is_ours = |spec: &Spec| SERVED.contains(&spec.builtin) || spec.builtin == Builtin::Help;
        let response = match input.line(&self.info) {
            Line::Builtin(spec, arguments) if !is_offered || is_ours(spec) => {
                self.slash(spec, arguments).await?
            }
            Line::Shell(_) => return Err(unavailable("`!`")),
            Line::Unknown(word) if !is_offered => {
                return Err(
                    Error::new(format!("there is no command {}", clip(word, 60))).hint("/help lists them")
                );
            }
            _ => {
                let text = Some(Block::Text(input.text)).filter(|text| !text.is_blank());
                self.turn(text.into_iter().chain(input.attachments).collect()).await;
                return Ok(());
            }
        };
        self.relay.send(Update::Responded(response));
        Ok(())
    }

    async fn slash(&mut self, spec: &Spec, arguments: &str) -> Result<Response> {
        let mut setup = self.info.setup.clone();
        let text = match (spec.builtin, self.remote.bridge.is_some()) {
            (Builtin::Clear, _) if arguments.is_empty() => {
                setup.profile.session.0.iter_mut().for_each(|session| session.id = None);
                self.info.todos.clear();
                self.open(setup, Value::Null).await?;
                "Started a fresh conversation.".to_owned()
            }
            (Builtin::Model, false) => return self.choose("model", "model", arguments).await,
            (Builtin::Effort, false) => return self.choose("effort", "thought_level", arguments).await,
            (Builtin::Model, true) if arguments.is_empty() => {
                format!("The model is {}. To change it, type /model provider/id", self.info.model)
            }
            (Builtin::Model, true) => {
                setup.profile.model = Some(arguments.into());
                self.restart(setup).await?;
                format!("The model is now {}.", self.info.model)
            }
            (Builtin::Effort, true) => {
                setup.profile.effort = arguments.parse().map_err(Error::new)?;
                self.restart(setup).await?;
                format!("The effort is now {}.", self.info.setup.profile.effort)
            }
            _ => {
                let is_own = |[name, _]: &[String; 2]| {
                    Spec::named(&name[1..]).is_none_or(|spec| !SERVED.contains(&spec.builtin))
                };
                let offered: Vec<_> = self.agent.commands.iter().filter(|row| is_own(row)).cloned().collect();
                return Relay::answer(&self.info, (spec, arguments), &SERVED, &offered).await;
            }
        };
        Ok(Response { text, panel: None })
    }

    /// Lists or sets the agent's configuration option in `category`.
    async fn choose(&mut self, what: &str, category: &str, value: &str) -> Result<Response> {
        let missing =
            || Error::new(format!("this agent offers no choice of {what}")).hint("set it in its command");
        let option = self.option(category).ok_or_else(missing)?;
        if value.is_empty() {
            let list = |options: &Value| options.as_array().cloned().unwrap_or_default();
            let ungrouped =
                list(&option["options"]).into_iter().flat_map(|it| [vec![it.clone()], list(&it["options"])]);
            let values: Vec<_> =
                ungrouped.flatten().filter_map(|it| Some(it["value"].as_str()?.to_owned())).collect();
            let current = option["currentValue"].as_str().unwrap_or_default();
            let text = format!("The {what} is {current}. The agent offers: {}", values.join(", "));
            let panel =
                (category == "model").then_some(Panel::Models { models: values, problems: Vec::new() });
            return Ok(Response { text, panel });
        }
        let params = json!({"sessionId": self.agent.session_id, "configId": option["id"], "value": value});
        self.agent.options = self.call("session/set_config_option", params).await?["configOptions"].clone();
        self.announce();
        Ok(Response { text: format!("The {what} is now {value}."), panel: None })
    }
}

fn unavailable(what: &str) -> Error {
    Error::new(format!("{what} does not work with an agent that is another program"))
        .hint("/help lists what does")
}
