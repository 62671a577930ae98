//! What the custom form makes of its stack, and which machine an Update is given to.

use super::*;
use crate::machine::bearing::{Bearing, Way};
use crate::machine::change::Change;
use crate::machine::update::Update;
use crate::view::{Stack, StackOperation};

const FORWARD: &str = "UPDATE_IN_PROGRESS";
const BACK: &str = "UPDATE_ROLLBACK_IN_PROGRESS";

fn refresh(bearing: &mut Bearing, s: &Scene) -> Step {
    bearing.refresh(s, None)
}

fn having_seen(stacks: &[Value]) -> Bearing {
    let mut bearing = Bearing::default();
    for (stack, now) in stacks.iter().zip(995..) {
        world().custom().at(now).on(DescribeStacks, json!({ "Stacks": [stack] })).step(&mut bearing, refresh).is("ok");
    }
    bearing
}

/// With the operation's id, and perhaps its rollback listed ahead of it.
fn listed(status: &str, began: u32, id: &str, lists_rollback: bool) -> Value {
    let all = [json!({ "OperationType": "ROLLBACK" }), json!({ "OperationType": "UPDATE_STACK", "OperationId": id })];
    stack(status, began).with("LastOperations", &all[usize::from(!lists_rollback)..])
}

fn operation(stack: Value) -> Option<StackOperation> {
    Stack::from_reply(&json!({ "Stacks": [stack] })).map(|stack| stack.operation)
}

fn standing(stacks: &[Value]) -> Step<impl std::fmt::Debug + use<>> {
    let bearing = having_seen(stacks);
    world().custom().ask(|s| Ok(bearing.standing(s)))
}

#[test]
fn the_stack_is_asked_only_by_the_custom_form_and_not_again_once_denied() {
    let (w, bearing) = (&mut world(), &mut Bearing::default());
    w.step(bearing, refresh).is("ok");
    assert_eq!(w.reads(DescribeStacks), 0);
    for (code, reads) in [("ValidationError", 1), ("AccessDenied", 1), ("AccessDenied", 0)] {
        w.custom().answers(DescribeStacks, code).step(bearing, refresh).is("ok");
        assert_eq!(w.reads(DescribeStacks), reads);
    }
}

#[test]
fn the_stack_is_not_asked_again_within_half_a_second_or_while_ecs_throttles() {
    let (w, bearing) = (&mut world(), &mut Bearing::default());
    let beside = |it: &mut Bearing, s: &Scene| it.refresh(s, Some(&place()));
    for (now, reads, was_prompt) in
        [(990.0, 1, false), (990.4, 0, false), (990.5, 1, false), (998.0, 1, true), (1009.0, 1, true)]
    {
        w.custom().stack(FORWARD, 1000).at(now).step(bearing, beside).is("ok");
        assert_eq!((w.reads(DescribeStacks), bearing.was_prompt), (reads, was_prompt));
    }
    w.at(1020).throttles(DescribeServices).step(bearing, beside).is("trouble");
    assert_eq!(w.reads(DescribeStacks), 0);
}

#[test]
fn trouble_with_the_stack_is_sat_out_for_two_minutes() {
    let (w, bearing) = (&mut world(), &mut Bearing::default());
    for (now, expected) in [(1000, "trouble"), (1119, "trouble"), (1120, "ok")] {
        w.custom().throttles(DescribeStacks).at(now).step(bearing, refresh).is(expected);
    }
}

#[test]
fn the_standing_follows_the_stacks_status_and_age() {
    standing(&[]).is("ok Unknown");
    standing(&[stack(FORWARD, 1002)]).is("ok Forward");
    standing(&[stack(FORWARD, 1003)]).is("ok MovedOn");
    standing(&[stack(BACK, 990)]).is("ok RollingBack");
    standing(&[stack("DELETE_IN_PROGRESS", 990)]).is("ok Deleting");
    standing(&[stack("UPDATE_ROLLBACK_COMPLETE", 990)]).is("ok Resting");
    standing(&[stack(FORWARD, 990), stack("UPDATE_ROLLBACK_COMPLETE", 990)]).is("ok RolledBack");
}

#[test]
fn a_view_from_before_an_operation_under_way_is_no_news() {
    standing(&[stack(FORWARD, 990), stack("UPDATE_COMPLETE", 500)]).is("ok Forward");
    standing(&[stack(BACK, 990), stack(FORWARD, 990)]).is("ok RollingBack");
    standing(&[stack("UPDATE_COMPLETE", 990), stack(FORWARD, 990)]).is("ok Forward");
    standing(&[listed(BACK, 990, "a", true), listed(FORWARD, 995, "b", false)]).is("ok Forward");
    standing(&[listed(BACK, 990, "a", true), listed(FORWARD, 990, "trailing", false)]).is("ok RollingBack");
    standing(&[listed(BACK, 990, "a", true), listed(FORWARD, 990, "a", false)]).is("ok RollingBack");
    standing(&[listed(BACK, 990, "a", true), listed(FORWARD, 500, "b", false)]).is("ok RollingBack");
}

#[test]
fn an_operation_that_has_been_rolled_back_never_goes_forward_again() {
    let undone = || stack("UPDATE_ROLLBACK_COMPLETE", 990);
    standing(&[undone(), stack(FORWARD, 990)]).is("ok Resting");
    standing(&[undone(), stack("UPDATE_COMPLETE", 500), stack(FORWARD, 990)]).is("ok Resting");
    standing(&[undone(), stack(FORWARD, 995)]).is("ok Forward");
    let (trailing, own) = (listed(FORWARD, 990, "before", false), listed("UPDATE_ROLLBACK_COMPLETE", 990, "a", true));
    standing(&[trailing.clone(), own, trailing]).is("ok RolledBack");
    standing(&[stack("UPDATE_ROLLBACK_FAILED", 990), stack(BACK, 990)]).is("ok RollingBack");
}

#[test]
fn a_request_is_prompt_only_just_after_its_stack_has_set_out() {
    for (status, began, expected) in [(FORWARD, 998, true), (FORWARD, 997, false), (BACK, 1000, false)] {
        let bearing = having_seen(&[stack(status, began)]);
        assert_eq!(world().custom().holds(|s| bearing.is_prompt(s)), expected);
    }
    assert!(world().holds(|s| Bearing::default().is_prompt(s)));
    // Our clock is behind, and the request was sent at 1000.
    assert!(!world().custom().at(980).holds(|s| having_seen(&[stack(FORWARD, 980)]).is_prompt(s)));
}

#[test]
fn a_request_goes_on_only_while_its_stack_goes_forward() {
    let check = |stacks: &[Value]| world().custom().step(&mut having_seen(stacks), Bearing::check_awaited);
    check(&[stack(FORWARD, 990)]).is("ok");
    check(&[stack(FORWARD, 990), stack(BACK, 990)]).is("fail The stack is rolling back*");
    check(&[stack(BACK, 990)]).is("wait 1 Asking CloudFormation again*");
    check(&[stack(FORWARD, 1003)]).is("fail *next update had begun.");
    check(&[stack("DELETE_IN_PROGRESS", 990)]).is("fail *rolled back or deleted*");
    let bearing = &mut having_seen(&[stack("UPDATE_COMPLETE", 500)]);
    for (now, expected) in [(1000, "wait 1 *"), (1008, "wait 2 *"), (1360, "fail CloudFormation does not show*")] {
        world().custom().at(now).step(bearing, Bearing::check_awaited).is(expected);
    }
}

fn way(w: &mut World, bearing: &mut Bearing, tags: &Tags) -> Step<Way> {
    w.custom().shows(steady().tagged(tags.clone())).step(bearing, |it, s| it.way(s, Some(live(s)?)))
}

fn way_at(w: &mut World, stack: Value, tags: Tags) -> Step<Way> {
    way(w, &mut having_seen(&[stack]), &tags)
}

#[test]
fn the_requests_own_records_settle_its_way_whatever_the_stack_says() {
    let undoing = |settled| Receipt { undoes: Some("up".into()), settled, ..receipt(ME) }.to_tags();
    way_at(&mut world(), stack(FORWARD, 990), undoing(true)).is("ok Back");
    way_at(&mut world(), stack(FORWARD, 990), undoing(false)).is("ok Forward");
    way_at(&mut world(), stack(BACK, 990), undoing(false)).is("ok Back");
    way_at(&mut world(), stack(BACK, 990), receipt(ME).to_tags()).is("ok Forward");
    way_at(&mut world(), stack(BACK, 990), noted(journal(ME))).is("ok Forward");
    way_at(&mut world(), stack(BACK, 990), Tags::new()).is("ok Back");
}

#[test]
fn a_view_of_an_operation_in_which_another_request_has_had_this_turn_is_doubted() {
    let earlier = || noted(journal("up"));
    way_at(&mut world(), stack(FORWARD, 900), earlier()).is("ok Forward");
    way_at(&mut world(), stack(FORWARD, 899), earlier()).is("wait 1 Asking*");
    let same = noted(Journal { stack: operation(stack(FORWARD, 950)), ..journal("up") });
    way_at(&mut world(), stack(FORWARD, 950), same).is("wait 1 Asking*");

    let rollback = || Receipt { undoes: Some("up".into()), ..receipt("back") }.to_tags();
    way_at(world().reversed(), stack(BACK, 899), rollback()).is("wait 1 Asking*");
    way_at(&mut world(), stack(FORWARD, 899), rollback()).is("wait 1 Asking*");
}

#[test]
fn a_continued_rollback_has_a_second_turn() {
    let first = Receipt { undoes: Some("up".into()), ..receipt("back") };
    way_at(&mut world(), stack(BACK, 899), first.to_tags()).is("ok Back");
}

#[test]
fn operations_that_may_only_look_alike_are_doubted_briefly_or_not_at_all() {
    let same = |stack: &Value| noted(Journal { stack: operation(stack.clone()), ..journal("up") });
    let (alike, older, certain) = (stack(FORWARD, 998), stack(FORWARD, 997), listed(FORWARD, 998, "a", false));
    way_at(&mut world(), alike.clone(), same(&alike)).is("ok Forward");
    for (stack, after) in [(alike, "ok Forward"), (older, "wait 5 *"), (certain, "wait 5 *")] {
        let (tags, bearing) = (same(&stack), &mut having_seen(&[stack]));
        way(world().reversed(), bearing, &tags).is("wait 1 Asking*");
        way(world().reversed().at(1020), bearing, &tags).is(after);
    }
}

#[test]
fn a_request_that_reverses_an_earlier_operations_update_is_no_rollback() {
    let cancelled = "fail The stack is rolling back*";
    let tags = noted(Journal { stack: operation(listed(FORWARD, 890, "a", false)), ..journal("up") });
    let judge = |stacks: &[Value]| way(world().reversed(), &mut having_seen(stacks), &tags);
    judge(&[listed(BACK, 890, "a", true)]).is("ok Back");
    judge(&[listed(BACK, 903, "b", true)]).is(cancelled);
    judge(&[listed(BACK, 902, "b", true)]).is("ok Back");
    judge(&[listed(BACK, 903, "a", true)]).is("ok Back");
    judge(&[listed(BACK, 903, "b", false)]).is("ok Back");
    judge(&[stack(FORWARD, 990), stack(BACK, 990)]).is(cancelled);
    judge(&[stack(BACK, 500)]).is("wait 1 Asking*");
}

#[test]
fn without_the_stack_only_refused_properties_or_an_unproven_deployment_show_a_rollback() {
    let guess = |w: &mut World, service: Value| {
        w.custom().shows(service).step(&mut Bearing::default(), |it, s| it.way(s, Some(live(s)?)))
    };
    guess(&mut world(), steady()).is("ok Forward");
    guess(world().had("DesiredCount", -1), steady()).is("ok Back");
    guess(world().keeps("DesiredCount", -1), steady()).is("ok Forward");
    let failed = running([fleet(2).with("rolloutState", "FAILED")]);
    let rival = running([starting(3), fleet(2)]);
    for (service, way) in
        [(steady(), "Back"), (rolling(), "Back"), (failed, "Back"), (released(), "Forward"), (rival, "Forward")]
    {
        guess(world().reversed(), service.tagged(noted(journal("up")))).is(&format!("ok {way}"));
    }
}

#[test]
fn a_rollback_that_has_seen_its_own_fence_is_not_turned_by_older_tags() {
    let (w, bearing) = (&mut world(), &mut Bearing::default());
    let fence = |operation: &str| {
        Tags::from([(Flag::KEY.into(), format!("v2+op={operation}+edit=e+at=1000+fence=n+undoing=0"))])
    };
    way(w.custom(), bearing, &fence("other")).is("ok Forward");
    way(w, bearing, &fence(ME)).is("ok Back");
    way(w, bearing, &Tags::new()).is("ok Back");
}

#[test]
fn the_earlier_stack_tags_are_those_that_the_service_records_as_inherited() {
    let (w, team) = (&mut world(), |name: &str| Tags::from([("team".into(), name.into())]));
    let owner = w.mine().declaring(&w.request.resource, &w.request.desired, &team("a"));
    w.custom().shows(steady()).tagged(owner.to_tags()).tagged(team("a")).tagged(user_tags(1));
    let seen = having_seen(&[stack(FORWARD, 990).with("Tags", json!([{ "Key": "team", "Value": "b" }]))]);
    assert_eq!(seen.operation(), operation(stack(FORWARD, 990)));
    for (bearing, desired) in [(seen, team("b")), (Bearing::default(), team("a"))] {
        let tags = w.ask(|s| Ok(bearing.stack_tags(s, Some(live(s)?))));
        assert_eq!(tags, Ok(StackTags { previous: team("a"), desired }));
    }
}

fn change(state: &mut (Change, Bearing), s: &Scene) -> Step<(Option<String>, String)> {
    state.0.step(s, &mut state.1)
}

#[test]
fn a_new_name_asks_cloudformation_for_a_replacement_or_makes_one_at_the_live_count() {
    let (w, state) = (&mut world(), &mut Default::default());
    w.wants("ServiceName", "new").owns(steady().with("desiredCount", 7));
    let asked = w.run(state, change);
    assert!(matches!(asked, Err(Halt::Fail(Failure { code: crate::failure::Code::NotUpdatable, .. }))));
    w.custom().stack(FORWARD, 990).on(CreateService, json!({ "service": named("new", rolling()) }));
    w.run(&mut Default::default(), change).is("wait 1 Creating the service new.");
    assert_eq!(w.input(CreateService)["desiredCount"], 7);
    assert!(w.input(CreateService)["tags"].to_string().contains("replaces=shop/web"));
}

#[test]
fn a_replacement_that_an_earlier_delivery_made_is_seen_to_whatever_the_stack_does() {
    let is_taken_up = |w: &mut World, status| {
        let state: &mut (Change, Bearing) = &mut Default::default();
        let _ = w.custom().stack(status, 990).step(state, change);
        matches!(&state.0, Change::Replace(create) if create.service.is_some())
    };
    let w = &mut world();
    assert!(!is_taken_up(w.owns(steady()), BACK));
    assert!(!is_taken_up(w.wants("ServiceName", "new").shows(named("new", rolling())), BACK));
    assert!(is_taken_up(w.owns(named("new", rolling())), BACK));
    assert!(is_taken_up(w, FORWARD));
    assert!(!is_taken_up(world().owns(steady()).wants("Role", "other"), BACK));
    assert!(!is_taken_up(world().owns(steady()).keeps("ServiceName", "new").owns(named("new", rolling())), BACK));
}

#[test]
fn a_cancelled_update_writes_no_more() {
    let (w, state) = (&mut world(), &mut Default::default());
    w.custom().stack(FORWARD, 990).owns(steady()).throttles(UpdateService).run(state, change).is("trouble");
    w.stack(BACK, 990).at(1001).run(state, change).is("fail The stack is rolling back*");
    assert_eq!(w.writes(), []);
}

#[test]
fn a_cancelled_update_without_a_journal_does_not_take_itself_for_a_rollback() {
    let (w, state) = (&mut world(), &mut (Change::Undecided, having_seen(&[stack(FORWARD, 990)])));
    w.custom().stack(BACK, 990).shows(steady().tagged(user_tags(50)));
    w.run(&mut Default::default(), change).is("wait 5 Letting*");
    w.run(state, change).is("wait 5 Letting*");
    w.at(1010).run(state, change).is("fail The stack is rolling back*");
    assert_eq!(w.writes(), []);
}

#[test]
fn a_rollback_turns_into_an_update_only_until_it_has_found_the_journal() {
    for (tags, stays) in [(Tags::new(), false), (noted(journal("up")), true)] {
        let (w, state) = (&mut world(), &mut Default::default());
        w.custom().reversed().stack(BACK, 990).owns(steady()).tagged(tags).run(state, change).is("wait 5 Letting*");
        let _ = w.stack(FORWARD, 999).at(1001).step(state, change);
        assert_eq!(matches!(state.0, Change::RollBack(_)), stays);
    }
}

#[test]
fn an_update_that_has_only_noted_its_writes_heeds_the_journal_that_it_reverses() {
    let misled = "fail CloudFormation showed the stack going forward*";
    for (wrote, began, expected) in [("", 950, "wait 1 Asking*"), ("t", 950, misled), ("t", 890, "again")] {
        let mut update = Update::default();
        update.writer.books.journal = Some(Journal { wrote: wrote.into(), launch: None, ..journal(ME) });
        let state = &mut (Change::Update(update.into()), Bearing::default());
        let theirs = Journal { stack: operation(stack(FORWARD, began)), ..journal("up") };
        let w = &mut world();
        w.custom().reversed().stack(FORWARD, 950).owns(released()).tagged(noted(theirs));
        w.step(state, change).is(expected);
    }
}

#[test]
fn a_stack_that_does_not_show_yet_is_asked_for_again_rather_than_guessed_at() {
    for (message, expected) in [("Stack does not exist", "wait 1 Asking*"), ("other", "ok Forward")] {
        let (w, bearing) = (&mut world(), &mut Bearing::default());
        w.custom().refuses(DescribeStacks, message).step(bearing, refresh).is("ok");
        way(w, bearing, &Tags::new()).is(expected);
    }
}

#[test]
fn the_stack_is_not_asked_while_a_deployment_is_followed_or_once_the_update_has_settled() {
    let (w, state) = (&mut world(), &mut Default::default());
    w.custom().stack(FORWARD, 990).owns(steady()).on(UpdateService, json!({ "service": rolling() }));
    w.run(state, change).is("wait 1");
    w.stack(BACK, 990).becomes(released()).at(1100).run(state, change).is("ok (None, )");
    assert_eq!(w.reads(DescribeStacks), 0);
    assert!(w.journal().stack == operation(stack(FORWARD, 990)) && w.receipt().stack == w.journal().stack);
}

#[test]
fn a_request_that_was_prompt_needs_no_fence_of_its_own_before_a_deployment_only() {
    for (path, value, is_fenced) in [("TaskDefinition", json!("web:2"), false), ("DesiredCount", json!(5), true)] {
        let (w, state) = (&mut world(), &mut (Change::Undecided, Bearing::default()));
        w.custom().stack(FORWARD, 1000).step(&mut state.1, refresh).is("ok");
        w.custom().at(1005).stack(FORWARD, 1000).wants_only(path, value).owns(steady()).throttles(UpdateService);
        w.run(state, change).is("trouble");
        assert_eq!(w.sent.len(), 2 + usize::from(is_fenced));
    }
}

#[test]
fn a_view_of_the_creation_or_of_a_noted_operation_under_another_id_is_stale() {
    let during = |stack| noted(Journal { started: 950.0, stack: operation(stack), ..journal("up") });
    let creating = json!({ "StackStatus": "CREATE_IN_PROGRESS" });
    way_at(&mut world(), creating, Tags::new()).is("wait 1 Asking*");
    way_at(&mut world(), listed(BACK, 950, "b", true), during(listed(FORWARD, 950, "a", false))).is("wait 1 Asking*");
}

#[test]
fn only_a_new_namesake_whose_tags_do_not_show_yet_is_waited_for() {
    let waits = |namesake: Value| {
        let w = &mut world();
        w.custom().stack(FORWARD, 990).wants("ServiceName", "new").owns(steady()).shows(namesake).at(1010);
        let end = w.step(&mut Default::default(), change);
        matches!(end, Err(Halt::Wait(_, note)) if note.contains("new service's tags"))
    };
    let made_at = |at: u32| named("new", rolling()).with("createdAt", at);
    assert!(waits(made_at(1005)));
    assert!(!waits(made_at(995)) && !waits(made_at(1000)));
    assert!(!waits(made_at(1005).status("INACTIVE")) && !waits(made_at(1005).tagged(user_tags(1))));
}

#[test]
fn an_operation_that_began_as_this_request_was_sent_has_not_had_its_turn() {
    for (began, expected) in [(997, "fail *looks like its rollback."), (998, "ok"), (1000, "ok")] {
        let bearing = having_seen(&[stack(FORWARD, began)]);
        let tags = noted(Journal { stack: operation(stack(FORWARD, began)), ..journal("up") });
        world().custom().reversed().ask(|s| bearing.check_turn(s, &tags)).is(expected);
    }
}

#[test]
fn a_rollbacks_fence_outdates_a_view_of_its_operation_and_of_earlier_ones() {
    let fence = |undoing: f64| {
        Tags::from([(Flag::KEY.into(), format!("v2+op=back+edit=other+at=955+fence=1+undoing={undoing}"))])
    };
    for (began, undone, expected) in [
        (940, 950.0, "wait 1 Asking*"),
        (950, 950.0, "wait 1 Asking*"),
        (960, 950.0, "ok Back"),
        (999, 999.0, "ok Back"),
    ] {
        way_at(&mut world(), stack(BACK, began), fence(undone)).is(expected);
    }
}

#[test]
fn a_rollbacks_fence_dates_the_operation_that_it_undoes() {
    let w = &mut world();
    w.custom().reversed().stack(BACK, 990).owns(steady());
    w.run(&mut Default::default(), change).is("wait 5 Letting*");
    assert_eq!(Flag::from_tags(&w.tags()).and_then(|fence| fence.undoing), Some(990.0));
}
