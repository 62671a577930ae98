//! The handler against the simulator. A link above a test is the public report that it answers.

/// A test that runs once through each form, on virtual time. Call it with parentheses: rustfmt skips braces.
macro_rules! both_forms {
    ($($(#[$doc:meta])* async fn $name:ident($form:ident: $type:ty) $body:block)*) => {$(
        $(#[$doc])*
        #[test]
        fn $name() {
            for form in ecs_delta_tests::stack::FORMS {
                let $form: $type = form;
                println!("through the {:?} form", $form);
                ecs_delta_tests::world::on_virtual_time(async $body);
            }
        }
    )*};
}

/// The same for what only the custom form has.
macro_rules! custom_form {
    ($($(#[$doc:meta])* async fn $name:ident() $body:block)*) => {$(
        $(#[$doc])*
        #[test]
        fn $name() {
            ecs_delta_tests::world::on_virtual_time(async $body);
        }
    )*};
}

mod prelude {
    pub use ecs_delta_handler::clock::sleep;
    pub use ecs_delta_handler::json::JsonExt;
    pub use ecs_delta_tests::fixtures::*;
    pub use ecs_delta_tests::network::Fault;
    pub use ecs_delta_tests::stack::{Form, Stack};
    pub use ecs_delta_tests::world::{World, on_virtual_time};
    pub use serde_json::{Value, json};
}

mod bad_input;
mod binary;
mod code_deploy;
mod constraints;
mod controllers;
mod convergence;
mod failures;
mod formats;
mod generated;
mod handing_over;
mod interleavings;
mod kept_images;
mod late_deliveries;
mod listener_lives;
mod listener_settings;
mod listener_traffic;
mod malformed;
mod notes;
mod odd_deployments;
mod ownership;
mod permissions;
mod preflight;
mod read;
mod real_replies;
mod replacement;
mod restoring;
mod retries;
mod rollback;
mod settings;
mod sharing;
mod simulation;
mod stale_reads;
mod stragglers;
mod upgrade;
mod wedges;
mod witness;
