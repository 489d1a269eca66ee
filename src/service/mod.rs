//! The use cases. They have no HTTP types: handlers parse a request, call one of these and render the result.

mod activities;
mod catalogue;
mod changes;
pub mod history;
mod maintenance;
mod secrets;
pub mod timeline;

pub use activities::Activities;
pub use catalogue::Catalogue;
pub use changes::Changes;
pub use maintenance::Maintenance;
pub use secrets::Secrets;
