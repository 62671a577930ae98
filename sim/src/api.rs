//! Every API that the simulator serves, with its request members (API models).

use serde_json::Value;

use crate::error::{ApiError, Result};
use crate::handlers::codedeploy::{configs, deployments, groups};
use crate::handlers::ecs::{
    clusters, create, delete, describe, service_deployments, tags, task_definitions, task_sets, tasks, update,
};
use crate::handlers::elb::{labels, listeners, rules};
use crate::handlers::logs::Logs;
use crate::handlers::{cloudformation, inventory, sts};
use crate::json::Members;
use crate::world::World;
use Handler::{Log, LogRead, Read, Write};

#[derive(Clone, Copy)]
pub enum Handler {
    Read(fn(&World, &Value) -> Result<Value>),
    Write(fn(&mut World, &Value) -> Result<Value>),
    Log(fn(&mut Logs, &Value) -> Result<Value>),
    LogRead(fn(&Logs, &Value) -> Result<Value>),
}

pub struct Api {
    /// The IAM prefix.
    pub service: &'static str,
    pub name: &'static str,
    pub handler: Handler,
    /// Space-separated. A leading `!` means required. A last character gives the type: `#` integer,
    /// `?` boolean, `*` list, `%` structure; without one it is a string.
    members: &'static str,
}

const fn api(service: &'static str, name: &'static str, handler: Handler, members: &'static str) -> Api {
    Api { service, name, handler, members }
}

const ECS: &str = "ecs";
const CODEDEPLOY: &str = "codedeploy";
const ELB: &str = "elasticloadbalancing";

#[rustfmt::skip]
static APIS: &[Api] = &[
    api(ECS, "DescribeServices", Read(describe::describe_services), "cluster !services* include*"),
    api(ECS, "CreateService", Write(create::create_service),
        "cluster !serviceName taskDefinition availabilityZoneRebalancing loadBalancers* serviceRegistries* \
         desiredCount# clientToken launchType capacityProviderStrategy* platformVersion role \
         deploymentConfiguration% placementConstraints* placementStrategy* networkConfiguration% \
         healthCheckGracePeriodSeconds# schedulingStrategy deploymentController% tags* enableECSManagedTags? \
         propagateTags enableExecuteCommand? serviceConnectConfiguration% volumeConfigurations* \
         vpcLatticeConfigurations* gatewayConnectors* monitoring%"),
    api(ECS, "UpdateService", Write(update::update_service),
        "cluster !service desiredCount# taskDefinition capacityProviderStrategy* deploymentConfiguration% \
         availabilityZoneRebalancing networkConfiguration% placementConstraints* placementStrategy* \
         platformVersion forceNewDeployment? healthCheckGracePeriodSeconds# deploymentController% \
         enableExecuteCommand? enableECSManagedTags? loadBalancers* propagateTags serviceRegistries* \
         serviceConnectConfiguration% volumeConfigurations* vpcLatticeConfigurations* gatewayConnectors* monitoring%"),
    api(ECS, "DeleteService", Write(delete::delete_service), "cluster !service force?"),
    api(ECS, "ListServices", Read(describe::list_services),
        "cluster nextToken maxResults# launchType schedulingStrategy resourceManagementType"),
    api(ECS, "TagResource", Write(tags::tag_resource), "!resourceArn !tags*"),
    api(ECS, "UntagResource", Write(tags::untag_resource), "!resourceArn !tagKeys*"),
    api(ECS, "ListTagsForResource", Read(tags::list_tags), "!resourceArn"),
    api(ECS, "ListServiceDeployments", Read(service_deployments::list),
        "!service cluster status* createdAt% nextToken maxResults#"),
    api(ECS, "DescribeServiceDeployments", Read(service_deployments::describe), "!serviceDeploymentArns*"),
    api(ECS, "StopServiceDeployment", Write(service_deployments::stop), "!serviceDeploymentArn stopType"),
    api(ECS, "ContinueServiceDeployment", Write(service_deployments::resume), "!serviceDeploymentArn !hookId action"),
    api(ECS, "DescribeServiceRevisions", Read(service_deployments::describe_revisions), "!serviceRevisionArns*"),
    api(ECS, "ListTasks", Read(tasks::list),
        "cluster containerInstance family nextToken maxResults# startedBy serviceName desiredStatus launchType \
         daemonName"),
    api(ECS, "DescribeTasks", Read(tasks::describe), "cluster !tasks* include*"),
    api(ECS, "DescribeTaskDefinition", Read(task_definitions::describe), "!taskDefinition include*"),
    api(ECS, "RegisterTaskDefinition", Write(task_definitions::register),
        "!family taskRoleArn executionRoleArn networkMode !containerDefinitions* volumes* placementConstraints* \
         requiresCompatibilities* cpu memory tags* pidMode ipcMode proxyConfiguration% inferenceAccelerators* \
         ephemeralStorage% runtimePlatform% enableFaultInjection? trustedExecutionConfiguration%"),
    api(ECS, "DeregisterTaskDefinition", Write(task_definitions::deregister), "!taskDefinition"),
    api(ECS, "ListTaskDefinitions", Read(task_definitions::list), "!familyPrefix status sort nextToken maxResults#"),
    api(ECS, "CreateCluster", Write(clusters::create),
        "clusterName tags* settings* configuration% capacityProviders* defaultCapacityProviderStrategy* \
         serviceConnectDefaults%"),
    api(ECS, "DeleteCluster", Write(clusters::delete), "!cluster"),
    api(ECS, "DescribeClusters", Read(clusters::describe), "clusters* include*"),
    api(ECS, "ListClusters", Read(clusters::list), "nextToken maxResults#"),
    api(ECS, "CreateTaskSet", Write(task_sets::create),
        "!service !cluster externalId !taskDefinition networkConfiguration% loadBalancers* serviceRegistries* \
         launchType capacityProviderStrategy* platformVersion scale% clientToken tags*"),
    api(ECS, "UpdateServicePrimaryTaskSet", Write(task_sets::make_primary), "!cluster !service !primaryTaskSet"),
    api(ECS, "DeleteTaskSet", Write(task_sets::delete), "!cluster !service !taskSet force?"),

    api(CODEDEPLOY, "CreateDeployment", Write(deployments::create),
        "!applicationName deploymentGroupName revision% deploymentConfigName description \
         ignoreApplicationStopFailures? targetInstances% autoRollbackConfiguration% updateOutdatedInstancesOnly? \
         fileExistsBehavior deploymentMode overrideAlarmConfiguration% ec2DeploymentOptions% priority"),
    api(CODEDEPLOY, "GetDeployment", Read(deployments::get), "!deploymentId"),
    api(CODEDEPLOY, "BatchGetDeployments", Read(deployments::batch_get), "!deploymentIds*"),
    api(CODEDEPLOY, "GetDeploymentTarget", Read(deployments::get_target), "!deploymentId !targetId"),
    api(CODEDEPLOY, "ListDeployments", Read(deployments::list),
        "applicationName deploymentGroupName externalId includeOnlyStatuses* createTimeRange% nextToken"),
    api(CODEDEPLOY, "StopDeployment", Write(deployments::stop), "!deploymentId autoRollbackEnabled?"),
    api(CODEDEPLOY, "ContinueDeployment", Write(deployments::resume), "!deploymentId deploymentWaitType"),
    api(CODEDEPLOY, "CreateApplication", Write(groups::create_application), "!applicationName computePlatform tags*"),
    api(CODEDEPLOY, "DeleteApplication", Write(groups::delete_application), "!applicationName"),
    api(CODEDEPLOY, "ListApplications", Read(groups::list_applications), "nextToken"),
    api(CODEDEPLOY, "BatchGetApplications", Read(groups::batch_get_applications), "!applicationNames*"),
    api(CODEDEPLOY, "CreateDeploymentGroup", Write(groups::create),
        "!applicationName !deploymentGroupName deploymentConfigName serviceRoleArn triggerConfigurations* \
         alarmConfiguration% autoRollbackConfiguration% outdatedInstancesStrategy deploymentStyle% \
         blueGreenDeploymentConfiguration% loadBalancerInfo% ecsServices* tags* deploymentQueue%"),
    api(CODEDEPLOY, "UpdateDeploymentGroup", Write(groups::update),
        "!applicationName !currentDeploymentGroupName newDeploymentGroupName deploymentConfigName serviceRoleArn \
         triggerConfigurations* alarmConfiguration% autoRollbackConfiguration% outdatedInstancesStrategy \
         deploymentStyle% blueGreenDeploymentConfiguration% loadBalancerInfo% ecsServices* deploymentQueue%"),
    api(CODEDEPLOY, "DeleteDeploymentGroup", Write(groups::delete), "!applicationName !deploymentGroupName"),
    api(CODEDEPLOY, "GetDeploymentGroup", Read(groups::get), "!applicationName !deploymentGroupName"),
    api(CODEDEPLOY, "ListDeploymentGroups", Read(groups::list), "!applicationName nextToken"),
    api(CODEDEPLOY, "BatchGetDeploymentGroups", Read(groups::batch_get), "!applicationName !deploymentGroupNames*"),
    api(CODEDEPLOY, "CreateDeploymentConfig", Write(configs::create),
        "!deploymentConfigName trafficRoutingConfig% computePlatform"),
    api(CODEDEPLOY, "GetDeploymentConfig", Read(configs::get), "!deploymentConfigName"),

    api(ELB, "DescribeListeners", Read(listeners::describe), "LoadBalancerArn ListenerArns* Marker PageSize"),
    api(ELB, "CreateListener", Write(listeners::create),
        "!LoadBalancerArn !Port# !Protocol Certificates* SslPolicy AlpnPolicy* MutualAuthentication% \
         !DefaultActions* Tags*"),
    api(ELB, "ModifyListener", Write(listeners::modify),
        "!ListenerArn Port# Protocol Certificates* SslPolicy AlpnPolicy* MutualAuthentication% DefaultActions*"),
    api(ELB, "DeleteListener", Write(listeners::delete), "!ListenerArn"),
    api(ELB, "DescribeTargetGroups", Read(listeners::describe_target_groups), "!Names*"),
    api(ELB, "DescribeRules", Read(rules::describe), "ListenerArn RuleArns* Marker PageSize"),
    api(ELB, "CreateRule", Write(rules::create), "!ListenerArn !Priority# !Conditions* !Actions* Transforms* Tags*"),
    api(ELB, "ModifyRule", Write(rules::modify), "!RuleArn Conditions* Actions* Transforms* ResetTransforms?"),
    api(ELB, "SetRulePriorities", Write(rules::set_priorities), "!RulePriorities*"),
    api(ELB, "DeleteRule", Write(rules::delete), "!RuleArn"),
    api(ELB, "DescribeListenerAttributes", Read(labels::describe_attributes), "!ListenerArn"),
    api(ELB, "ModifyListenerAttributes", Write(labels::modify_attributes), "!ListenerArn !Attributes*"),
    api(ELB, "DescribeTags", Read(labels::describe_tags), "!ResourceArns*"),
    api(ELB, "AddTags", Write(labels::add_tags), "!ResourceArns* !Tags*"),
    api(ELB, "RemoveTags", Write(labels::remove_tags), "!ResourceArns* !TagKeys*"),

    api("cloudformation", "DescribeStacks", Read(cloudformation::describe_stacks), "StackName NextToken"),
    api("cloudformation", "DescribeStackResources", Read(cloudformation::describe_stack_resources),
        "StackName PhysicalResourceId"),
    api("cloudformation", "ListStackResources", Read(cloudformation::list_stack_resources), "!StackName NextToken"),
    api("cloudformation", "GetTemplate", Read(cloudformation::get_template), "!StackName TemplateStage"),
    api("cloudformation", "DescribeChangeSet", Read(cloudformation::describe_change_set), "!ChangeSetName NextToken"),
    api("ecr", "DescribeImages", Read(inventory::describe_images), "!region registryId !repositoryName imageIds*"),
    api("ecr", "BatchGetImage", Read(inventory::batch_get_image),
        "!region registryId !repositoryName !imageIds* acceptedMediaTypes*"),
    api("ecr", "DescribePullThroughCacheRules", Read(inventory::describe_cache_rules),
        "!region registryId nextToken maxResults#"),
    api("secretsmanager", "DescribeSecret", Read(inventory::describe_secret), "!region !SecretId"),
    api("ssm", "DescribeParameters", Read(inventory::describe_parameters),
        "!region ParameterFilters* MaxResults# NextToken"),
    api("logs", "DescribeLogStreams", Read(inventory::describe_log_streams), "!region !logGroupName limit#"),
    api("sts", "GetCallerIdentity", Read(sts::caller_identity), ""),
    api("sts", "GetSessionToken", Read(sts::session_token), "DurationSeconds SerialNumber TokenCode"),
    api("logs", "GetLogEvents", LogRead(Logs::get_events), "!logGroupName !logStreamName limit# startFromHead?"),
    api("logs", "CreateLogGroup", Log(Logs::create_group), "!logGroupName kmsKeyId tags% logGroupClass"),
    api("logs", "CreateLogStream", Log(Logs::create_stream), "!logGroupName !logStreamName"),
    api("logs", "PutLogEvents", Log(Logs::put_events),
        "!logGroupName !logStreamName !logEvents* sequenceToken entity%"),
];

pub fn find(name: &str) -> Result<&'static Api> {
    APIS.iter().find(|api| api.name == name).ok_or_else(|| unknown(name))
}

pub fn unknown(name: &str) -> ApiError {
    ApiError::new("UnknownOperationException", format!("The simulator has no API called {name:?}."))
}

impl Api {
    pub fn is_write(&self) -> bool {
        !matches!(self.handler, Read(_) | LogRead(_))
    }

    /// Whether it is served for any Region. `region` is then no member on the wire, but the signature's.
    pub fn is_regional(&self) -> bool {
        self.members.starts_with("!region ")
    }

    pub fn is_query(&self) -> bool {
        matches!(self.service, ELB | "cloudformation" | "sts")
    }

    /// Stricter than AWS, which ignores unknown members: here a misspelling must not pass unseen.
    pub fn check_members(&self, input: &Value) -> Result<()> {
        let code = match self.service {
            CODEDEPLOY => "InvalidInputException",
            _ if self.is_query() => "ValidationError",
            _ => "InvalidParameterException",
        };
        let refuse = |problem: String| Err(ApiError::new(code, format!("{}: {problem}", self.name)));
        let Some(given) = input.as_object() else {
            return refuse("the request must be an object".into());
        };
        let mut known = Vec::new();
        for member in self.members.split_ascii_whitespace() {
            let name = member.trim_matches(['!', '#', '?', '*', '%']);
            let value = &input[name];
            let (fits, expected) = match member.chars().last() {
                Some('#') => (value.is_i64(), "an integer"),
                Some('?') => (value.is_boolean(), "a boolean"),
                Some('*') => (value.is_array(), "a list"),
                Some('%') => (value.is_object(), "a structure"),
                _ => (value.is_string(), "a string"),
            };
            if !fits && (input.has(name) || member.starts_with('!')) {
                return refuse(format!("{name} must be {expected}"));
            }
            known.push(name);
        }
        match given.keys().find(|key| !known.contains(&key.as_str())) {
            Some(key) => refuse(format!("unknown member {key}")),
            None => Ok(()),
        }
    }
}
