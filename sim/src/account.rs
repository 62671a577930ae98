//! The one account and Region, and the ARNs in them.

pub const ACCOUNT: &str = "123456789012";
pub const REGION: &str = "us-east-1";

pub fn ecs_arn(resource: std::fmt::Arguments<'_>) -> String {
    format!("arn:aws:ecs:{REGION}:{ACCOUNT}:{resource}")
}

pub fn cluster_arn(name: &str) -> String {
    ecs_arn(format_args!("cluster/{name}"))
}

pub fn target_group_name(arn: &str) -> &str {
    arn.split('/').nth(1).unwrap_or(arn)
}

pub fn target_group_arn(name: &str) -> String {
    format!("arn:aws:elasticloadbalancing:{REGION}:{ACCOUNT}:targetgroup/{name}/0123456789abcdef")
}
