//! Everything that ecs-delta decides, with no I/O, no SDK and no clock.
//!
//! Two templates' [`properties`], the [`policy`] table and a [`view`] of the live service give a [`plan`].
//! The [`machine`]s carry it out one decision at a time, by what has been [`seen`], and keep [`records`].

pub mod approval;
pub mod arn;
pub mod aws;
pub mod diagnosis;
pub mod digest;
pub mod failure;
pub mod json;
pub mod machine;
pub mod model;
pub mod observe;
pub mod plan;
pub mod policy;
pub mod preflight;
pub mod properties;
pub mod read;
pub mod records;
pub mod secrets;
pub mod seen;
pub mod time;
pub mod view;
