//! A load balancer listener: where it sends its traffic.

#[derive(Clone, Default)]
pub struct Listener {
    /// Target group ARNs with their weights.
    pub weights: Vec<(String, u32)>,
    /// The forward action sits in a rule, and the default action is a fixed response.
    pub in_rule: bool,
}

impl Listener {
    pub fn serves(&self, target_group: &str) -> bool {
        self.weights.iter().any(|(arn, weight)| arn == target_group && *weight > 0)
    }
}
