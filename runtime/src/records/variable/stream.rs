//! Records of variable size as one stream of bytes, which may be cut into pieces anywhere.
//!
//! The stream is the arrays' items in the order of `split`, with nothing between them. Both ends
//! know the number of records.

use std::cell::Cell;
use std::future::poll_fn;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::fault::Outcome;
use super::items::{Items, Slots};
use super::join::{Source, join};
use super::shape::Shape;
use super::split::{Outgoing, Sink, split, split_now};
use crate::convert::{Format, Plan};
use crate::error::{Result, ensure};
use crate::layout::Layout;
use crate::records::element::Element;
use crate::records::slice::{Records, RecordsMut};

/// The bytes of a buffer that stays in the first-level cache.
const SCRATCH_BYTES: usize = 16 << 10;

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
    pack: Plan,
    unpack: Plan,
}

impl Codec {
    /// `is_verbatim` says that all ends have the same memory fingerprint, so that items can travel
    /// with their padding. Otherwise they need only the same schema.
    pub(crate) fn new(layout: &'static Layout, is_verbatim: bool) -> Result<Self> {
        let packing = |item: &Layout| {
            let (memory, packed) = (Format::memory(item), Format::stored(item));
            // What arrives came out of records with the same schema, and so needs no validation.
            let (pack, unpack) = (Plan::write(&memory, &packed)?, Plan::write(&packed, &memory)?);
            Ok((!pack.is_verbatim()).then_some(Packing { pack, unpack }))
        };
        let mut packings = Vec::new();
        Shape::visit_arrays(layout, &mut |item, _| {
            packings.push(if is_verbatim && !item.has_skipped() {
                Ok(None)
            } else {
                packing(item)
            });
        });
        Ok(Self { layout, is_verbatim, packings: packings.into_iter().collect::<Result<_>>()? })
    }

    /// The length of the stream of these records. It also finds any value that cannot be sent.
    pub(crate) fn byte_len(&self, records: Outgoing) -> Result<usize> {
        let mut counter = Counter { codec: self, bytes: 0 };
        split_now(records, 0, &mut counter).map(|()| counter.bytes)
    }

    pub(crate) fn encoder<'a>(&self, records: Outgoing<'a>) -> Encoder<'a> {
        debug_assert_eq!(self.layout.memory_fingerprint(), records.layout().memory_fingerprint());
        Self::encoder_with(records, End::new(self))
    }

    /// An encoder of only one array, whose items are as they lie in memory. It fills options.
    pub(super) fn encoder_of_array(records: Outgoing, array: usize) -> Encoder {
        let layout = records.layout();
        let codec =
            Self { layout, is_verbatim: true, packings: (0..=array).map(|_| None).collect() };
        Self::encoder_with(records, End { only: Some(array), ..End::new(&codec) })
    }

    fn encoder_with(records: Outgoing, mut end: End) -> Encoder {
        let piece = end.piece.clone();
        Encoder(Walk {
            piece,
            rest: Some(Box::pin(async move { split(records, 0, &mut end).await })),
        })
    }

    /// Overwrites `records`, reusing their allocations. `resize` makes them. They stay valid
    /// wherever the decoder stops or is dropped.
    pub(crate) fn decoder<'a>(&self, records: RecordsMut<'a>) -> Decoder<'a> {
        let mut end = End::new(self);
        let piece = end.piece.clone();
        Decoder(Walk { piece, rest: Some(Box::pin(async move { join(records, &mut end).await })) })
    }

    /// Copies records into as many others of the same type, as if they were sent.
    pub(crate) fn copy(&self, from: Outgoing, to: RecordsMut) -> Result<()> {
        assert_eq!(from.len(), to.len());
        super::places::check_same(from.layout(), to.as_ref());
        let (mut encoder, mut decoder) = (self.encoder(from), self.decoder(to));
        let mut piece = [MaybeUninit::uninit(); SCRATCH_BYTES];
        while !encoder.is_done() {
            let len = encoder.fill(&mut piece)?;
            // SAFETY: these are the next bytes of a stream of the same type and codec.
            unsafe { decoder.feed(&piece[..len]) }?;
        }
        decoder.finish()
    }

    /// The whole stream of a few records, of which the first is `first_row`. Not for a verbatim codec.
    pub(crate) fn to_bytes(&self, records: Records, first_row: usize) -> Result<Vec<u8>> {
        assert!(!self.is_verbatim);
        let (records, mut counter) = (Outgoing::all(records), Counter { codec: self, bytes: 0 });
        split_now(records, first_row, &mut counter)?;
        let mut bytes = Vec::with_capacity(counter.bytes);
        let len = self.encoder(records).fill(&mut bytes.spare_capacity_mut()[..counter.bytes])?;
        // SAFETY: the encoder has written these bytes, and packed items have no padding.
        unsafe { bytes.set_len(len) };
        Ok(bytes)
    }

    /// # Safety
    ///
    /// `bytes` must be what [`to_bytes`](Self::to_bytes) gave for as many records of this schema.
    pub(crate) unsafe fn read_bytes(&self, bytes: &[u8], records: RecordsMut) -> Result<()> {
        let mut decoder = self.decoder(records);
        // SAFETY: these are the same bytes, and an encoder wrote them.
        unsafe { decoder.feed(std::slice::from_raw_parts(bytes.as_ptr().cast(), bytes.len())) }?;
        decoder.finish()
    }

    fn wire_size(&self, array: usize, item: &Layout) -> usize {
        self.packings[array].as_ref().map_or(item.size(), |packing| packing.pack.target_size())
    }
}

/// Writes a stream, a piece at a time.
pub(crate) struct Encoder<'a>(Walk<'a>);

impl Encoder<'_> {
    /// Writes the next bytes, and gives their number: all of `piece`, unless the stream ends.
    pub(crate) fn fill(&mut self, piece: &mut Bytes) -> Result<usize> {
        self.0.resume(piece.as_mut_ptr().cast(), piece.len())
    }

    /// Whether [`fill`](Self::fill) has written the last byte, or has failed.
    pub(crate) fn is_done(&self) -> bool {
        self.0.rest.is_none()
    }
}

/// Reads a stream, a piece at a time.
pub(crate) struct Decoder<'a>(Walk<'a>);

impl Decoder<'_> {
    /// Takes the next bytes. Lengths, tags and text are checked.
    ///
    /// # Safety
    ///
    /// They must be the next that an [`Encoder`] wrote for as many records of the same schema,
    /// with a codec that was made with the same `is_verbatim`.
    pub(crate) unsafe fn feed(&mut self, piece: &Bytes) -> Result<()> {
        let used = self.0.resume(piece.as_ptr().cast_mut().cast(), piece.len())?;
        ensure!(used == piece.len(), Format, "a message goes on after its last record");
        Ok(())
    }

    /// An error unless all records are complete.
    pub(crate) fn finish(mut self) -> Result<()> {
        self.0.resume(std::ptr::dangling_mut(), 0)?;
        ensure!(self.0.rest.is_none(), Format, "a message ends before its last record");
        Ok(())
    }
}

/// A split or a join that is suspended whenever it has used up a piece.
struct Walk<'a> {
    piece: Rc<Piece>,
    rest: Option<Pin<Box<dyn Future<Output = Result<()>> + 'a>>>,
}

impl Walk<'_> {
    /// Gives the number of bytes that it used.
    fn resume(&mut self, first: *mut u8, len: usize) -> Result<usize> {
        // Taken out, so that a panic in a user's conversion ends the walk.
        let Some(mut rest) = self.rest.take() else { return Ok(0) };
        self.piece.next.set(first);
        self.piece.left.set(len);
        let poll = rest.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        let used = len - self.piece.left.replace(0);
        match poll {
            Poll::Ready(result) => result?,
            Poll::Pending => self.rest = Some(rest),
        }
        Ok(used)
    }
}

/// Invariant: `next` points to `left` bytes of the piece that `resume` was given, during that call.
struct Piece {
    next: Cell<*mut u8>,
    left: Cell<usize>,
}

impl Piece {
    #[inline]
    fn take(&self, len: usize) -> *mut u8 {
        self.left.set(self.left.get().checked_sub(len).expect("bytes that are left"));
        self.next.replace(self.next.get().wrapping_add(len))
    }

    /// Visits the stretches, of this piece and of later ones, that together have `len` bytes.
    async fn span(&self, len: usize, mut visit: impl FnMut(usize, *mut u8, usize)) {
        let mut done = 0;
        poll_fn(|_| {
            let stretch = self.left.get().min(len - done);
            visit(done, self.take(stretch), stretch);
            done += stretch;
            if done == len { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}

/// The sink of an encoder, or the source of a decoder.
struct End {
    codec: Codec,
    /// The one array that is encoded, if not all are.
    only: Option<usize>,
    piece: Rc<Piece>,
    /// Items as they lie in memory and as they travel, if they are packed or lie across two pieces.
    scratch: [Vec<MaybeUninit<u8>>; 2],
}

impl End {
    fn new(codec: &Codec) -> Self {
        let piece = Piece { next: Cell::new(std::ptr::dangling_mut()), left: Cell::new(0) };
        Self {
            codec: codec.clone(),
            only: None,
            piece: Rc::new(piece),
            scratch: Default::default(),
        }
    }

    /// How many items to move next, and whether they need the scratch buffers, which then fit them.
    #[inline]
    fn batch(&mut self, array: usize, item: &Layout, remaining: usize) -> (usize, bool) {
        let count = match (&self.codec.packings[array], self.piece.left.get() / item.size()) {
            (None, 0) => 1,
            (None, whole) => return (remaining.min(whole), false),
            (Some(_), _) => remaining.min(SCRATCH_BYTES.div_ceil(item.size())),
        };
        for buffer in &mut self.scratch {
            buffer.resize(buffer.len().max(count * item.size()), MaybeUninit::uninit());
        }
        (count, true)
    }
}

impl Sink for End {
    fn fills_options(&self) -> bool {
        self.only.is_some()
    }

    fn wants(&self, arrays: Range<usize>) -> bool {
        self.only.is_none_or(|array| arrays.contains(&array))
    }

    async fn put(&mut self, array: usize, items: &mut impl Items) -> Outcome {
        let item = items.layout();
        while items.remaining() > 0 && self.wants(array..array + 1) {
            let (count, is_staged) = self.batch(array, item, items.remaining());
            let len = count * item.size();
            if !is_staged {
                // SAFETY: these bytes are part of the piece, which the encoder's caller has lent.
                items.copy_to(unsafe {
                    std::slice::from_raw_parts_mut(self.piece.take(len).cast(), len)
                });
                continue;
            }
            let [memory, packed] = &mut self.scratch;
            items.copy_to(&mut memory[..len]);
            let mut from = memory.as_ptr().cast::<u8>();
            if let Some(Packing { pack, .. }) = &self.codec.packings[array] {
                // SAFETY: `memory` holds `count` items, and packed they take no more room.
                unsafe { pack.run(from, packed.as_mut_ptr().cast(), count) }
                    .expect("a valid item fits its own schema");
                from = packed.as_ptr().cast();
            }
            // SAFETY: each stretch is within both the scratch buffer and a piece.
            let copy = |done, to, len| unsafe { from.add(done).copy_to_nonoverlapping(to, len) };
            self.piece.span(count * self.codec.wire_size(array, item), copy).await;
        }
        Ok(())
    }
}

impl End {
    /// Copies the next `len` bytes of the stream.
    ///
    /// # Safety
    ///
    /// `to` must have room for them until the future ends.
    async unsafe fn read(piece: &Piece, to: *mut u8, len: usize) {
        // SAFETY: each stretch is within both a piece and the room.
        let copy =
            |done, from: *mut u8, len| unsafe { to.add(done).copy_from_nonoverlapping(from, len) };
        piece.span(len, copy).await;
    }
}

impl Source for End {
    async fn get(&mut self, array: usize, slots: &mut impl Slots) -> Outcome {
        let item = slots.layout();
        while slots.remaining() > 0 {
            let (count, is_staged) = self.batch(array, item, slots.remaining());
            let len = count * self.codec.wire_size(array, item);
            let [memory, wire] =
                self.scratch.each_mut().map(|buffer| buffer.as_mut_ptr().cast::<u8>());
            // SAFETY: `batch` made room for `count` items in both buffers, and `feed` is given only
            // what an encoder made of valid items.
            let items = unsafe {
                let mut first = wire;
                if is_staged {
                    Self::read(&self.piece, wire, len).await;
                } else {
                    first = self.piece.take(len);
                }
                if let Some(Packing { unpack, .. }) = &self.codec.packings[array] {
                    unpack.run(first, memory, count).expect("a valid item fits its own schema");
                    first = memory;
                }
                Records::from_raw(first, count, Element::Record(item))
            };
            slots.fill(items)?;
        }
        Ok(())
    }

    async fn numbers<T: bytemuck::Pod>(&mut self, count: usize) -> Vec<T> {
        let mut numbers = vec![T::zeroed(); count];
        // SAFETY: the vector has that many bytes, and an encoder wrote integers there.
        unsafe { Self::read(&self.piece, numbers.as_mut_ptr().cast(), count * size_of::<T>()) }
            .await;
        numbers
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

    async fn put(&mut self, array: usize, items: &mut impl Items) -> Outcome {
        self.bytes += items.remaining() * self.codec.wire_size(array, items.layout());
        Ok(())
    }
}
