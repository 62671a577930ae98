//! The test rig: a stand-in for CloudFormation and Lambda around the real handler and the simulator.

mod answer;
pub mod bootstrap;
pub mod fixtures;
pub mod generate;
pub mod network;
pub mod permissions;
pub mod routing;
pub mod scenario;
pub mod server;
pub mod shared_definition;
pub mod simulation;
pub mod stack;
pub mod world;
