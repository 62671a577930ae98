//! Where the production listener really sends traffic. It is another resource, so a wrong one can
//! be detected but not put right.

use super::group::Group;
use crate::arn::target_group_name;
use crate::aws::Api;
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::observe::{self, Place};
use crate::seen::{Seen, Step};
use crate::view::{Live, forwarded_to};
use serde_json::{Value, json};

/// A listener or a rule that sends production traffic past the live tasks, as after a stack update has reset it.
#[derive(Clone, Debug, PartialEq)]
pub struct Bypass {
    pub router: String,
    /// The ARNs of the target group that has the traffic, and of the one that has the tasks.
    pub idle: String,
    pub serving: String,
}

/// Where a service's production traffic goes, while no deployment is shifting it.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Traffic {
    #[default]
    Unknown,
    OnTheTasks,
    /// All of it, or a part.
    Astray(Bypass),
}

impl Traffic {
    /// Under CodeDeploy. `group` is GetDeploymentGroup's `deploymentGroupInfo`.
    pub fn of_group(seen: &Seen, group: &Value, live: &Live) -> Step<Self> {
        let group = Group::named_in(group);
        let (Some(serving), Some(listener)) = (serving(live), &group.listener) else { return Ok(Self::Unknown) };
        Ok(Self::of_routes(listener, &routes(seen, &group, listener, serving)?, serving))
    }

    /// Each route has those of the service's two target groups that it sends traffic to.
    pub fn of_routes(router: &str, routes: &[Vec<&str>], serving: &str) -> Self {
        let is_serving = |arn: &&str| target_group_name(arn) == target_group_name(serving);
        // A rule of its own for the idle group, for previews say, carries no production traffic.
        let production = routes.iter().find(|route| route.iter().any(is_serving)).or(routes.first());
        let Some(production) = production.filter(|route| !route.is_empty()) else { return Self::Unknown };
        production.iter().find(|arn| !is_serving(arn)).map_or(Self::OnTheTasks, |&idle| {
            Self::Astray(Bypass { router: router.into(), idle: idle.into(), serving: serving.into() })
        })
    }
}

impl Bypass {
    pub fn cause(&self) -> String {
        let [idle, serving] = [&self.idle, &self.serving].map(|arn| target_group_name(arn));
        format!("the production listener sends traffic to the target group {idle}, but the live tasks are in {serving}")
    }

    pub fn remedy(&self) -> String {
        format!("Point the listener {} at {}", self.router, self.serving)
    }
}

/// CodeDeploy fails if the listener is on the idle target group.
pub fn wrong_listener(seen: &Seen, group: &Group, live: &Live) -> Step<Option<Failure>> {
    let refusal = |it: Bypass| Failure::refusal("LoadBalancers", &it.cause(), &(it.remedy() + ", then deploy again"));
    Ok(bypass(seen, group, live)?.map(refusal))
}

fn bypass(seen: &Seen, group: &Group, live: &Live) -> Step<Option<Bypass>> {
    let (Some(serving), Some(listener)) = (serving(live), &group.listener) else { return Ok(None) };
    let routed = routes(seen, group, listener, serving)?.concat();
    let is_bypassed = routed.iter().all(|arn| target_group_name(arn) != target_group_name(serving));
    let idle = routed.first().filter(|_| is_bypassed);
    Ok(idle.map(|&idle| Bypass { router: listener.clone(), idle: idle.into(), serving: serving.into() }))
}

/// A deployment that ends without a rollback leaves the traffic that it had shifted where it is,
/// while ECS goes on showing the old task set as the primary one.
pub fn stranded_traffic(seen: &Seen, group: &Group, live: &Live, id: &str) -> Step<Option<Failure>> {
    let fleet = live.fleets().find(|fleet| fleet.made_by() == Some(id) && !fleet.is_primary());
    let (Some(fleet), Some(listener)) = (fleet, &group.listener) else { return Ok(None) };
    let share = observe::target(seen, id, &Place::of(live))?.and_then(|target| target.share_on_green());
    let (Some(share), Some(stranded_in)) = (share, fleet.target_group()) else { return Ok(None) };
    let routes = routes(seen, group, listener, stranded_in)?;
    // A rule of its own for the idle group, for previews say, carries no production traffic.
    let split = routes.iter().any(|route| route.len() > 1);
    let moved = !routes.is_empty() && routes.concat().iter().all(|arn| *arn == stranded_in);
    Ok((split || moved).then(|| {
        Failure::unstable(format!(
            "{share}% of traffic is still on {}: the deployment {id} ended without a rollback. Point the listener \
             {listener} at {} alone, then continue the stack's rollback. Automatic rollback on the deployment group \
             prevents this.",
            fleet.task_definition(),
            serving(live).unwrap_or_default()
        ))
    }))
}

fn serving(live: &Live) -> Option<&str> {
    live.get("LoadBalancers")[0]["TargetGroupArn"].some_text()
}

/// For the default action and each rule, those of the group's two target groups that it sends
/// traffic to, if any. Rules are read only if the default action does not lead to `sought`.
fn routes<'a>(seen: &'a Seen, group: &Group, listener: &str, sought: &str) -> Step<Vec<Vec<&'a str>>> {
    let in_pair = |arn: &&str| group.target_groups.iter().any(|name| name == target_group_name(arn));
    let route = |actions: &'a Value| forwarded_to(actions).filter(in_pair).collect::<Vec<_>>();
    let Some(listeners) = seen.look_up(Api::DescribeListeners, json!({ "ListenerArns": [listener] }))? else {
        return Ok(Vec::new());
    };
    let mut routes = vec![route(&listeners["Listeners"][0]["DefaultActions"])];
    if !routes[0].contains(&sought)
        && let Some(rules) = seen.look_up(Api::DescribeRules, json!({ "ListenerArn": listener }))?
    {
        routes.extend(rules["Rules"].items().iter().map(|rule| route(&rule["Actions"])));
    }
    routes.retain(|route| !route.is_empty());
    Ok(routes)
}
