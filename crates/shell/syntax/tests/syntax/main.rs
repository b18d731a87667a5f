#![allow(clippy::unwrap_used)]

mod commands;
mod limits;
mod words;

use strands_shell_syntax::{Command, Node, parse, walk};

/// Every command of a script, outermost first.
fn commands(script: &str) -> Vec<Command> {
    let mut commands = Vec::new();
    walk(&parse(script.to_owned()).unwrap(), &mut |node| {
        if let Node::Command(command) = node {
            commands.push(command.clone());
        }
    });
    commands
}

/// A value's debug form, without the noise of byte strings and absent fields.
fn brief(value: &impl std::fmt::Debug) -> String {
    let noise = [
        ", braced: false",
        ", braced: true",
        ", indirect: false",
        ", subscript: None",
        ", operator: None",
        "Parameter ",
        "name: ",
    ];
    noise.iter().fold(format!("{value:?}").replace("(b\"", "(\"").replace(": b\"", ": \""), |text, noise| {
        text.replace(noise, "")
    })
}
