//! What happens to one listener or rule while its service is released, drawn from a seed.

use super::settings::{Choices, Setting, WRONG};
use crate::simulation::story::{Ending, Story as ServiceStory};
use crate::simulation::story::{FIRST_ROUGH_SEED, SEEDS_A_CYCLE};
use crate::simulation::weather::Weather;
use crate::stack::Listing;
use ecs_delta_handler::clock::Seconds;
use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subject {
    Listener,
    NetworkListener,
    Rule,
}

#[derive(Clone, Debug)]
pub struct Story {
    pub subject: Subject,
    pub is_code_deploy: bool,
    pub lists_green: bool,
    pub is_adopted: bool,
    pub first: Choices,
    pub updates: Vec<Update>,
    pub weather: Weather,
    pub is_stack_denied: bool,
    pub skew: Seconds,
    pub lead: Seconds,
    pub listing: Listing,
    pub lambda_timeout: Seconds,
    pub through_sdk: bool,
}

#[derive(Clone, Debug)]
pub struct Update {
    pub by_hand: Choices,
    /// A release starts so long after the last operation, and perhaps is stopped so long after that.
    pub release: Option<(Seconds, Option<Seconds>)>,
    pub pause: Seconds,
    pub edits: Choices,
    pub ending: Ending,
    pub duplicate_after: Option<Seconds>,
    pub duplicate_rollback_after: Option<Seconds>,
}

impl Story {
    /// The weather and the stack's habits are those of the service's story of the same seed.
    pub fn from_seed(seed: u64) -> Self {
        use Setting::*;
        let (rng, alike) = (&mut Rng::with_seed(!seed), ServiceStory::from_seed(seed));
        let subject = rng.choice([Subject::Listener, Subject::NetworkListener, Subject::Rule, Subject::Rule]).unwrap();
        let settings: &[Setting] = match subject {
            Subject::Listener => &[Port, Certificate, SslPolicy, Attribute, Tag, Stickiness, Spare, Secret],
            Subject::NetworkListener => &[Port, Certificate, SslPolicy, Tag, Spare],
            Subject::Rule => &[Priority, Condition, Transform, Tag, Stickiness, Spare, Secret],
        };
        let is_rough = seed % SEEDS_A_CYCLE >= FIRST_ROUGH_SEED && !alike.weather.is_hostile();
        Self {
            subject,
            is_code_deploy: subject == Subject::Listener || rng.bool(),
            lists_green: rng.bool(),
            is_adopted: rng.u8(..5) == 0,
            first: settings.iter().map(|&setting| (setting, value(rng, setting))).collect(),
            updates: (0..rng.u8(1..=3)).map(|_| update(rng, settings, is_rough)).collect(),
            weather: alike.weather,
            is_stack_denied: alike.denied.contains(&"DescribeStacks"),
            skew: alike.skew,
            lead: alike.lead,
            listing: alike.listing,
            lambda_timeout: alike.lambda_timeout,
            through_sdk: true,
        }
    }
}

fn value(rng: &mut Rng, setting: Setting) -> usize {
    rng.usize(..if setting == Setting::Spare { 2 } else { WRONG })
}

/// Mostly soon, and sometimes as late as `most`.
fn moment(rng: &mut Rng, most: Seconds) -> Seconds {
    rng.f64().powi(3) * most
}

fn update(rng: &mut Rng, settings: &[Setting], is_rough: bool) -> Update {
    let mut edits = Choices::new();
    for _ in 0..rng.u8(1..=4) {
        let setting = *rng.choice(settings).unwrap();
        edits.insert(setting, if setting.can_be_wrong() && rng.u8(..6) == 0 { WRONG } else { value(rng, setting) });
    }
    let by_hand = rng.choice(settings).filter(|it| ![Setting::Spare, Setting::Secret].contains(it) && rng.u8(..3) == 0);
    let duplicate = |rng: &mut Rng| match is_rough {
        true => (rng.u8(..4) > 0).then(|| moment(rng, 5.0)),
        false => (rng.u8(..4) == 0).then(|| moment(rng, 120.0)),
    };
    Update {
        by_hand: by_hand.map(|&setting| (setting, rng.usize(1..WRONG))).into_iter().collect(),
        release: (rng.u8(..5) > 0).then(|| (moment(rng, 60.0), (rng.u8(..5) == 0).then(|| rng.f64() * 200.0))),
        pause: moment(rng, 600.0),
        edits,
        ending: match rng.u8(..6) {
            0 | 1 => Ending::RolledBack,
            2 => Ending::CancelledAfter(moment(rng, 20.0)),
            _ => Ending::Kept,
        },
        duplicate_after: duplicate(rng),
        duplicate_rollback_after: duplicate(rng),
    }
}
