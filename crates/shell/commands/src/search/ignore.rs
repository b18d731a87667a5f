//! Rules in the syntax of `.gitignore`, which `rg -g` has too.

use memchr::memchr;
use strands_shell_kit::glob::{Flags, Glob};
use strands_shell_kit::vfs::path;
use strands_shell_kit::{Result, fail};

/// The most patterns that the braces of one line may stand for.
const MAX_ALTERNATIVES: usize = 1024;

#[derive(Default)]
pub(super) struct Rules(Vec<Rule>);

struct Rule {
    /// One for each component. `None` is `**`.
    parts: Vec<Option<Glob>>,
    /// Without a slash, it is about the last component alone.
    anchored: bool,
    directories_only: bool,
    negated: bool,
}

impl Rules {
    pub(super) fn add_file(&mut self, text: &[u8]) -> Result<()> {
        let text = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text);
        let mut lines = text.split(|&byte| byte == b'\n').filter(|line| !line.starts_with(b"#"));
        lines.try_for_each(|it| self.add(if it.ends_with(b"\\ ") { it } else { it.trim_ascii_end() }, false))
    }

    pub(super) fn add(&mut self, line: &[u8], ignore_case: bool) -> Result<()> {
        let negated = line.starts_with(b"!");
        let (mut pending, first) = (vec![line[usize::from(negated)..].to_vec()], self.0.len());
        while let Some(pattern) = pending.pop() {
            if pending.len() + self.0.len() - first > MAX_ALTERNATIVES {
                fail!("a glob has more than {MAX_ALTERNATIVES} alternatives");
            }
            if let Some(open) = memchr(b'{', &pattern).filter(|&at| !pattern[..at].ends_with(b"\\"))
                && let Some(length) = memchr(b'}', &pattern[open..])
            {
                let (before, after) = (&pattern[..open], &pattern[open + length + 1..]);
                let choices = pattern[open + 1..open + length].split(|&byte| byte == b',');
                pending.extend(choices.take(2 * MAX_ALTERNATIVES).map(|it| [before, it, after].concat()));
            } else if let [start @ .., last] = &pattern[..] {
                let glob = |part| Glob::with_flags(part, Flags { extglob: false, ignore_case });
                let mut parts: Vec<_> =
                    path::components(&pattern).map(|part| (part != b"**").then(|| glob(part))).collect();
                // A final `**` is what a directory holds, and not the directory.
                if matches!(parts.last(), Some(None)) {
                    parts.push(Some(Glob::new(b"*")));
                }
                let (anchored, directories_only) = (start.contains(&b'/'), *last == b'/');
                self.0.push(Rule { parts, anchored, directories_only, negated });
            }
        }
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn has_positive(&self) -> bool {
        self.0.iter().any(|rule| !rule.negated)
    }

    /// Whether the last rule to match a relative path is a positive one.
    pub(super) fn verdict(&self, path: &[u8], is_dir: bool) -> Option<bool> {
        let name = path::base_name(path);
        let matches = |rule: &&Rule| match rule.parts.last() {
            Some(Some(last)) if (is_dir || !rule.directories_only) && last.matches(name) => {
                !rule.anchored || rule.matches(path)
            }
            _ => false,
        };
        self.0.iter().rfind(matches).map(|rule| !rule.negated)
    }
}

impl Rule {
    fn matches(&self, path: &[u8]) -> bool {
        let names: Vec<_> = path::components(path).collect();
        let (mut part, mut name, mut retry) = (0, 0, None);
        while name < names.len() {
            (part, name) = match (self.parts.get(part), &mut retry) {
                (Some(None), retry) => *retry.insert((part + 1, name)),
                (Some(Some(glob)), _) if glob.matches(names[name]) => (part + 1, name + 1),
                (_, Some(retry)) => {
                    retry.1 += 1;
                    *retry
                }
                (_, None) => return false,
            };
        }
        part == self.parts.len()
    }
}
