//! A server's questions on their way to a person, and the reading of what the person types.

use std::sync::{Arc, Mutex};

use serde_json::Value;
use strands_core::{async_trait, lock};
use strands_mcp::{Answer, Elicitor, Question};
use tokio::sync::oneshot;

use crate::Update;
use crate::link::Link;

/// A question that waits for an answer. Dropping it tells the server that it was dismissed.
#[derive(Debug)]
pub struct Elicitation {
    /// The name of the server that asks.
    pub server: String,
    /// The server wrote it, so escape it before display.
    pub question: Question,
    reply: Mutex<Option<oneshot::Sender<Answer>>>,
}

/// One blank of a form.
#[derive(Debug, Clone, PartialEq)]
pub struct Field {
    /// Its key in [`Answer::Accept`].
    pub name: String,
    /// Whether it may be left out, which gives it its default if it has one.
    pub optional: bool,
    schema: Value,
}

impl Elicitation {
    /// Only the first answer counts.
    pub fn answer(&self, answer: Answer) {
        if let Some(reply) = lock(&self.reply).take() {
            let _ = reply.send(answer);
        }
    }

    /// False once it is answered, or the server has stopped waiting.
    pub fn is_open(&self) -> bool {
        lock(&self.reply).as_ref().is_some_and(|reply| !reply.is_closed())
    }

    /// The blanks of a form. A page to visit has none.
    pub fn fields(&self) -> Vec<Field> {
        let Question::Form { schema: form, .. } = &self.question else { return Vec::new() };
        let field = |(name, schema): (&String, &Value)| {
            let required =
                form["required"].as_array().is_some_and(|names| names.contains(&name.as_str().into()));
            Field {
                name: name.clone(),
                optional: !required || !schema["default"].is_null(),
                schema: schema.clone(),
            }
        };
        form["properties"].as_object().into_iter().flatten().map(field).collect()
    }
}

impl Field {
    /// One line that says what to type.
    pub fn describe(&self) -> String {
        let text = |key: &str| self.schema[key].as_str();
        let choices = self.choices().iter().map(|(_, title)| *title).collect::<Vec<_>>().join(", ");
        let kind = match text("type") {
            Some("array") => format!("any of {choices}"),
            Some("boolean") => "yes or no".into(),
            _ if !choices.is_empty() => format!("one of {choices}"),
            Some("string") | None => text("format").unwrap_or("text").into(),
            Some(number) => number.into(),
        };
        let fallback = match &self.schema["default"] {
            Value::Null if self.optional => "; optional".into(),
            Value::Null => String::new(),
            default => format!("; default {default}"),
        };
        let purpose = text("description").map(|text| format!(": {text}")).unwrap_or_default();
        format!("{} ({kind}{fallback}){purpose}", text("title").unwrap_or(&self.name))
    }

    /// The value that `typed` stands for, `None` if the field is left out, or what is wrong with it.
    pub fn parse(&self, typed: &str) -> Result<Option<Value>, String> {
        let typed = typed.trim();
        if typed.is_empty() {
            return if self.optional { Ok(None) } else { Err("this needs a value".into()) };
        }
        let choices = self.choices();
        let choose = |word: &str| {
            let is = |text: &str| text.eq_ignore_ascii_case(word.trim());
            let chosen = choices.iter().find(|(value, title)| is(value) || is(title));
            chosen.map(|(value, _)| Value::from(*value)).ok_or(format!("`{}` is not a choice", word.trim()))
        };
        let value = match self.schema["type"].as_str() {
            Some("boolean") => match typed.to_lowercase().as_str() {
                "y" | "yes" | "true" => true.into(),
                "n" | "no" | "false" => false.into(),
                _ => return Err("type yes or no".into()),
            },
            Some("integer") => typed.parse::<i64>().map_err(|_| "type a whole number")?.into(),
            Some("number") => Value::Number(typed.parse().map_err(|_| "type a number")?),
            Some("array") => typed.split(',').map(choose).collect::<Result<_, _>>()?,
            _ if !choices.is_empty() => choose(typed)?,
            _ => typed.into(),
        };
        self.check_bounds(&value).map(|()| Some(value))
    }

    fn check_bounds(&self, value: &Value) -> Result<(), String> {
        let (size, least, most, unit) = match value {
            Value::String(text) => (text.chars().count() as f64, "minLength", "maxLength", " characters"),
            Value::Array(items) => (items.len() as f64, "minItems", "maxItems", " choices"),
            other => (other.as_f64().unwrap_or_default(), "minimum", "maximum", ""),
        };
        match (self.schema[least].as_f64(), self.schema[most].as_f64()) {
            (Some(least), _) if size < least => Err(format!("the least is {least}{unit}")),
            (_, Some(most)) if size > most => Err(format!("the most is {most}{unit}")),
            _ => Ok(()),
        }
    }

    /// Each choice's value and title.
    fn choices(&self) -> Vec<(&str, &str)> {
        let schema = self.schema.get("items").unwrap_or(&self.schema);
        let options =
            ["enum", "oneOf", "anyOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
        let choices = options.enumerate().filter_map(|(index, option)| {
            let value = option.as_str().or(option["const"].as_str())?;
            Some((value, option["title"].as_str().or(schema["enumNames"][index].as_str()).unwrap_or(value)))
        });
        choices.collect()
    }
}

#[async_trait]
impl Elicitor for Link {
    async fn elicit(&self, server: &str, question: Question) -> Answer {
        let (reply, answer) = oneshot::channel();
        let elicitation = Elicitation { server: server.to_owned(), question, reply: Mutex::new(Some(reply)) };
        self.send(Update::Elicitation(Arc::new(elicitation)));
        answer.await.unwrap_or(Answer::Cancel)
    }
}
