//! Changes one value in the configuration file, keeping its comments, order and unknown keys.

use std::fs::File;
use std::path::Path;

use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde::Serialize;
use serde_json::Value;
use strands_core::BoxError;
use strands_storage::{create_private_dir, write_private};

use super::{CREDENTIAL_VARIABLES, Config, VERSION, document};
use crate::{Error, Result};

pub(super) fn update(path: &Path, keys: &[&str], change: impl FnOnce(Value) -> Value) -> Result<Config> {
    let failed = |cause: BoxError| Error::file("save", path, cause);
    let Some((key, parents)) = keys.split_last().filter(|(key, _)| !CREDENTIAL_VARIABLES.contains(key))
    else {
        return Err(failed("credentials are never stored".into()));
    };
    let _lock = lock_directory(path).map_err(|error| failed(error.into()))?;

    let text =
        document::read_text(path, u64::MAX)?.unwrap_or_else(|| format!("{{\n  \"version\": {VERSION}\n}}\n"));
    let value = change(document::slot(&mut document::from_text(&text, path)?, keys).take());
    let set = if document::is_toml(path) { set_in_toml } else { set_in_json };
    let text = set(&text, parents, key, value).map_err(failed)?;
    let config = Config::from_document(document::from_text(&text, path)?, path)?;

    // People link this file into a dotfiles repository; the link must survive.
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    write_private(&target, text.as_bytes()).map_err(|error| failed(error.into()))?;
    Ok(config)
}

/// Locks the directory rather than the file, which each save replaces.
pub(crate) fn lock_directory(path: &Path) -> std::io::Result<File> {
    let directory = path.parent().unwrap_or(path);
    create_private_dir(directory)?;
    let lock = File::open(directory)?;
    lock.lock()?;
    Ok(lock)
}

fn set_in_json(text: &str, parents: &[&str], key: &str, value: Value) -> Result<String, BoxError> {
    let root = CstRootNode::parse(text, &document::JSON_OPTIONS)?;
    let object =
        parents.iter().fold(root.object_value_or_set(), |object, key| object.object_value_or_set(key));
    match object.get(key) {
        Some(property) => property.set_value(to_cst(value)),
        None => drop(object.append(key, to_cst(value))),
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

fn set_in_toml(text: &str, parents: &[&str], key: &str, value: Value) -> Result<String, BoxError> {
    let mut root: toml_edit::DocumentMut = text.parse()?;
    let mut table: &mut dyn toml_edit::TableLike = root.as_table_mut();
    for parent in parents {
        let item = table.entry(parent).or_insert(toml_edit::table());
        table = item.as_table_like_mut().ok_or_else(|| format!("`{parent}` is not a table"))?;
    }
    let mut value = value.serialize(toml_edit::ser::ValueSerializer::new())?;
    let item = table.entry(key).or_insert(toml_edit::value(false));
    if let Some(old) = item.as_value() {
        *value.decor_mut() = old.decor().clone();
    }
    *item = value.into();
    Ok(root.to_string())
}
