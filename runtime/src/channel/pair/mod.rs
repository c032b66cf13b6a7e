//! Calls between two ranks.

mod arrival;
mod blocking;
mod head;
mod mailbox;
mod queues;
mod scope;
mod transfer;

pub(super) use mailbox::Mailbox;
pub use scope::{Request, Scope};
