//! The task definition to deploy, and the properties that only a service revision shows.

use super::*;
use crate::machine::hidden::{recall, with_revision};
use crate::machine::revision::pin;
use std::collections::BTreeMap;

fn pinned(w: &mut World, name: &str, is_rollback: bool) -> Step<String> {
    w.run(&mut BTreeMap::new(), |it, s| pin(s, it, name, is_rollback).map(|()| it[name].clone()))
}

fn definition(revision: u32, status: &str, cpu: &str) -> Value {
    let arn = format!("{PREFIX}:task-definition/web:{revision}");
    json!({ "taskDefinition": { "taskDefinitionArn": arn, "status": status, "family": "web", "cpu": cpu } })
}

#[test]
fn a_family_is_pinned_to_its_latest_revision_and_an_exact_one_is_only_checked() {
    let w = &mut world();
    pinned(w, "web:2", false).is("ok web:2");
    pinned(w, "web", false).is("fail DescribeTaskDefinition*");
    pinned(w.throttles(DescribeTaskDefinition), "web:2", false).is("trouble");
    pinned(w.on(DescribeTaskDefinition, definition(7, "ACTIVE", "1")), "web", false).is("ok web:7");
    pinned(w, "web:2", false).is("ok web:2");
    let known = &mut BTreeMap::from([("web".into(), "web:7".into())]);
    w.step(known, |it, s| pin(s, it, "web:7", false)).is("ok");
    w.step(known, |it, s| pin(s, it, "web:8", false)).is("again");
}

#[test]
fn an_inactive_revision_is_copied_once_and_only_on_request() {
    let (w, tags) = (&mut world(), json!([{ "key": "aws:stack" }, { "key": "team" }]));
    w.on(DescribeTaskDefinition, definition(7, "ACTIVE", "2")).on(RegisterTaskDefinition, definition(8, "ACTIVE", "1"));
    w.when(DescribeTaskDefinition, "web:2", definition(2, "INACTIVE", "1").with("tags", tags));
    pinned(w, "web:2", true).is("fail TaskDefinition: web:2 is INACTIVE*continue the rollback*");
    pinned(w.had("Rollout.ReviveTaskDefinition", true), "web:2", false).is("fail *Use an ACTIVE revision*");
    pinned(w, "web:2", true).is("ok web:8");
    assert_eq!(*w.input(RegisterTaskDefinition), json!({ "family": "web", "cpu": "1", "tags": [{ "key": "team" }] }));
    w.reversed().when(DescribeTaskDefinition, r#""web""#, definition(9, "ACTIVE", "1"));
    pinned(w, "web:2", false).is("ok web:9");
    assert_eq!(w.sent, []);
}

#[test]
fn the_revision_is_read_only_for_a_row_that_lives_there_and_is_still_to_be_written() {
    let whole = |w: &mut World, applied| {
        w.ask(|s| {
            let (live, is_known) = with_revision(s, live(s)?, applied)?;
            Ok((live.get("Monitoring")["MetricConfigurations"][0]["ResolutionSeconds"].int(), is_known))
        })
    };
    let w = &mut world();
    whole(w.shows(steady()).history([record(1, "SUCCESSFUL")]), "").is("ok (60, true)");
    let fine = json!([{ "MetricNames": ["CPUUtilization"], "ResolutionSeconds": 20 }]);
    whole(w.had("Monitoring.MetricConfigurations", fine), "u").is("ok (60, true)");
    whole(w, "").is("ok (20, false)");
    whole(w.on(DescribeServiceRevisions, json!({})).at(1008), "").is("wait 2 *revision.");
    whole(w.at(1360), "").is("ok (20, false)");
    whole(w.on(DescribeServiceRevisions, json!({ "serviceRevisions": [{}] })), "").is("ok (60, true)");

    // Or a move off the ECS controller would be refused for what its first write has switched off.
    w.on(DescribeServiceRevisions, json!({})).wants("DeploymentController.Type", "EXTERNAL");
    whole(w, "").is("ok (20, false)");
    whole(w, "u").is("ok (60, false)");
}

#[test]
fn a_value_that_the_journal_lost_is_recalled_from_the_revision_before_the_update() {
    let (w, lost) = (&mut world(), Journal { lost: "pd".into(), ..journal("up") });
    w.shows(released()).when(
        DescribeServiceRevisions,
        "web/1",
        json!({ "serviceRevisions": [{ "platformVersion": "1.3.0" }] }),
    );
    let recalled = Journal { lost: "d".into(), was: [('p', json!("1.3.0"))].into(), ..journal("up") };
    assert_eq!(w.ask(|s| recall(s, live(s)?, &lost)), Ok(recalled));
    assert_eq!(w.ask(|s| recall(s, live(s)?, &journal("up"))), Ok(journal("up")));
    assert_eq!(w.reads(DescribeServiceRevisions), 0);
    assert_eq!(w.shows(green()).ask(|s| recall(s, live(s)?, &lost)).as_ref(), Ok(&lost));
}
