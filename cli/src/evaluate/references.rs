//! What `Ref` and `Fn::GetAtt` give for pseudo parameters and resources.

use super::symbols::Symbol;
use super::{Assumed, Scope};
use crate::template::{has_secure_reference, is_service, kind_of};
use ecs_delta_handler::arn::name_of;
use ecs_delta_handler::json::JsonExt;
use serde_json::Value;

const CLUSTER: &str = "AWS::ECS::Cluster";

/// Attributes that are another way to write `Ref`.
const SAME_AS_REF: [(&str, &str); 6] = [
    ("AWS::ECS::TaskDefinition", "TaskDefinitionArn"),
    ("AWS::ElasticLoadBalancingV2::TargetGroup", "TargetGroupArn"),
    ("AWS::EC2::SecurityGroup", "GroupId"),
    ("AWS::EC2::Subnet", "SubnetId"),
    ("AWS::EC2::VPC", "VpcId"),
    ("AWS::VpcLattice::TargetGroup", "Arn"),
];

impl Scope<'_> {
    pub(super) fn reference(&self, name: &str) -> Value {
        match &self.here().template.value["Parameters"][name] {
            _ if name == "AWS::NoValue" => Value::Null,
            _ if name.starts_with("AWS::") => self.pseudo(name).into(),
            Value::Null => self.attribute(name, None),
            definition => self.parameter(name, definition),
        }
    }

    fn pseudo(&self, name: &str) -> String {
        let (known, stack) = (&self.context.pseudo, &self.here().id);
        if !stack.is_empty() && matches!(name, "AWS::StackId" | "AWS::StackName") {
            let id = self.context.physical_ids.get(stack).map(String::as_str);
            let value = if name == "AWS::StackId" { id } else { id.and_then(|id| id.split('/').nth(1)) };
            return value.map_or_else(|| self.context.symbols.named(&self.qualified(name)), String::from);
        }
        let derived =
            known.get("AWS::Region").and_then(|region| partition_of(region)).and_then(|(partition, suffix)| {
                [("AWS::Partition", partition), ("AWS::URLSuffix", suffix)].into_iter().find(|(of, _)| *of == name)
            });
        let value = known.get(name).map(String::as_str).or(derived.map(|(_, value)| value));
        value.map_or_else(|| self.context.symbols.named(name), String::from)
    }

    /// `arn:partition:ecs:region:account`
    pub fn arn_prefix(&self) -> String {
        let [partition, region, account] =
            ["AWS::Partition", "AWS::Region", "AWS::AccountId"].map(|it| self.pseudo(it));
        format!("arn:{partition}:ecs:{region}:{account}")
    }

    /// An attribute of a resource, or without one its `Ref`.
    pub fn attribute(&self, id: &str, attribute: Option<&str>) -> Value {
        let resource = self.resource(id);
        if resource.is_null() && !self.here().has_macros {
            return self.broken(format!("there is no parameter or resource {}", self.qualified(id)));
        }
        if let Some(output) = attribute.and_then(|name| self.output(id, name.strip_prefix("Outputs.")?)) {
            return output;
        }
        let kind = resource["Type"].text();
        let is_own_arn = |name: &str| kind_of(resource).is_some_and(|it| it.arn_attribute() == name);
        let attribute = attribute.filter(|name| !(SAME_AS_REF.contains(&(kind, name)) || is_own_arn(name)));
        if kind == "AWS::SSM::Parameter" && attribute == Some("Value") {
            return self.nested(|| self.evaluate_beside(id, &resource["Properties"]["Value"]));
        }
        if kind == CLUSTER && attribute == Some("Arn") {
            return format!("{}:cluster/{}", self.arn_prefix(), self.attribute(id, None).text()).into();
        }
        if kind == CLUSTER
            && attribute.is_none()
            && let name @ Value::String(_) = self.evaluate_beside(id, &resource["Properties"]["ClusterName"])
            && !super::symbols::is_unknown(&name)
        {
            return name;
        }

        let id = self.qualified(id);
        let (id, cause) = self.replacements.as_ref().map_or((id.clone(), None), |known| known.identity(&id));
        let physical = self.context.physical_ids.get(&id).filter(|_| cause.is_none());
        let symbols = &self.context.symbols;
        let label = symbols.reveal(&attribute.map_or_else(|| id.clone(), |attribute| format!("{id}.{attribute}")));
        match (physical, attribute, cause) {
            (Some(physical), None, _) => physical.as_str().into(),
            (Some(arn), Some("Name"), _) if is_service(resource) => name_of(arn).into(),
            (.., cause) => {
                let label = if cause.is_some() { format!("new {label}") } else { label };
                symbols.token(label.clone(), || Symbol { cause, origin: Some(id), ..Symbol::labelled(&label) }).into()
            }
        }
    }

    /// The resource of this type that an evaluated value refers to, through whatever parameters and outputs.
    pub fn origin(&self, value: &Value, kind: &str) -> Option<String> {
        let is_it = |id: &String| self.resource(id)["Type"] == kind;
        let deployed = || self.context.physical_ids.iter().find(|(id, physical)| *value == **physical && is_it(id));
        let symbol = self.context.symbols.whole(value.text());
        symbol.and_then(|it| it.origin).filter(is_it).or_else(|| deployed().map(|(id, _)| id.clone()))
    }

    /// Turns each text that holds a `{{resolve:…}}` into a symbol. Functions may build one from pieces,
    /// so this comes last.
    pub fn hide_dynamic_references(&self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_dynamic_references(item)),
            Value::Object(members) => members.values_mut().for_each(|member| self.hide_dynamic_references(member)),
            Value::String(text) if text.contains("{{resolve:") => {
                let label = self.context.symbols.reveal(text).replace("{{", "").replace("}}", "");
                self.context.assumptions.note(Assumed::Store, &label);
                let secret = has_secure_reference(text);
                *text = self.context.symbols.token(text.clone(), || Symbol { secret, ..Symbol::labelled(label) });
            }
            _ => {}
        }
    }
}

/// The partition and URL suffix of a Region. The isolated ones stay unknown.
fn partition_of(region: &str) -> Option<(&'static str, &'static str)> {
    match region {
        _ if region.contains("-iso") => None,
        _ if region.starts_with("cn-") => Some(("aws-cn", "amazonaws.com.cn")),
        _ if region.starts_with("eusc-") => Some(("aws-eusc", "amazonaws.eu")),
        _ if region.starts_with("us-gov-") => Some(("aws-us-gov", "amazonaws.com")),
        _ => Some(("aws", "amazonaws.com")),
    }
}
