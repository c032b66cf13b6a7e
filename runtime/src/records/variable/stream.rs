//! Writing and reading a stream in pieces, which may be cut anywhere.
//!
//! The walks see only whole items: one that lies across two pieces goes through a small buffer.

use std::cell::Cell;
use std::future::poll_fn;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::rc::Rc;
use std::task::Poll;

use super::codec::{Codec, Packing, too_long, too_short};
use super::join::{ItemSource, join};
use super::split::{ItemSink, Mask, resume, split};
use crate::convert::Outcome;
use crate::error::Result;
use crate::records::bytes::Scratch;
use crate::records::conversion::BATCH_BYTES;
use crate::records::items::{Items, Slots};
use crate::records::slice::{Records, RecordsMut};
use crate::records::subset::Subset;

type Bytes = [MaybeUninit<u8>];

impl Codec {
    pub(crate) fn encoder<'a>(&self, records: Subset<'a>) -> Encoder<'a> {
        let (piece, scratch) = (Rc::<Piece>::default(), Scratch::default());
        let mut writer = Writer { codec: self.clone(), piece: piece.clone(), scratch };
        let rest = Box::pin(async move { split(records, &mut writer).await });
        Encoder { walk: Walk { piece, rest: Some(rest) }, partial: Default::default() }
    }

    /// Overwrites `records`, reusing their allocations. They stay valid wherever the decoder stops
    /// or is dropped.
    pub(crate) fn decoder<'a>(&self, records: RecordsMut<'a>) -> Decoder<'a> {
        let piece = Rc::<Piece>::default();
        let mut reader = Reader { codec: self.clone(), piece: piece.clone() };
        let rest = Box::pin(async move { join(records, &mut reader).await });
        Decoder { walk: Walk { piece, rest: Some(rest) }, partial: Vec::new() }
    }

    /// Copies records into as many others of the same type, as if they were sent.
    pub(crate) fn copy(&self, from: Subset, to: RecordsMut) -> Result<()> {
        assert_eq!(from.len(), to.len());
        from.records.element().check_same(to.element());
        let (mut encoder, mut decoder) = (self.encoder(from), self.decoder(to));
        let mut piece = [MaybeUninit::uninit(); BATCH_BYTES];
        while !encoder.is_done() {
            let len = encoder.fill(&mut piece)?;
            // SAFETY: these are the next bytes of a stream of the same type and codec.
            unsafe { decoder.feed(&piece[..len]) }.map_err(|fault| fault.at_row(0))?;
        }
        decoder.finish()
    }
}

/// Writes a stream, a piece at a time.
pub(crate) struct Encoder<'a> {
    walk: Walk<'a>,
    /// An item that lies across pieces, and how many of its bytes have been written.
    partial: (Vec<MaybeUninit<u8>>, usize),
}

impl Encoder<'_> {
    /// Writes the next bytes, and gives their number: all of `piece`, unless the stream ends.
    pub(crate) fn fill(&mut self, piece: &mut Bytes) -> Result<usize> {
        self.try_fill(piece).map_err(|fault| fault.at_row(0))
    }

    fn try_fill(&mut self, piece: &mut Bytes) -> Outcome<usize> {
        let (mut len, (item, sent)) = (0, &mut self.partial);
        loop {
            let count = (item.len() - *sent).min(piece.len() - len);
            piece[len..][..count].copy_from_slice(&item[*sent..][..count]);
            (len, *sent) = (len + count, *sent + count);
            len += self.walk.resume(&raw mut piece[len..])?;
            if len == piece.len() || self.walk.rest.is_none() {
                return Ok(len);
            }
            item.resize(self.walk.piece.wanted.get(), MaybeUninit::uninit());
            *sent = item.len();
            self.walk.resume(&raw mut item[..])?;
            *sent = 0;
        }
    }

    /// Whether [`fill`](Self::fill) has written the last byte, or has failed.
    pub(crate) fn is_done(&self) -> bool {
        self.walk.rest.is_none() && self.partial.1 == self.partial.0.len()
    }
}

/// Reads a stream, a piece at a time.
pub(crate) struct Decoder<'a> {
    walk: Walk<'a>,
    /// The start of an item that the last piece ended in.
    partial: Vec<MaybeUninit<u8>>,
}

impl Decoder<'_> {
    /// Takes the next bytes. Lengths, tags and text are checked.
    ///
    /// # Safety
    ///
    /// They must be the next that an [`Encoder`] wrote for as many records of the same schema,
    /// with a codec that was made with the same `is_verbatim`. If that is false, any initialised
    /// bytes will do.
    pub(crate) unsafe fn feed(&mut self, mut piece: &Bytes) -> Outcome {
        if !self.partial.is_empty() {
            let wanted = self.walk.piece.wanted.get();
            let (end, rest) = piece.split_at(piece.len().min(wanted - self.partial.len()));
            self.partial.extend_from_slice(end);
            let used = self.walk.resume(&raw mut self.partial[..])?;
            self.partial.drain(..used);
            piece = rest;
        }
        let used = self.walk.resume(std::ptr::from_ref(piece).cast_mut())?;
        if used < piece.len() && self.walk.rest.is_none() {
            return Err(too_long());
        }
        self.partial.extend_from_slice(&piece[used..]);
        Ok(())
    }

    /// An error unless all records are complete.
    pub(crate) fn finish(mut self) -> Result<()> {
        self.walk.resume(&mut []).map_err(|fault| fault.at_row(0))?;
        if self.walk.rest.is_none() { Ok(()) } else { Err(too_short().at_row(0)) }
    }
}

/// A split or a join that is suspended whenever its piece has no room for the next item.
struct Walk<'a> {
    piece: Rc<Piece>,
    rest: Option<Pin<Box<dyn Future<Output = Outcome> + 'a>>>,
}

impl Walk<'_> {
    /// Lends `piece` to the walk, and gives the number of bytes that it used. Only a split writes.
    fn resume(&mut self, piece: *mut Bytes) -> Outcome<usize> {
        // Taken out, so that a panic in a user's conversion ends the walk.
        let Some(mut rest) = self.rest.take() else { return Ok(0) };
        self.piece.next.set(piece.cast());
        self.piece.left.set(piece.len());
        let poll = resume(rest.as_mut());
        let used = piece.len() - self.piece.left.replace(0);
        match poll {
            Poll::Ready(result) => result?,
            Poll::Pending => self.rest = Some(rest),
        }
        Ok(used)
    }
}

/// Invariant: `next` points to `left` bytes of the piece that `resume` has lent. A walk runs only
/// during that call.
#[derive(Default)]
struct Piece {
    next: Cell<*mut u8>,
    left: Cell<usize>,
    /// The size of the item that the walk waits for.
    wanted: Cell<usize>,
}

impl Piece {
    /// Waits for room for one item of `size` bytes, and gives the number that fit, up to `most`.
    #[inline]
    async fn ready(&self, size: usize, most: usize) -> usize {
        self.wanted.set(size);
        poll_fn(|_| match self.left.get() / size {
            0 => Poll::Pending,
            count => Poll::Ready(count.min(most)),
        })
        .await
    }

    /// The next `len` bytes, which last until the walk is suspended. Panics if there are fewer.
    #[inline]
    fn take(&self, len: usize) -> *mut u8 {
        self.left.set(self.left.get().checked_sub(len).expect("bytes that are left"));
        self.next.replace(self.next.get().wrapping_add(len))
    }
}

struct Writer {
    codec: Codec,
    piece: Rc<Piece>,
    scratch: Scratch,
}

impl ItemSink for Writer {
    async fn put(&mut self, array: usize, mut items: Items<'_>, _: Mask<'_>) -> Outcome {
        let row = self.codec.row(array, items.element());
        while items.len() > 0 {
            let count = self.piece.ready(row.size(), items.len()).await;
            // SAFETY: the encoder's caller has lent these bytes, and they are used before the next wait.
            let room = |count| unsafe {
                RecordsMut::from_raw(self.piece.take(count * row.size()), count, row, false)
            };
            match &self.codec.packings[array] {
                None => Slots::from(room(count)).fill(&mut items),
                Some(Packing { pack, .. }) => {
                    let batch = items.next_batch(count, &mut self.scratch)?;
                    pack.try_run(batch, room(batch.len()))?;
                }
            }
        }
        Ok(())
    }
}

struct Reader {
    codec: Codec,
    piece: Rc<Piece>,
}

impl ItemSource for Reader {
    async fn get(&mut self, array: usize, slots: &mut Slots<'_>) -> Outcome {
        let row = self.codec.row(array, slots.element());
        while slots.len() > 0 {
            let count = self.piece.ready(row.size(), slots.len()).await;
            // SAFETY: `feed` has lent these bytes, which an encoder made of such rows. They are used
            // before the next wait.
            let rows =
                unsafe { Records::from_raw(self.piece.take(count * row.size()), count, row) };
            match &self.codec.packings[array] {
                None => slots.fill(&mut rows.into()),
                Some(packing) => slots.unpack(&packing.unpack, rows.into())?,
            }
        }
        Ok(())
    }
}
