//! Tools' schemas. They are most of what an agent weighs, so the agents of a process share them.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Mutex, Weak};

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use crate::lock;

/// A JSON Schema that is cheap to clone. It is made from a [`Value`], and dereferences to one.
#[derive(Clone, Default)]
pub struct Schema(Arc<Shared>);

#[derive(Default)]
struct Shared {
    value: Value,
    /// What edits have made of it.
    variants: Mutex<Vec<Weak<Shared>>>,
}

impl Schema {
    /// The schema of `I`, with the doc comments on its fields.
    pub fn of<I: JsonSchema>() -> Self {
        let settings = SchemaSettings::draft2020_12()
            .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None))
            .with_transform(RecursiveTransform(simplify));
        let mut schema = settings.into_generator().into_root_schema_for::<I>();
        schema.remove("title");
        schema.remove("description");
        schema.ensure_object().entry("properties").or_insert_with(|| json!({}));
        schema.to_value().into()
    }

    /// Like [`Schema::of`], made once in a process.
    pub fn shared<I: JsonSchema + 'static>() -> Self {
        static MADE: Mutex<BTreeMap<TypeId, Schema>> = Mutex::new(BTreeMap::new());
        lock(&MADE).entry(TypeId::of::<I>()).or_insert_with(Self::of::<I>).clone()
    }

    /// Changes its `properties`, if it has any. Clones stay as they are, or share the result of the same change.
    pub fn edit_properties(&mut self, edit: impl FnOnce(&mut Map<String, Value>)) {
        let mut value = self.0.value.clone();
        let Some(properties) = value.get_mut("properties").and_then(Value::as_object_mut) else { return };
        edit(properties);
        *self = self.variant(value);
    }

    fn variant(&self, value: Value) -> Self {
        let mut variants = lock(&self.0.variants);
        variants.retain(|variant| variant.strong_count() > 0);
        let known = variants.iter().filter_map(Weak::upgrade).find(|variant| variant.value == value);
        known.map(Self).unwrap_or_else(|| {
            let new = Self::from(value);
            variants.push(Arc::downgrade(&new.0));
            new
        })
    }
}

/// Removes what costs tokens and tells a model nothing: Rust's number formats, and null for optional fields.
fn simplify(schema: &mut schemars::Schema) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.retain(|keyword, value| match keyword.as_str() {
        "format" => !value.as_str().is_some_and(|name| name.contains("int") || name == "double"),
        "minimum" => *value != 0,
        "default" => false,
        _ => true,
    });
    if let Some(Value::Array(values)) = keywords.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::Array(types)) = keywords.get("type")
        && let [only, null] = types.as_slice()
        && null == "null"
    {
        keywords.insert("type".into(), only.clone());
    }
}

impl From<Value> for Schema {
    fn from(value: Value) -> Self {
        Self(Arc::new(Shared { value, variants: Mutex::default() }))
    }
}

impl Deref for Schema {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0.value
    }
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Serialize for Schema {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.value.serialize(serializer)
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.value.fmt(f)
    }
}
