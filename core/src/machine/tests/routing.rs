//! The machines of listeners and rules.

use super::*;
use crate::machine::Progress;
use crate::model::ResourceKind::{self, Listener, Rule};
use crate::properties::Properties;

const BALANCER: &str = "arn:aws:elasticloadbalancing:r:1:loadbalancer/app/shop/1";
const LISTENER: &str = "arn:aws:elasticloadbalancing:r:1:listener/app/shop/1/2";
const RULE: &str = "arn:aws:elasticloadbalancing:r:1:listener-rule/app/shop/1/2/3";
const IDLE: &str = "tcp.idle_timeout.seconds";
const DENIED: &str = "fail *LoadBalancerNames lists: add shop.*";

fn split(blue: u32, green: u32) -> Value {
    let groups = json!([{ "TargetGroupArn": BLUE, "Weight": blue }, { "TargetGroupArn": GREEN, "Weight": green }]);
    json!([{ "Type": "forward", "ForwardConfig": { "TargetGroups": groups } }])
}

fn sticky(mut actions: Value) -> Value {
    actions[0].put("ForwardConfig.TargetGroupStickinessConfig", json!({ "Enabled": true, "DurationSeconds": 1 }));
    actions
}

fn path(pattern: &str) -> Value {
    json!([{ "Field": "path-pattern", "Values": [pattern] }])
}

fn template(kind: ResourceKind) -> Value {
    match kind {
        Listener => {
            json!({ "LoadBalancerArn": BALANCER, "Port": 80, "Protocol": "HTTP", "DefaultActions": split(1, 0) })
        }
        _ => json!({ "ListenerArn": LISTENER, "Priority": 1, "Conditions": path("/"), "Actions": split(1, 0) }),
    }
}

fn reply(kind: ResourceKind, shown: Value) -> Value {
    match kind {
        Listener => json!({ "Listeners": [shown.with("ListenerArn", LISTENER)] }),
        _ => json!({ "Rules": [shown.with("RuleArn", RULE)] }),
    }
}

/// An update with no edit yet, of one that is ours and is as its template says.
fn of(kind: ResourceKind) -> World {
    let mut w = world();
    let properties = Properties::parse_as(kind, &template(kind), false);
    (w.request.previous, w.request.desired) = (properties.clone(), properties);
    w.request.physical_id = if kind == Listener { LISTENER } else { RULE }.into();
    w.router_tags = w.mine().to_tags();
    w.custom()
        .stack("UPDATE_IN_PROGRESS", 1000)
        .on(DescribeRules, json!({ "Rules": [{ "RuleArn": "d", "IsDefault": true }] }));
    w.reads_as(template(kind)).answers_with(template(kind));
    w
}

fn creating(kind: ResourceKind) -> World {
    let mut w = of(kind);
    w.request.physical_id.clear();
    w.doing(Action::Create).when(DescribeListeners, "LoadBalancerArn", json!({}));
    w.on(CreateListener, reply(kind, template(kind))).on(CreateRule, reply(kind, template(kind)));
    w
}

impl World {
    fn reads_as(&mut self, shown: Value) -> &mut Self {
        match self.request.desired.kind() {
            Listener => self.on(DescribeListeners, reply(Listener, shown)),
            _ => self.when(DescribeRules, "RuleArns", reply(Rule, shown)),
        }
    }

    fn answers_with(&mut self, shown: Value) -> &mut Self {
        self.on(ModifyListener, reply(Listener, shown.clone())).on(SetRulePriorities, reply(Rule, shown))
    }

    /// The next request, which is the rollback of this one.
    fn rolling_back(&mut self) -> &mut Self {
        (self.request.token, self.request.issued) = ("rollback-token".into(), Some(1010.0));
        self.reversed().at(1010).stack("UPDATE_ROLLBACK_IN_PROGRESS", 1000)
    }

    /// Through every pause that takes no time.
    fn carry_on(&mut self, progress: &mut Progress) -> Step<String> {
        let mut sent = Vec::new();
        for _ in 0..20 {
            let end = self.invoke(progress);
            sent.append(&mut self.sent);
            if !matches!(end, Err(Halt::Wait(0.0, _))) {
                self.sent = sent;
                return end;
            }
        }
        panic!("the operation goes round in a circle");
    }

    fn finish(&mut self) -> Step<String> {
        self.carry_on(&mut Progress::new(&self.request, self.now))
    }

    fn last(&self, api: Api) -> &Value {
        &self.sent.iter().rfind(|call| call.api == api).expect("such a write").input
    }

    fn noted(&self) -> Journal {
        Journal::from_tags(&self.router_tags, Journal::UPDATE).expect("a journal")
    }

    fn fences(&self) -> usize {
        self.sent.iter().filter(|call| call.input.to_string().contains(Flag::KEY)).count()
    }
}

#[test]
fn an_update_writes_its_fence_its_journal_and_the_touched_member_once() {
    let w = &mut of(Listener);
    w.finish().is("ok");
    assert_eq!(w.sent, []);
    let progress = &mut w.wants("Port", 81).begin();
    w.carry_on(progress).is("ok");
    assert_eq!(Vec::from_iter(w.sent.iter().map(|it| it.api)), [AddTags, AddTags, ModifyListener, AddTags]);
    assert_eq!(*w.input(ModifyListener), json!({ "ListenerArn": LISTENER, "Port": 81 }));
    assert_eq!((progress.default_rule(), &progress.service), (Some("d"), &None));
    let Journal { operation, edit, started, wrote, settled, stack, .. } = w.noted();
    assert_eq!((&*operation, edit, started, &*wrote), (ME, w.request.edit(), 1000.0, "p"));
    assert!(settled && stack.is_some());
    w.finish().is("ok");
    assert_eq!(w.sent, []);

    (w.request.token, w.request.issued) = ("the-next-token".into(), Some(1100.0));
    w.at(1100).stack("UPDATE_IN_PROGRESS", 1100).wants("Port", 82).finish().is("ok");
    assert_eq!(w.noted().past, [ME]);
    w.request = of(Listener).request;
    w.finish().is("overtaken");
}

#[test]
fn an_update_waits_for_fresh_tags_and_is_refused_by_ownership_permission_and_its_stack() {
    let edit = || {
        let mut w = of(Listener);
        w.wants("Port", 81);
        w
    };
    edit().lagging().finish().is("wait 1 Waiting for the listener's latest tags.");
    edit().denies(AddTags).finish().is(DENIED);
    edit().denies(ModifyListener).finish().is(DENIED);
    edit().refuses(ModifyListener, "no").finish().is("fail ModifyListener failed*");
    edit().stack("DELETE_IN_PROGRESS", 1000).finish().is("fail The stack is being*");
    let w = &mut edit();
    w.answers(DescribeListeners, "ListenerNotFound").finish().is("wait 1 *to show the listener.");
    w.answers(AddTags, "ListenerNotFound").finish().is("fail *has been deleted*");
    w.rolling_back().finish().is("ok");
    let w = &mut edit();
    w.router_tags = anothers();
    w.finish().is("fail ListenerArn: *belongs to other/Api*");
    w.rolling_back().finish().is("ok");
    assert_eq!(w.writes(), []);
}

#[test]
fn tags_and_the_owners_mark_change_by_themselves() {
    let w = &mut of(Rule);
    w.wants("Tags", json!([{ "Key": "a", "Value": "b" }])).finish().is("ok");
    assert_eq!((w.writes(), &*w.router_tags["a"]), (vec![], "b"));
    w.rolling_back().finish().is("ok");
    assert_eq!(w.input(RemoveTags)["TagKeys"], json!(["a"]));
    let w = &mut of(Rule);
    w.wants("AdoptExisting", true).finish().is("ok");
    assert!(Owner::from_tags(&w.router_tags).unwrap().adopted);
    w.router_tags.clear();
    w.keeps("AdoptExisting", false).finish().is("ok");
    assert!(Owner::from_tags(&w.router_tags).is_some());
}

#[test]
fn actions_are_built_on_a_writes_reply_and_wait_for_a_split_in_either_view() {
    for (kind, modify) in [(Listener, ModifyListener), (Rule, ModifyRule)] {
        let (w, showing) = (&mut of(kind), |actions| template(kind).with(kind.actions(), actions));
        w.wants(kind.actions(), sticky(split(1, 0))).reads_as(showing(split(9, 1))).finish().is("wait 4 *is split*");
        assert_eq!(w.sent, []);
        w.reads_as(template(kind)).answers_with(showing(split(9, 1))).finish().is("wait 4 *is split*");
        w.answers_with(showing(split(0, 7))).finish().is("ok");
        assert_eq!(w.last(modify)[kind.actions()], sticky(split(0, 7)));
    }
    let w = &mut of(Rule);
    w.wants("Actions", sticky(split(1, 0)))
        .answers(SetRulePriorities, "RuleNotFound")
        .finish()
        .is("fail *RuleNotFound*");
    w.answers(SetRulePriorities, "ValidationError").finish().is("ok");
    assert_eq!(w.input(ModifyRule)["Actions"], sticky(split(1, 0)));
}

#[test]
fn drift_is_saved_from_a_reply_behind_a_second_fence_and_an_old_read_is_not() {
    let drifted = template(Listener).with("Port", 90);
    for (current, was, fences) in [(&drifted, Some(json!(90)), 2), (&template(Listener), None, 1)] {
        let w = &mut of(Listener);
        w.wants("Port", 81).reads_as(drifted.clone()).answers_with(current.clone()).finish().is("ok");
        assert_eq!((w.noted().was.remove(&'p'), w.fences()), (was, fences));
    }
    let (w, live) = (&mut of(Listener), template(Listener).with("Port", 81));
    w.wants("Port", 81).reads_as(live.clone()).answers_with(live).finish().is("ok");
    assert_eq!((w.input(ModifyListener), w.fences()), (&json!({ "ListenerArn": LISTENER }), 2));
}

#[test]
fn what_no_reply_can_show_is_waited_out() {
    let (moved, rewrite) = (template(Rule).with("Priority", 5), json!([{ "Type": "url-rewrite" }]));
    for (read, path, value, doubt) in [
        (&moved, "Priority", json!(2), "Priority"),
        (&moved, "Actions", sticky(split(1, 0)), "Priority"),
        (&template(Rule).with("Transforms", rewrite.clone()), "Transforms", rewrite, "Transforms"),
    ] {
        let w = &mut of(Rule);
        let progress = &mut w.wants(path, value).reads_as(read.clone()).begin();
        w.carry_on(progress).is(&format!("wait 1 The live {doubt} is not*"));
        assert_eq!(w.writes(), []);
        w.at(1100).carry_on(progress).is("wait 15 *");
        w.at(1360).carry_on(progress).is("ok");
        if path == "Actions" {
            assert_eq!(w.last(SetRulePriorities)["RulePriorities"][0]["Priority"], 5);
        }
    }
    let w = &mut of(Rule);
    w.wants("Priority", 2).wants("Actions", sticky(split(1, 0))).finish().is("ok");
    assert_eq!(w.writes(), [SetRulePriorities, SetRulePriorities, ModifyRule]);
    assert!(w.sent.iter().all(|call| call.input["RulePriorities"][0]["Priority"] != 1));
}

#[test]
fn a_rollback_reverts_what_landed_once_and_leaves_what_others_changed() {
    for (port, reverts) in [(81, true), (80, false), (90, false)] {
        let (w, live) = (&mut of(Listener), template(Listener).with("Port", port));
        w.wants("Port", 81).finish().is("ok");
        w.rolling_back().reads_as(live.clone()).answers_with(live);
        w.finish().is(if port == 90 { "ok *left alone: Port." } else { "ok" });
        assert_eq!(w.input(ModifyListener)["Port"] == 80, reverts);
        let Receipt { undoes, edit, started, stack, filed, .. } = Receipt::from_tags(&w.router_tags).unwrap();
        assert_eq!((undoes.as_deref(), edit, started, filed), (Some(ME), w.request.edit(), 1010.0, 1010.0));
        assert!(stack.is_some() && Flag::from_tags(&w.router_tags).unwrap().undoing.is_some());
        w.finish().is("ok");
        assert_eq!(w.sent, []);
    }
}

#[test]
fn without_a_journal_a_rollback_goes_by_the_templates_only_if_there_was_no_room() {
    let w = &mut of(Listener);
    w.wants("Port", 81).reads_as(template(Listener).with("Port", 81)).rolling_back().finish().is("ok");
    assert_eq!(w.writes(), []);
    w.router_tags = (0..50).map(|it| (it.to_string(), String::new())).collect();
    w.answers(AddTags, "TooManyTags").finish().is("ok There was no room*: Tags, Port.");
    assert_eq!(w.input(ModifyListener)["Port"], 80);
    w.denies(AddTags).finish().is("ok");
}

#[test]
fn attributes_go_last_and_are_read_again_after_a_new_protocol() {
    let idle = |value| json!([{ "Key": IDLE, "Value": value }]);
    let w = &mut of(Listener);
    w.on(DescribeListenerAttributes, json!({ "Attributes": idle("350") })).wants("ListenerAttributes", idle("60"));
    let progress = &mut w.wants("Protocol", "TCP").begin();
    w.invoke(progress).is("wait 0 Looking again.");
    w.invoke(progress).is("wait 0 Looking again.");
    assert_eq!(w.writes(), [ModifyListener]);
    w.invoke(progress).is("ok");
    assert_eq!(w.input(ModifyListenerAttributes)["Attributes"], idle("60"));
}

#[test]
fn create_names_one_only_when_it_bears_this_requests_mark() {
    let w = &mut creating(Listener);
    let progress = &mut w.wants("ListenerAttributes", json!([{ "Key": IDLE, "Value": "60" }])).begin();
    w.carry_on(progress).is("ok");
    assert_eq!(
        (w.writes(), progress.service.as_deref()),
        (vec![CreateListener, ModifyListenerAttributes], Some(LISTENER))
    );
    assert_eq!(crate::view::keyed(&w.input(CreateListener)["Tags"]), w.mine().to_tags());
    w.answers(ModifyListenerAttributes, "ListenerNotFound").finish().is("wait 1 *to show the listener.");
    w.refuses(ModifyListenerAttributes, "no").finish().is("fail ModifyListenerAttributes*");
    assert!(!w.writes().contains(&DeleteListener));

    w.router_tags.clear();
    let progress = &mut w.begin();
    w.carry_on(progress).is("wait 1 *");
    w.at(1100).carry_on(progress).is("wait 15 *");
    w.router_tags = anothers();
    w.carry_on(progress).is("fail Port: the port 80 of *is taken by*");
    assert_eq!(progress.service, None);
}

#[test]
fn a_taken_place_is_waited_for_as_long_as_it_may_be_this_requests_own() {
    for (began, is_patient) in [(1000, false), (1020, false), (1021, true)] {
        let w = &mut creating(Rule);
        let progress = &mut w.answers(CreateRule, "PriorityInUse").at(began).begin();
        w.carry_on(progress).is("wait *");
        w.at(began + 20).carry_on(progress).is(if is_patient { "wait *" } else { "fail *PriorityInUse*" });
    }
    creating(Rule).answers(CreateRule, "TooManyRules").finish().is("fail *TooManyRules*");

    let w = &mut creating(Rule);
    w.when(DescribeRules, "ListenerArn", json!({ "NextMarker": "m" })).when(
        DescribeRules,
        "Marker",
        reply(Rule, template(Rule)),
    );
    w.finish().is("ok");
    assert_eq!(w.sent, []);
}

#[test]
fn adoption_marks_it_and_says_how_it_differs() {
    let w = &mut creating(Listener);
    w.router_tags.clear();
    w.wants("AdoptExisting", true).finish().is("fail AdoptExisting: no listener has the port 80 of arn:*");
    w.reads_as(template(Listener).with("Protocol", "TCP")).finish().is("ok Adopted *differs in Protocol;*");
    assert_eq!((w.writes(), Owner::from_tags(&w.router_tags).unwrap().adopted), (vec![], true));
    w.finish().is("ok Adopted*");
    assert_eq!(w.sent, []);
}

#[test]
fn a_replacement_copies_the_weights_and_its_rollback_names_the_old_one() {
    let (w, other) = (&mut of(Rule), LISTENER.replace("/2", "/9"));
    w.on(CreateRule, reply(Rule, template(Rule))).answers_with(template(Rule).with("Actions", split(0, 5)));
    w.wants("ListenerArn", &*other).finish().is("ok");
    assert_eq!(w.input(CreateRule)["Actions"], split(0, 5));
    let marks = crate::view::keyed(&w.input(CreateRule)["Tags"]);

    let progress = &mut w.rolling_back().begin();
    w.carry_on(progress).is("ok");
    assert_eq!(progress.service, None);
    let new = json!({ "Rules": [template(Rule).with("RuleArn", RULE.replace("/2", "/9"))] });
    w.when(DescribeRules, "RuleArns", new).finish().is("ok *does not record which one it replaced.");
    w.router_tags = marks;
    let progress = &mut w.begin();
    w.carry_on(progress).is("ok");
    assert_eq!(progress.service.as_deref(), Some(RULE));
}

#[test]
fn delete_goes_by_the_marks_behind_a_fence() {
    let w = &mut of(Rule);
    w.doing(Action::Delete).finish().is("ok");
    assert_eq!((w.fences(), w.input(DeleteRule)), (1, &json!({ "RuleArn": RULE })));
    w.answers(DeleteRule, "RuleNotFound").finish().is("ok");
    w.denies(DeleteRule).finish().is(DENIED);
    w.router_tags = anothers();
    w.finish().is("ok The rule * was left in place: it belongs to other/Api.");
    w.request.physical_id = "never-made".into();
    w.finish().is("ok");
    assert_eq!((w.sent.len(), w.looked.len()), (0, 0));
}
