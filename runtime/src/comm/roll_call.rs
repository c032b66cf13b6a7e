//! What the channel, halo and window code still calls of the roll call, which no longer exists.
#![allow(dead_code)]

use mpi::Rank;

use super::communicator::Comm;
use crate::error::Result;

pub(crate) enum Word {
    Sent,
    Fetched,
}
pub(crate) enum Awaited {
    Step,
    Messages { receiving: bool, sending: bool },
    Other,
}
pub(crate) enum RollCall {}
#[derive(Default)]
pub(crate) struct Wait(());

impl RollCall {
    pub(crate) fn excuse(&self) {}
    pub(crate) fn tell(&self, _: Word, _: Rank) {}
    pub(crate) fn hear(&self, _: Word) {}
    pub(crate) fn verdict(&self) -> Result<()> {
        Ok(())
    }
}

impl Wait {
    pub(crate) fn check(&mut self, _: &Comm, _: impl FnOnce() -> Awaited) -> Result<()> {
        Ok(())
    }
}

pub(crate) fn any_verdict() -> Result<()> {
    Ok(())
}

impl Comm {
    pub(crate) fn roll_call(&self) -> Option<&'static RollCall> {
        None
    }
    pub(crate) fn begin_step(&self) {}
    pub(crate) fn excuse(&self) {}
    pub(crate) fn wait_in_step(&self, done: impl FnMut() -> bool) -> Result<()> {
        super::shared::wait_until(self, done)
    }
}
