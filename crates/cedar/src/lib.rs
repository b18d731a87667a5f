//! Cedar policies as an intervention, with the request that Strands' policies are written for.
//!
//! Invariant: any error denies. Cedar itself skips a policy that fails, which would let a call past a
//! `forbid` that could not be evaluated.

#![warn(missing_docs)]

use std::sync::{Arc, Mutex};

use cedar_policy::{
    ActionConstraint, Authorizer, Context, Decision as Effect, Entities, EntityId, EntityUid, ParseErrors,
    Policy, PolicyId, PolicySet, Request, RestrictedExpression as Expression, Schema, ValidationMode,
    Validator,
};
use jiff::Timestamp;
use jiff::tz::Offset;
use miette::Diagnostic;
use serde_json::{Map, Value, json};
use strands_core::hook::{AfterToolCall, BeforeToolCall, HookResult};
use strands_core::text::error_chain;
use strands_core::{BoxError, Decision, Intervention, OnError, ToolContext, ToolUse, async_trait, lock};

/// The state that holds each tool's count of permitted calls.
const COUNTS: &str = "cedar-authorization";
/// The state that holds the count of each permitted call that may yet pause, and be checked again.
const COUNTED: &str = "cedar-authorization:open";
const MAX_DEPTH: usize = 32;
const MAX_IFS: usize = 64;
const MAX_OPERATORS: usize = 1_000;

type Resolver = Arc<dyn Fn(&ToolContext) -> Option<(String, String)> + Send + Sync>;
type Enricher = Arc<dyn Fn(&ToolContext, &ToolUse) -> Value + Send + Sync>;

/// Cedar policies that every tool call must pass. What none permits is denied, and no approval overrides that.
///
/// The request has the principal `User::"anonymous"`, the action `Action::"<tool>"`, the resource
/// `Resource::"agent"`, and the context `{input, session: {hour_utc, call_count}}`.
#[derive(Clone)]
#[must_use]
pub struct Cedar {
    /// Clones share them, so that one can reload another's.
    policies: Arc<Mutex<Arc<PolicySet>>>,
    validator: Option<Arc<Validator>>,
    entities: Arc<Entities>,
    namespace: Option<String>,
    principal: Option<Resolver>,
    enricher: Option<Enricher>,
}

/// What is wrong with Cedar policies, their schema or their entities.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct CedarError(String);

impl Cedar {
    /// Parses the text of a policy file.
    pub fn new(policies: &str) -> Result<Self, CedarError> {
        let policies = Arc::new(Mutex::new(parse(policies, None)?));
        let entities = Arc::new(Entities::empty());
        Ok(Self { policies, validator: None, entities, namespace: None, principal: None, enricher: None })
    }

    /// Replaces the policies, here and in every clone. After an error, the old ones stay.
    pub fn reload(&self, policies: &str) -> Result<(), CedarError> {
        let policies = parse(policies, self.validator.as_deref())?;
        *lock(&self.policies) = policies;
        Ok(())
    }

    /// Validates the policies, now and on each reload, against a schema in Cedar's own syntax.
    pub fn schema(self, schema: &str) -> Result<Self, CedarError> {
        check_depth(schema)?;
        let schema: Result<Schema, _> = schema.trim_start_matches('\u{feff}').parse();
        let validator = Validator::new(schema.map_err(|error| CedarError(error_chain(&error)))?);
        validate(&self.policies(), &validator)?;
        Ok(Self { validator: Some(Arc::new(validator)), ..self })
    }

    /// Sets the entities, such as users and their groups, in Cedar's JSON form.
    pub fn entities(self, entities: Value) -> Result<Self, CedarError> {
        let entities =
            Entities::from_json_value(entities, None).map_err(|error| CedarError(error_chain(&error)))?;
        Ok(Self { entities: Arc::new(entities), ..self })
    }

    /// Puts the action, the resource and the default principal in a namespace. The resource is then `"default"`.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// Sets the principal's type and id.
    pub fn principal(self, kind: impl Into<String>, id: impl Into<String>) -> Self {
        let principal = (kind.into(), id.into());
        self.principal_resolver(move |_| Some(principal.clone()))
    }

    /// Finds the principal's type and id for each call. `None` denies it.
    pub fn principal_resolver(
        self,
        resolve: impl Fn(&ToolContext) -> Option<(String, String)> + Send + Sync + 'static,
    ) -> Self {
        Self { principal: Some(Arc::new(resolve)), ..self }
    }

    /// Adds the fields of the object that `enrich` returns to `context.session`.
    pub fn context_enricher(
        self,
        enrich: impl Fn(&ToolContext, &ToolUse) -> Value + Send + Sync + 'static,
    ) -> Self {
        Self { enricher: Some(Arc::new(enrich)), ..self }
    }

    /// Whether every call to `tool` is permitted, whatever its input, count and hour.
    pub fn always_permits(&self, tool: &str) -> bool {
        let is_tool = |action: &EntityUid| action.id().unescaped() == tool;
        let applies = |policy: &&Policy| match policy.action_constraint() {
            ActionConstraint::Any => true,
            ActionConstraint::Eq(action) => is_tool(&action),
            ActionConstraint::In(actions) => actions.iter().any(is_tool),
        };
        let permitted =
            |anyone| matches!(self.authorize(anyone, tool, &json!({}), Map::new(), 1), Ok(Decision::Proceed));
        self.principal.is_none()
            && !self.policies().policies().filter(applies).any(Policy::has_non_scope_constraint)
            && self.entity("User", "anonymous").is_ok_and(permitted)
    }

    fn policies(&self) -> Arc<PolicySet> {
        lock(&self.policies).clone()
    }

    fn entity(&self, kind: &str, id: &str) -> Result<EntityUid, BoxError> {
        entity(&self.namespace.as_ref().map_or_else(|| kind.into(), |space| format!("{space}::{kind}")), id)
    }

    fn authorize(
        &self,
        principal: EntityUid,
        tool: &str,
        input: &Value,
        mut session: Map<String, Value>,
        call_count: i64,
    ) -> Result<Decision, BoxError> {
        session.insert("hour_utc".into(), Offset::UTC.to_datetime(Timestamp::now()).hour().into());
        session.insert("call_count".into(), call_count.into());
        let context = [
            ("input".to_owned(), expression(input, 0)?),
            ("session".to_owned(), expression(&session.into(), 0)?),
        ];
        let resource = self.entity("Resource", if self.namespace.is_some() { "default" } else { "agent" })?;
        let request = Request::new(
            principal,
            self.entity("Action", tool)?,
            resource,
            Context::from_pairs(context)?,
            None,
        )?;

        let policies = self.policies();
        let response = Authorizer::new().is_authorized(&request, &policies, &self.entities);
        if let Some(error) = response.diagnostics().errors().map(ToString::to_string).min() {
            return Err(error.into());
        }
        let name =
            |id: &PolicyId| policies.annotation(id, "id").map_or_else(|| id.to_string(), str::to_owned);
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
        let ToolUse { name: tool, input, .. } = &event.call;
        let principal = match &self.principal {
            Some(resolve) => {
                resolve(cx).ok_or("there is no principal".into()).and_then(|(kind, id)| entity(&kind, &id))
            }
            None => self.entity("User", "anonymous"),
        }?;
        let session = match self.enricher.as_ref().map(|enrich| enrich(cx, &event.call)) {
            Some(Value::Object(fields)) => fields,
            Some(_) => return Err("the context enricher returned no object".into()),
            None => Map::new(),
        };
        if let Some(count) = cx.state.get(COUNTED)[&cx.tool_use_id].as_i64() {
            return self.authorize(principal, tool, input, session, count);
        }
        // One step, so that calls made together cannot share the last place under a limit.
        let (decision, count) = cx.state.update(COUNTS, |counts| {
            let count = counts.get(tool).and_then(Value::as_i64).unwrap_or(0).saturating_add(1);
            let (counts, decision) = (object(counts), self.authorize(principal, tool, input, session, count));
            if matches!(decision, Ok(Decision::Proceed)) {
                counts[tool] = count.into();
            }
            decision.map(|decision| (decision, count))
        })?;
        if decision == Decision::Proceed && cx.run.can_pause {
            cx.state.update(COUNTED, |open| object(open)[&cx.tool_use_id] = count.into());
        }
        Ok(decision)
    }

    async fn after_tool_call(&self, cx: &ToolContext, _: &mut AfterToolCall<'_>) -> HookResult {
        if cx.run.can_pause {
            cx.state.update(COUNTED, |open| open.as_object_mut().map(|open| open.remove(&cx.tool_use_id)));
        }
        Ok(())
    }
}

fn object(value: &mut Value) -> &mut Value {
    if !value.is_object() {
        *value = Map::new().into();
    }
    value
}

fn parse(text: &str, validator: Option<&Validator>) -> Result<Arc<PolicySet>, CedarError> {
    let text = text.trim_start_matches('\u{feff}');
    check_depth(text)?;
    let policies: PolicySet = text.parse().map_err(|errors| CedarError(locate(&errors, text)))?;
    if policies.num_of_templates() > 0 {
        return Err(CedarError(
            "it has a template (`?principal` or `?resource`), which would never apply".into(),
        ));
    }
    validator.map_or(Ok(()), |validator| validate(&policies, validator))?;
    Ok(Arc::new(policies))
}

/// Cedar recurses into brackets, `if`s and chains of operators without a limit of its own.
fn check_depth(text: &str) -> Result<(), CedarError> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let (mut bytes, mut is_quoted) = (text.bytes().peekable(), false);
    let (mut depth, mut ifs, mut operators) = (0usize, 0, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'\\' => _ = bytes.next(),
            _ if is_quoted => {}
            b'/' if bytes.peek() == Some(&b'/') => _ = bytes.find(|byte| matches!(byte, b'\n' | b'\r')),
            b'(' | b'[' | b'{' => (depth, operators) = (depth + 1, operators + 1),
            b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            b'&' | b'|' => operators += usize::from(bytes.next_if_eq(&byte).is_some()),
            b'.' | b'+' | b'-' | b'*' => operators += 1,
            b';' if depth == 0 => (ifs, operators) = (0, 0),
            _ if is_word(&byte) => {
                let rest: Vec<_> = std::iter::from_fn(|| bytes.next_if(is_word)).collect();
                ifs += usize::from(byte == b'i' && rest == b"f");
            }
            _ => {}
        }
        if depth > MAX_DEPTH {
            return Err(CedarError(format!("its brackets are nested more than {MAX_DEPTH} levels deep")));
        }
        if ifs > MAX_IFS || operators > MAX_OPERATORS {
            return Err(CedarError(format!(
                "a statement has more than {MAX_IFS} `if`s or {MAX_OPERATORS} operators; split it, or use a set"
            )));
        }
    }
    Ok(())
}

fn validate(policies: &PolicySet, validator: &Validator) -> Result<(), CedarError> {
    let result = validator.validate(policies, ValidationMode::Strict);
    result.validation_errors().map(ToString::to_string).min().map_or(Ok(()), |error| Err(CedarError(error)))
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
