//! Matching messages with receives.
//!
//! A message begins with a header, which holds its length and, if they are few, its records. It is
//! sent with the user's tag and received with the user's wildcards, so MPI does the matching. The
//! records of a long message follow in pieces as its body, on a second communicator. A receive thus
//! learns the length before it touches the caller's slice.
//!
//! ```text
//! ports      the two communicators, and the tags of the pieces
//! message    one message at its sender and at its receiver
//! early      receives of bodies that are posted before their headers have come
//! queue      the receives of the open scopes, and the messages that wait for a receive
//! deadlock   noticing that nobody is left to send what a receive waits for
//! endpoint   starting sends and receives, and waiting for them
//! ```

mod deadlock;
mod early;
mod endpoint;
mod message;
mod ports;
mod queue;

pub(super) use endpoint::{Endpoint, Posted};
pub(super) use message::Message;
pub(super) use queue::Received;

/// Numbers the scopes, sends and receives of a channel, in the order that they were started.
pub(super) type Id = usize;
