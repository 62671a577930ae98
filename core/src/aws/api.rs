//! Every AWS call that the project makes.

use serde::Serialize;
use serde_json::Value;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Ecs,
    CodeDeploy,
    LoadBalancing,
    CloudFormation,
    Lambda,
    Logs,
    Ecr,
    SecretsManager,
    Ssm,
}

impl Service {
    /// The name in IAM actions.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Ecs => "ecs",
            Self::CodeDeploy => "codedeploy",
            Self::LoadBalancing => "elasticloadbalancing",
            Self::CloudFormation => "cloudformation",
            Self::Lambda => "lambda",
            Self::Logs => "logs",
            Self::Ecr => "ecr",
            Self::SecretsManager => "secretsmanager",
            Self::Ssm => "ssm",
        }
    }
}

macro_rules! apis {
    ($($service:ident: $($api:ident)*;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
        pub enum Api { $($($api,)*)* }

        impl Api {
            pub const ALL: &[Api] = &[$($(Api::$api,)*)*];

            pub fn service(self) -> Service {
                match self { $($(Api::$api)|* => Service::$service,)* }
            }
        }
    };
}

apis! {
    Ecs: CreateService UpdateService DeleteService DescribeServices ListServices ListClusters
        TagResource UntagResource ListServiceDeployments DescribeServiceDeployments
        StopServiceDeployment DescribeServiceRevisions DescribeTaskDefinition
        RegisterTaskDefinition DeregisterTaskDefinition ListTaskDefinitions ListTasks DescribeTasks;
    CodeDeploy: CreateDeployment GetDeployment GetDeploymentTarget GetDeploymentGroup
        GetDeploymentConfig ListDeployments StopDeployment ContinueDeployment ListApplications
        BatchGetApplications ListDeploymentGroups BatchGetDeploymentGroups;
    LoadBalancing: DescribeListeners DescribeRules DescribeTags DescribeListenerAttributes CreateListener ModifyListener
        ModifyListenerAttributes DeleteListener CreateRule ModifyRule SetRulePriorities DeleteRule AddTags RemoveTags;
    // The last two are for the command line.
    CloudFormation: DescribeStacks DescribeStackResources GetTemplate DescribeChangeSet ListStackResources ListExports;
    Lambda: Invoke;
    Logs: CreateLogGroup CreateLogStream PutLogEvents DescribeLogStreams;
    // These and DescribeLogStreams go to the Region in their input's `region`.
    Ecr: DescribeImages BatchGetImage DescribePullThroughCacheRules;
    SecretsManager: DescribeSecret;
    Ssm: DescribeParameters;
}

impl fmt::Display for Api {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

/// A request, in the JSON that the API's wire protocol uses.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Call {
    pub api: Api,
    pub input: Value,
}

impl Call {
    pub fn new(api: Api, input: Value) -> Self {
        Self { api, input }
    }
}
