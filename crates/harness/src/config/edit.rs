//! Changes values in the configuration file, keeping its comments, order and unknown keys.

use std::fs::File;
use std::path::Path;

use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde::Serialize;
use serde_json::Value;
use strands_core::BoxError;
use strands_storage::{create_private_dir, write_private};

use super::{CREDENTIAL_VARIABLES, Change, Config, NULL_PATHS, VERSION, document};
use crate::{Error, Result};

pub(super) fn update(path: &Path, keys: &[&str], change: impl FnOnce(Value) -> Value) -> Result<Config> {
    rewrite(path, |mut document| {
        let after = Some(change(document::slot(&mut document, keys).take()));
        vec![Change { keys: keys.iter().map(|&key| key.into()).collect(), before: None, after }]
    })
}

/// Makes the changes that `plan` wants in the present document: all of them, or none.
pub(super) fn rewrite(path: &Path, plan: impl FnOnce(Value) -> Vec<Change>) -> Result<Config> {
    let failed = |cause: BoxError| Error::file("save", path, cause);
    let _lock = lock_directory(path).map_err(|error| failed(error.into()))?;
    let mut text =
        document::read_text(path, u64::MAX)?.unwrap_or_else(|| format!("{{\n  \"version\": {VERSION}\n}}\n"));
    let set = if document::is_toml(path) { set_in_toml } else { set_in_json };
    for change in plan(document::from_text(&text, path)?).into_iter().flat_map(by_value) {
        let keys: Vec<_> = change.keys.iter().map(String::as_str).collect();
        // In a profile, such a name is that of a variable which an MCP server is given by reference.
        let is_storable = |key: &str| keys[0] == "profile" || !CREDENTIAL_VARIABLES.contains(&key);
        let Some((key, parents)) = keys.split_last().filter(|(key, _)| is_storable(key)) else {
            return Err(failed("credentials are never stored".into()));
        };
        text = set(&text, parents, key, change.after).map_err(failed)?;
    }
    let config = Config::from_document(document::from_text(&text, path)?, path)?;

    // People link this file into a dotfiles repository; the link must survive.
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    write_private(&target, text.as_bytes()).map_err(|error| failed(error.into()))?;
    Ok(config)
}

/// A new top-level object is set key by key, since another process may have added it meanwhile.
fn by_value(change: Change) -> Vec<Change> {
    match (&change.keys[..], &change.before, &change.after) {
        ([section], None, Some(Value::Object(fields))) if !fields.is_empty() => {
            let field = |(key, value): (&String, &Value)| Change {
                keys: vec![section.clone(), key.clone()],
                before: None,
                after: Some(value.clone()),
            };
            fields.iter().map(field).collect()
        }
        _ => vec![change],
    }
}

/// Locks the directory rather than the file, which each save replaces.
pub(crate) fn lock_directory(path: &Path) -> std::io::Result<File> {
    let directory = path.parent().unwrap_or(path);
    create_private_dir(directory)?;
    let lock = File::open(directory)?;
    lock.lock()?;
    Ok(lock)
}

fn set_in_json(text: &str, parents: &[&str], key: &str, value: Option<Value>) -> Result<String, BoxError> {
    let root = CstRootNode::parse(text, &document::JSON_OPTIONS)?;
    let object =
        parents.iter().fold(root.object_value_or_set(), |object, key| object.object_value_or_set(key));
    match (object.get(key), value) {
        (Some(property), Some(value)) => property.set_value(to_cst(value)),
        (Some(property), None) => property.remove(),
        (None, Some(value)) => drop(object.append(key, to_cst(value))),
        (None, None) => {}
    }
    Ok(root.to_string())
}

fn to_cst(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text),
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(to_cst).collect()),
        Value::Object(map) => {
            CstInputValue::Object(map.into_iter().map(|(key, item)| (key, to_cst(item))).collect())
        }
    }
}

fn set_in_toml(text: &str, parents: &[&str], key: &str, value: Option<Value>) -> Result<String, BoxError> {
    let mut root: toml_edit::DocumentMut = text.parse()?;
    // A path that stayed on this list would be null again at the next start.
    if let Some(nulls) = root.get_mut(NULL_PATHS).and_then(toml_edit::Item::as_array_mut) {
        let changed = [parents, &[key]].concat();
        nulls.retain(|path| {
            let listed = path.as_array().into_iter().flatten().filter_map(toml_edit::Value::as_str);
            let dotted = path.as_str().into_iter().flat_map(|dotted| dotted.split('.'));
            !listed.chain(dotted).zip(&changed).all(|(null, key)| null == *key)
        });
    }
    let mut table: &mut dyn toml_edit::TableLike = root.as_table_mut();
    for parent in parents {
        let item = table.entry(parent).or_insert(toml_edit::table());
        table = item.as_table_like_mut().ok_or_else(|| format!("`{parent}` is not a table"))?;
    }
    let Some(value) = value else {
        table.remove(key);
        return Ok(root.to_string());
    };
    let mut value = value.serialize(toml_edit::ser::ValueSerializer::new())?;
    let item = table.entry(key).or_insert(toml_edit::value(false));
    if let Some(old) = item.as_value() {
        *value.decor_mut() = old.decor().clone();
    }
    *item = value.into();
    Ok(root.to_string())
}
