//! Conditions, which come out as true, false, or a token.

use super::symbols::{Symbol, is_unknown};
use super::{Assumed, Scope};
use crate::template::nested::stacks_around;
use crate::template::scalar_text;
use ecs_delta_handler::json::JsonExt;
use serde_json::{Value, json};

impl Scope<'_> {
    /// Whether a resource is in its stack, and that stack in its own.
    pub fn presence(&self, id: &str) -> Value {
        let own = match self.resource(id) {
            Value::Null => false.into(),
            resource if resource["Condition"].is_null() => true.into(),
            resource => self.beside(id, || self.verdict(&resource["Condition"])),
        };
        let Some(stack) = stacks_around(id).next().filter(|stack| own != false && self.template_of(stack).is_some())
        else {
            return own;
        };
        match self.presence(stack) {
            outer if outer == true => own,
            outer if outer == false || own == true => outer,
            outer => self.unknown("Fn::And", &json!([outer, own])),
        }
    }

    /// Like [`Scope::evaluate`], but an undecided `Fn::If` between a mapping and nothing is decided
    /// member by member, so that each can be compared on its own.
    pub fn evaluate_mapping(&self, expression: &Value) -> Value {
        let value = match expression["Fn::If"].items() {
            [condition, yes, no] => self.choose(condition, yes, no, &|branch| self.evaluate_mapping(branch)),
            _ => self.evaluate(expression),
        };
        if value.is_null() { json!({}) } else { value }
    }

    pub(super) fn choose(
        &self,
        condition: &Value,
        yes: &Value,
        no: &Value,
        evaluate: &dyn Fn(&Value) -> Value,
    ) -> Value {
        match self.verdict(condition) {
            Value::Bool(true) => evaluate(yes),
            Value::Bool(false) => evaluate(no),
            undecided => self.either(&undecided, &evaluate(yes), &evaluate(no)),
        }
    }

    /// What both branches share is known.
    fn either(&self, condition: &Value, yes: &Value, no: &Value) -> Value {
        match (yes, no) {
            _ if yes == no => yes.clone(),
            (Value::Object(these), Value::Object(those)) => {
                let names = these.keys().chain(those.keys().filter(|name| !these.contains_key(*name)));
                names.map(|name| (name.clone(), self.either(condition, &yes[name], &no[name]))).collect()
            }
            _ => self.unknown("Fn::If", &json!([condition, yes, no])),
        }
    }

    fn verdict(&self, condition: &Value) -> Value {
        let was_deciding = self.deciding.replace(true);
        let name = scalar_text(condition).or_else(|| self.evaluate(condition).as_str().map(String::from));
        self.deciding.set(was_deciding);
        name.map_or_else(
            || self.broken("a condition is named by something other than text".into()),
            |name| self.decide(&name),
        )
    }

    fn decide(&self, name: &str) -> Value {
        if let Some(verdict) = self.here().decided.borrow().get(name) {
            return if verdict.is_null() {
                self.broken(format!("the condition {name} depends on itself"))
            } else {
                verdict.clone()
            };
        }
        let definition = &self.here().conditions[name];
        if definition.is_null() && !self.here().has_macros {
            return self.broken(format!("there is no condition {name}"));
        }
        self.here().decided.borrow_mut().insert(name.into(), Value::Null);
        let was_deciding = self.deciding.replace(true);
        let mut verdict = self.test(definition);
        self.deciding.set(was_deciding);
        if !verdict.is_boolean() {
            self.context.assumptions.note(Assumed::Condition, &self.qualified(name));
            verdict = self.context.symbols.token(format!("condition {verdict}"), || Symbol::labelled(name)).into();
        }
        self.here().decided.borrow_mut().insert(name.into(), verdict.clone());
        verdict
    }

    /// A boolean, or else a value that identifies the open question.
    fn test(&self, expression: &Value) -> Value {
        let Some((name, argument)) = expression.as_object().and_then(|members| members.iter().next()) else {
            return expression
                .as_bool()
                .or(expression.text().parse().ok())
                .map_or_else(|| json!([expression]), Value::from);
        };
        self.nested(|| match (name.as_str(), argument.items()) {
            ("Condition" | "Fn::Condition", _) => self.verdict(argument),
            ("Fn::Equals", [left, right]) => match [left, right].map(|side| self.evaluate(side)) {
                [left, right] if left == right => true.into(),
                [left, right] if is_unknown(&left) || is_unknown(&right) => json!({ name: [left, right] }),
                _ => false.into(),
            },
            ("Fn::Not", [inner]) => match self.test(inner) {
                Value::Bool(verdict) => (!verdict).into(),
                open => json!({ name: open }),
            },
            ("Fn::And" | "Fn::Or", parts) => {
                let decisive = name == "Fn::Or";
                let open: Vec<Value> =
                    parts.iter().map(|part| self.test(part)).filter(|part| *part != !decisive).collect();
                match open.as_slice() {
                    [] => (!decisive).into(),
                    _ if open.contains(&decisive.into()) => decisive.into(),
                    _ => json!({ name: open }),
                }
            }
            ("Fn::If", [condition, yes, no]) => self.choose(condition, yes, no, &|branch| self.test(branch)),
            _ => {
                let value = self.evaluate(expression);
                value.text().parse::<bool>().map_or(value, Value::from)
            }
        })
    }
}
