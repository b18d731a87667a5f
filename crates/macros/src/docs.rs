//! Reads doc comments.

use syn::{Attribute, Expr, ExprLit, Lit};

pub(crate) fn is_doc(attribute: &Attribute) -> bool {
    attribute.path().is_ident("doc")
}

/// The comment as it was written.
pub(crate) fn text(attributes: &[Attribute]) -> String {
    let line = |attribute: &Attribute| match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value()),
        _ => None,
    };
    let lines: Vec<_> = attributes.iter().filter(|attribute| is_doc(attribute)).filter_map(line).collect();
    let lines: Vec<_> = lines.iter().map(|line| line.strip_prefix(' ').unwrap_or(line)).collect();
    lines.join("\n").trim().to_owned()
}

/// Takes out an `# Arguments` section, whose items are written `` * `name` - text ``.
pub(crate) fn split_arguments(comment: &str) -> (String, Vec<(String, String)>) {
    let (mut rest, mut arguments, mut inside) = (Vec::new(), Vec::<(String, String)>::new(), false);
    for line in comment.lines() {
        if line.starts_with('#') {
            inside = line.trim_start_matches('#').trim().eq_ignore_ascii_case("arguments");
        }
        let item = line.trim().strip_prefix(['*', '-']).and_then(|item| item.split_once(['-', ':']));
        match (item, arguments.last_mut()) {
            _ if !inside => rest.push(line),
            (Some((name, text)), _) => {
                arguments.push((name.trim().trim_matches('`').into(), text.trim().into()))
            }
            (None, Some((_, text))) => *text = format!("{text} {}", line.trim()).trim_end().into(),
            (None, None) => {}
        }
    }
    (rest.join("\n").trim().to_owned(), arguments)
}
