//! The UPDATE that ends an import.

use super::*;
use crate::machine::import::{recognise, step};

const REFUSED: &str = "fail previousResourceProperties: missing*";

fn importing() -> World {
    let mut w = world();
    w.request.lacks_previous = true;
    w.shows(steady()).stack("IMPORT_IN_PROGRESS", 990);
    w
}

fn import(w: &mut World, stack_tags: Tags) -> Step<String> {
    w.ask(|s| step(s, &StackTags { desired: stack_tags.clone(), ..StackTags::default() }))
}

#[test]
fn an_update_without_previous_properties_is_an_import_unless_something_says_otherwise() {
    importing().ask(recognise).is("ok true");
    importing().denies(DescribeStacks).ask(recognise).is("ok true");
    importing().tagged(anothers()).ask(recognise).is("ok true");
    importing().throttles(DescribeStacks).ask(recognise).is("trouble");
    importing().stack("UPDATE_IN_PROGRESS", 990).ask(recognise).is(REFUSED);
    importing().owns(steady()).ask(recognise).is(REFUSED);
    importing().reversed().ask(recognise).is(REFUSED);
    world().ask(recognise).is("ok false");
}

#[test]
fn an_import_writes_the_stacks_tags_and_our_mark_and_nothing_else() {
    let w = &mut importing();
    w.wants("Tags", json!([{ "Key": "key-0", "Value": "own" }]));
    import(w, user_tags(2)).is("ok Imported web as it is. The template differs in TaskDefinition;*");
    assert!(w.writes().is_empty() && !w.owner().is_another_than(&w.request.resource));
    assert_eq!(w.tags().keys().filter(|key| key.starts_with("key")).collect::<Vec<_>>(), ["key-1"]);
    import(w, user_tags(2)).is("ok Imported*");
    assert_eq!(w.sent, []);
}

#[test]
fn an_import_leaves_out_the_tags_that_cannot_or_may_not_go_on() {
    let w = &mut importing();
    import(w, user_tags(50)).is("ok Imported*");
    assert_eq!(w.tags(), user_tags(50));
    for service in [steady().tagged(anothers()), steady().with("serviceArn", SHORT_ARN)] {
        import(w.shows(service), user_tags(1)).is("ok Imported*");
        assert_eq!(w.sent, []);
    }
}

#[test]
fn an_import_goes_through_the_whole_operation_and_fails_if_its_service_is_gone() {
    let w = &mut importing();
    w.invoke(&mut w.begin()).is("ok Imported web*");
    import(w.shows(steady().status("INACTIVE")), Tags::new()).is("fail *does not exist*");
}
