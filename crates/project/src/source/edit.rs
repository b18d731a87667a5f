//! Changes options in a literal source, and nothing around them.

use std::path::Path;

use serde_json::{Map, Value};

use super::Source;
use super::render::Renderer;
use crate::{Script, options};

impl Source {
    /// The text with its options changed to say `profile`.
    pub(crate) fn edited(&self, profile: &Map<String, Value>) -> Result<String, String> {
        let old = self.profile.as_ref().map_err(|why| format!("it is code, since {why}"))?;
        let ((old, _), (new, left_out)) =
            (options::from_profile(old, self.script), options::from_profile(profile, self.script));
        if let Some(key) = left_out.first() {
            return Err(format!("{} has no option for `{key}`", self.script.language()));
        }
        let in_project = |text: &str| {
            let inner = Path::new(text).strip_prefix(self.layout.root.as_ref()?).ok()?;
            Some(Path::new(".").join(inner).to_string_lossy().into_owned())
        };
        let mut renderer = Renderer::new(self.script, &in_project, false);
        let (text, spots) = (&self.text, &self.layout.options);
        let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };

        // From the end to the start, so that the places stay right.
        let mut edited = text.clone();
        let added = new.iter().filter(|(name, _)| !spots.iter().any(|spot| spot.name == **name));
        let added: Vec<_> = added.map(|(name, value)| renderer.option(name, value)).collect();
        if !added.is_empty() {
            let close = self.layout.list.end - 1;
            let end = text[..close].trim_end().len();
            let lines: String =
                added.iter().map(|option| format!("\n{}{option},", renderer.indent(1))).collect();
            let lines = if text[end..close].contains('\n') { lines } else { lines + "\n" };
            let lacks_object = self.script == Script::TypeScript && text[close..].starts_with(')');
            let lines = if lacks_object { format!("{{{lines}}}") } else { lines };
            edited.insert_str(end, &lines.replace('\n', newline));
        }
        for spot in spots.iter().rev() {
            let (start, end) = (spot.whole.start, spot.whole.end);
            if old.contains_key(&spot.name) && !new.contains_key(&spot.name) {
                spot.comma.iter().for_each(|comma| edited.replace_range(comma.clone(), ""));
                let line_start = text[..start].trim_end_matches([' ', '\t']).len();
                let has_own_line = text[..line_start].ends_with('\n') && edited[end..].starts_with(newline);
                edited.replace_range(
                    if has_own_line { line_start..end + newline.len() } else { start..end },
                    "",
                );
                continue;
            }
            if spot.comma.is_none() && !added.is_empty() {
                edited.insert(end, ',');
            }
            if let Some(value) = new.get(&spot.name).filter(|value| old.get(&spot.name) != Some(value)) {
                edited.replace_range(start..end, &renderer.option(&spot.name, value).replace('\n', newline));
            }
        }

        let read = Self::parse(self.path.clone(), self.script, edited, &self.python);
        match &read.profile {
            Ok(profile) if options::from_profile(profile, self.script).0 == new => Ok(read.text),
            Ok(_) => Err("it would not say the same as the profile".into()),
            Err(why) => Err(format!("it would have to run as code, since {why}")),
        }
    }
}
