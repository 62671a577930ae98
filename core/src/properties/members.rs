//! What ECS demands inside a block or a list, and the native type's schema does not. From the ECS API model.

use crate::json::JsonExt;
use crate::model::is_symbolic;
use serde_json::Value;

const SERVICE_CONNECT: &str = "ServiceConnectConfiguration";

/// A block, and the members of which it needs at least one.
const NEEDED: [(&str, &[&str]); 4] = [
    ("ServiceConnectConfiguration.LogConfiguration", &["LogDriver"]),
    ("ServiceConnectConfiguration.ContainerConfigurations", &["LogLevel"]),
    ("VolumeConfigurations.ManagedEBSVolume", &["SizeInGiB", "SnapshotId"]),
    ("LoadBalancers", &["TargetGroupArn", "LoadBalancerName"]),
];

/// A block, a list in it, and the most items that the list may have.
const LONGEST: [(&str, &str, usize); 7] = [
    ("", "LoadBalancers", 5),
    ("", "ServiceRegistries", 1),
    ("", "PlacementStrategies", 5),
    ("", "PlacementConstraints", 10),
    ("NetworkConfiguration.AwsvpcConfiguration", "Subnets", 16),
    ("NetworkConfiguration.AwsvpcConfiguration", "SecurityGroups", 5),
    ("ServiceConnectConfiguration.Services", "ClientAliases", 1),
];

/// The objects at a dotted path, through any lists on the way, each with its full path.
pub fn under<'a>(values: &'a Value, path: &str) -> Vec<(String, &'a Value)> {
    let mut found = vec![(String::new(), values)];
    for name in path.split_terminator('.') {
        let below = |(path, parent): (String, &'a Value)| match (join(&path, name), &parent[name]) {
            (path, Value::Array(items)) => {
                items.iter().zip(0..).map(|(it, at)| (format!("{path}[{at}]"), it)).collect()
            }
            (path, member) => vec![(path, member)],
        };
        found = found.into_iter().flat_map(below).filter(|(_, value)| value.is_object()).collect();
    }
    found
}

fn join(path: &str, name: &str) -> String {
    if path.is_empty() { name.into() } else { format!("{path}.{name}") }
}

pub fn problems(values: &Value) -> Vec<String> {
    let is_in_use = |block: &str| !block.starts_with(SERVICE_CONNECT) || values[SERVICE_CONNECT]["Enabled"] == true;
    let mut found = Vec::new();
    for (block, names) in NEEDED.into_iter().filter(|(block, _)| is_in_use(block)) {
        let lacking = under(values, block).into_iter().filter(|(_, it)| names.iter().all(|name| it[name].is_blank()));
        found.extend(lacking.map(|(path, _)| format!("{path}: needs {}", names.join(" or "))));
    }
    for (block, name, most) in LONGEST.into_iter().filter(|(block, ..)| is_in_use(block)) {
        // In a preview, an item that is not known yet may turn out to be AWS::NoValue.
        let is_long = |block: &Value| block[name].items().iter().filter(|item| !is_symbolic(item)).count() > most;
        let long = under(values, block).into_iter().filter(|(_, block)| is_long(block));
        found.extend(long.map(|(path, _)| format!("{}: expected at most {most}", join(&path, name))));
    }
    let surely_has = |block: &Value, name: &str| !block[name].is_blank() && !is_symbolic(&block[name]);
    for (path, balancer) in under(values, "LoadBalancers") {
        if ["TargetGroupArn", "LoadBalancerName"].iter().all(|name| surely_has(balancer, name)) {
            found.push(format!("{path}: has both TargetGroupArn and LoadBalancerName; keep one of them"));
        }
        let lacking = ["ContainerName", "ContainerPort"].into_iter().filter(|name| balancer[name].is_blank());
        found.extend(lacking.map(|name| format!("{path}: needs {name}")));
    }
    for (path, hook) in under(values, "DeploymentConfiguration.LifecycleHooks") {
        if matches!(hook["TargetType"].text(), "" | "AWS_LAMBDA") && hook["HookTargetArn"].is_blank() {
            found.push(format!("{path}: needs HookTargetArn, or TargetType: PAUSE"));
        }
    }
    found.extend(
        capacity_problem(&values["CapacityProviderStrategy"]).map(|it| format!("CapacityProviderStrategy: {it}")),
    );
    found
}

fn capacity_problem(strategy: &Value) -> Option<&'static str> {
    let items = Some(strategy.items()).filter(|items| items.len() > 1 && !strategy.to_string().contains("${"))?;
    let with = |name: &str| items.iter().filter(|item| item[name].int() > 0).count();
    let is_fargate = |item: &&Value| crate::arn::name_of(item["CapacityProvider"].text()).starts_with("FARGATE");
    match () {
        () if with("Base") > 1 => Some("only one provider may have a Base"),
        () if with("Weight") == 0 => Some("at least one provider needs a Weight above 0"),
        () if (1..items.len()).contains(&items.iter().filter(is_fargate).count()) => {
            Some("Fargate's providers cannot be mixed with others")
        }
        () => None,
    }
}
