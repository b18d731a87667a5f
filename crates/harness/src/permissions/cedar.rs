//! A Cedar policy file as an intervention, with the request that Strands' policies are written for.
//!
//! Invariant: any error denies. Cedar itself skips a policy that fails, which would let a call past a
//! `forbid` that could not be evaluated.

use std::path::Path;

use cedar_policy::{
    ActionConstraint, Authorizer, Context, Decision as Effect, Entities, EntityId, EntityUid, ParseErrors,
    Policy, PolicyId, PolicySet, Request, RestrictedExpression as Expression,
};
use jiff::Timestamp;
use jiff::tz::Offset;
use miette::Diagnostic;
use serde_json::{Map, Value, json};
use strands_core::hook::BeforeToolCall;
use strands_core::{BoxError, Decision, Intervention, OnError, ToolContext, async_trait};

use crate::config::document;
use crate::{Error, Result};

/// The state that holds each tool's count of permitted calls.
const COUNTS: &str = "cedar-authorization";
const MAX_BYTES: u64 = 4 << 20;
const MAX_DEPTH: usize = 32;

pub(super) struct Cedar(PolicySet);

impl Cedar {
    pub(super) fn load(path: &Path) -> Result<Self> {
        let load = || {
            let missing = || Error::file("read the Cedar policy", path, "there is no such file");
            let text = document::read_text(path, MAX_BYTES)?.ok_or_else(missing)?;
            let invalid = |cause| Error::file("parse the Cedar policy", path, cause);
            let policies: PolicySet = text.parse().map_err(|errors| invalid(locate(&errors, &text)))?;
            if policies.num_of_templates() > 0 {
                return Err(invalid(
                    "it has a template (`?principal` or `?resource`), which would never apply".into(),
                ));
            }
            Ok(Self(policies))
        };
        load().map_err(|error| error.hint("correct the file, or the path given to --interventions"))
    }

    /// Whether every call to `tool` is permitted, whatever its input, count and hour.
    pub(super) fn always_permits(&self, tool: &str) -> bool {
        let is_tool = |action: &EntityUid| action.id().unescaped() == tool;
        let applies = |policy: &&Policy| match policy.action_constraint() {
            ActionConstraint::Any => true,
            ActionConstraint::Eq(action) => is_tool(&action),
            ActionConstraint::In(actions) => actions.iter().any(is_tool),
        };
        !self.0.policies().filter(applies).any(Policy::has_non_scope_constraint)
            && matches!(self.authorize(tool, &json!({}), 1), Ok(Decision::Proceed))
    }

    fn authorize(&self, tool: &str, input: &Value, call_count: i64) -> Result<Decision, BoxError> {
        let hour_utc = Offset::UTC.to_datetime(Timestamp::now()).hour();
        let session = json!({"hour_utc": hour_utc, "call_count": call_count});
        let context =
            [("input".to_owned(), expression(input, 0)?), ("session".to_owned(), expression(&session, 0)?)];
        let (principal, resource) = (entity("User", "anonymous")?, entity("Resource", "agent")?);
        let request =
            Request::new(principal, entity("Action", tool)?, resource, Context::from_pairs(context)?, None)?;

        let response = Authorizer::new().is_authorized(&request, &self.0, &Entities::empty());
        if let Some(error) = response.diagnostics().errors().map(ToString::to_string).min() {
            return Err(error.into());
        }
        let name = |id: &PolicyId| self.0.annotation(id, "id").map_or_else(|| id.to_string(), str::to_owned);
        Ok(match (response.decision(), response.diagnostics().reason().map(name).min()) {
            (Effect::Allow, _) => Decision::Proceed,
            (Effect::Deny, Some(name)) => {
                Decision::Deny(format!("the Cedar policy `{name}` forbids this call"))
            }
            (Effect::Deny, None) => Decision::Deny("no Cedar policy permits this call".into()),
        })
    }
}

#[async_trait]
impl Intervention for Cedar {
    fn name(&self) -> &str {
        "the Cedar policy"
    }

    fn on_error(&self) -> OnError {
        OnError::Deny
    }

    async fn before_tool_call(
        &self,
        cx: &ToolContext,
        event: &mut BeforeToolCall,
    ) -> Result<Decision, BoxError> {
        let tool = &event.call.name;
        // One step, so that calls made together cannot share the last place under a limit.
        cx.state.update(COUNTS, |counts| {
            if !counts.is_object() {
                *counts = Map::new().into();
            }
            let count = counts.get(tool).and_then(Value::as_i64).unwrap_or(0).saturating_add(1);
            let decision = self.authorize(tool, &event.call.input, count)?;
            if decision == Decision::Proceed {
                counts[tool] = count.into();
            }
            Ok(decision)
        })
    }
}

fn entity(kind: &str, id: &str) -> Result<EntityUid, BoxError> {
    Ok(EntityUid::from_type_name_and_id(kind.parse()?, EntityId::new(id)))
}

/// Builds the value directly: Cedar's own JSON reader would take `__entity` and `__extn` keys as escapes.
fn expression(value: &Value, depth: usize) -> Result<Expression, BoxError> {
    if depth > MAX_DEPTH {
        return Err(format!("the input is nested more than {MAX_DEPTH} levels deep").into());
    }
    let inner = |value| expression(value, depth + 1);
    Ok(match value {
        Value::Null => return Err("Cedar cannot represent a null in a list".into()),
        Value::Bool(flag) => Expression::new_bool(*flag),
        Value::String(text) => Expression::new_string(text.clone()),
        Value::Number(number) => {
            // A tool reads `5.0` as 5, so a policy must too.
            let text = number.to_string();
            let whole = text.strip_suffix(".0").unwrap_or(&text).parse();
            whole.map_or_else(|_| Expression::new_decimal(&text), Expression::new_long)
        }
        Value::Array(items) => Expression::new_set(items.iter().map(inner).collect::<Result<Vec<_>, _>>()?),
        Value::Object(fields) => {
            // Tools read a null field as an absent one.
            let fields = fields.iter().filter(|(_, value)| !value.is_null());
            let fields = fields.map(|(name, value)| Ok((name.clone(), inner(value)?)));
            Expression::new_record(fields.collect::<Result<Vec<_>, BoxError>>()?)?
        }
    })
}

/// The first error, with its line and column.
fn locate(errors: &ParseErrors, text: &str) -> String {
    let Some(label) = errors.labels().and_then(|mut labels| labels.next()) else { return errors.to_string() };
    let before = &text[..text.floor_char_boundary(label.offset())];
    let (line, column) =
        (before.split('\n').count(), before.chars().rev().take_while(|&c| c != '\n').count() + 1);
    let expected = label.label().map(|label| format!(" ({label})")).unwrap_or_default();
    format!("{errors} on line {line} column {column}{expected}")
}
