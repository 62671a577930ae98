//! ECS service ARNs, in the long format and the old short one.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServiceArn<'a> {
    /// `arn:partition:ecs:region:account`
    pub prefix: &'a str,
    /// Short ARNs name no cluster.
    pub cluster: Option<&'a str>,
    pub name: &'a str,
}

impl<'a> ServiceArn<'a> {
    pub fn parse(arn: &'a str) -> Option<Self> {
        let (prefix, path) = arn.split_once(":service/")?;
        if !prefix.starts_with("arn:") || prefix.split(':').nth(2) != Some("ecs") {
            return None;
        }
        let (cluster, name) = match path.split_once('/') {
            Some((cluster, name)) => (Some(cluster), name),
            None => (None, path),
        };
        (!name.is_empty() && cluster != Some("")).then_some(Self { prefix, cluster, name })
    }

    pub fn region(&self) -> Option<&'a str> {
        self.prefix.split(':').nth(3).filter(|region| !region.is_empty())
    }
}

/// The name at the end of an ARN. A plain name is returned as it is.
pub fn name_of(name_or_arn: &str) -> &str {
    match name_or_arn.rsplit_once('/') {
        Some((_, name)) if name_or_arn.starts_with("arn:") => name,
        _ => name_or_arn,
    }
}

/// `blue` from `arn:...:targetgroup/blue/73e2d6bc24d8a067`.
pub fn target_group_name(arn: &str) -> &str {
    arn.split('/').nth(1).unwrap_or(arn)
}

/// What follows the account in an ARN of Elastic Load Balancing, such as `listener/app/shop/50dc/f2f7`.
pub fn load_balancing_resource(arn: &str) -> Option<&str> {
    arn.splitn(6, ':').nth(5).filter(|_| arn.split(':').nth(2) == Some("elasticloadbalancing"))
}

/// Whether a task definition is named without a revision, which means its latest ACTIVE one.
pub fn is_bare_family(task_definition: &str) -> bool {
    !name_of(task_definition).contains(':')
}

/// Tells a CodeDeploy deployment's id from an ECS one's.
pub fn is_code_deploy_id(id: &str) -> bool {
    id.starts_with("d-")
}
