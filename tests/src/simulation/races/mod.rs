//! The races and limits that `docs/guarantees.md` lists. Each excuses one finding, and only within its row.

mod blind_spot;
mod direction;
mod evidence;
mod late_write;
mod new_service;
mod no_tags;
mod rivals;
mod twin;

use super::checks::Finding;
use super::history::History;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Race {
    BlindSpot,
    Twin,
    LookAlike,
    LateWrite,
    Fallback,
    Direction,
    CameUpUnseen,
    UnheardCreate,
    NoTags,
}

type Test = fn(&History, &Finding) -> bool;

const RACES: [(Race, Test); 9] = [
    (Race::BlindSpot, blind_spot::is_blind_spot),
    (Race::Twin, twin::is_twin),
    (Race::LookAlike, rivals::is_look_alike),
    (Race::LateWrite, late_write::is_late_write),
    (Race::Fallback, rivals::is_fallback),
    (Race::Direction, direction::is_misdirected),
    (Race::CameUpUnseen, new_service::came_up_unseen),
    (Race::UnheardCreate, new_service::is_unheard_create),
    (Race::NoTags, no_tags::has_no_tags),
];

pub fn excuse(history: &History, finding: &Finding) -> Option<Race> {
    RACES.iter().find(|(_, applies)| applies(history, finding)).map(|(race, _)| *race)
}
