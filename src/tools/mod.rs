//! The larger jobs behind commands: applying a sale's file, rehearsing it, the demo, and reconciling payments. Tools
//! reach a node only through its HTTP interface, as any other client would.

pub mod activity_file;
pub mod apply;
pub mod code_file;
pub mod demo;
pub mod input;
pub mod output;
pub mod paging;
pub mod reconcile;
pub mod rehearse;
pub mod settings_text;
mod temp_node;
pub mod verify;
