//! Patterns that name files.

use strands_shell_kit::glob::{self, Glob};
use strands_shell_kit::text::show;
use strands_shell_kit::vfs::{Kind, path};
use strands_shell_kit::{Follow, Step, Walk, fail};

use super::Fields;
use crate::Interpreter;
use crate::flow::Outcome;
use crate::settings::Setting;

impl Interpreter {
    /// Replaces each field that is a pattern by the paths that it matches.
    pub(super) fn expand_pathnames(&self, fields: &mut Fields) -> Outcome<()> {
        let mut patterns = std::mem::take(&mut fields.patterns);
        patterns.retain(|(_, it)| {
            !self.is(Setting::NoGlob) && glob::has_wildcards(it, self.is(Setting::ExtGlob))
        });
        let Some(&(first, _)) = patterns.first() else { return Ok(()) };
        let mut patterns = patterns.into_iter().peekable();
        for (index, field) in (first..).zip(fields.done.split_off(first)) {
            match patterns
                .next_if(|(at, _)| *at == index)
                .map(|(_, pattern)| self.glob(&pattern))
                .transpose()?
            {
                Some(paths) if paths.is_empty() && self.is(Setting::FailGlob) => {
                    fail!("no match: {}", show(&field))
                }
                Some(paths) if !paths.is_empty() || self.is(Setting::NullGlob) => {
                    paths.into_iter().try_for_each(|path| fields.push(path, &self.budget))?;
                }
                _ => fields.done.push(field),
            }
        }
        Ok(())
    }

    fn glob(&self, pattern: &[u8]) -> Outcome<Vec<Vec<u8>>> {
        let flags = self.settings.glob_flags(Some(Setting::NoCaseGlob));
        let ignored = self.value(b"GLOBIGNORE").filter(|ignored| !ignored.is_empty());
        let dots = self.is(Setting::DotGlob) || ignored.is_some();
        let (mut matches, mut after_wildcard) = (Fields::split(), false);
        matches.done.push(Vec::new());
        let mut names = pattern.split(|&byte| byte == b'/').peekable();
        while let Some(name) = names.next() {
            let recursive = name == b"**" && self.is(Setting::GlobStar);
            while recursive && names.next_if(|next| *next == b"**").is_some() {}
            let slash: &[u8] = if names.peek().is_some() { b"/" } else { b"" };
            let wild = glob::has_wildcards(name, flags.extglob);
            let compiled = wild.then(|| self.compile_glob(name, flags)).transpose()?;
            for prefix in &std::mem::take(&mut matches).done {
                self.budget.check()?;
                match &compiled {
                    _ if recursive => self.glob_tree(prefix, slash, dots, &mut matches)?,
                    Some(compiled) => self.glob_directory(prefix, compiled, slash, dots, &mut matches)?,
                    None => {
                        let path = [&prefix[..], &glob::unescape(name), slash].concat();
                        if !after_wildcard || self.fs.lookup_link(&path).is_ok() {
                            matches.push(path, &self.budget)?;
                        }
                    }
                }
            }
            after_wildcard |= wild;
        }
        let mut paths = matches.done;
        let slashes = |path: &[u8]| path.iter().filter(|&&byte| byte == b'/').count();
        for ignored in ignored.iter().flat_map(|it| it.split(|&byte| byte == b':')) {
            let compiled = self.compile_glob(ignored, flags)?;
            paths.retain(|path| !(slashes(path) == slashes(ignored) && compiled.matches(path)));
            self.budget.check()?;
        }
        paths.sort();
        Ok(paths)
    }

    fn glob_directory(
        &self,
        prefix: &[u8],
        pattern: &Glob,
        slash: &[u8],
        dots: bool,
        matches: &mut Fields,
    ) -> Outcome<()> {
        let Ok(entries) = self.fs.read_dir(if prefix.is_empty() { b"." } else { prefix }) else {
            return Ok(());
        };
        let named_dot = pattern.names_leading_dot();
        let own = [&b"."[..], b".."].into_iter().filter(|_| named_dot && !self.is(Setting::GlobSkipDots));
        for (name, kind) in
            own.map(|name| (name, Kind::Directory)).chain(entries.iter().map(|it| (&*it.name, it.kind)))
        {
            if (dots || named_dot || !name.starts_with(b".")) && pattern.matches(name) {
                let path = [prefix, name, slash].concat();
                if slash.is_empty()
                    || kind == Kind::Directory
                    || (kind == Kind::Symlink && self.fs.lookup(&path).is_ok())
                {
                    matches.push(path, &self.budget)?;
                }
            }
        }
        Ok(())
    }

    /// `**`: everything below, or before a slash only the directories.
    fn glob_tree(&self, prefix: &[u8], slash: &[u8], dots: bool, matches: &mut Fields) -> Outcome<()> {
        let (start, skipped) = if prefix.is_empty() { (&b"./"[..], 2) } else { (prefix, 0) };
        let mut walk = Walk::new(&self.fs, &self.budget, start, Follow::Start);
        while let Some(step) = walk.step()? {
            let Step::Enter(visit) = step else { continue };
            if visit.depth == 0 {
                if !(prefix.is_empty() && slash.is_empty()) {
                    matches.push(prefix.to_vec(), &self.budget)?;
                }
            } else if !dots && path::base_name(visit.path).starts_with(b".") {
                walk.prune();
            } else if slash.is_empty() || visit.kind == Kind::Directory {
                matches.push([&visit.path[skipped..], slash].concat(), &self.budget)?;
            }
        }
        Ok(())
    }
}
