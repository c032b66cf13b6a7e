//! Moving records between two ranks that agree on their type and know how many there are.

mod buffer;
mod copy;
mod link;
mod partners;
mod pieces;
mod port;
mod rendezvous;
mod slot_pool;
mod transfer;
mod wire;

pub(super) use buffer::Buffer;
pub(super) use copy::copy;
pub(crate) use link::Link;
pub(crate) use partners::transfer_all;
pub(super) use partners::{FIRST_FREE_TAG, exchange_at_once};
pub(super) use pieces::{Pieces, STAGED_BYTES};
pub(super) use port::{InFlight, Port};
pub(super) use transfer::{Posting, Receiving, Sending};
pub(super) use wire::{Packer, Unpacker, Wire};
