//! Tool schemas for servers that do not follow references.

use serde_json::{Map, Value};

/// How many references may be followed in all. A few nested ones can otherwise describe a huge tree.
const MAX_EXPANSIONS: usize = 200;
/// How many may be open at once, which also ends a recursive type.
const MAX_DEPTH: usize = 4;

/// `schema` with each `$ref` replaced by what it points to, and `true` by the empty schema that it means.
pub(super) fn inlined(schema: &Value) -> Value {
    Inliner { root: schema, expansions: 0 }.schema(schema, 0).into()
}

struct Inliner<'a> {
    root: &'a Value,
    expansions: usize,
}

impl Inliner<'_> {
    fn schema(&mut self, schema: &Value, depth: usize) -> Map<String, Value> {
        let pointer = schema["$ref"].as_str().and_then(|reference| reference.strip_prefix('#'));
        let mut flat = match pointer.and_then(|pointer| self.root.pointer(pointer)) {
            Some(target) if depth < MAX_DEPTH && self.expansions < MAX_EXPANSIONS => {
                self.expansions += 1;
                self.schema(target, depth + 1)
            }
            _ => Map::new(),
        };
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let value = match (keyword.as_str(), value) {
                ("$ref" | "$defs" | "definitions" | "$schema", _) => continue,
                ("properties", Value::Object(properties)) => {
                    properties.iter().map(|(name, property)| (name, self.schema(property, depth))).collect()
                }
                ("anyOf" | "oneOf" | "allOf" | "prefixItems" | "items", Value::Array(schemas)) => {
                    schemas.iter().map(|schema| self.schema(schema, depth)).collect()
                }
                ("items" | "additionalProperties", Value::Object(_)) => self.schema(value, depth).into(),
                _ => value.clone(),
            };
            flat.insert(keyword.clone(), value);
        }
        flat
    }
}
