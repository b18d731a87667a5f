//! Input schemas that every provider accepts. One that is refused would fail every request, not just its tool.
//!
//! Adapting only ever loosens a schema, and the server still checks what it is sent.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::items;
use crate::tool::portable_names;

const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];
const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// How many subschemas may be merged into the root. It ends a cycle of references.
const MAX_MERGES: usize = 64;

type Schema = Map<String, Value>;

/// A schema for providers, and the server's names for the parameters that had to be renamed.
pub(crate) fn adapt(original: &Value) -> Result<(Value, BTreeMap<String, String>), &'static str> {
    let mut document = original.clone();
    repair(&mut document);
    let kind = &document["type"];
    if !(kind.is_null() || kind == "object" || items(kind).contains(&json!("object"))) {
        return Err("its input is not an object");
    }
    let mut root = flatten(&document, &document, &mut { MAX_MERGES });
    root.retain(|keyword, _| !["const", "else", "enum", "if", "not", "then"].contains(&keyword.as_str()));

    let properties = root.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    let names = portable_names(&properties.keys().cloned().collect::<Vec<_>>(), &[], |c| c == '.');
    let renamed: BTreeMap<_, _> = names
        .iter()
        .zip(properties.keys())
        .filter(|(new, old)| new != old)
        .map(|(new, old)| (new.clone(), old.clone()))
        .collect();
    if let Some(required) = root.get_mut("required") {
        let wanted =
            names.iter().zip(properties.keys()).filter(|(_, old)| items(required).contains(&json!(old)));
        *required = wanted.map(|(new, _)| new.as_str()).collect();
    }
    root.insert("properties".into(), names.into_iter().zip(properties.into_values()).collect());
    root.insert("type".into(), "object".into());
    root.retain(|keyword, value| keyword != "required" || !items(value).is_empty());

    let (document, mut schema) = (Value::Object(root.clone()), Value::Object(root));
    drop_dangling(&mut schema, &document);
    // Some servers write keys in a new order on every start, which would cost the provider's prompt cache.
    schema.sort_all_objects();
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.sort_by(|a, b| a.as_str().cmp(&b.as_str()));
    }
    Ok((schema, renamed))
}

/// Rewrites a schema of any draft, or of none, as valid draft 2020-12.
fn repair(value: &mut Value) {
    let Value::Object(schema) = value else { return *value = json!({}) };
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if schema.get(exclusive) == Some(&Value::Bool(true)) {
            let bound = schema.shift_remove(bound).unwrap_or_default();
            schema.insert(exclusive.into(), bound);
        }
    }
    if let Some(tuple @ Value::Array(_)) = schema.get_mut("items") {
        *tuple = json!({ "anyOf": tuple.take() });
    }
    schema.retain(|keyword, value| match (keyword.as_str(), value) {
        ("$schema" | "$id" | "id", _) => false,
        ("type", Value::String(name)) => TYPES.contains(&name.as_str()),
        ("type", Value::Array(names)) => {
            !names.is_empty() && names.iter().all(|name| TYPES.iter().any(|known| name == known))
        }
        ("required", Value::Array(names)) => names.iter().all(Value::is_string),
        ("enum" | "examples", value) => !items(value).is_empty(),
        ("$ref" | "description" | "title" | "format" | "pattern", value) => value.is_string(),
        ("minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf", value) => {
            value.is_number()
        }
        ("minLength" | "maxLength" | "minItems" | "maxItems", value) => value.is_u64(),
        ("additionalProperties", Value::Bool(_)) => true,
        (
            "additionalProperties" | "items" | "contains" | "propertyNames" | "not" | "if" | "then" | "else",
            child,
        ) => {
            repair(child);
            true
        }
        ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(children)) => {
            children.values_mut().for_each(repair);
            true
        }
        ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(children)) => {
            children.iter_mut().for_each(repair);
            !children.is_empty()
        }
        ("type" | "required" | "properties" | "allOf" | "anyOf" | "oneOf", _) => false,
        _ => true,
    });
    if schema.get("type").is_some_and(|kind| kind == "array" || items(kind).contains(&json!("array"))) {
        schema.entry("items").or_insert(json!({}));
    }
}

/// Merges a schema's reference and branches into one object, since providers allow neither at the root.
fn flatten(schema: &Value, document: &Value, budget: &mut usize) -> Schema {
    let Some((mut flat, rest)) = schema.as_object().cloned().zip(budget.checked_sub(1)) else {
        return Schema::new();
    };
    *budget = rest;
    let target = flat.shift_remove("$ref").and_then(|reference| resolve(&reference, document));
    let groups =
        COMBINATORS.map(|keyword| (keyword == "allOf", flat.shift_remove(keyword).unwrap_or_default()));
    for (all_apply, branches) in [(true, target.into_iter().cloned().collect())].into_iter().chain(groups) {
        let branches: Vec<Value> =
            items(&branches).iter().map(|branch| flatten(branch, document, budget).into()).collect();
        let mut properties = flat.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
        let mut variants: BTreeMap<&String, Vec<&Value>> = BTreeMap::new();
        for (name, property) in
            branches.iter().filter_map(|branch| branch["properties"].as_object()).flatten()
        {
            let known = variants.entry(name).or_default();
            if !known.contains(&property) {
                known.push(property);
            }
        }
        for (name, variants) in variants {
            let merged = if let [only] = variants[..] { only.clone() } else { json!({ "anyOf": variants }) };
            properties.entry(name).or_insert(merged);
        }
        let everywhere = |name: &&Value| {
            all_apply || branches.iter().all(|branch| items(&branch["required"]).contains(name))
        };
        let inherited = branches.iter().flat_map(|branch| items(&branch["required"])).filter(everywhere);
        let required = flat.get("required").map_or(&[][..], items).iter().chain(inherited).cloned().collect();
        flat.extend([("properties".into(), properties.into()), ("required".into(), required)]);
    }
    flat
}

fn resolve<'a>(reference: &Value, document: &'a Value) -> Option<&'a Value> {
    document.pointer(reference.as_str()?.strip_prefix('#')?)
}

/// Removes references to other documents, and to branches that were merged away.
fn drop_dangling(value: &mut Value, document: &Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|key, value| {
                key != "$ref" || !value.is_string() || resolve(value, document).is_some()
            });
            fields.values_mut().for_each(|value| drop_dangling(value, document));
        }
        Value::Array(values) => values.iter_mut().for_each(|value| drop_dangling(value, document)),
        _ => {}
    }
}
