//! One rank's records to all.

use mpi::{Rank, ffi};

use super::meeting::{Call, Terms};
use super::parcel::Parcel;
use crate::channel::Channel;
use crate::channel::room::{NewVec, Room};
use crate::channel::transport::block::Block;
use crate::channel::transport::link::Link;
use crate::channel::transport::stream::Cut;
use crate::channel::transport::wire::Outgoing;
use crate::comm::runtime::call;
use crate::split::pieces;
use crate::{H5MpiType, Result};

impl<T: H5MpiType> Channel<T> {
    /// Gives every rank the `records` of `root`. Those of the others are ignored. Collective.
    pub fn broadcast(&self, records: impl AsRef<[T]>, root: Rank) -> Result<Vec<T>> {
        let mut room = NewVec::new();
        // SAFETY: the records and the room are of the channel's type, and success fills the room.
        unsafe {
            self.collective(|link| {
                link.broadcast(Outgoing::of(records.as_ref()), root, &mut room)
            })?;
            Ok(room.finish())
        }
    }

    /// Overwrites every rank's `records` with those of `root`, which are as many. Collective.
    pub fn broadcast_into(&self, records: &mut [T], root: Rank) -> Result<()> {
        // SAFETY: the slice is borrowed, and of the channel's type.
        self.collective(|link| unsafe {
            link.broadcast_into(records.as_mut_ptr().cast(), records.len(), root)
        })
    }
}

impl Link {
    unsafe fn broadcast(&self, records: Outgoing, root: Rank, room: &mut dyn Room) -> Result<()> {
        let terms = Terms::new(Call::Broadcast, Some(root));
        // SAFETY: the caller vouches for the records, and the room is made for all of them.
        unsafe {
            let mut parcel = self.parcel_of_root(records, root);
            self.meet(terms, Ok(()), &mut parcel, None)?;
            let to = room.make(parcel.len());
            let to =
                if parcel.is_large() { self.meet_again(terms, to) } else { self.remember(to) }?;
            self.spread(&parcel, records, root, to)?;
            if root == self.comm.rank() {
                self.wire.copy(records, to);
            }
        }
        Ok(())
    }

    unsafe fn broadcast_into(&self, first: *mut u8, len: usize, root: Rank) -> Result<()> {
        let terms = Terms { len: Some(len), ..Terms::new(Call::BroadcastInto, Some(root)) };
        let records = Outgoing::at(first, self.wire.layout.size(), len);
        // SAFETY: the caller vouches for the slice, whose length all ranks have agreed on.
        unsafe {
            let mut parcel = self.parcel_of_root(records, root);
            self.meet(terms, Ok(()), &mut parcel, None)?;
            self.spread(&parcel, records, root, first)
        }
    }

    #[inline(always)]
    unsafe fn parcel_of_root(&self, records: Outgoing, root: Rank) -> Parcel {
        let parts = if root == self.comm.rank() { &[records][..] } else { &[] };
        // SAFETY: passed on from the caller.
        unsafe { Parcel::new(self, parts, 1) }
    }

    /// Puts the root's `records` at `to` on the other ranks.
    unsafe fn spread(
        &self,
        parcel: &Parcel,
        records: Outgoing,
        root: Rank,
        to: *mut u8,
    ) -> Result<()> {
        let (wire, len, is_root) = (&self.wire, parcel.len(), root == self.comm.rank());
        if let Some(carried) = parcel.records() {
            if !is_root {
                // SAFETY: the parcel holds the root's records, and the caller has room for them.
                unsafe { wire.unpack(carried, to, len) };
            }
            return Ok(());
        }
        let piece_len = Cut::of_slice(wire).piece_len;
        let mut block = (!wire.is_verbatim()).then(|| Block::new(piece_len * wire.size));
        for piece in pieces(len, piece_len) {
            let (records, to) = (records.slice(piece.clone()), wire.record(to, piece.start));
            let in_place = if is_root { wire.in_place(records) } else { Some(to.cast_const()) };
            let staged = block.as_mut().map(Block::start);
            let start = staged.or(in_place.map(<*const u8>::cast_mut)).expect("one or the other");
            // SAFETY: the bytes are a block or the caller's records, and the root's are only read.
            unsafe {
                if is_root && staged.is_some() {
                    wire.pack(records, start);
                }
                let (count, byte) = ((piece.len() * wire.size) as i32, ffi::RSMPI_UINT8_T);
                self.remember(call!(MPI_Bcast(start.cast(), count, byte, root, self.comm.raw())))?;
                if !is_root && staged.is_some() {
                    wire.unpack(start, to, piece.len());
                }
            }
        }
        Ok(())
    }
}
