//! Finding the deployment group, and listing its deployments.

use super::*;
use crate::machine::group::{Finder, Group};
use crate::machine::search::Search;
use crate::plan::waits::linear_waits;

fn find(w: &mut World, is_rollback: bool) -> Step<Group> {
    w.run(&mut Finder::Unasked, |it, s| it.find(s, live(s)?, is_rollback).map(|group| group.clone()))
}

fn described(w: &mut World, info: Value) -> &mut World {
    w.on(GetDeploymentGroup, json!({ "deploymentGroupInfo": info }))
}

#[test]
fn a_group_is_described_with_its_listener_and_its_waits() {
    let w = &mut world();
    let hold = "blueGreenDeploymentConfiguration.terminateBlueInstancesOnDeploymentSuccess";
    let info = group_info().with(hold, json!({ "terminationWaitTimeInMinutes": 5 })).with("deploymentConfigName", "C");
    let config = |routing| json!({}).with("deploymentConfigInfo.trafficRoutingConfig", routing);
    w.code_deploy().on(GetDeploymentConfig, config(json!({ "timeBasedCanary": { "canaryInterval": 3 } })));
    assert_eq!(find(described(w, info.clone()), false), Ok(group(180, 300)));

    let linear = json!({ "timeBasedLinear": { "linearPercentage": 25, "linearInterval": 2 } });
    w.when(GetDeploymentConfig, "Linear", config(linear)).wants("CodeDeploy.DeploymentConfigName", "Linear");
    assert_eq!(find(described(w, info.with(&format!("{hold}.action"), "KEEP_ALIVE")), false), Ok(group(360, 0)));
    assert_eq!(linear_waits(0.0, 2.0), 0.0);
}

#[test]
fn a_missing_deployment_configuration_refuses_an_update_only() {
    let w = &mut world();
    assert_eq!(find(w.code_deploy().wants("CodeDeploy.DeploymentConfigName", "Typo"), false), Ok(group(0, 0)));
    find(w.answers(GetDeploymentConfig, "DeploymentConfigDoesNotExistException"), false)
        .is("fail *configuration Typo*");
    assert_eq!(find(w, true), Ok(group(0, 0)));
}

#[test]
fn a_wrong_name_refuses_an_update_and_a_rollback_tries_the_other_templates() {
    let w = &mut world();
    w.code_deploy().wants("CodeDeploy.DeploymentGroupName", "typo").denies(GetDeployment);
    find(w.errs(GetDeploymentGroup, "typo", "DeploymentGroupDoesNotExist", ""), false)
        .is("fail *no deployment group app/typo*");
    assert_eq!(find(w, true), Ok(group(0, 0)));
    let other = group_info().with("ecsServices", json!([{ "clusterName": "shop", "serviceName": "api" }]));
    find(described(w, other), false).is("fail *deploys another service than web*");
    assert_eq!(find(described(w, group_info().with("ecsServices", ())), false), Ok(group(0, 0)));
    find(w.denies(GetDeploymentGroup), false).is("fail GetDeploymentGroup failed*");
}

#[test]
fn an_unnamed_group_is_the_one_that_made_a_task_set_or_else_is_searched_for() {
    let w = &mut world();
    assert_eq!(find(w.code_deploy().keeps("CodeDeploy", ()), false), Ok(group(0, 0)));
    w.denies(GetDeployment).on(ListApplications, json!({}));
    find(w, false).is("fail CodeDeploy: no deployment group that this role can read deploys the service web.*");
    assert_eq!(find(account(w, &["app"]), false), Ok(group(0, 0)));
}

/// Every application has one group, and that of `app` deploys the service.
fn account<'a>(w: &'a mut World, applications: &[&str]) -> &'a mut World {
    w.shows(blue()).on(ListApplications, json!({ "applications": applications }));
    w.on(ListDeploymentGroups, json!({ "deploymentGroups": ["group"] }));
    w.on(BatchGetDeploymentGroups, json!({ "deploymentGroupsInfo": [{}] }));
    w.when(BatchGetDeploymentGroups, r#""app""#, json!({ "deploymentGroupsInfo": [group_info()] }))
}

fn search(it: &mut Search, s: &Scene) -> Step<bool> {
    Ok(it.step(s.seen, live(s)?, "prod")?.is_some())
}

#[test]
fn the_search_follows_every_page_and_skips_other_platforms() {
    let w = &mut world();
    account(w, &[]).on(ListApplications, json!({ "applications": ["lambda"], "nextToken": "second" }));
    w.when(ListApplications, "second", json!({ "applications": ["app"] }));
    w.on(ListDeploymentGroups, json!({ "nextToken": "more" }));
    w.when(ListDeploymentGroups, "more", json!({ "deploymentGroups": ["group"] }));
    let info = |name, platform| json!({ "applicationName": name, "computePlatform": platform });
    w.on(BatchGetApplications, json!({ "applicationsInfo": [info("lambda", "Lambda"), info("app", "ECS")] }));
    w.run(&mut Search::default(), search).is("ok true");
    assert_eq!(w.reads(ListDeploymentGroups), 2);
}

#[test]
fn the_search_tries_the_likeliest_five_applications_first() {
    let w = &mut world();
    account(w, &["My-Web", "a", "b", "c", "d", "e", "f"]);
    w.when(BatchGetDeploymentGroups, "My-Web", json!({ "deploymentGroupsInfo": [group_info()] }));
    w.run(&mut Search::default(), search).is("ok true");
    assert_eq!(w.reads(ListDeploymentGroups), 5);
}

#[test]
fn the_search_skips_a_denied_application_and_returns_to_a_throttled_one() {
    let (w, it) = (&mut world(), &mut Search::default());
    account(w, &["app", "other"]).errs(ListDeploymentGroups, "other", "Throttling", "");
    w.run(&mut Search::default(), search).is("ok true");
    w.denies(ListDeploymentGroups).run(&mut Search::default(), search).is("ok false");
    w.throttles(ListDeploymentGroups).run(it, search).is("trouble");
    account(w, &[]).run(it, search).is("ok true");
}

#[test]
fn active_deployments_come_oldest_first_from_a_listing_or_from_what_is_in_sight() {
    let active =
        |s: &Scene| Ok(group(0, 0).active_deployments(s, live(s)?)?.into_iter().map(|it| it.id).collect::<Vec<_>>());
    let w = &mut world();
    w.shows(shifting()).lists([deployment(3, "Queued"), deployment(2, "InProgress"), deployment(1, "Succeeded")]);
    w.ask(active).is("ok [d-2, d-3]");
    described(w.denies(ListDeployments), group_info()).ask(active).is("ok [d-2]");
    described(w, group_info().with("lastAttemptedDeployment.deploymentId", "d-3")).ask(active).is("ok [d-2, d-3]");
    w.answers(ListDeployments, "DeploymentGroupDoesNotExistException").ask(active).is("wait 2 *list the group's*");
}
