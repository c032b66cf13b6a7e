//! Records of variable size as one stream of bytes, which may be cut into pieces anywhere.
//!
//! The stream is the arrays' items in the order of `split`, with nothing between them. Both ends
//! know the number of records. The walks see only whole items: one that lies across two pieces goes
//! through a small buffer.

use std::cell::Cell;
use std::future::poll_fn;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::join::{Source, join};
use super::shape::Shape;
use super::split::{Outgoing, Sink, run_now, split};
use crate::convert::{Format, Outcome};
use crate::error::{Result, error};
use crate::layout::Layout;
use crate::records::bytes::Scratch;
use crate::records::conversion::{BATCH_BYTES, Conversion};
use crate::records::element::Element;
use crate::records::items::{Items, Slots};
use crate::records::slice::{Records, RecordsMut};

type Bytes = [MaybeUninit<u8>];

/// How the records of one type lie in a stream. It is cheap to clone.
#[derive(Clone)]
pub(crate) struct Codec {
    layout: &'static Layout,
    is_verbatim: bool,
    /// For each array whose items do not travel as they lie in memory.
    packings: Arc<[Option<Packing>]>,
}

struct Packing {
    pack: Conversion,
    unpack: Conversion,
}

impl Codec {
    /// `is_verbatim` says that all ends have the same memory fingerprint, so that items can travel
    /// with their padding, unchecked. Otherwise they need only the same schema.
    pub(crate) fn new(layout: &'static Layout, is_verbatim: bool) -> Result<Self> {
        let packing = |item: &'static Layout| {
            if is_verbatim && item.is_plain_data() {
                return Ok(None);
            }
            let packed = Format::stored(item);
            let pack = Conversion::pack(item, Conversion::ALL, &packed)?;
            let unpack = Conversion::unpack(&packed, item)?;
            Ok((!pack.is_verbatim() || !unpack.is_verbatim()).then_some(Packing { pack, unpack }))
        };
        let mut packings = Vec::new();
        Shape::visit_arrays(layout, &mut |item, _| packings.push(packing(item)));
        Ok(Self { layout, is_verbatim, packings: packings.into_iter().collect::<Result<_>>()? })
    }

    /// The length of the stream of these records. It also finds any value that cannot be sent.
    pub(crate) fn byte_len(&self, records: Outgoing) -> Result<usize> {
        self.count_bytes(records).map_err(|fault| fault.at_row(0))
    }

    fn count_bytes(&self, records: Outgoing) -> Outcome<usize> {
        let mut counter = Counter { codec: self, bytes: 0 };
        run_now(split(records, &mut counter)).map(|()| counter.bytes)
    }

    pub(crate) fn encoder<'a>(&self, records: Outgoing<'a>) -> Encoder<'a> {
        Encoder::new(records, Some(self.clone()), None)
    }

    /// Overwrites `records`, reusing their allocations. They stay valid wherever the decoder stops
    /// or is dropped.
    pub(crate) fn decoder<'a>(&self, records: RecordsMut<'a>) -> Decoder<'a> {
        let piece = Rc::<Piece>::default();
        let mut reader = Reader { codec: self.clone(), piece: piece.clone() };
        let rest = Box::pin(async move { join(records, &mut reader).await });
        Decoder { walk: Walk { piece, rest: Some(rest) }, begun: Vec::new() }
    }

    /// Copies records into as many others of the same type, as if they were sent.
    pub(crate) fn copy(&self, from: Outgoing, to: RecordsMut) -> Result<()> {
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

    /// The whole stream of a few records. Not for a verbatim codec.
    pub(crate) fn to_bytes(&self, records: Records) -> Outcome<Vec<u8>> {
        self.check_packs(records.element());
        let len = self.count_bytes(Outgoing::all(records))?;
        let (mut bytes, mut encoder) =
            (Vec::with_capacity(len), self.encoder(Outgoing::all(records)));
        encoder.fill_exactly(&mut bytes.spare_capacity_mut()[..len])?;
        // SAFETY: the encoder has written these bytes, and packed items have no padding.
        unsafe { bytes.set_len(len) };
        encoder.finish().map(|()| bytes)
    }

    /// The reverse of [`to_bytes`](Self::to_bytes). Every value is validated.
    pub(crate) fn read_bytes(&self, bytes: &[u8], records: RecordsMut) -> Outcome {
        self.check_packs(records.element());
        let mut decoder = self.decoder(records);
        let (first, len) = (bytes.as_ptr().cast(), bytes.len());
        // SAFETY: these are the same bytes. Any will do, as this codec validates what it reads.
        unsafe { decoder.feed(std::slice::from_raw_parts(first, len)) }?;
        decoder.try_finish()
    }

    fn check_packs(&self, records: Element) {
        assert!(!self.is_verbatim);
        records.check_same(Element::Record(self.layout));
    }

    /// What the items of an array travel as.
    fn row(&self, array: usize, item: Element) -> Element {
        self.packings[array].as_ref().map_or(item, |packing| packing.pack.target())
    }
}

/// Writes a stream, a piece at a time.
pub(crate) struct Encoder<'a> {
    walk: Walk<'a>,
    /// An item that did not fit in its piece, and how many of its bytes have gone out.
    begun: (Vec<MaybeUninit<u8>>, usize),
}

impl<'a> Encoder<'a> {
    /// Writes only one array, whose items are as they lie in memory. It fills options.
    pub(super) fn of_array(records: Records<'a>, array: usize) -> Self {
        Self::new(Outgoing::all(records), None, Some(array))
    }

    fn new(records: Outgoing<'a>, codec: Option<Codec>, only: Option<usize>) -> Self {
        let piece = Rc::<Piece>::default();
        let mut writer = Writer { codec, only, piece: piece.clone(), scratch: Scratch::default() };
        let rest = Box::pin(async move { split(records, &mut writer).await });
        Self { walk: Walk { piece, rest: Some(rest) }, begun: Default::default() }
    }

    /// Writes the next bytes, and gives their number: all of `piece`, unless the stream ends.
    pub(crate) fn fill(&mut self, piece: &mut Bytes) -> Result<usize> {
        self.try_fill(piece).map_err(|fault| fault.at_row(0))
    }

    fn try_fill(&mut self, piece: &mut Bytes) -> Outcome<usize> {
        let (mut len, (item, sent)) = (0, &mut self.begun);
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

    /// [`fill`](Self::fill) for bytes that an earlier walk has counted.
    pub(super) fn fill_exactly(&mut self, piece: &mut Bytes) -> Outcome {
        if self.try_fill(piece)? == piece.len() { Ok(()) } else { Err(changed()) }
    }

    /// An error if bytes are left.
    pub(super) fn finish(mut self) -> Outcome {
        self.try_fill(&mut [])?;
        if self.is_done() { Ok(()) } else { Err(changed()) }
    }

    /// Whether [`fill`](Self::fill) has written the last byte, or has failed.
    pub(crate) fn is_done(&self) -> bool {
        self.walk.rest.is_none() && self.begun.1 == self.begun.0.len()
    }
}

fn changed<E: From<crate::Error>>() -> E {
    let cure = "`to_stored` must give the same value each time";
    error!(Value, "the records changed while they were written: {cure}").into()
}

/// Reads a stream, a piece at a time.
pub(crate) struct Decoder<'a> {
    walk: Walk<'a>,
    /// The start of an item that the last piece ended in.
    begun: Vec<MaybeUninit<u8>>,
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
        if !self.begun.is_empty() {
            let wanted = self.walk.piece.wanted.get();
            let (end, rest) = piece.split_at(piece.len().min(wanted - self.begun.len()));
            self.begun.extend_from_slice(end);
            let used = self.walk.resume(&raw mut self.begun[..])?;
            self.begun.drain(..used);
            piece = rest;
        }
        let used = self.walk.resume(std::ptr::from_ref(piece).cast_mut())?;
        if used < piece.len() && self.walk.rest.is_none() {
            return Err(error!(Format, "a message goes on after its last record").into());
        }
        self.begun.extend_from_slice(&piece[used..]);
        Ok(())
    }

    /// An error unless all records are complete.
    pub(crate) fn finish(self) -> Result<()> {
        self.try_finish().map_err(|fault| fault.at_row(0))
    }

    fn try_finish(mut self) -> Outcome {
        self.walk.resume(&mut [])?;
        match self.walk.rest {
            None => Ok(()),
            Some(_) => Err(error!(Format, "a message ends before its last record").into()),
        }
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
        let poll = rest.as_mut().poll(&mut Context::from_waker(Waker::noop()));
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
    /// Without one, all items are written as they lie in memory.
    codec: Option<Codec>,
    /// The one array that is written, if not all are.
    only: Option<usize>,
    piece: Rc<Piece>,
    scratch: Scratch,
}

impl Sink for Writer {
    fn fills_options(&self) -> bool {
        self.only.is_some()
    }

    fn wants(&self, arrays: Range<usize>) -> bool {
        self.only.is_none_or(|array| arrays.contains(&array))
    }

    async fn put(&mut self, array: usize, mut items: Items<'_>) -> Outcome {
        let pack =
            self.codec.as_ref().and_then(|codec| Some(&codec.packings[array].as_ref()?.pack));
        let row = pack.map_or(items.element(), Conversion::target);
        while items.len() > 0 && self.wants(array..array + 1) {
            let count = self.piece.ready(row.size(), items.len()).await;
            // SAFETY: the encoder's caller has lent these bytes, and they are used before the next wait.
            let room = |count| unsafe {
                RecordsMut::from_raw(self.piece.take(count * row.size()), count, row, false)
            };
            match pack {
                None => Slots::from(room(count)).fill(&mut items),
                Some(pack) => {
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

impl Source for Reader {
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

/// Adds up the bytes of a stream.
struct Counter<'a> {
    codec: &'a Codec,
    bytes: usize,
}

impl Sink for Counter<'_> {
    fn fills_options(&self) -> bool {
        false
    }

    async fn put(&mut self, array: usize, items: Items<'_>) -> Outcome {
        self.bytes += items.len() * self.codec.row(array, items.element()).size();
        Ok(())
    }
}
