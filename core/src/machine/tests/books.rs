//! The journal and the receipt.

use super::*;
use crate::machine::books::{Books, Recorded, Room, owner_update};
use crate::plan::Plan;

fn news(books: &mut Books, tags: Tags) -> bool {
    world().step(books, |it, s| Ok(it.take_news(s, &tags))).unwrap()
}

#[test]
fn a_twins_journal_is_news_once_and_again_with_a_later_launch() {
    let books = &mut Books::default();
    assert!(!news(books, noted(journal("other"))));
    assert!(news(books, noted(journal(ME))) && books.held == Some(journal(ME)));
    assert!(!news(books, noted(Journal { wrote: "d".into(), ..journal(ME) })));
    let launched = |at| Journal { launch: Some(Launch { at, ..launch() }), wrote: "td".into(), ..journal(ME) };
    assert!(news(books, noted(launched(1001.0))) && !news(books, noted(launched(999.0))));
    assert_eq!(books.journal, Some(launched(1001.0)));
}

#[test]
fn a_copy_of_a_twins_note_takes_the_value_that_the_twin_saves_later() {
    let (books, first) = (&mut Books::default(), Journal { wrote: "d".into(), ..journal(ME) });
    let second = Journal { was: [('d', 5.into())].into(), ..first.clone() };
    for view in [&first, &second, &first] {
        news(books, noted(view.clone()));
    }
    assert_eq!(books.journal, Some(second));
}

#[test]
fn a_twins_receipt_is_taken_only_if_it_is_no_older_and_says_more() {
    let filed = |filed, answered: &str| Receipt { filed, answered: answered.into(), ..receipt(ME) };
    for (at, answered, is_taken) in [(950.0, "td", true), (949.0, "td", false), (951.0, "d", false), (951.0, "", false)]
    {
        let books = &mut Books::default();
        news(books, filed(950.0, "t").to_tags());
        news(books, filed(at, answered).to_tags());
        assert_eq!(books.receipt, Some(if is_taken { filed(at, answered) } else { filed(950.0, "t") }));
    }
}

fn open(w: &mut World, tags: impl IntoIterator<Item = Tags>) -> Journal {
    let tags = tags.into_iter().flatten().collect();
    w.ask(|s| Ok(Books::default().open(s, &tags, Some(Default::default())))).unwrap()
}

#[test]
fn a_fresh_journal_names_the_latest_operations_that_it_overtakes() {
    let fresh =
        Journal { started: 1000.0, wrote: String::new(), launch: None, stack: Some(Default::default()), ..journal(ME) };
    assert_eq!(open(&mut world(), []), fresh);
    let last = || noted(Journal { past: ["c", "b", "a"].map(String::from).into(), ..journal("up") });
    let old = Journal { past: vec!["up".into()], ..journal("back") }.to_tags(Journal::ROLLBACK);
    for rollback in [Receipt { undoes: Some("up".into()), ..receipt("back") }.to_tags(), old] {
        let past = ["back", "up", "c", "b"].map(String::from).into();
        assert_eq!(open(&mut world(), [last(), rollback]), Journal { past, ..fresh.clone() });
    }
}

#[test]
fn only_a_retry_of_the_same_edit_inherits_what_was_written() {
    let (was, put) = ([('t', json!(":7"))].into(), [('t', json!("web:8"))].into());
    let last = Journal { was, put, lost: "n".into(), ..journal("up") };
    let it = open(&mut world(), [noted(last.clone())]);
    assert_eq!((&it.wrote, &it.was, &it.put, &it.lost), (&last.wrote, &last.was, &last.put, &last.lost));
    assert_eq!(it.past, ["up"]);
    assert_eq!(open(world().reversed(), [noted(last)]).wrote, "");
}

fn record(books: &mut Books, s: &Scene) -> Step<Recorded> {
    books.record(s, &Room::new(live(s)?, &Plan::default()), journal(ME), Tags::new(), user_tags(1))
}

#[test]
fn a_journal_is_written_once_along_with_its_riders() {
    let (w, books) = (&mut world(), &mut Books::default());
    w.shows(steady()).step(books, record).is("ok Written");
    assert!(w.journal() == journal(ME) && w.tags().contains_key("key-0"));
    w.step(books, record).is("ok Nothing");
}

#[test]
fn a_service_that_cannot_hold_a_journal_still_updates() {
    for service in [steady().tagged(user_tags(50)), steady().with("serviceArn", SHORT_ARN)] {
        world().shows(service).step(&mut Books::default(), record).is("ok Nothing");
    }
    let (w, books) = (&mut world(), &mut Books::default());
    w.shows(steady()).denies(TagResource).step(books, record).is("ok Refused");
    w.step(books, record).is("ok Nothing");
    assert!(books.held.is_none() && books.journal.is_some());
}

#[test]
fn a_journal_is_not_given_up_on_a_view_that_showed_room_nor_left_behind_its_writes() {
    let (w, books) = (&mut world(), &mut Books::default());
    w.shows(steady()).refuses(TagResource, "at most 50 tags").step(books, record).is("wait 1 Looking again*");
    w.mends(TagResource).step(books, record).is("ok Written");
    books.held = Some(Journal { wrote: String::new(), ..journal(ME) });
    w.denies(TagResource).step(books, record).is("fail TagResource*");
}

#[test]
fn a_journal_whose_write_may_have_landed_is_kept() {
    let (w, books) = (&mut world(), &mut Books::default());
    w.shows(steady()).throttles(TagResource).step(books, record).is("trouble");
    assert_eq!(books.journal, None);
    w.faults(TagResource).step(books, record).is("trouble");
    assert_eq!(books.journal, Some(journal(ME)));
}

#[test]
fn a_value_that_would_take_too_many_tags_is_given_up() {
    let (w, large) = (&mut world(), Journal { was: [('n', json!(["x".repeat(2000)]))].into(), ..journal(ME) });
    let record = |books: &mut Books, s: &Scene| {
        books.record(s, &Room::new(live(s)?, &Plan::default()), large.clone(), Tags::new(), Tags::new())
    };
    w.shows(steady()).step(&mut Books::default(), record).is("ok Written");
    assert_eq!(w.journal().lost, "n");
}

#[test]
fn room_is_what_is_free_both_before_and_after_the_users_tags_change() {
    let (w, tags) = (&mut world(), json!([{ "Key": "key-0", "Value": "value" }]));
    let (full, bare) = (steady().tagged(user_tags(49)), steady());
    let adding = w.wants("Tags", json!([{ "Key": "more", "Value": "value" }])).plan(&full);
    assert_eq!(Room::new(&Live::new(bare), &adding).tightest().len(), 1);
    let removing = world().had("Tags", tags).plan(&full);
    assert_eq!(Room::new(&Live::new(full.clone()), &removing).tightest().len(), 49);
    let record =
        |it: &mut Books, s: &Scene| it.record(s, &Room::new(live(s)?, &adding), journal(ME), Tags::new(), Tags::new());
    w.shows(full).step(&mut Books::default(), record).is("ok Nothing");
}

fn amended() -> Books {
    let mut books = Books::default();
    world().at(1003).step(&mut books, |it, s| Ok(it.amend(s).settled)).is("ok false");
    books
}

fn file(books: &mut Books, s: &Scene) -> Step<bool> {
    books.file(s, live(s)?)
}

fn file_at_last(books: &mut Books, s: &Scene) -> Step {
    books.file_at_last(s, live(s)?, Tags::new())
}

#[test]
fn an_amended_receipt_is_filed_once() {
    let (w, books) = (&mut world(), &mut amended());
    w.shows(steady()).step(books, file).is("ok true");
    assert_eq!(w.receipt(), Receipt { started: 1000.0, filed: 1003.0, settled: false, ..receipt(ME) });
    w.step(books, file).is("ok false");
    w.step(books, file_at_last).is("ok");
    assert_eq!(w.sent, []);
}

#[test]
fn a_receipt_holds_nothing_up_and_is_tried_five_times_in_all() {
    let (w, books) = (&mut world(), &mut amended());
    w.shows(steady()).throttles(TagResource).step(books, file).is("ok true");
    w.step(books, file).is("ok false");
    for expected in ["trouble", "trouble", "trouble", "ok"] {
        w.step(books, file_at_last).is(expected);
    }
    w.denies(TagResource).step(&mut amended(), file_at_last).is("ok");
}

#[test]
fn a_receipt_does_not_take_the_journals_place() {
    for service in [steady().tagged(user_tags(49)), steady().with("serviceArn", SHORT_ARN)] {
        let w = &mut world();
        w.shows(service).step(&mut amended(), file_at_last).is("ok");
        assert_eq!(w.sent, []);
    }
}

#[test]
fn the_owner_is_written_only_when_its_record_changes() {
    let (w, mine) = (&mut world(), world().mine().to_tags());
    assert!(w.holds(|s| owner_update(s, &mine, &StackTags::default()).is_empty()));
    assert!(w.holds(|s| owner_update(s, &Tags::new(), &StackTags::default()).contains_key(Owner::KEY)));
    assert!(w.wants("AdoptExisting", true).holds(|s| !owner_update(s, &mine, &StackTags::default()).is_empty()));
}

#[test]
fn only_a_fence_and_an_earlier_receipt_make_way_for_the_journal() {
    let clear = |w: &mut World, books: &Books| {
        w.ask(|s| books.clear_room(s, &Room::new(live(s)?, &Plan::default()), &journal(ME), &Tags::new()))
    };
    let ours = || [Flag::KEY, Receipt::KEY].map(|key| (key.into(), String::new())).into();
    let full = || steady().tagged(user_tags(48)).tagged(ours());
    let w = &mut world();
    clear(w.shows(steady().tagged(user_tags(50))), &Books::default()).is("ok");
    clear(w.shows(full()), &Books::default()).is("again");
    assert_eq!(w.tags(), user_tags(48));
    clear(w.shows(full()), &amended()).is("again");
    assert_eq!(w.input(UntagResource)["tagKeys"], json!([Flag::KEY]));
    clear(w.shows(full()).denies(UntagResource), &Books::default()).is("ok");
}

#[test]
fn a_twins_saved_value_outweighs_our_own_unless_ours_has_been_confirmed() {
    let saving = |count: i64| Journal { wrote: "d".into(), was: [('d', json!(count))].into(), ..journal(ME) };
    for (held, expected) in [(None, 5), (Some(saving(4)), 4)] {
        let mut books = Books::default();
        (books.journal, books.held) = (Some(saving(4)), held);
        world().step(&mut books, |it, s| Ok(it.take_news(s, &noted(saving(5))))).is("ok false");
        assert_eq!(books.journal, Some(saving(expected)));
    }
}

#[test]
fn a_receipt_that_is_turned_away_is_tried_ever_less_often_and_never_in_a_crowd() {
    let (w, books) = (&mut world(), &mut amended());
    assert!(!Books::default().is_receipt_overdue(9000.0));
    w.shows(steady()).throttles(TagResource);
    for overdue_at in [1018.0, 1033.0, 1048.0] {
        w.step(books, file_at_last).is("trouble");
        assert!(books.is_receipt_overdue(overdue_at) && !books.is_receipt_overdue(overdue_at - 1.0));
    }
    let mut crowded = books.clone();
    crowded.is_crowded = true;
    assert!(!crowded.is_receipt_overdue(9000.0));
    w.step(books, file_at_last).is("trouble");
    assert!(!books.is_receipt_overdue(9000.0), "the last try is kept for the end");
}

#[test]
fn an_earlier_journal_goes_first_only_if_the_users_new_tags_would_push_it_out() {
    let earlier = || Tags::from([(Journal::UPDATE.into(), String::new())]);
    let cleared = |others: usize, books: &Books| {
        let (w, service) = (&mut world(), steady().tagged(user_tags(others)).tagged(earlier()));
        let plan = w.wants("Tags", super::update::tag("more")).plan(&service);
        let _ = w.shows(service).ask(|s| books.clear_room(s, &Room::new(live(s)?, &plan), &journal(ME), &Tags::new()));
        !w.tags().contains_key(Journal::UPDATE)
    };
    let mut begun = Books::default();
    begun.journal = Some(journal(ME));
    assert!(cleared(49, &Books::default()));
    assert!(!cleared(49, &begun) && !cleared(48, &Books::default()));
}

#[test]
fn an_earlier_journal_stays_while_a_fence_makes_way() {
    let ours = [Flag::KEY, Journal::UPDATE].map(|key| (key.into(), String::new())).into();
    let (w, owner) = (&mut world(), world().mine().to_tags());
    w.shows(steady().tagged(user_tags(48)).tagged(ours));
    w.ask(|s| Books::default().clear_room(s, &Room::new(live(s)?, &Plan::default()), &journal(ME), &owner)).is("again");
    assert_eq!(w.input(UntagResource)["tagKeys"], json!([Flag::KEY]));
}

#[test]
fn a_throttled_journal_means_a_crowd_unless_a_write_of_it_may_yet_land() {
    let (w, books) = (&mut world(), &mut Books::default());
    w.shows(steady()).throttles(TagResource).step(books, record).is("trouble");
    assert!(books.is_crowded);
    w.mends(TagResource).step(&mut books.clone(), |it, s| record(it, s).map(|_| it.is_crowded)).is("ok true");
    w.faults(TagResource).step(books, record).is("trouble");
    assert!(!books.is_crowded);
}
