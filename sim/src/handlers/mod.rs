//! One function for each API: it reads or edits the world, and shapes the reply.

pub mod cloudformation;
pub mod codedeploy;
pub mod ecs;
pub mod elb;
pub mod inventory;
pub mod logs;
pub mod sts;
