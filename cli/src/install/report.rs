//! What `install` prints.

use super::arguments::Arguments;
use super::bundle::{EXPORTED_TEMPLATE, VERSION};
use super::installed::Installed;
use crate::account::change_set::{Change, ChangeSet, word};
use crate::template::{CUSTOM_TYPE, REGISTRY_TYPE};
use crate::terminal::{BAD, BOLD, DIM, GOOD, NOTABLE, paint, printable};
use anstyle::Style;
use aws_sdk_cloudformation::types::StackEvent;
use std::path::Path;

pub fn heading(stack: &str, account: &str, region: &str, installed: Option<&Installed>) -> String {
    let what = match installed.map(|it| it.version.as_deref().unwrap_or("an earlier release")) {
        Some(version) => format!("Updating the stack {stack} from {version} to ecs-delta {VERSION}"),
        None => format!("Installing ecs-delta {VERSION} as the stack {stack}"),
    };
    format!("{}\n", paint(BOLD, format!("{what}, in account {account} and {region}")))
}

pub fn changes(set: &ChangeSet, arguments: &Arguments) -> String {
    let shown = |value: &str| if value.is_empty() { "(none)".into() } else { printable(value) };
    let parameter = |(name, value): (&String, &String)| match arguments.before(name) {
        Some(old) if old != value => paint(NOTABLE, format!("  {name:<28} {} -> {}", shown(old), shown(value))) + "\n",
        _ => format!("  {name:<28} {}\n", shown(value)),
    };
    let parameters: String = arguments.values.iter().map(parameter).collect();
    let resources: String = set.changes.iter().map(resource).collect();
    format!("\nParameters\n{parameters}\nChanges\n{resources}\n")
}

fn resource(change: &Change) -> String {
    let (style, action) = match (change.action.as_str(), change.replacement.as_str()) {
        ("Add", _) => (GOOD, "add"),
        ("Remove", _) => (BAD, "remove"),
        (_, "True") => (NOTABLE, "replace"),
        (_, "Conditional") => (NOTABLE, "may replace"),
        _ => (Style::new(), "modify"),
    };
    format!("  {} {:<26} {}\n", paint(style, format!("{action:<11}")), printable(&change.id), paint(DIM, &change.kind))
}

/// CloudFormation's check for taken names does not say which.
pub fn refusal(reason: &str, stack: &str, arguments: &Arguments) -> String {
    let mut text = format!("CloudFormation refuses the change set: {reason}");
    if reason.contains("ResourceExistenceCheck") {
        let function = arguments.get("FunctionName");
        text += &format!(
            " One of these exists already: the function {function}, or the log group /aws/lambda/{function} or \
             {stack}-registry. Delete it if it is left over, or choose another FunctionName or --stack"
        );
    }
    text
}

pub fn event(event: &StackEvent) -> String {
    let status = word(event.resource_status());
    let style = match &status {
        it if it.contains("FAILED") || it.contains("ROLLBACK") => BAD,
        it if it.ends_with("_COMPLETE") => GOOD,
        _ => DIM,
    };
    let line =
        format!("{status:<20} {:<26} {}", word(event.logical_resource_id()), word(event.resource_status_reason()));
    format!("  {}\n", paint(style, line.trim_end()))
}

pub fn usage(arguments: &Arguments) -> String {
    let mut text =
        String::from("\nA new service can use it like this (`ecs-delta migrate` moves one that is running):\n");
    if arguments.get("Forms") != "custom" {
        text += &format!("\n  Type: {REGISTRY_TYPE}\n");
    }
    if arguments.get("Forms") != "registry" {
        let export = printable(arguments.get("ServiceTokenExportName"));
        text += &format!("\n  Type: {CUSTOM_TYPE}\n  Properties:\n    ServiceToken: !ImportValue {export}\n");
    }
    if arguments.get("PassableRoleArns").is_empty() {
        let warning = "PassableRoleArns is empty, so a task definition that names a role cannot be deployed yet.";
        text += &format!("\n{}\n", paint(NOTABLE, warning));
    }
    text
}

pub fn exported(folder: &Path, files: &[&str]) -> String {
    let path = |name: &&str| format!("  {}\n", printable(&folder.join(name).display().to_string()));
    format!(
        "Wrote\n{}\nCopy the folder's contents to a bucket named PREFIX-REGION in each Region, then deploy \
         {EXPORTED_TEMPLATE} with\nBucketPrefix=PREFIX and CAPABILITY_IAM.\n",
        files.iter().map(path).collect::<String>()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_taken_name_is_explained_with_the_names_that_are_fixed() {
        let arguments = Arguments::new([("FunctionName".into(), "ours".into())].into(), None).unwrap();
        let explains = |reason| refusal(reason, "team", &arguments).contains("/aws/lambda/ours or team-registry");
        assert!(explains("[AWS::EarlyValidation::ResourceExistenceCheck]") && !explains("Access denied"));
    }
}
