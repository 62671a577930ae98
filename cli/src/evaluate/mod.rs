//! Works out a template's expressions as far as they can be known before deployment.
//!
//! Scalars come out as text, as CloudFormation hands them to a handler, and `AWS::NoValue` as null.

mod assumptions;
mod conditions;
mod functions;
pub mod loops;
mod parameters;
mod references;
pub mod replacement;
mod stacks;
pub mod symbols;

use crate::template::parameters::Parameters;
use crate::template::syntax::Size;
use crate::template::{Template, as_function, one_or_many, scalar_text};
use anyhow::{Result, bail};
pub use assumptions::{Assumed, Assumptions};
use replacement::Replacements;
use serde_json::{Map, Value};
use stacks::Frame;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use symbols::{Symbol, Symbols};

/// Functions and conditions inside one another.
const MAX_NESTING: usize = 200;

/// What is known of the account. Both templates of a comparison share it.
#[derive(Debug, Default)]
pub struct Context {
    /// `AWS::Region` and its like.
    pub pseudo: Parameters,
    pub physical_ids: BTreeMap<String, String>,
    pub exports: BTreeMap<String, String>,
    /// What Parameter Store held at the last deployment, by key.
    pub stored: BTreeMap<String, String>,
    /// What it holds now, for the keys that could be read. None where the account is not asked.
    pub stored_now: Option<BTreeMap<String, String>>,
    /// The parameters that any template marks NoEcho.
    pub secrets: BTreeSet<String>,
    pub symbols: Symbols,
    pub assumptions: Assumptions,
}

impl Context {
    /// Knows which parameters of these templates are secret.
    pub fn of(templates: &[&Template]) -> Self {
        let family = templates.iter().flat_map(|template| template.family());
        let definitions = family.flat_map(|template| template.value["Parameters"].as_object()).flatten();
        let secrets =
            definitions.filter(|(_, it)| scalar_text(&it["NoEcho"]).is_some_and(|it| it.eq_ignore_ascii_case("true")));
        Self { secrets: secrets.map(|(name, _)| name.clone()).collect(), ..Self::default() }
    }

    /// Takes the partition, Region and account from any ARN in that account.
    pub fn locate(&mut self, arn: &str) {
        if let ["arn", partition, _, region, account, ..] = arn.split(':').collect::<Vec<_>>()[..] {
            let known = [("AWS::Partition", partition), ("AWS::Region", region), ("AWS::AccountId", account)];
            self.pseudo.extend(known.map(|(name, value)| (name.into(), value.into())));
        }
    }
}

/// Parameter values. None stands for a deployed value that CloudFormation hides.
pub type Arguments = BTreeMap<String, Option<String>>;

/// One template with its parameter values, and its nested stacks.
pub struct Scope<'a> {
    pub template: &'a Template,
    pub context: &'a Context,
    arguments: &'a Arguments,
    /// The root comes first.
    frames: Vec<Frame<'a>>,
    frame_of: HashMap<String, usize>,
    /// The frame in which names are looked up.
    current: Cell<usize>,
    /// Why a nested stack has no frame.
    unread: BTreeMap<String, String>,
    /// Set on the new side of a comparison.
    replacements: Option<Replacements>,
    is_new: bool,
    /// Conditions see the real value of a secret, since only their verdict is shown.
    deciding: Cell<bool>,
    depth: Cell<usize>,
    work: Cell<Size>,
    exceeded: RefCell<Option<String>>,
}

impl<'a> Scope<'a> {
    pub fn new(template: &'a Template, arguments: &'a Arguments, context: &'a Context) -> Result<Self> {
        Self::succeeding(None, template, arguments, context)
    }

    /// The new side of an edit, if there is an old one.
    pub fn succeeding(
        old: Option<&Self>,
        template: &'a Template,
        arguments: &'a Arguments,
        context: &'a Context,
    ) -> Result<Self> {
        let (frames, frame_of, current, unread, replacements) = Default::default();
        let (deciding, depth, work, exceeded) = Default::default();
        let is_new = old.is_some();
        let mut scope = Self {
            template,
            context,
            arguments,
            frames,
            frame_of,
            current,
            unread,
            replacements,
            is_new,
            deciding,
            depth,
            work,
            exceeded,
        };
        scope.open(String::new(), template, true, old)?;
        Ok(scope)
    }

    /// Evaluation goes on past a limit with nulls, so its results count only if this passes.
    pub fn check_limits(&self) -> Result<()> {
        match &*self.exceeded.borrow() {
            Some(limit) => {
                bail!("{}: with its loops and functions worked out, it exceeds {limit}", self.template.source.name)
            }
            None => Ok(()),
        }
    }

    /// Counts one value against the limits. False once they are exceeded.
    fn spend(&self, bytes: usize) -> bool {
        let mut work = self.work.get();
        let within = work.add(Size::of_one(bytes));
        self.work.set(work);
        let mut exceeded = self.exceeded.borrow_mut();
        if let Err(limit) = within {
            exceeded.get_or_insert(limit);
        }
        exceeded.is_none()
    }

    /// Counts a copy against the limits.
    fn copy(&self, value: &Value) -> Value {
        if self.spend(value.as_str().map_or_else(|| value.to_string().len(), str::len)) {
            value.clone()
        } else {
            Value::Null
        }
    }

    fn nested(&self, work: impl FnOnce() -> Value) -> Value {
        if self.depth.get() >= MAX_NESTING {
            self.exceeded.replace(Some(format!("the limit of {MAX_NESTING} levels of nesting")));
        }
        if !self.spend(0) {
            return Value::Null;
        }
        self.depth.set(self.depth.get() + 1);
        let value = work();
        self.depth.set(self.depth.get() - 1);
        value
    }

    pub fn evaluate(&self, expression: &Value) -> Value {
        if let Some(text) = scalar_text(expression) {
            return self.spend(text.len()).then_some(text).into();
        }
        self.nested(|| match (as_function(expression), expression) {
            (Some((name, argument)), _) => self.call(name, argument),
            (_, Value::Object(members)) => self.members(members),
            (_, Value::Array(items)) => {
                items.iter().map(|item| self.evaluate(item)).filter(|item| !item.is_null()).collect()
            }
            _ => Value::Null,
        })
    }

    fn members(&self, members: &Map<String, Value>) -> Value {
        let evaluated = members.iter().map(|(name, member)| (name.clone(), self.evaluate(member)));
        evaluated.filter(|(_, member)| !member.is_null()).collect()
    }

    /// A function's result where its arguments are not known, or only AWS can run it.
    fn unknown(&self, name: &str, arguments: &Value) -> Value {
        let symbols = &self.context.symbols;
        let label = || {
            let described: Vec<_> = one_or_many(arguments).iter().map(|it| symbols.describe(it)).collect();
            Symbol::labelled(format!("{}({})", name.trim_start_matches("Fn::"), described.join(", ")))
        };
        symbols.token(format!("{name} {arguments}"), label).into()
    }

    /// An expression that CloudFormation would reject. It matters only to a service that comes to use it.
    fn broken(&self, problem: String) -> Value {
        let may_quote_secret = self.deciding.get() && !self.context.secrets.is_empty();
        let problem = if may_quote_secret {
            "a part of a condition is wrong".into()
        } else {
            self.context.symbols.reveal(&problem)
        };
        self.context.assumptions.note(Assumed::Broken, &problem);
        let symbol = || Symbol { problem: Some(problem.clone()), ..Symbol::labelled(&problem) };
        self.context.symbols.token(format!("broken {problem}"), symbol).into()
    }
}
