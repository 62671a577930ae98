//! Which resources an edit replaces. An unchanged `Ref` to one of them has a new value.

use super::{Assumed, Scope};
use crate::template::nested::split_id;
use crate::template::{MIGRATED_SUFFIX, NATIVE_TYPE, is_routing, is_service, kind_of, migrated_id};
use ecs_delta_handler::arn::name_of;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_handler::model::Properties;
use ecs_delta_handler::plan::touched;
use ecs_delta_handler::policy::Route;
use serde_json::Value;
use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};

/// The create-only properties of the types that services lean on, from AWS's resource schemas.
/// Any other type is taken to be replaced when its name changes.
const CREATE_ONLY: [(&str, &str); 25] = [
    ("CodeDeploy::Application", "ApplicationName ComputePlatform"),
    ("CodeDeploy::DeploymentConfig", "ComputePlatform MinimumHealthyHosts TrafficRoutingConfig ZonalConfig"),
    ("CodeDeploy::DeploymentGroup", "ApplicationName"),
    ("EC2::SecurityGroup", "GroupDescription GroupName VpcId"),
    (
        "EC2::Subnet",
        "AvailabilityZone AvailabilityZoneId CidrBlock Ipv4IpamPoolId Ipv4NetmaskLength Ipv6IpamPoolId Ipv6Native \
         Ipv6NetmaskLength OutpostArn VpcId",
    ),
    ("EC2::VPC", "CidrBlock Ipv4IpamPoolId Ipv4NetmaskLength VpcEncryptionControl"),
    ("ECR::Repository", "EncryptionConfiguration"),
    ("ECS::CapacityProvider", "AutoScalingGroupProvider.AutoScalingGroupArn ClusterName"),
    ("ECS::Cluster", ""),
    ("EFS::AccessPoint", "ClientToken FileSystemId PosixUser RootDirectory"),
    ("EFS::FileSystem", "AvailabilityZoneName Encrypted KmsKeyId PerformanceMode"),
    ("ElasticLoadBalancing::LoadBalancer", "Scheme"),
    ("ElasticLoadBalancingV2::LoadBalancer", "Scheme Type"),
    (
        "ElasticLoadBalancingV2::TargetGroup",
        "IpAddressType Port Protocol ProtocolVersion QuicCidEncryptionEnabled TargetType VpcId",
    ),
    ("IAM::Role", "Path"),
    ("KMS::Key", ""),
    ("Lambda::Alias", "FunctionName"),
    ("Lambda::Function", "PackageType TenancyConfig"),
    ("Lambda::Version", "CodeSha256 Description FunctionName ProvisionedConcurrencyConfig RuntimePolicy"),
    ("Logs::LogGroup", ""),
    ("SNS::Topic", "FifoTopic"),
    ("SQS::Queue", "FifoQueue"),
    ("ServiceDiscovery::PrivateDnsNamespace", "Vpc"),
    ("ServiceDiscovery::Service", "HealthCheckCustomConfig NamespaceId Type"),
    (
        "VpcLattice::TargetGroup",
        "Config.IpAddressType Config.LambdaEventStructureVersion Config.Port Config.Protocol Config.ProtocolVersion \
         Config.VpcIdentifier Type",
    ),
];

#[derive(Default)]
pub(super) struct Replacements {
    /// For each resource looked at so far, why it is replaced, if it is.
    causes: RefCell<HashMap<String, Option<String>>>,
    /// Referred to, and not looked at yet.
    pending: RefCell<BTreeSet<String>>,
    /// A migrated service's old logical id, by its new one.
    former_ids: HashMap<String, String>,
}

impl Replacements {
    /// The resource's id in the old template, and why it gets a new physical id, if it does.
    pub(super) fn identity(&self, id: &str) -> (String, Option<String>) {
        if let Some(former) = self.former_ids.get(id) {
            return (former.clone(), None);
        }
        let known = self.causes.borrow().get(id).cloned();
        if known.is_none() {
            self.pending.borrow_mut().insert(id.into());
        }
        (id.into(), known.flatten())
    }
}

/// The two sides of an edit.
pub struct Edit<'a> {
    pub before: Scope<'a>,
    after: Scope<'a>,
}

impl<'a> Edit<'a> {
    pub fn new(before: Scope<'a>, mut after: Scope<'a>) -> Self {
        let former_ids = former_ids(&before, &after);
        after.replacements = Some(Replacements { former_ids, ..Replacements::default() });
        Self { before, after }
    }

    /// The id that a service had before a migration gave it this one.
    pub fn former_id(&self, id: &str) -> Option<&str> {
        self.after.replacements.as_ref()?.former_ids.get(id).map(String::as_str)
    }

    /// For what refers to no resource. Anything else goes through [`Edit::in_after`].
    pub fn after(&self) -> &Scope<'a> {
        &self.after
    }

    /// Evaluates in the new template, having first settled the fate of each resource referred to.
    pub fn in_after<T>(&self, evaluate: impl Fn(&Scope) -> T) -> T {
        let guess = evaluate(&self.after);
        let mut stack = self.take_pending();
        if stack.is_empty() {
            return guess;
        }
        // A list rather than recursion, since a chain of references may be as long as the template.
        let mut opened = HashSet::new();
        while let (Some(id), Some(known)) = (stack.pop(), &self.after.replacements) {
            if known.causes.borrow().contains_key(&id) {
                continue;
            }
            let new = self.after.evaluate_beside(&id, &self.after.resource(&id)["Properties"]);
            let needed = self.take_pending();
            // A cycle comes back to an opened resource, and ends there.
            if !needed.is_empty() && opened.insert(id.clone()) {
                stack.push(id);
                stack.extend(needed);
            } else {
                let cause = self.cause_of_replacement(&id, &new);
                known.causes.borrow_mut().insert(id, cause);
            }
        }
        evaluate(&self.after)
    }

    fn take_pending(&self) -> Vec<String> {
        self.after.replacements.iter().flat_map(|known| known.pending.take()).collect()
    }

    fn cause_of_replacement(&self, id: &str, new: &Value) -> Option<String> {
        let (was, is) = (self.before.resource(id), self.after.resource(id));
        if self.before.presence(id) == false || is.is_null() {
            return None;
        }
        let old = &self.before.evaluate_beside(id, &was["Properties"]);
        if old == new {
            return None;
        }
        let kind = is["Type"].text();
        if kind_of(is).is_none() && (kind.starts_with("Custom::") || kind == "AWS::CloudFormation::CustomResource") {
            return Some(format!("{id} changes, and a custom resource may answer with anything."));
        }
        let listed = CREATE_ONLY.iter().find(|(name, _)| kind.strip_prefix("AWS::") == Some(name));
        let changed: Vec<String> = if is_service(is) {
            service_causes(old, new, kind == NATIVE_TYPE, self.after.context.physical_ids.get(id))
        } else if let Some(parent) = kind_of(is).map(|routing| routing.parent()) {
            Vec::from_iter((old[parent] != new[parent]).then(|| parent.into()))
        } else if kind == "AWS::ECS::TaskDefinition" {
            let names: BTreeSet<_> =
                [old, new].into_iter().flat_map(Value::as_object).flat_map(|it| it.keys()).collect();
            let changed = names.into_iter().filter(|name| *name != "Tags" && old[name] != new[name]).cloned();
            changed.chain((!old.is_object() || !new.is_object()).then(|| "Properties".into())).collect()
        } else {
            let own_name = format!("{}Name", kind.rsplit("::").next().unwrap_or(kind));
            let paths = listed.into_iter().flat_map(|(_, paths)| paths.split_whitespace()).chain(["Name", &own_name]);
            let paths: BTreeSet<_> = paths.filter(|path| old.at(path) != new.at(path)).collect();
            if paths.is_empty() && listed.is_none() {
                self.after.context.assumptions.note(Assumed::InPlace, id);
            }
            paths.into_iter().map(String::from).collect()
        };
        (!changed.is_empty()).then(|| format!("{id} is replaced, because of the change to {}.", changed.join(", ")))
    }
}

/// By each adopting resource, the leaving one that it takes over from.
fn former_ids(before: &Scope, after: &Scope) -> HashMap<String, String> {
    let adopters = after.all_resources(|_, it| is_routing(it) && !it["Properties"]["AdoptExisting"].is_null());
    let former = |id: &String| {
        let is_leaving = |it: &String| is_routing(before.resource(it)) && after.resource(it).is_null();
        let former = [migrated_id(id), format!("{id}{MIGRATED_SUFFIX}")].into_iter().find(is_leaving)?;
        before.resource(id).is_null().then(|| (id.clone(), former))
    };
    adopters.iter().filter_map(former).chain(former_services(before, after)).collect()
}

/// A service is known by its name, by its id but for the suffix, or by having no rival.
fn former_services(before: &Scope, after: &Scope) -> HashMap<String, String> {
    let mut adopters = after.all_resources(|_, it| is_service(it) && !it["Properties"]["AdoptExisting"].is_null());
    adopters.retain(|id| before.resource(id).is_null());
    if adopters.is_empty() {
        return HashMap::new();
    }
    let leaving: BTreeSet<String> =
        before.all_resources(|_, it| is_service(it)).into_iter().filter(|id| after.resource(id).is_null()).collect();
    let address = |scope: &Scope, id: &str| {
        let properties = scope.properties(id);
        let deployed = scope.context.physical_ids.get(id).map(|arn| name_of(arn));
        let name = properties["ServiceName"].some_text().or(deployed)?;
        Some((name_of(properties["Cluster"].text()).to_owned(), name.to_owned()))
    };
    let by_address: HashMap<_, _> = leaving.iter().filter_map(|id| Some((address(before, id)?, id))).collect();
    let former = |id: &String| {
        let suffixed =
            || [migrated_id(id), format!("{id}{MIGRATED_SUFFIX}")].into_iter().find_map(|it| leaving.get(&it));
        let only =
            || leaving.first().filter(|it| leaving.len() + adopters.len() == 2 && split_id(it).0 == split_id(id).0);
        let unnamed = || only().filter(|only| address(before, only).is_none());
        address(after, id).and_then(|it| by_address.get(&it).copied()).or_else(suffixed).or_else(unnamed).cloned()
    };
    adopters.iter().filter_map(|id| Some((id.clone(), former(id)?))).collect()
}

fn service_causes(old: &Value, new: &Value, native: bool, arn: Option<&String>) -> Vec<String> {
    let [old, new] = [old, new].map(Properties::parse_symbolic);
    let in_place = |path: &str| match path {
        "ServiceName" => !native && (new.get(path).is_null() || new.get(path).as_str() == arn.map(|arn| name_of(arn))),
        "LaunchType" => [&old, &new].iter().any(|side| side.get(path).is_null()),
        _ => false,
    };
    let rows = touched(&old, &new).filter(|row| row.route(old.controller()) == Route::Replace && !in_place(row.path));
    rows.map(|row| row.path.into()).collect()
}
