//! Pre-flight's one run, before the first write.

use super::*;
use crate::machine::clearance::Clearance;
use crate::plan::Release;

fn obtain(it: &mut Clearance, s: &Scene) -> Step {
    it.obtain(s, Release::of_creation(&s.request.desired))
}

fn lacking_an_image() -> World {
    let container = json!({ "name": "app", "image": "1.dkr.ecr.us-east-1.amazonaws.com/web:2" });
    let definition = json!({ "containerDefinitions": [container] });
    let definition = definition.with("taskDefinitionArn", format!("{PREFIX}:task-definition/web:2"));
    let mut w = world();
    w.on(DescribeTaskDefinition, json!({ "taskDefinition": definition }));
    w.answers(DescribeImages, "ImageNotFoundException").on(DescribePullThroughCacheRules, json!({}));
    w
}

#[test]
fn a_miss_refuses_once_it_has_lasted() {
    let (w, it) = (&mut lacking_an_image(), &mut Clearance::default());
    w.step(it, obtain).is("wait 2 Looking again*");
    w.at(1004).step(it, obtain).is("wait 2 Looking again*");
    w.at(1006).step(it, obtain).is("fail web:2 was not deployed: container \"app\" wants image web:2, *");
}

#[test]
fn clearance_is_given_once() {
    let (w, it) = (&mut lacking_an_image(), &mut Clearance::MissedSince(900.0));
    w.throttles(DescribeImages).step(it, obtain).is("ok");
    w.answers(DescribeImages, "ImageNotFoundException").step(it, obtain).is("ok");
    assert_eq!((*it, w.looked.len()), (Clearance::Given, 0));
}
