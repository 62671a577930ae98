//! The last five minutes of the world, for stale reads.
//!
//! The world moves deterministically between writes, so one copy per write is enough to rebuild
//! any moment. Copies share their services until one changes.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::error::{Result, misuse};
use crate::world::World;

/// How long AWS advises a caller to back off for (API model, RunTask). It promises no bound.
const LONGEST_LAG: f64 = 300.0;

pub struct History(VecDeque<World>);

impl History {
    pub fn new(world: &World) -> Self {
        Self(VecDeque::from([world.clone()]))
    }

    pub fn record(&mut self, world: &World) {
        let horizon = world.env.now - LONGEST_LAG;
        while self.0.get(1).is_some_and(|next| next.env.now <= horizon) {
            self.0.pop_front();
        }
        self.0.push_back(world.clone());
    }

    /// A moment before history began is answered from its beginning.
    pub fn world_at(&self, now: f64, lag: f64) -> Result<World> {
        if lag > LONGEST_LAG {
            return Err(misuse(format!("a read may lag by at most {LONGEST_LAG} seconds")));
        }
        let then = now - lag;
        let mut world = self.last_write_by(then).clone();
        world.advance(then);
        Ok(world)
    }

    /// Gives each service the tags that it had `then`: none, if it did not exist yet.
    pub fn lag_tags(&self, world: &mut World, then: f64) {
        let source = self.last_write_by(then);
        for (index, service) in world.services.iter_mut().enumerate() {
            Arc::make_mut(service).tags = source.services.get(index).map(|it| it.tags.clone()).unwrap_or_default();
        }
    }

    fn last_write_by(&self, then: f64) -> &World {
        &self.0[self.0.partition_point(|world| world.env.now <= then).saturating_sub(1)]
    }
}
