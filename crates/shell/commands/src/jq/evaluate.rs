//! Running a program. A filter gives each of its values to a callback.
//!
//! All state is on the stack or in values, so the budget sees all of it.

use std::cell::RefCell;
use std::mem::take;
use std::ptr;
use std::rc::Rc;

use jaq_core::ops::Cmp;
use strands_shell_kit::Writer;

use super::command::Inputs;
use super::compile::{Kind, Node, Program};
use super::operators::{arithmetic, delete, index, update};
use super::value::{Entries, List, Step, Stop, Value, throw};
use crate::heap::{Charge, Meter};

pub(super) struct Machine<'a> {
    pub(super) program: &'a Program,
    pub(super) meter: &'a Meter<'a>,
    pub(super) inputs: RefCell<Inputs<'a>>,
    pub(super) stderr: RefCell<Writer>,
}

/// A value, with where it is while a path is being followed.
#[derive(Clone, Default)]
struct Item {
    value: Value,
    trail: Option<Rc<Trail>>,
}

/// The last key of a path. The root has no parent, and its key means nothing.
struct Trail {
    key: Value,
    parent: Option<Rc<Trail>>,
    _charge: Charge,
}

/// The innermost binding.
struct Scope<'a> {
    binding: Binding<'a>,
    outer: Option<&'a Scope<'a>>,
}

enum Binding<'a> {
    Value(Value),
    Filter(&'a Node, &'a Scope<'a>),
}

type Sink<'a> = &'a mut dyn FnMut(Item) -> Step;

impl Machine<'_> {
    pub(super) fn run(&self, input: Value, out: &mut dyn FnMut(Value) -> Step) -> Step {
        let root = Scope { binding: Binding::Value(Value::Null), outer: None };
        self.eval(&self.program.main, &root, input.into(), &mut |item| out(item.value))
    }

    /// It loops where it can, so that `until`, `while` and their like take no stack.
    fn eval<'a>(&'a self, mut node: &'a Node, mut scope: &'a Scope<'a>, mut item: Item, out: Sink) -> Step {
        loop {
            self.meter.check()?;
            match &node.kind {
                Kind::Pipe(nodes) if scope.is_single(&nodes[0]) => {
                    let Some(next) = self.one(&nodes[0], scope, item)? else { return Ok(()) };
                    (node, item) = (&nodes[1], next);
                }
                Kind::Pipe(nodes) => {
                    return self.eval(&nodes[0], scope, item, &mut |it| self.eval(&nodes[1], scope, it, out));
                }
                Kind::If(nodes) if scope.is_single(&nodes[0]) => {
                    let Some(condition) = self.peek(&nodes[0], scope, &item.value)? else { return Ok(()) };
                    node = &nodes[if condition.is_true() { 1 } else { 2 }];
                }
                Kind::Comma(nodes) => {
                    let [before @ .., last] = &nodes[..] else { return Ok(()) };
                    before.iter().try_for_each(|node| self.eval(node, scope, item.clone(), out))?;
                    node = last;
                }
                Kind::Parameter(hops) => {
                    let Binding::Filter(filter, outer) = scope.up(*hops).binding else { return Ok(()) };
                    (node, scope) = (filter, outer);
                }
                Kind::Call { definition, hops, arguments } => {
                    let (body, outer) = (&self.program.definitions[*definition], scope.up(*hops));
                    if !arguments.is_empty() {
                        return self.call(body, arguments, [scope, outer], item, out);
                    }
                    (node, scope) = (body, outer);
                }
                Kind::Identity | Kind::Literal(_) | Kind::Variable(_) | Kind::Field(_) => {
                    return self.one(node, scope, item)?.map_or(Ok(()), out);
                }
                _ => return self.compute(node, scope, item, out),
            }
        }
    }

    #[inline(never)]
    fn compute(&self, node: &Node, scope: &Scope, item: Item, out: Sink) -> Step {
        let meter = self.meter;
        match &node.kind {
            Kind::Iterate => iterate(&item, out),
            Kind::Recurse => self.recurse(item, out),
            Kind::Break(hops) => Err(Stop::Break(ptr::from_ref(scope.up(*hops)).addr())),
            Kind::Index(nodes, is_optional) => self.with(&nodes[1], scope, item, |key, item| {
                self.each(&nodes[0], scope, item, |target| match target.index(&key, meter) {
                    Err(Stop::Thrown(_)) if *is_optional => Ok(()),
                    found => out(found?),
                })
            }),
            Kind::If(nodes) => self.with(&nodes[0], scope, item, |condition, item| {
                self.eval(&nodes[if condition.is_true() { 1 } else { 2 }], scope, item, out)
            }),
            Kind::Select(condition) => {
                self.with(condition, scope, item, |it, item| if it.is_true() { out(item) } else { Ok(()) })
            }
            Kind::Math(operator, nodes) => self.with(&nodes[1], scope, item, |right, item| {
                self.each(&nodes[0], scope, item, |left| {
                    out(arithmetic(*operator, left.value, &right, meter)?.into())
                })
            }),
            Kind::Compare(comparison, nodes) => self.with(&nodes[1], scope, item, |right, item| {
                self.each(&nodes[0], scope, item, |left| {
                    let order = left.value.compare(&right, meter)?;
                    let holds = match comparison {
                        Cmp::Lt => order.is_lt(),
                        Cmp::Le => order.is_le(),
                        Cmp::Gt => order.is_gt(),
                        Cmp::Ge => order.is_ge(),
                        Cmp::Eq => order.is_eq(),
                        Cmp::Ne => order.is_ne(),
                    };
                    out(Value::Bool(holds).into())
                })
            }),
            Kind::Bind(nodes) => self.with(&nodes[0], scope, item, |value, item| {
                self.eval(&nodes[1], &scope.bind(value), item, out)
            }),
            Kind::Array(inside) => {
                let mut list = List::default();
                self.eval(inside, scope, item.value.into(), &mut |it| {
                    list.push(it.value);
                    Ok(meter.check()?)
                })?;
                out(Value::from(list).into())
            }
            Kind::Function(function, nodes) => {
                self.combinations(nodes, scope, item, &mut Vec::new(), &mut |item, arguments| {
                    out(function(self, item.value, arguments)?.into())
                })
            }
            Kind::Object(nodes) => self.combinations(
                nodes,
                scope,
                item,
                &mut Vec::with_capacity(nodes.len()),
                &mut |_, parts| {
                    let mut entries = Entries::with_capacity_and_hasher(parts.len() / 2, Default::default());
                    for pair in parts.chunks_exact(2) {
                        let Value::String(key) = &pair[0] else { throw!("Object keys must be strings") };
                        entries.insert(key.clone(), pair[1].clone());
                    }
                    out(Value::from(entries).into())
                },
            ),
            _ => self.control(node, scope, item, out),
        }
    }

    #[inline(never)]
    fn control(&self, node: &Node, scope: &Scope, item: Item, out: Sink) -> Step {
        match &node.kind {
            Kind::Try(nodes) => match self.attempt(&nodes[0], scope, item, out)? {
                Some(error) => self.eval(&nodes[1], scope, error.into(), out),
                None => Ok(()),
            },
            Kind::Alternative(nodes) => {
                let mut is_found = false;
                self.attempt(&nodes[0], scope, item.clone(), &mut |it| {
                    is_found |= it.value.is_true();
                    if it.value.is_true() { out(it) } else { Ok(()) }
                })?;
                if is_found { Ok(()) } else { self.eval(&nodes[1], scope, item, out) }
            }
            Kind::Label(body) => {
                let label = scope.bind(Value::Null);
                match self.eval(body, &label, item, out) {
                    Err(Stop::Break(to)) if to == ptr::from_ref(&label).addr() => Ok(()),
                    outcome => outcome,
                }
            }
            Kind::Limit(nodes) => self.with(&nodes[0], scope, item, |count, item| match count.number()? {
                0.0 => Ok(()),
                count => self.take(count as usize, &nodes[1], scope, item, out),
            }),
            Kind::Reduce(nodes) => self.with(&nodes[1], scope, item, |start, item| {
                let mut state = start;
                self.eval(&nodes[0], scope, item.value.into(), &mut |it| {
                    self.eval(&nodes[2], &scope.bind(it.value), take(&mut state).into(), &mut |next| {
                        state = next.value;
                        Ok(())
                    })
                })?;
                out(state.into())
            }),
            Kind::Foreach(nodes) => self.with(&nodes[1], scope, item, |mut state, item| {
                self.eval(&nodes[0], scope, item.value.into(), &mut |it| {
                    let scope = scope.bind(it.value);
                    self.eval(&nodes[2], &scope, take(&mut state).into(), &mut |next| {
                        state = next.value.clone();
                        self.eval(&nodes[3], &scope, next, out)
                    })
                })
            }),
            Kind::Update(nodes) => out(self.modify(&nodes[0], &nodes[1], scope, item.value)?.into()),
            Kind::Path(inside) => self.paths(inside, scope, item.value, &mut |path| out(path.into())),
            Kind::GetPath(path) => self.with(path, scope, item, |path, item| {
                out(path.list()?.iter().try_fold(item, |item, key| item.index(key, self.meter))?)
            }),
            Kind::Range(nodes) => self.combinations(nodes, scope, item, &mut Vec::new(), &mut |_, bounds| {
                let (mut at, end, step) = (bounds[0].number()?, bounds[1].number()?, bounds[2].number()?);
                while (step > 0.0 && at < end) || (step < 0.0 && at > end) {
                    self.meter.check()?;
                    out(Value::Number(at).into())?;
                    at += step;
                }
                Ok(())
            }),
            _ => loop {
                let Some(value) = self.inputs.borrow_mut().next(self.meter)? else { return Ok(()) };
                out(value.into())?;
            },
        }
    }

    /// The value of a filter that has at most one.
    #[inline]
    fn one(&self, node: &Node, scope: &Scope, item: Item) -> Step<Option<Item>> {
        Ok(Some(match &node.kind {
            Kind::Identity => item,
            Kind::Literal(value) => value.clone().into(),
            Kind::Field(key) => item.index(key, self.meter)?,
            Kind::Variable(hops) if let Binding::Value(value) = &scope.up(*hops).binding => {
                value.clone().into()
            }
            _ => {
                let mut only = None;
                self.eval(node, scope, item, &mut |it| {
                    only = Some(it);
                    Ok(())
                })?;
                return Ok(only);
            }
        }))
    }

    #[inline]
    fn peek(&self, node: &Node, scope: &Scope, input: &Value) -> Step<Option<Value>> {
        Ok(self.one(node, scope, input.clone().into())?.map(|item| item.value))
    }

    #[inline]
    fn each(&self, node: &Node, scope: &Scope, item: Item, mut then: impl FnMut(Item) -> Step) -> Step {
        if node.is_single {
            self.one(node, scope, item)?.map_or(Ok(()), then)
        } else {
            self.eval(node, scope, item, &mut then)
        }
    }

    /// Gives each value of a filter along with the input. If there is just one, no clone of the input is
    /// left behind, so that it can be changed in place.
    #[inline]
    fn with(
        &self,
        node: &Node,
        scope: &Scope,
        item: Item,
        mut then: impl FnMut(Value, Item) -> Step,
    ) -> Step {
        if scope.is_single(node) {
            return self.peek(node, scope, &item.value)?.map_or(Ok(()), |value| then(value, item));
        }
        self.eval(node, scope, item.value.clone().into(), &mut |it| then(it.value, item.clone()))
    }

    fn combinations(
        &self,
        nodes: &[Node],
        scope: &Scope,
        item: Item,
        values: &mut Vec<Value>,
        then: &mut dyn FnMut(Item, &[Value]) -> Step,
    ) -> Step {
        let done = values.len();
        let Some(node) = nodes.get(done) else { return then(item, values) };
        self.meter.budget.check_stack()?;
        self.with(node, scope, item, |value, item| {
            values.truncate(done);
            values.push(value);
            self.combinations(nodes, scope, item, values, then)
        })
    }

    #[inline(never)]
    fn call(
        &self,
        body: &Node,
        arguments: &[(bool, Node)],
        [caller, callee]: [&Scope; 2],
        item: Item,
        out: Sink,
    ) -> Step {
        let [(by_value, node), rest @ ..] = arguments else { return self.eval(body, callee, item, out) };
        self.meter.check()?;
        if *by_value {
            return self.with(node, caller, item, |value, item| {
                self.call(body, rest, [caller, &callee.bind(value)], item, out)
            });
        }
        let (node, scope) = caller.resolve(node);
        self.call(
            body,
            rest,
            [caller, &Scope { binding: Binding::Filter(node, scope), outer: Some(callee) }],
            item,
            out,
        )
    }

    /// Gives the error that a filter ends with. One that `out` raises is not the filter's.
    fn attempt(&self, node: &Node, scope: &Scope, item: Item, out: Sink) -> Step<Option<Value>> {
        let mut is_ours = true;
        match self.eval(node, scope, item, &mut |it| out(it).inspect_err(|_| is_ours = false)) {
            Err(Stop::Thrown(error)) if is_ours => Ok(Some(*error)),
            outcome => outcome.map(|()| None),
        }
    }

    /// The first values of a filter, or all of them if `count` is 0.
    fn take(&self, mut count: usize, node: &Node, scope: &Scope, item: Item, out: Sink) -> Step {
        let label = ptr::from_ref(&count).addr();
        let outcome = self.eval(node, scope, item, &mut |it| {
            out(it)?;
            count = count.wrapping_sub(1);
            if count == 0 { Err(Stop::Break(label)) } else { Ok(()) }
        });
        if count == 0 && matches!(outcome, Err(Stop::Break(to)) if to == label) { Ok(()) } else { outcome }
    }

    fn recurse(&self, item: Item, out: Sink) -> Step {
        self.meter.check()?;
        if !matches!(item.value, Value::Array(_) | Value::Object(_)) {
            return out(item);
        }
        out(item.clone())?;
        iterate(&item, &mut |child| self.recurse(child, out))
    }

    fn paths(&self, node: &Node, scope: &Scope, value: Value, out: &mut dyn FnMut(Value) -> Step) -> Step {
        let root = Trail { key: Value::Null, parent: None, _charge: Charge::default() };
        self.eval(node, scope, Item { value, trail: Some(root.into()) }, &mut |item| {
            let Some(last) = &item.trail else {
                throw!("Invalid path expression with result {}", item.value)
            };
            let mut keys: Vec<_> =
                std::iter::successors(Some(last), |it| it.parent.as_ref()).map(|it| it.key.clone()).collect();
            keys.pop();
            keys.reverse();
            self.meter.check()?;
            out(keys.into())
        })
    }

    /// `target |= change`. Where `change` gives nothing, the target is deleted.
    fn modify(&self, target: &Node, change: &Node, scope: &Scope, mut value: Value) -> Step<Value> {
        let (mut paths, mut doomed) = (List::default(), Vec::new());
        self.paths(target, scope, value.clone(), &mut |path| {
            paths.push(path);
            Ok(())
        })?;
        for path in paths.iter() {
            update(&mut value, path.list()?, self.meter, &mut |old| {
                let (is_slice, mut new) = (matches!(path.list()?, [.., Value::Object(_)]), None);
                let kept = if is_slice { old.clone() } else { Value::Null };
                self.take(1, change, scope, old.into(), &mut |it| {
                    new = Some(it.value);
                    Ok(())
                })?;
                doomed.extend(new.is_none().then(|| path.clone()));
                Ok(new.unwrap_or(kept))
            })?;
        }
        if !doomed.is_empty() {
            delete(&mut value, &doomed, self.meter)?;
        }
        Ok(value)
    }
}

fn iterate(item: &Item, out: Sink) -> Step {
    match &item.value {
        Value::Object(map) => {
            map.iter().try_for_each(|(key, it)| out(item.child(it.clone(), || Value::String(key.clone()))))
        }
        other => {
            other.children()?.enumerate().try_for_each(|(at, it)| out(item.child(it.clone(), || at.into())))
        }
    }
}

impl Item {
    #[inline]
    fn index(&self, key: &Value, meter: &Meter) -> Step<Self> {
        Ok(self.child(index(&self.value, key, meter)?, || key.clone()))
    }

    #[inline]
    fn child(&self, value: Value, key: impl FnOnce() -> Value) -> Self {
        let longer = |parent: &Rc<_>| {
            Rc::new(Trail { key: key(), parent: Some(Rc::clone(parent)), _charge: Charge::new(0) })
        };
        Self { value, trail: self.trail.as_ref().map(longer) }
    }
}

impl From<Value> for Item {
    #[inline]
    fn from(value: Value) -> Self {
        Self { value, trail: None }
    }
}

impl Drop for Trail {
    fn drop(&mut self) {
        while let Some(mut parent) = self.parent.take().and_then(Rc::into_inner) {
            self.parent = parent.parent.take();
        }
    }
}

impl<'a> Scope<'a> {
    fn bind(&'a self, value: Value) -> Self {
        Self { binding: Binding::Value(value), outer: Some(self) }
    }

    #[inline]
    fn up(&'a self, hops: usize) -> &'a Self {
        (0..hops).fold(self, |scope, _| scope.outer.unwrap_or(scope))
    }

    /// What a parameter stands for. Any other node stands for itself.
    #[inline]
    fn resolve(&'a self, node: &'a Node) -> (&'a Node, &'a Self) {
        match node.kind {
            Kind::Parameter(hops) if let Binding::Filter(filter, scope) = self.up(hops).binding => {
                (filter, scope)
            }
            _ => (node, self),
        }
    }

    #[inline]
    fn is_single(&self, node: &Node) -> bool {
        node.is_single
            || self
                .resolve(if let Kind::Select(condition) = &node.kind { condition } else { node })
                .0
                .is_single
    }
}
