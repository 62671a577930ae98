//! The planner for listeners and rules. The same rule holds as for a service: the templates decide what may
//! change. The weights are the exception, since releases own them.

mod actions;
mod calls;
mod moves;
mod tags;

pub use actions::{Obstacle, carried, weight_remark};
pub use calls::{attributes_call, create_call, delete_call, describe_call, describe_one_call, modify_call, probe_call};
pub use moves::{ATTRIBUTES, Edit, Move, PRIORITY, differences, is_in_replies, without_idle_resets};
pub use tags::TagEdit;
