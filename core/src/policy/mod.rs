//! What each property means, how a change to it travels, and where its live value is.

mod meaning;
mod routing;
mod row;
mod table;

pub use meaning::{Meaning, needing_ecs_controller};
pub use routing::{DEFAULT_SSL_POLICY, is_secure};
pub use row::{Removal, Route, Row, Source};
pub use table::{ROWS, row, rows_of};
