//! What the schema and the installer grant. The rig holds every call of every test to it.

use ecs_delta_handler::aws::{Api, Service};
use ecs_delta_handler::json::JsonExt;
use ecs_delta_handler::model::schema::SCHEMA;
use std::collections::BTreeSet;
use std::sync::LazyLock;

/// The custom form has one role for everything.
pub const CUSTOM: &str = "custom";

/// Actions that are never called, each with a call for which AWS checks it.
pub const IMPLIED: [(&str, &str); 4] = [
    ("codedeploy:GetApplicationRevision", "codedeploy:CreateDeployment"),
    ("codedeploy:RegisterApplicationRevision", "codedeploy:CreateDeployment"),
    ("iam:PassRole", "ecs:CreateService"),
    ("iam:PassRole", "ecs:UpdateService"),
];

pub fn of_handler(handler: &str) -> BTreeSet<String> {
    SCHEMA["handlers"][handler]["permissions"].items().iter().map(|action| action.text().into()).collect()
}

/// The actions of every policy, but for trust and the log key, which are not the handler's calls.
/// Which role gets which is tested on the installed stack.
pub fn of_template() -> BTreeSet<String> {
    let lines = include_str!("../../template.yaml").lines().map(str::trim);
    let values = lines.filter_map(|line| line.strip_prefix("- ").or(line.strip_prefix("Action: ")));
    let is_action = |value: &&str| {
        value.split_once(':').is_some_and(|(service, name)| {
            !["kms", "sts"].contains(&service)
                && service.chars().all(char::is_lowercase)
                && name.chars().all(char::is_alphabetic)
        })
    };
    values.filter(is_action).map(String::from).collect()
}

/// None for the custom form's answer, which needs no permission.
pub fn action_of(api: &str) -> Option<String> {
    let api = Api::ALL.iter().find(|known| known.to_string() == api)?;
    let suffix = if api.service() == Service::Lambda { "Function" } else { "" };
    Some(format!("{}:{api}{suffix}", api.service().prefix()))
}

pub fn allows(handler: &str, action: &str) -> bool {
    static TEMPLATE: LazyLock<BTreeSet<String>> = LazyLock::new(of_template);
    // Logs are delivered under a role of their own, which the schema does not describe.
    let in_schema = SCHEMA["handlers"][handler]["permissions"].items().iter().any(|granted| granted == action);
    let delivers_logs = action.starts_with("logs:") && !action.starts_with("logs:Describe");
    TEMPLATE.contains(action) && (handler == CUSTOM || delivers_logs || in_schema)
}
