//! What is suggested for a command, its arguments, or an `@file`.

use strands_harness::commands::{Builtin, Spec, complete};

use super::{App, Mail};
use crate::composer::{Menu, Suggestion, files};

const FILE_SUGGESTIONS: usize = 50;

/// The workspace's paths. They are listed again, off this thread, for each mention.
#[derive(Default)]
pub(super) struct Files {
    pub(super) paths: Vec<String>,
    pub(super) is_listing: bool,
    is_mentioning: bool,
}

impl App {
    /// Whether the suggestions are for this very draft, and nothing covers it.
    pub(super) fn has_menu(&self) -> bool {
        let is_covered =
            !self.panels.is_empty() || self.search.is_some() || !self.chat().questions.is_empty();
        !is_covered && self.menu.draft == self.composer.editor.text()
    }

    pub(super) fn suggest(&mut self) {
        self.menu = Menu { draft: self.composer.editor.text().into(), ..Menu::default() };
        // Up and Down go on through the history, and not into a menu.
        if self.composer.is_recalling() {
            return;
        }
        let (text, at) = (self.composer.editor.text(), self.composer.editor.cursor());
        let line = &text[..at];
        let word = line.rsplit(char::is_whitespace).next().unwrap_or_default();
        let mentioned = word.strip_prefix('@').filter(|_| !text.starts_with('!'));
        let is_new_mention = !std::mem::replace(&mut self.files.is_mentioning, mentioned.is_some());
        if let Some(typed) = mentioned {
            if is_new_mention && !std::mem::replace(&mut self.files.is_listing, true) {
                let (mail, workspace) = (self.mail.clone(), self.look.host.workspace.clone());
                std::thread::spawn(move || mail.send(Mail::Files(files::list(&workspace))).is_ok());
            }
            let suggestion = |path: &str| Suggestion {
                text: files::mention(path),
                label: path.into(),
                detail: String::new(),
            };
            self.menu.suggestions =
                files::rank(&self.files.paths, typed, FILE_SUGGESTIONS).into_iter().map(suggestion).collect();
            self.menu.word = at - word.len()..at;
        } else if let Some(info) =
            self.chat().info.as_ref().filter(|_| line.starts_with(['/', '$']) && !line.contains('\n'))
        {
            let found = complete(line, info, |builtin| self.known(builtin));
            self.menu.word = found.first().map_or(at, |completion| completion.start)..at;
            self.menu.suggestions = found
                .into_iter()
                .map(|found| Suggestion {
                    label: format!("{} {}", found.text, found.arguments),
                    text: found.text,
                    detail: found.help,
                })
                .collect();
            let spec = line.split_once(' ').and_then(|(name, _)| Spec::named(name.strip_prefix('/')?));
            self.menu.signature = spec.map(|spec| Suggestion {
                text: String::new(),
                label: spec.signature(),
                detail: spec.help.into(),
            });
        }
    }

    pub(super) fn accept_suggestion(&mut self) {
        let text = &self.menu.suggestions[self.menu.chosen].text;
        let space = if text.ends_with('/') { "" } else { " " };
        self.composer.editor.replace(self.menu.word.clone(), &format!("{text}{space}"));
    }

    /// Enter completes a word that is not whole, and runs a command that then needs nothing more. Returns whether
    /// the key is used up.
    pub(super) fn enter_on_suggestion(&mut self) -> bool {
        let typed = &self.composer.editor.text()[self.menu.word.clone()];
        let chosen = &self.menu.suggestions[self.menu.chosen].text;
        if self.menu.chosen == 0 && (typed.is_empty() || typed == chosen) {
            return false;
        }
        let spec = chosen.strip_prefix('/').and_then(Spec::named).filter(|_| self.menu.word.start == 0);
        self.accept_suggestion();
        spec.is_none_or(|spec| spec.arguments.starts_with('<'))
    }

    fn known(&self, builtin: Builtin) -> Vec<String> {
        match builtin {
            Builtin::Model => self.models.clone(),
            Builtin::Tasks => self.chat().running_tasks().map(|task| task.task_id.clone()).collect(),
            Builtin::Permissions => self.chat().granted.allow.clone(),
            _ => Vec::new(),
        }
    }
}
