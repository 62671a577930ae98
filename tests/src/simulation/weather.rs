//! Which calls go wrong.

use crate::network::{Fault, Outgoing};
use ecs_delta_handler::clock::Seconds;
use ecs_delta_sim::Lag;
use fastrand::Rng;
use std::collections::BTreeMap;

/// How stale a read can be, unless the weather is hostile.
pub const USUAL_LAG: Seconds = 4.0;
/// Lambda and CloudFormation both give up on an event after its third crash.
const MOST_CRASHES: usize = 2;
/// After this long the handler stops waiting for a reply.
const TIME_OUT: Seconds = 10.0;

#[derive(Clone, Copy, Debug)]
pub enum Weather {
    Calm,
    /// The shares of calls that fail, and of reads that are stale. Writes fail three times as often.
    Random {
        seed: u64,
        faults: f64,
        stale: f64,
    },
    /// Reads lag far behind, each kind by itself, and a write may land after its caller has timed out.
    Hostile {
        seed: u64,
        faults: f64,
        tags: Staleness,
        service: Staleness,
        deployments: Staleness,
        stack: Staleness,
    },
    /// One fault, at the handler's nth call.
    At(usize, Fault),
}

/// A share of reads is stale, by between `least` and `most`.
#[derive(Clone, Copy, Debug)]
pub struct Staleness {
    share: f64,
    least: Seconds,
    most: Seconds,
}

impl Staleness {
    pub fn any(rng: &mut Rng) -> Self {
        let most = rng.choice([0.0, USUAL_LAG, 20.0, 60.0, 300.0]).unwrap();
        match rng.u8(0..4) {
            0 => Self { share: 1.0, least: most, most },
            _ => Self { share: rng.f64(), least: 0.0, most },
        }
    }

    fn draw(self, rng: &mut Rng) -> Seconds {
        if rng.f64() < self.share { self.least + rng.f64() * (self.most - self.least) } else { 0.0 }
    }
}

pub fn is_read(api: &str) -> bool {
    ["Describe", "List", "Get", "BatchGet"].iter().any(|verb| api.starts_with(verb))
}

impl Weather {
    pub fn is_hostile(self) -> bool {
        matches!(self, Self::Hostile { .. })
    }

    pub fn faults(self) -> impl FnMut(&Outgoing) -> Fault {
        let (seed, faults) = match self {
            Self::Random { seed, faults, .. } | Self::Hostile { seed, faults, .. } => (seed, faults),
            Self::Calm | Self::At(..) => (0, 0.0),
        };
        let mut rng = Rng::with_seed(seed);
        let mut crashes = BTreeMap::<String, usize>::new();
        let mut calls = 0..;
        move |call| {
            let (rng, read) = (&mut rng, is_read(call.api));
            let fails = rng.f64() < if read { faults } else { 3.0 * faults };
            match self {
                Self::At(nth, fault) if calls.next() == Some(nth) => fault,
                Self::Hostile { .. }
                    if fails && !read && !["Answer", "Invoke"].contains(&call.api) && rng.u8(..6) == 0 =>
                {
                    Fault::LandsLate(TIME_OUT + rng.f64().powi(2) * 50.0)
                }
                _ if fails => failure(rng, crashes.entry(call.request.into()).or_default()),
                Self::Random { stale, .. } if read && call.api != "DescribeStacks" && rng.f64() < stale => {
                    Fault::Stale(rng.f64() * USUAL_LAG)
                }
                Self::Hostile { tags, service, deployments, stack, .. } if read => match call.api {
                    "DescribeServices" => Fault::Apart(Lag { tags: tags.draw(rng), rest: service.draw(rng) }),
                    "DescribeTags" => Fault::Stale(tags.draw(rng)),
                    "DescribeStacks" => Fault::Stale(stack.draw(rng)),
                    _ => Fault::Stale(deployments.draw(rng)),
                },
                _ => Fault::None,
            }
        }
    }
}

fn failure(rng: &mut Rng, crashes: &mut usize) -> Fault {
    match rng.u8(0..12) {
        kind @ 0..3 if *crashes < MOST_CRASHES => {
            *crashes += 1;
            if kind == 0 { Fault::CrashBefore } else { Fault::CrashAfter }
        }
        3 => Fault::Hang,
        4..7 => Fault::LoseReply,
        7..9 => Fault::ServerError,
        _ => Fault::Throttle,
    }
}
