//! `/server:prompt arguments` in a request stands for one of a server's prompts.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use strands_core::hook::{BeforeInvocation, HookResult, Scope};
use strands_core::{Block, Hook, Message, Role, async_trait};
use strands_mcp::{Prompt, Server};

use crate::{Error, Result};

/// An optional `name=`, and then a word or a quoted phrase.
static ARGUMENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:([A-Za-z0-9_.-]+)=)?(?:"([^"]*)"|'([^']*)'|([^ \t\r\n]+))"#).expect("a valid pattern")
});

/// A prompt that the user can type.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PromptCommand {
    /// `/server:prompt`.
    pub command: String,
    /// Such as `<city> [state]`, where brackets mark an optional argument.
    pub arguments: String,
    /// As the server gives it, or empty.
    pub description: String,
}

impl PromptCommand {
    pub(super) fn new(server: &Server, prompt: &Prompt) -> Self {
        let arguments = prompt.arguments.iter().map(|argument| match argument.required {
            true => format!("<{}>", argument.name),
            false => format!("[{}]", argument.name),
        });
        Self {
            command: format!("/{}:{}", server.name(), prompt.name).replace(char::is_whitespace, "_"),
            arguments: arguments.collect::<Vec<_>>().join(" "),
            description: prompt.description.clone().unwrap_or_default(),
        }
    }
}

/// Adds the prompt's text to a request that names one.
pub(super) struct ExpandPrompts(pub(super) Vec<Arc<Server>>);

#[async_trait]
impl Hook for ExpandPrompts {
    async fn before_invocation(&self, cx: &mut Scope<'_>, event: &mut BeforeInvocation) -> HookResult {
        let request = event.input.iter().find_map(|block| match block {
            Block::Text(text) => Some(text.trim()),
            _ => None,
        });
        let Some(request) = request.filter(|request| request.starts_with('/')) else { return Ok(()) };
        let (command, rest) = request.split_once(char::is_whitespace).unwrap_or((request, ""));
        let mut prompts =
            self.0.iter().flat_map(|server| server.prompts().into_iter().map(move |prompt| (server, prompt)));
        let Some((server, prompt)) =
            prompts.find(|(server, prompt)| PromptCommand::new(server, prompt).command == command)
        else {
            return Ok(());
        };
        let usage = format!("type {command} {}", PromptCommand::new(server, &prompt).arguments);
        let arguments = arguments(&prompt, rest).map_err(|error| error.hint(&usage))?;
        if let Some(messages) =
            cx.run.cancel.run_until_cancelled(server.prompt(&prompt.name, &arguments)).await
        {
            event.input.extend(flatten(messages.map_err(|error| Error::new(error).hint(&usage))?));
        }
        Ok(())
    }
}

/// Takes `name=value` by name and other words in order. Words beyond the last argument join it.
fn arguments(prompt: &Prompt, text: &str) -> Result<BTreeMap<String, String>> {
    let (mut values, mut words) = (BTreeMap::new(), Vec::new());
    for found in ARGUMENT.captures_iter(text) {
        let value = found.iter().skip(2).flatten().next().map_or("", |value| value.as_str());
        match found.get(1).map(|name| name.as_str()) {
            None => words.push(value),
            Some(name) if prompt.arguments.iter().any(|argument| argument.name == name) => {
                values.insert(name.to_owned(), value.to_owned());
            }
            Some(_) => words.push(found.get_match().as_str()),
        }
    }
    let open: Vec<_> =
        prompt.arguments.iter().filter(|argument| !values.contains_key(&argument.name)).collect();
    for (index, argument) in open.iter().enumerate() {
        let value = match words.get(index) {
            Some(_) if index + 1 == open.len() => words[index..].join(" "),
            Some(word) => (*word).to_owned(),
            None if argument.required => {
                return Err(Error::new(format!("the prompt `{}` needs `{}`", prompt.name, argument.name)));
            }
            None => continue,
        };
        values.insert(argument.name.clone(), value);
    }
    Ok(values)
}

/// The messages as parts of one request, so that a server never puts words in the model's own mouth.
fn flatten(messages: Vec<Message>) -> impl Iterator<Item = Block> {
    let is_dialogue = messages.iter().any(|message| message.role == Role::Assistant);
    messages.into_iter().flat_map(move |message| {
        let speaker = match message.role {
            _ if !is_dialogue => "",
            Role::Assistant => "assistant: ",
            _ => "user: ",
        };
        message.content.into_iter().map(move |block| match block {
            Block::Text(text) => Block::injected("mcp", format!("{speaker}{text}")),
            media => media,
        })
    })
}
