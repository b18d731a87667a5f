//! The part of a Dockerfile that can be carried out in the sandbox, where the host's programs stand in for the
//! base image.

use std::collections::BTreeMap;
use std::path::Path;

use strands_core::text::single_quoted;

use super::script::{expand, exports};

/// They say nothing about files or variables. The official runner replaces the command too.
const WITHOUT_EFFECT: [&str; 5] = ["CMD", "EXPOSE", "LABEL", "MAINTAINER", "STOPSIGNAL"];

/// Where the build context is while the steps run.
pub(super) const CONTEXT: &str = "tests";

#[derive(Debug, Default, PartialEq)]
pub(super) struct Recipe {
    pub(super) workdir: Option<String>,
    pub(super) env: BTreeMap<String, String>,
    /// Each instruction that changes files, and the script that does it.
    pub(super) steps: Vec<(String, String)>,
}

impl Recipe {
    /// `path` is the value of `PATH` to begin with. An error names the instruction that takes Docker.
    pub(super) fn parse(text: &str, path: &str) -> Result<Self, String> {
        let (mut recipe, mut bases) = (Self::default(), 0);
        let lines = text
            .lines()
            .map(str::trim_end)
            .filter(|line| !line.is_empty() && !line.trim_start().starts_with('#'));
        for line in lines.collect::<Vec<_>>().join("\n").replace("\\\n", "").lines().map(str::trim) {
            let (keyword, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
            let (keyword, rest) = (keyword.to_ascii_uppercase(), rest.trim());
            bases += usize::from(keyword == "FROM");
            let done = match &*keyword {
                _ if rest.starts_with("<<") => None,
                "FROM" => (bases == 1).then_some(()),
                _ if rest.starts_with("--") => None,
                "WORKDIR" => recipe.enter(rest),
                "ENV" => recipe.set(rest, path),
                "COPY" => copy(rest).map(|script| recipe.add(line, &script)),
                "RUN" => (!rest.is_empty()).then(|| recipe.add(line, &run(rest))),
                _ => WITHOUT_EFFECT.contains(&&*keyword).then_some(()),
            };
            done.ok_or_else(|| line.to_owned())?;
        }
        Ok(recipe)
    }

    fn enter(&mut self, directory: &str) -> Option<()> {
        let [directory] = &words(directory).filter(|_| !directory.contains('$'))?[..] else { return None };
        self.workdir =
            Some(Path::new(self.workdir.as_deref().unwrap_or("/")).join(directory).to_str()?.into());
        Some(())
    }

    fn set(&mut self, assignments: &str, path: &str) -> Option<()> {
        let words = words(assignments)?;
        let pairs = match words.split_first()? {
            (name, value) if !name.contains('=') => vec![format!("{name}={}", value.join(" "))],
            _ => words,
        };
        for pair in pairs {
            let (name, value) = pair.split_once('=')?;
            let known =
                |name: &str| self.env.get(name).map(String::as_str).or((name == "PATH").then_some(path));
            self.env.insert(name.into(), expand(value, &known));
        }
        Some(())
    }

    fn add(&mut self, instruction: &str, script: &str) {
        let directory = single_quoted(self.workdir.as_deref().unwrap_or("/"));
        let script =
            format!("{}mkdir -p {directory} && cd {directory} || exit\n{script}", exports(&self.env));
        self.steps.push((instruction.into(), script));
    }
}

fn run(command: &str) -> String {
    let words =
        serde_json::from_str(command).unwrap_or_else(|_| vec!["sh".to_owned(), "-c".into(), command.into()]);
    words.iter().map(|word| single_quoted(word)).collect::<Vec<_>>().join(" ")
}

/// A directory gives its content, and a target that ends in `/` is a directory.
fn copy(arguments: &str) -> Option<String> {
    let words = serde_json::from_str(arguments)
        .ok()
        .or_else(|| words(arguments))
        .filter(|_| !arguments.contains('$'))?;
    let (target, sources) = words.split_last().filter(|(_, sources)| !sources.is_empty())?;
    let pattern = |source: &String| {
        single_quoted(&format!("/{CONTEXT}/{source}")).replace('*', "'*'").replace('?', "'?'")
    };
    Some(format!(
        r#"set -e; target={}
        for source in {}; do
            if [ -d "$source" ]; then mkdir -p "$target"; cp -RP "$source/." "$target"
            else mkdir -p "$(dirname "${{target}}x")"; cp "$source" "$target"; fi
        done"#,
        single_quoted(target),
        sources.iter().map(pattern).collect::<Vec<_>>().join(" "),
    ))
}

/// Splits at spaces outside quotes. `None` if a quote is left open.
fn words(text: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut quote, mut characters) = (Vec::new(), None::<String>, None, text.chars());
    while let Some(character) = characters.next() {
        match (character, quote) {
            ('\\', None | Some('"')) => word.get_or_insert_default().push(characters.next()?),
            ('"' | '\'', None) => (quote, _) = (Some(character), word.get_or_insert_default()),
            _ if quote == Some(character) => quote = None,
            (' ' | '\t', None) => words.extend(word.take()),
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}
