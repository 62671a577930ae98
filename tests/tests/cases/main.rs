//! The handler against the simulator. A link above a test is the public report that it answers.

/// A test that runs once through each form, on virtual time.
macro_rules! both_forms {
    ($($(#[$doc:meta])* async fn $name:ident($form:ident) $body:block)*) => {$(
        $(#[$doc])*
        #[test]
        fn $name() {
            for $form in ecs_delta_tests::stack::FORMS {
                println!("through the {:?} form", $form);
                ecs_delta_tests::world::on_virtual_time(async $body);
            }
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
mod controllers;
mod failures;
mod formats;
mod generated;
mod interleavings;
mod malformed;
mod ownership;
mod permissions;
mod read;
mod replacement;
mod rollback;
mod settings;
mod sharing;
mod simulation;
mod stragglers;
