//! What a story may edit on a listener or a rule. Each setting has three values, which are known by their number.

use crate::fixtures::{BLUE, GREEN, patched};
use crate::routing::{SPARE, behind_oidc, certificate, forward, path};
use crate::world::World;
use ecs_delta_handler::json::JsonExt;
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// A fourth value, which AWS refuses for the settings that [can be wrong](Setting::can_be_wrong).
pub const WRONG: usize = 3;
pub const TAKEN_PRIORITY: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setting {
    Port,
    Certificate,
    SslPolicy,
    Attribute,
    Priority,
    Condition,
    Transform,
    Tag,
    Stickiness,
    /// Whether a third target group is listed. It has two values.
    Spare,
    Secret,
}

/// Values by their number. Number 0 is the setting's absence, where it may be absent.
pub type Choices = BTreeMap<Setting, usize>;

impl Setting {
    pub fn is_in_actions(self) -> bool {
        matches!(self, Self::Stickiness | Self::Spare | Self::Secret)
    }

    pub fn can_be_wrong(self) -> bool {
        matches!(self, Self::Certificate | Self::Attribute | Self::Priority)
    }

    /// The member of a template, and of a request, that holds it. The actions' name varies.
    pub fn member(self) -> &'static str {
        match self {
            Self::Port => "Port",
            Self::Certificate => "Certificates",
            Self::SslPolicy => "SslPolicy",
            Self::Attribute => "ListenerAttributes",
            Self::Priority => "Priority",
            Self::Condition => "Conditions",
            Self::Transform => "Transforms",
            Self::Tag => "Tags",
            _ => "Actions",
        }
    }

    fn value(self, number: usize) -> Value {
        let value = match self {
            Self::Port => return (443 + number).into(),
            Self::Certificate => return certificate(["first", "second", "third", "missing"][number]),
            Self::Priority => return (10 + 10 * number).into(),
            Self::Condition => return path(&format!("/{number}/*")),
            Self::SslPolicy => format!("policy-{number}").into(),
            Self::Attribute => {
                let (key, value) = attribute(number);
                json!([{ "Key": key, "Value": value }])
            }
            Self::Transform => {
                let rewrites = json!([{ "Regex": "^/", "Replace": format!("/{number}/") }]);
                json!([{ "Type": "url-rewrite", "UrlRewriteConfig": { "Rewrites": rewrites } }])
            }
            Self::Tag => json!([{ "Key": "team", "Value": number.to_string() }]),
            Self::Stickiness => json!({ "Enabled": true, "DurationSeconds": 60 * number }),
            Self::Spare => true.into(),
            Self::Secret => format!("oidc-client-secret-{number}").into(),
        };
        if number == 0 { Value::Null } else { value }
    }

    /// None if the live value is none of the three.
    pub fn live(self, world: &World, arn: &str) -> Option<usize> {
        let shown = world.routing(arn);
        (0..WRONG).find(|&number| {
            let value = self.value(number);
            match self {
                Self::SslPolicy => shown["SslPolicy"] == value.as_str().unwrap_or("ELBSecurityPolicy-2016-08"),
                Self::Attribute => {
                    let (key, value) = attribute(number);
                    world.attributes(arn)[key] == value
                }
                Self::Priority => shown["Priority"].text().parse().ok() == value.as_u64(),
                Self::Condition => shown["Conditions"][0]["Values"] == value[0]["Values"],
                Self::Tag => world.routing_tags(arn).get("team").map(String::as_str) == value[0]["Value"].as_str(),
                Self::Stickiness => {
                    let actions = world.actions(arn);
                    let last = &actions[actions.items().len() - 1];
                    *last.at("ForwardConfig.TargetGroupStickinessConfig.DurationSeconds") == value["DurationSeconds"]
                }
                Self::Spare => world.weights(arn)["spare"].is_null() == value.is_null(),
                Self::Secret => world.control(json!({ "ClientSecret": arn })) == value,
                _ => shown[self.member()] == value,
            }
        })
    }

    /// Gives it value 1 or 2. Not for `Spare` or `Secret`.
    pub fn set_by_hand(self, world: &World, arn: &str, number: usize) {
        let value = self.value(number);
        let (modify, id, actions) = match arn.contains(":listener/") {
            true => ("ModifyListener", "ListenerArn", "DefaultActions"),
            false => ("ModifyRule", "RuleArn", "Actions"),
        };
        let (api, input) = match self {
            Self::Attribute => ("ModifyListenerAttributes", json!({ id: arn, "Attributes": value })),
            Self::Priority => ("SetRulePriorities", json!({ "RulePriorities": [{ id: arn, "Priority": value }] })),
            Self::Tag => ("AddTags", json!({ "ResourceArns": [arn], "Tags": value })),
            Self::Stickiness => {
                let edit = |action: &Value| match action["Type"].text() {
                    "forward" => patched(action, &json!({ "ForwardConfig": { "TargetGroupStickinessConfig": value } })),
                    _ => patched(action, &json!({ "AuthenticateOidcConfig": { "UseExistingClientSecret": true } })),
                };
                (modify, json!({ id: arn, actions: world.actions(arn).items().iter().map(edit).collect::<Value>() }))
            }
            _ => (modify, json!({ id: arn, self.member(): value })),
        };
        // A late delivery of the Create may have taken the port or the priority.
        if let Err(error) = world.sim.call("test", api, input) {
            assert!(["DuplicateListener", "PriorityInUse"].contains(&&*error.code), "{error}");
        }
    }
}

fn attribute(number: usize) -> (&'static str, &'static str) {
    match number {
        WRONG => ("routing.unknown", "1"),
        _ => ("routing.http.response.x_frame_options.header_value", ["", "DENY", "SAMEORIGIN"][number]),
    }
}

/// `base` has the properties that never change. The template always gives blue all the traffic.
pub fn template(base: &Value, choices: &Choices, lists_green: bool) -> Value {
    let chosen = |setting: Setting| choices.get(&setting).map_or(Value::Null, |it| setting.value(*it));
    let groups = [(BLUE, 100)].into_iter().chain(lists_green.then_some((GREEN, 0)));
    let groups: Vec<_> = groups.chain(chosen(Setting::Spare).as_bool().map(|_| (SPARE, 0))).collect();
    let sticky = json!({ "ForwardConfig": { "TargetGroupStickinessConfig": chosen(Setting::Stickiness) } });
    let last = patched(&forward(&groups), &sticky);
    let actions = chosen(Setting::Secret).as_str().map_or_else(|| json!([last]), |secret| behind_oidc(secret, &last));
    let others = choices.keys().filter(|it| !it.is_in_actions()).map(|it| (it.member(), chosen(*it)));
    let name = if base["Protocol"].is_null() { "Actions" } else { "DefaultActions" };
    patched(base, &others.chain([(name, actions)]).collect())
}
