//! AWS's replies as types. A value that AWS adds is `Unknown`, and a member that it may omit is an `Option`.

mod code_deploy;
mod fleet;
mod live;
mod rollout;
mod router;
mod routing;
mod stack;
mod tagged;
mod template;

pub use code_deploy::{Deployment, DeploymentStatus, LifecycleEvent, StepStatus, Target, TaskSetInfo, deploys};
pub use fleet::{Fleet, RolloutState};
pub use live::{Event, Live, Mark};
pub use rollout::{RolloutRecord, RolloutStatus, deployment_id};
pub use router::{Router, keyed};
pub use routing::{forwarded_to, weights};
pub use stack::{Stack, StackOperation, StackPhase};
pub use tagged::Tagged;
pub use template::is_deleted_with_resource;
