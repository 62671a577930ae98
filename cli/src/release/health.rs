//! Whether the service is serving, which a deployment that has ended no longer says.

use super::snapshot::{Snapshot, Verdict};
use super::{Follower, count};
use ecs_delta_core::machine::Traffic;
use ecs_delta_core::view::{Router, forwarded_to};
use ecs_delta_handler::aws::Api;
use ecs_delta_handler::clock::{Clock, MINUTE, Seconds};
use ecs_delta_handler::diagnosis::{self, Casualties};
use ecs_delta_handler::json::JsonExt;
use ecs_delta_handler::live::Live;
use ecs_delta_handler::model::{Controller, ResourceKind};
use ecs_delta_handler::observe;
use ecs_delta_handler::plan::routing::describe_one_call;
use serde_json::{Value, json};

/// Tasks that exit soon after they start are often all running at the moment of a look.
const LATELY: Seconds = 5.0 * MINUTE;

#[derive(Default)]
pub(super) struct Health {
    pub traffic: Traffic,
    pub ailment: Option<String>,
    /// The tasks that the ailment speaks of.
    pub casualties: Casualties,
}

impl Follower<'_> {
    pub(super) async fn health(&self, live: &Live, snapshot: &Snapshot) -> Health {
        // A service that has had no deployment has nothing else to answer for its tasks.
        let is_judged = snapshot.is_at_rest() || (snapshot.deployment.is_empty() && live.has_been_healthy());
        let Some(primary) = live.primary().filter(|_| is_judged && live.is_active()) else { return Health::default() };
        let since = snapshot.ended.filter(|_| snapshot.verdict != Verdict::Running).unwrap_or(primary.created());
        let mut casualties = Casualties::default();
        let origins: Vec<_> = [Some(primary.id()), primary.made_by()].into_iter().flatten().collect();
        count(self.aws, &mut casualties, live, &origins, since).await;

        let (running, wanted) = (primary.running(), live.count_for(primary));
        let is_recent = casualties.latest_at().is_some_and(|at| Clock::system().now() - at < LATELY);
        let is_down = running == 0 && wanted > 0;
        let keeps_dying = match casualties.count {
            0 => false,
            1 => is_down,
            _ => running < wanted || is_recent,
        };
        let cause = match keeps_dying {
            true => casualties.describe(self.aws).await,
            // Only the newest event counts: earlier trouble may be over.
            false if running < wanted => diagnosis::troubling_event(self.aws, live, live.latest_event().max(since)),
            false => None,
        };
        let ailment = (cause.is_some() || is_down).then(|| {
            let tasks = format!("{running} of {wanted} tasks of {} are running.", primary.task_definition());
            diagnosis::join([Some(tasks), cause]).unwrap_or_default()
        });
        let casualties = if keeps_dying { casualties } else { Casualties::default() };
        Health { traffic: self.traffic(live).await, ailment, casualties }
    }

    async fn traffic(&self, live: &Live) -> Traffic {
        let traffic = self.compare_routes(live).await.unwrap_or_default();
        if !matches!(traffic, Traffic::Astray(_)) {
            return traffic;
        }
        // A release that has begun since our look may have moved it.
        let is_unchanged = |again: Live| again.fleets().map(|it| it.id()).eq(live.fleets().map(|it| it.id()));
        if self.service().await.is_ok_and(is_unchanged) { traffic } else { Traffic::Unknown }
    }

    async fn compare_routes(&self, live: &Live) -> Option<Traffic> {
        match live.controller() {
            Controller::CodeDeploy => {
                observe::query(self.aws, |seen| Traffic::of_group(seen, &self.group, live)).await.ok()?.ok()
            }
            Controller::Ecs if live.get("DeploymentConfiguration.Strategy") != "ROLLING" => {
                let arn = ecs_delta_core::observe::revision_arn(live, live.primary()?.id())?;
                let input = json!({ "serviceRevisionArns": [arn] });
                let reply = self.aws.look_up(Api::DescribeServiceRevisions, input).await?;
                let mut traffic = None;
                for resolved in reply["serviceRevisions"][0].at("resolvedConfiguration.loadBalancers").items() {
                    traffic = self.compare_rule(live, resolved).await;
                    if matches!(traffic, Some(Traffic::Astray(_))) {
                        break;
                    }
                }
                traffic
            }
            _ => None,
        }
    }

    /// Only the service's revision says which of its two target groups the tasks are in.
    async fn compare_rule(&self, live: &Live, resolved: &Value) -> Option<Traffic> {
        let (router, serving) =
            (resolved["productionListenerRule"].some_text()?, resolved["targetGroupArn"].some_text()?);
        let kind = ResourceKind::of_arn(router)?;
        let call = describe_one_call(kind, router);
        let shown = Router::all_in(kind, &self.aws.look_up(call.api, call.input).await?).next()?;
        let pairs = live.get("LoadBalancers").items().iter();
        let own = pairs.flat_map(|it| [&it["TargetGroupArn"], it.at("AdvancedConfiguration.AlternateTargetGroupArn")]);
        let routed = forwarded_to(shown.actions()).filter(|group| own.clone().any(|it| it == group));
        Some(Traffic::of_routes(router, &[routed.collect()], serving))
    }
}
