//! Listeners and their rules. Error codes are the API model's; their wording is invented.

mod actions;
pub mod labels;
pub mod listeners;
pub mod rules;
mod store;
