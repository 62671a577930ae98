//! What is installed already.

use crate::account::change_set::word;
use crate::account::{Connection, failure};
use crate::template::REGISTRY_TYPE;
use crate::template::parameters::Parameters;
use anyhow::{Context, Result, bail, ensure};
use aws_sdk_cloudformation::Client;
use aws_sdk_cloudformation::error::ProvideErrorMetadata;
use aws_sdk_cloudformation::types::Stack;
use semver::Version;

/// Parameters that every release's installer has.
const SIGNATURE: [&str; 3] = ["Forms", "PassableRoleArns", "ServiceTokenExportName"];

pub struct Installed {
    pub name: String,
    pub parameters: Parameters,
    /// None for a release from before the stack named its own.
    pub version: Option<String>,
    pub token: Option<String>,
}

impl Installed {
    /// None if there is no stack yet, or only the shell that a change set makes.
    pub async fn read(connection: &Connection, name: &str) -> Result<Option<Self>> {
        let reply = match Client::new(&connection.config).describe_stacks().stack_name(name).send().await {
            Err(error) if error.message().is_some_and(|it| it.contains("does not exist")) => return Ok(None),
            reply => reply.map_err(failure).with_context(|| format!("cannot read the stack {name}"))?,
        };
        let Some(stack) = reply.stacks().first() else { return Ok(None) };
        let status = word(stack.stack_status());
        if status == "REVIEW_IN_PROGRESS" || status == "DELETE_COMPLETE" {
            return Ok(None);
        }
        let parameters = parameters_of(stack);
        ensure!(
            is_installation(&parameters),
            "the stack {name} is no installation of ecs-delta, and installing over it would delete its resources; \
             give --stack a name of its own"
        );
        match status.as_str() {
            "ROLLBACK_COMPLETE" | "ROLLBACK_FAILED" | "CREATE_FAILED" | "DELETE_FAILED" => {
                bail!("the stack {name} is {status}, and cannot be updated; delete it and install again")
            }
            "UPDATE_ROLLBACK_FAILED" => bail!("the stack {name} is {status}; continue its rollback first"),
            _ => ensure!(!status.ends_with("_IN_PROGRESS"), "the stack {name} is {status}; wait until that ends"),
        }
        let output = |key| stack.outputs().iter().find(|it| it.output_key() == Some(key))?.output_value.clone();
        Ok(Some(Self { name: name.into(), parameters, version: output("Version"), token: output("ServiceToken") }))
    }

    pub fn check_is_no_later_than(&self, ours: &str) -> Result<()> {
        let (name, Some(theirs)) = (&self.name, &self.version) else { return Ok(()) };
        let way_out = "--allow-downgrade installs it all the same, which is safe only between stack operations";
        let parsed = Version::parse(theirs).with_context(|| {
            format!("cannot tell whether {ours} is older than the version {theirs:?} of the stack {name}; {way_out}")
        })?;
        ensure!(
            parsed.cmp_precedence(&Version::parse(ours)?).is_le(),
            "the stack {name} has ecs-delta {theirs}, and this is {ours}, which may not read what that one has stored. \
             Upgrade this program; {way_out}"
        );
        Ok(())
    }
}

/// The registry has one default version a Region, so a second stack would put every service under its own role.
pub async fn check_type_is_free(connection: &Connection) -> Result<()> {
    let mut stacks = Client::new(&connection.config).describe_stacks().into_paginator().items().send();
    // Whoever may not list stacks can still install.
    while let Some(Ok(stack)) = stacks.next().await {
        let has_type = stack.outputs().iter().any(|it| it.output_key() == Some("TypeVersionArn"));
        ensure!(
            !(has_type && is_installation(&parameters_of(&stack))),
            "the stack {} has registered {REGISTRY_TYPE} here already, and a second would take its services over. \
             Upgrade that one with --stack, or add only a function with --parameter Forms=custom",
            word(stack.stack_name())
        );
    }
    Ok(())
}

fn parameters_of(stack: &Stack) -> Parameters {
    stack.parameters().iter().map(|it| (word(it.parameter_key()), word(it.parameter_value()))).collect()
}

fn is_installation(parameters: &Parameters) -> bool {
    SIGNATURE.iter().all(|it| parameters.contains_key(*it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_by_number_and_a_stack_without_one_is_older() {
        let allows = |theirs: Option<&str>, ours| {
            let version = theirs.map(String::from);
            let installed = Installed { name: "it".into(), parameters: Parameters::new(), version, token: None };
            installed.check_is_no_later_than(ours).is_ok()
        };
        assert!(allows(None, "0.1.0") && allows(Some("0.9.0"), "0.10.0") && allows(Some("1.0.0"), "1.0.0"));
        assert!(!allows(Some("0.10.0"), "0.9.0") && !allows(Some("1.0.0"), "1.0.0-rc.1"));
        assert!(!allows(Some("nightly"), "1.0.0"));
    }
}
