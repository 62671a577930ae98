//! ECS's latest reason, in the progress message.

use super::*;
use crate::machine::reason::Reason;

const UNPLACED: &str = "(service web) was unable to place a task.";

fn reading(it: &mut Reason, s: &Scene) -> Step<Option<String>> {
    it.latest(s, &place(), 1002.0, true)
}

#[test]
fn a_reason_is_read_once_a_minute_and_kept_in_between() {
    let (w, it) = (&mut world(), &mut Reason::default());
    w.shows(rolling().event(1002, UNPLACED)).step(it, reading).is("ok None");
    w.shows(rolling().event(1003, UNPLACED)).at(1059).step(it, reading).is("ok None");
    w.at(1060).step(it, reading).is("ok Some(ECS last reported: *unable to place a task.)");
    w.at(1061).step(it, reading).is("ok Some(*)");
    assert_eq!(w.looked, []);
    w.at(2000).step(it, |it, s| it.latest(s, &place(), 1002.0, false)).is("ok None");
}
