//! Matching messages with receives.
//!
//! A message begins with a header, which holds its length and, if they are few, its records. It is
//! sent with the user's tag and received with the user's wildcards, so MPI does the matching. The
//! records of a long message follow as its body, on a second communicator. A receive thus learns
//! the length before it touches the caller's slice.
//!
//! A posted receive of a known length does not wait for its header before it posts the receives of
//! the body: that keeps MPI's progress rule. Their tags stand for the length, so a message of
//! another length passes them by.

mod endpoint;
mod message;
mod queue;

pub(super) use endpoint::{Endpoint, Posted};
pub(super) use message::{Delivery, Message};
pub(super) use queue::{Id, Received};
