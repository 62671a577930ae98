//! Whether a container's secrets, parameters and log group exist. No secret's value is ever asked for.

use super::absence::{is_missing, is_region, lists_none};
use crate::aws::Api;
use crate::json::JsonExt;
use crate::model::is_symbolic;
use crate::seen::{Need, Seen, Step};
use serde_json::{Value, json};

pub enum Setting<'a> {
    Secret { region: &'a str, arn: String, name: &'a str },
    Parameter { region: &'a str, name: &'a str },
    LogGroup { region: &'a str, name: &'a str },
}

impl<'a> Setting<'a> {
    /// What can be checked of all that a container needs. `region` and `account` are the task's.
    pub fn of(container: &'a Value, is_essential: bool, region: &'a str, account: &str) -> Vec<Self> {
        let logging = &container["logConfiguration"];
        let secrets = container["secrets"].items().iter().chain(logging["secretOptions"].items());
        let sources = secrets.map(|secret| &secret["valueFrom"]);
        let sources = sources.chain([&container["repositoryCredentials"]["credentialsParameter"]]);
        let known = sources.filter(|source| !is_symbolic(source)).filter_map(JsonExt::some_text);
        let all = known.filter_map(|source| Self::secret(source, region, account));
        let all = all.chain(Self::log_group(logging, region).filter(|_| is_essential));
        all.filter(|setting| is_region(setting.region())).collect()
    }

    /// A secret's ARN may go on with a JSON key, a stage and a version, and a parameter with a version or a label.
    fn secret(source: &'a str, region: &'a str, account: &str) -> Option<Self> {
        let parts: Vec<_> = source.split(':').collect();
        let (region, name) = match parts[..] {
            ["arn", _, "secretsmanager", region, _, "secret", name, ..] => {
                return Some(Self::Secret { region, arn: parts[..7].join(":"), name });
            }
            // Another account's parameters, and AWS's own, are in no listing of ours.
            ["arn", _, "ssm", region, owner, path, ..] if owner == account => (region, path.strip_prefix("parameter")?),
            ["arn", ..] | [] => return None,
            [name, ..] => (region, name),
        };
        (!name.trim_start_matches('/').starts_with("aws/")).then_some(Self::Parameter { region, name })
    }

    fn log_group(logging: &'a Value, region: &'a str) -> Option<Self> {
        let options = &logging["options"];
        let is_made = !matches!(options["awslogs-create-group"].text(), "" | "false");
        if logging["logDriver"] != "awslogs" || is_made || !options["awslogs-endpoint"].is_null() {
            return None;
        }
        let name = options["awslogs-group"].some_text().filter(|_| !is_symbolic(&options["awslogs-group"]))?;
        Some(Self::LogGroup { region: options["awslogs-region"].some_text().unwrap_or(region), name })
    }

    pub fn name(&self) -> &str {
        let (Self::Secret { name, .. } | Self::Parameter { name, .. } | Self::LogGroup { name, .. }) = self;
        name
    }

    fn region(&self) -> &str {
        let (Self::Secret { region, .. } | Self::Parameter { region, .. } | Self::LogGroup { region, .. }) = self;
        region
    }

    pub fn miss(&self, seen: &Seen) -> Step<Option<String>> {
        let is_absent = |reply| is_missing(reply, &["ResourceNotFoundException"]);
        Ok(match self {
            Self::Secret { region, arn, name } => {
                match seen.look(Need::Brief, Api::DescribeSecret, json!({ "region": region, "SecretId": arn }))? {
                    Ok(secret) if secret["DeletedDate"].is_null() => None,
                    Ok(_) => Some(format!("secret {name}, which is scheduled for deletion")),
                    reply => is_absent(reply).then(|| format!("secret {name}, which does not exist")),
                }
            }
            Self::Parameter { region, name } => {
                // An ARN does not show whether a name has a leading slash.
                let bare = name.trim_start_matches('/');
                let spellings = [format!("/{bare}")].into_iter().chain((!bare.contains('/')).then(|| bare.into()));
                let filter = json!({ "Key": "Name", "Option": "Equals", "Values": spellings.collect::<Vec<_>>() });
                let input = json!({ "region": region, "ParameterFilters": [filter], "MaxResults": 50 });
                lists_none(seen, Api::DescribeParameters, input, ["Parameters", "NextToken"], |_| true)?
                    .then(|| format!("parameter {name}, which does not exist"))
            }
            // The name is a log option's value, which no message quotes.
            Self::LogGroup { region, name } => {
                let input = json!({ "region": region, "logGroupName": name, "limit": 1 });
                is_absent(seen.look(Need::Brief, Api::DescribeLogStreams, input)?)
                    .then(|| "the log group in its awslogs-group, which does not exist".into())
            }
        })
    }
}
