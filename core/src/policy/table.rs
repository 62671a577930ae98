//! The policy table: a row for each thing that a template can change.

use super::row::Route::{CodeDeploy, Controller, Handler, Refused, Replace, Rollout, Setting, Tagging};
use super::row::{Removal, Route, Row, Source};
use crate::model::ResourceKind::{self, Listener, Rule, Service};

/// The route under the ECS, CODE_DEPLOY and EXTERNAL controllers.
type Routes = [Route; 3];

const IDENTITY: Routes = [Replace; 3];
const ANY_CONTROLLER: Routes = [Setting; 3];
const UNLESS_EXTERNAL: Routes = [Setting, Setting, Refused];
const ECS_SETTING: Routes = [Setting, Refused, Refused];
const TASKS: Routes = [Rollout, CodeDeploy, Refused];
const ECS_TASKS: Routes = [Rollout, Refused, Refused];

/// `default` is JSON: what an absent line means, and so what deleting the line sends.
/// `code` stands for the row in tags on users' services, so it is never changed or reused.
const fn entry(code: char, path: &'static str, api: &'static str, routes: Routes, default: &'static str) -> Row {
    Row {
        kind: Service,
        code,
        path,
        api,
        routes,
        default,
        removal: Removal::Reset,
        source: Source::Service,
        filled_in: false,
        needs_ecs: false,
    }
}

const fn ours(code: char, path: &'static str) -> Row {
    entry(code, path, "", [Handler; 3], "null").read_from(Source::Nowhere)
}

/// Elastic Load Balancing spells its members as templates do.
const fn routing(kind: ResourceKind, code: char, path: &'static str, route: Route) -> Row {
    Row { kind, ..entry(code, path, path, [route; 3], "null") }
}

impl Row {
    const fn read_from(self, source: Source) -> Self {
        Self { source, ..self }
    }

    const fn kept_if_deleted(self) -> Self {
        Self { removal: Removal::Keep, ..self }
    }

    const fn filled_in(self) -> Self {
        Self { filled_in: true, ..self }
    }

    const fn needs_ecs(self) -> Self {
        Self { needs_ecs: true, ..self }
    }
}

const MONITORING: &str =
    r#"{"MetricConfigurations":[{"MetricNames":["CPUUtilization","MemoryUtilization"],"ResolutionSeconds":60}]}"#;

#[rustfmt::skip]
pub static ROWS: [Row; 42] = [
    entry('C', "Cluster", "cluster", IDENTITY, r#""default""#).read_from(Source::ServiceAs("clusterArn")),
    entry('N', "ServiceName", "serviceName", IDENTITY, "null").kept_if_deleted(),
    entry('R', "Role", "role", IDENTITY, "null").read_from(Source::ServiceAs("roleArn")),
    entry('S', "SchedulingStrategy", "schedulingStrategy", IDENTITY, r#""REPLICA""#),
    entry('L', "LaunchType", "launchType", [Replace, Replace, Refused], "null").read_from(Source::Capacity),
    entry('K', "DeploymentController", "deploymentController", [Controller; 3], r#"{"Type":"ECS"}"#),
    entry('T', "Tags", "tags", [Tagging; 3], "[]"),

    entry('d', "DesiredCount", "desiredCount", ANY_CONTROLLER, "null").kept_if_deleted(),
    entry('g', "HealthCheckGracePeriodSeconds", "healthCheckGracePeriodSeconds", ANY_CONTROLLER, "0"),
    entry('c', "PlacementConstraints", "placementConstraints", ANY_CONTROLLER, "[]"),
    entry('s', "PlacementStrategies", "placementStrategy", ANY_CONTROLLER, "[]"),
    entry('m', "EnableECSManagedTags", "enableECSManagedTags", ANY_CONTROLLER, "false"),
    entry('o', "PropagateTags", "propagateTags", ANY_CONTROLLER, r#""NONE""#),
    entry('x', "EnableExecuteCommand", "enableExecuteCommand", UNLESS_EXTERNAL, "false"),
    entry('z', "AvailabilityZoneRebalancing", "availabilityZoneRebalancing", UNLESS_EXTERNAL, "null").kept_if_deleted(),

    // ECS merges this block member by member, so each member is a row.
    entry('0', "DeploymentConfiguration.MaximumPercent", "deploymentConfiguration.maximumPercent", UNLESS_EXTERNAL, "200"),
    entry('1', "DeploymentConfiguration.MinimumHealthyPercent", "deploymentConfiguration.minimumHealthyPercent", UNLESS_EXTERNAL, "100"),
    entry('2', "DeploymentConfiguration.DeploymentCircuitBreaker", "deploymentConfiguration.deploymentCircuitBreaker", ECS_SETTING, r#"{"Enable":false,"Rollback":false}"#).needs_ecs(),
    entry('3', "DeploymentConfiguration.Alarms", "deploymentConfiguration.alarms", ECS_SETTING, r#"{"AlarmNames":[],"Enable":false,"Rollback":false}"#).needs_ecs(),
    entry('4', "DeploymentConfiguration.Strategy", "deploymentConfiguration.strategy", ECS_SETTING, r#""ROLLING""#).needs_ecs(),
    entry('5', "DeploymentConfiguration.BakeTimeInMinutes", "deploymentConfiguration.bakeTimeInMinutes", ECS_SETTING, "0").needs_ecs(),
    entry('6', "DeploymentConfiguration.LifecycleHooks", "deploymentConfiguration.lifecycleHooks", ECS_SETTING, "[]").needs_ecs().filled_in(),
    entry('7', "DeploymentConfiguration.LinearConfiguration", "deploymentConfiguration.linearConfiguration", ECS_SETTING, "null"),
    entry('8', "DeploymentConfiguration.CanaryConfiguration", "deploymentConfiguration.canaryConfiguration", ECS_SETTING, "null"),
    entry('9', "DeploymentConfiguration.EarlySuccessCriteria", "deploymentConfiguration.earlySuccessCriteria", ECS_SETTING, r#"{"Enable":false}"#).needs_ecs().filled_in(),

    entry('t', "TaskDefinition", "taskDefinition", TASKS, "null").read_from(Source::TaskSet),
    entry('n', "NetworkConfiguration", "networkConfiguration", TASKS, "null").read_from(Source::TaskSet),
    entry('p', "PlatformVersion", "platformVersion", TASKS, r#""LATEST""#).read_from(Source::TaskSet),
    entry('l', "LoadBalancers", "loadBalancers", TASKS, "[]").read_from(Source::TaskSet),
    entry('a', "CapacityProviderStrategy", "capacityProviderStrategy", TASKS, "[]").read_from(Source::Capacity),
    entry('f', "ForceNewDeployment", "forceNewDeployment", TASKS, "null").read_from(Source::Nowhere).kept_if_deleted(),
    entry('r', "ServiceRegistries", "serviceRegistries", ECS_TASKS, "[]"),
    entry('e', "ServiceConnectConfiguration", "serviceConnectConfiguration", ECS_TASKS, r#"{"Enabled":false}"#).read_from(Source::Deployment).needs_ecs().filled_in(),
    entry('v', "VolumeConfigurations", "volumeConfigurations", ECS_TASKS, "[]").read_from(Source::Deployment).filled_in(),
    entry('i', "VpcLatticeConfigurations", "vpcLatticeConfigurations", ECS_TASKS, "[]").read_from(Source::Deployment).needs_ecs(),
    entry('w', "GatewayConnectors", "gatewayConnectors", ECS_TASKS, "[]").read_from(Source::Revision).filled_in(),
    entry('u', "Monitoring", "monitoring", ECS_TASKS, MONITORING).read_from(Source::Revision).needs_ecs(),

    ours('D', "CodeDeploy"),
    ours('O', "Rollout"),
    ours('E', "ExternallyManaged"),
    ours('I', "KeepLiveImages"),
    ours('A', "AdoptExisting"),
];

static LISTENER_ROWS: [Row; 11] = [
    routing(Listener, 'B', "LoadBalancerArn", Replace),
    routing(Listener, 'T', "Tags", Tagging),
    routing(Listener, 'p', "Port", Setting),
    routing(Listener, 'r', "Protocol", Setting),
    routing(Listener, 'c', "Certificates", Setting),
    routing(Listener, 's', "SslPolicy", Setting),
    routing(Listener, 'l', "AlpnPolicy", Setting),
    routing(Listener, 'm', "MutualAuthentication", Setting),
    routing(Listener, 'a', "DefaultActions", Setting),
    routing(Listener, 'k', "ListenerAttributes", Setting),
    routing(Listener, 'A', "AdoptExisting", Handler),
];

static RULE_ROWS: [Row; 7] = [
    routing(Rule, 'B', "ListenerArn", Replace),
    routing(Rule, 'T', "Tags", Tagging),
    routing(Rule, 'p', "Priority", Setting),
    routing(Rule, 'c', "Conditions", Setting),
    routing(Rule, 'x', "Transforms", Setting),
    routing(Rule, 'a', "Actions", Setting),
    routing(Rule, 'A', "AdoptExisting", Handler),
];

pub fn rows_of(kind: ResourceKind) -> &'static [Row] {
    match kind {
        Service => &ROWS,
        Listener => &LISTENER_ROWS,
        Rule => &RULE_ROWS,
    }
}

/// Panics on a path that has no row: callers name rows with literals.
pub fn row(path: &str) -> &'static Row {
    ROWS.iter().find(|row| row.path == path).expect("the path has a row")
}
