//! `KeepLiveImages`: which revision is deployed, and what a rollback makes of it.

use super::update::{fresh, trail};
use super::*;
use crate::machine::copies::{as_deployed, recognise, retire, trace};
use crate::machine::derive::{Deriver, check_names, is_carried_by};
use crate::plan::Learnt;
use crate::records::Lineage;

fn described(revision: u32, image: &str, memory: &str) -> Value {
    let arn = format!("{PREFIX}:task-definition/web:{revision}");
    let definition = json!({ "taskDefinitionArn": arn, "revision": revision, "status": "ACTIVE", "family": "web" });
    let containers = json!([{ "name": "app", "image": image }]);
    json!({ "taskDefinition": definition.with("memory", memory).with("containerDefinitions", containers) })
}

fn has(w: &mut World, described: Value) -> &mut World {
    w.when(DescribeTaskDefinition, &format!("web:{}\"", described["taskDefinition"]["revision"]), described)
}

fn lists(w: &mut World, revisions: &[u32]) {
    let arns: Value = revisions.iter().map(|it| format!("{PREFIX}:task-definition/web:{it}")).collect();
    w.on(ListTaskDefinitions, json!({ "taskDefinitionArns": arns }));
}

/// `web:1` runs the pipeline's image, `web:2` is the template's with more memory, and a copy would be `web:9`.
fn sharing() -> World {
    let mut w = world();
    w.keeps("KeepLiveImages", json!([{ "ContainerName": "app" }])).owns(steady());
    has(has(&mut w, described(1, "live", "1")), described(2, "placeholder", "2"));
    w.on(RegisterTaskDefinition, described(9, "live", "2"));
    w
}

fn derived(w: &mut World, state: &mut (Deriver, Learnt), journal: Option<&Journal>) -> Step<String> {
    w.run(state, |(it, learnt), s| {
        it.derive(s, live(s)?, learnt, journal)?;
        it.register(s, learnt, journal)?;
        Ok(learnt.derived.as_ref().and_then(|it| it.sentence()).unwrap_or_default())
    })
}

fn first(w: &mut World) -> Step<String> {
    derived(w, &mut Default::default(), None)
}

fn noting(copy: &str) -> Journal {
    Journal { wrote: "t".into(), put: [('t', copy.into())].into(), ..journal("up") }
}

#[test]
fn a_copy_is_registered_only_if_neither_revision_will_do() {
    let w = &mut sharing();
    first(w).is("ok web:9 = the template's web:2 with app's live image live in place of placeholder.");
    assert_eq!(w.input(RegisterTaskDefinition)["containerDefinitions"][0]["image"], "live");
    assert_eq!(w.reads(DescribeServices), 2);
    first(has(w, described(1, "placeholder", "1"))).is("ok web:2 = *nothing that is kept differs.");
    first(has(w, described(1, "live", "2"))).is("ok web:1 = * It is live already.");
    assert_eq!(w.sent, []);
}

#[test]
fn the_derivation_follows_the_live_revision_until_it_has_been_sent() {
    let (w, state) = (&mut sharing(), &mut Default::default());
    derived(w, state, None).is("ok web:9 = *");
    derived(w, state, None).is("ok web:9 = *");
    assert_eq!(w.reads(DescribeTaskDefinition), 0);
    has(w, described(3, "newer", "1")).becomes(running([fleet(3)]));
    derived(w, state, None).is("ok * live image newer *");
    state.1.applied.push('t');
    derived(w.becomes(steady()), state, None).is("ok * live image newer *");
    state.1.derived = None;
    derived(has(w, described(7, "sent", "2")), state, Some(&noting("web:7"))).is("ok web:7 = * live image sent *");
}

#[test]
fn an_earlier_copy_is_used_if_it_is_active_and_holds_the_same() {
    let w = &mut sharing();
    has(has(w, described(3, "other", "2")), described(4, "live", "2").with("taskDefinition.status", "INACTIVE"));
    has(has(w, described(5, "live", "2")), described(6, "live", "2"));
    lists(w, &[6, 5, 4, 3, 2, 1]);
    first(w).is("ok web:5 = *");
    assert_eq!(w.sent, []);
    derived(w, &mut Default::default(), Some(&noting("web:6"))).is("ok web:6 = *");
    derived(w, &mut Default::default(), Some(&noting("web:3"))).is("ok web:5 = *");
    let made_by = |it| json!([{ "key": Lineage::KEY, "value": Lineage::render(it, "web:2", "web:1") }]);
    has(w, described(6, "live", "2").with("tags", made_by(ME)));
    first(has(w, described(5, "live", "2").with("tags", made_by("another")))).is("ok web:6 = *");
    first(w.errs(DescribeTaskDefinition, "web:3", "ThrottlingException", "")).is("wait *");
    first(w.faults(ListTaskDefinitions)).is("trouble");
    first(w.denies(ListTaskDefinitions)).is("ok web:9 = *");
}

#[test]
fn the_family_is_searched_again_only_after_a_write_that_may_have_landed() {
    let (w, state) = (&mut sharing(), &mut Default::default());
    let pauses = [(); 5].map(|()| match derived(w.throttles(RegisterTaskDefinition), state, None) {
        Err(Halt::Wait(pause, _)) => pause,
        other => panic!("{other:?}"),
    });
    assert!(pauses[0] <= 2.0 && (16.0..=40.0).contains(&pauses[4]), "{pauses:?}");
    derived(w.faults(RegisterTaskDefinition), state, None).is("trouble");
    assert_eq!(w.reads(ListTaskDefinitions), 0);
    derived(w.denies(RegisterTaskDefinition), state, None).is("fail KeepLiveImages: *AllowRegisterTaskDefinition*");
    assert_eq!(w.reads(ListTaskDefinitions), 1);
    first(w.refuses(RegisterTaskDefinition, "too big")).is("fail RegisterTaskDefinition*too big");
}

#[test]
fn our_tag_gives_way_to_the_templates() {
    for (theirs, sent) in [(49, 50), (50, 50)] {
        let tags: Value = (0..theirs).map(|key| json!({ "key": format!("k{key}") })).collect();
        let w = &mut sharing();
        first(has(w, described(2, "placeholder", "2").with("tags", tags))).is("ok web:9 = *");
        assert_eq!(w.input(RegisterTaskDefinition)["tags"].items().len(), sent);
    }
}

#[test]
fn a_revision_that_does_not_show_is_waited_for_and_one_that_is_denied_is_not() {
    let (w, state) = (&mut sharing(), &mut Default::default());
    w.errs(DescribeTaskDefinition, "web:1", "ClientException", "Unable to describe");
    derived(w, state, None).is("wait 1 Waiting for ECS to show web:1.");
    derived(w.at(1040), state, None).is("wait 10 *");
    derived(w.at(1120), state, None).is("fail KeepLiveImages: web:1 cannot be read*");
    first(w.denies(DescribeTaskDefinition)).is("fail KeepLiveImages: web:2 cannot be read*");
    w.ask(check_names).is("ok");
    sharing().wants("KeepLiveImages", json!([{ "ContainerName": "ap" }])).ask(check_names).is("fail *no container*");
}

#[test]
fn an_update_waits_for_a_rolling_release_and_registers_before_its_journal() {
    let w = &mut sharing();
    has(w, described(3, "newer", "1")).becomes(running([starting(3), fleet(1)]));
    fresh(w).is("wait * Waiting for the deployment ecs-svc/3*");
    let mut other = sharing();
    other.wants_only("PlatformVersion", "1.3.0").keeps("KeepLiveImages", json!([{ "ContainerName": "app" }]));
    fresh(other.becomes(rolling())).is("wait * Waiting for the deployment ecs-svc/2*");
    assert_eq!(w.sent, []);
    w.becomes(steady()).on(UpdateService, json!({ "service": running([starting(9), starting(3), fleet(1)]) }));
    fresh(w).is("wait 1");
    assert!(trail(w).contains("RegisterTaskDefinition, fence+owner+update, UpdateService"), "{}", trail(w));
    assert_eq!(w.journal().put[&'t'], "web:9");
}

#[test]
fn a_replacement_needs_the_old_service_at_rest_and_in_sight() {
    let replace = |w: &mut World| {
        w.run(&mut Deriver::default(), |it, s| {
            Ok(it.for_replacement(s, live(s)?, &mut Default::default())?.and_then(|it| it.revision))
        })
    };
    let w = &mut sharing();
    replace(w).is("fail *does not see the old service*");
    replace(w.custom()).is("ok Some(web:9)");
    replace(has(w, described(1, "placeholder", "1"))).is("ok None");
    replace(w.becomes(rolling())).is("wait * Waiting for the deployment ecs-svc/2*");
    replace(w.wants("Rollout.OnBusy", "FAIL")).is("fail Rollout.OnBusy*");
    replace(world().shows(rolling())).is("ok None");
}

#[test]
fn a_release_carries_the_update_if_only_its_image_is_another() {
    let w = &mut sharing();
    has(w, described(3, "newer", "2")).ask(|s| is_carried_by(s, "web:3")).is("ok true");
    w.ask(|s| is_carried_by(s, "web:1")).is("ok false");
    w.ask(|s| is_carried_by(s, "web:4")).is("ok false");
    w.wants("KeepLiveImages", json!([])).ask(|s| is_carried_by(s, "web:2")).is("ok false");
}

#[test]
fn a_rollback_takes_a_revision_for_the_updates_by_its_content() {
    let put = |w: &mut World| w.ask(|s| Ok(recognise(s, live(s)?, noting("web:9"))?.put[&'t'].text().to_owned()));
    let w = &mut sharing();
    put(has(w.reversed(), described(9, "live", "2"))).is("ok web:9");
    assert_eq!(w.reads(DescribeTaskDefinition), 0);
    put(w.becomes(running([fleet(8)]))).is("ok web:9");
    put(w.errs(DescribeTaskDefinition, "web:8", "ClientException", "")).is("wait 1 *show web:8.");
    put(w.at(1360)).is("ok web:9");
    put(has(w, described(8, "newer", "2"))).is("ok web:9");
    put(has(w, described(8, "live", "2"))).is("ok web:8");
}

#[test]
fn only_the_updates_own_copy_is_deregistered_and_only_once_the_service_is_back() {
    let retired = |w: &mut World, copy: &str| w.ask(|s| retire(s, live(s)?, &noting(copy)));
    let made_by = |operation| {
        let tag = json!({ "key": Lineage::KEY, "value": Lineage::render(operation, "web:2", "web:1") });
        described(9, "live", "2").with("tags", json!([tag]))
    };
    let w = &mut sharing();
    retired(has(w.reversed(), made_by("another")), "web:9").is("ok Some(*still ACTIVE*)");
    assert_eq!(w.sent, []);
    retired(has(w, made_by("up")), "web:9").is("ok Some(*has been deregistered.)");
    assert_eq!(w.input(DeregisterTaskDefinition)["taskDefinition"], "web:9");
    retired(w.denies(DeregisterTaskDefinition), "web:9").is("ok Some(*still ACTIVE*)");
    retired(has(w, made_by("up").with("taskDefinition.status", "INACTIVE")), "web:9").is("ok Some(*deregistered.)");
    retired(w, "web:1").is("ok None");
    retired(w.becomes(running([fleet(9)])), "web:9").is("ok None");
}

#[test]
fn a_release_that_only_the_reply_shows_is_named_as_superseded() {
    let overrun = " The release web:7 began after our last look and was superseded: ship its image again.";
    for (after, account) in
        [(running([starting(9), starting(7), fleet(1)]), overrun), (running([starting(9), fleet(1)]), "")]
    {
        let (mut w, mut it) = (sharing(), crate::machine::update::Update::default());
        has(&mut w, described(9, "live", "2")).on(UpdateService, json!({ "service": after }));
        w.run(&mut it, super::update::step).is("wait 1");
        assert_eq!(w.writes(), [RegisterTaskDefinition, UpdateService]);
        let said = it.writer.learnt.derived.unwrap().account;
        assert_eq!(said.find(" The release").map_or("", |at| &said[at..]), account);
    }
}

#[test]
fn another_deliverys_copy_is_taken_for_the_noted_one_by_its_content() {
    let runs_eight = |w: &mut World, journal: Option<&Journal>| {
        w.ask(|s| Ok(as_deployed(s, live(s)?, launch().of("web:9"), journal)?.runs("web:8")))
    };
    let (w, journal) = (&mut sharing(), noting("web:9"));
    has(has(w, described(9, "live", "2")), described(8, "live", "2")).becomes(running([starting(8), fleet(1)]));
    runs_eight(w, Some(&journal)).is("ok true");
    runs_eight(w, None).is("ok false");
    runs_eight(has(w, described(8, "newer", "2")), Some(&journal)).is("ok false");
    has(w, described(8, "live", "2")).becomes(running([fleet(1).with("taskDefinition", "web:8")]));
    runs_eight(w, Some(&journal)).is("ok false");
}

#[test]
fn without_a_journal_a_copy_is_traced_by_its_tag_or_by_the_tasks_that_it_replaces() {
    let traced = |w: &mut World, journal: Option<&Journal>| w.ask(|s| trace(s, live(s)?, journal));
    let (w, found) = (&mut sharing(), "ok Some((*web:9, *web:1))");
    has(has(w.reversed(), described(9, "live", "2")), described(7, "other", "1"));
    traced(w.becomes(running([starting(9), fleet(1)])), None).is(found);
    traced(w, Some(&journal("up"))).is("ok None");
    traced(w, Some(&Journal { lost: "t".into(), ..journal("up") })).is(found);
    traced(w.becomes(running([starting(9), fleet(7), fleet(1)])), None).is("ok None");
    let later = fleet(7).with("createdAt", 1009);
    traced(w.becomes(running([starting(9), later, fleet(8).with("taskDefinition", "web:9"), fleet(1)])), None)
        .is(found);
    traced(w.becomes(running([fleet(9)])), None).is("ok None");
    let tag = json!({ "key": Lineage::KEY, "value": Lineage::render("up", "web:2", "web:1") });
    traced(has(w, described(9, "live", "2").with("tags", json!([tag]))), None).is(found);
    traced(has(w, described(1, "live", "2")), None).is("ok None");
    traced(has(w, described(1, "live", "1")).keeps("KeepLiveImages", ()), None).is("ok None");
    traced(
        w.wants("ExternallyManaged", ["TaskDefinition"]).had("KeepLiveImages", json!([{ "ContainerName": "app" }])),
        None,
    )
    .is(found);
}
