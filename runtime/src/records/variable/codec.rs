//! Records of variable size as one stream of bytes.
//!
//! The stream is the arrays' items in the order of `split`, with nothing between them. Both ends
//! know the number of records.
#![forbid(unsafe_code)]

use std::sync::Arc;

use super::join::{ItemSource, join};
use super::shape::Shape;
use super::split::{ItemSink, Mask, run_now, split};
use crate::convert::{Fault, Format, Outcome};
use crate::error::{Result, error};
use crate::layout::Layout;
use crate::records::bytes::Scratch;
use crate::records::conversion::Conversion;
use crate::records::element::Element;
use crate::records::items::{Items, Slots};
use crate::records::slice::{Records, RecordsMut};
use crate::records::subset::Subset;

/// How the records of one type lie in a stream. It is cheap to clone.
#[derive(Clone)]
pub(crate) struct Codec {
    /// For each array whose items do not travel as they lie in memory.
    pub(super) packings: Arc<[Option<Packing>]>,
}

pub(super) struct Packing {
    pub(super) pack: Conversion,
    pub(super) unpack: Conversion,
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
            Ok(Some(Packing { pack, unpack: Conversion::unpack(&packed, item)? }))
        };
        let mut packings = Vec::new();
        Shape::visit_arrays(layout, &mut |item, _| packings.push(packing(item)));
        Ok(Self { packings: packings.into_iter().collect::<Result<_>>()? })
    }

    /// The length of the stream of these records. It also finds any value that cannot be sent.
    pub(crate) fn byte_len(&self, records: Subset) -> Result<usize> {
        let mut counter = Counter { codec: self, bytes: 0 };
        run_now(split(records, &mut counter)).map_err(|fault| fault.at_row(0))?;
        Ok(counter.bytes)
    }

    /// The whole stream of a few records. Not for a verbatim codec.
    pub(crate) fn to_bytes(&self, records: Records) -> Outcome<Vec<u8>> {
        let mut packer = Packer { codec: self, bytes: Vec::new(), scratch: Scratch::default() };
        run_now(split(records.into(), &mut packer)).map(|()| packer.bytes)
    }

    /// The reverse of [`to_bytes`](Self::to_bytes). Every value is validated.
    pub(crate) fn read_bytes(&self, bytes: &[u8], records: RecordsMut) -> Outcome {
        let mut unpacker = Unpacker { codec: self, bytes };
        run_now(join(records, &mut unpacker))?;
        if unpacker.bytes.is_empty() { Ok(()) } else { Err(too_long()) }
    }

    /// What the items of an array travel as.
    pub(super) fn row(&self, array: usize, item: Element) -> Element {
        self.packings[array].as_ref().map_or(item, |packing| packing.pack.target())
    }

    fn packing(&self, array: usize) -> &Packing {
        self.packings[array].as_ref().expect("a codec that is not verbatim")
    }
}

pub(super) fn too_long() -> Box<Fault> {
    error!(Format, "a message goes on after its last record").into()
}

pub(super) fn too_short() -> Box<Fault> {
    error!(Format, "a message ends before its last record").into()
}

struct Counter<'a> {
    codec: &'a Codec,
    bytes: usize,
}

impl ItemSink for Counter<'_> {
    async fn put(&mut self, array: usize, items: Items<'_>, _: Mask<'_>) -> Outcome {
        self.bytes += items.len() * self.codec.row(array, items.element()).size();
        Ok(())
    }
}

struct Packer<'a> {
    codec: &'a Codec,
    bytes: Vec<u8>,
    scratch: Scratch,
}

impl ItemSink for Packer<'_> {
    async fn put(&mut self, array: usize, items: Items<'_>, _: Mask<'_>) -> Outcome {
        items.pack_onto(&self.codec.packing(array).pack, &mut self.bytes, &mut self.scratch)
    }
}

struct Unpacker<'a> {
    codec: &'a Codec,
    bytes: &'a [u8],
}

impl ItemSource for Unpacker<'_> {
    /// Every item takes at least one byte.
    fn most_items(&self) -> Option<u64> {
        Some(self.bytes.len() as u64)
    }

    async fn get(&mut self, array: usize, slots: &mut Slots<'_>) -> Outcome {
        let unpack = &self.codec.packing(array).unpack;
        let size = unpack.source().size();
        let rows = self.bytes.split_off(..slots.len() * size).ok_or_else(too_short)?;
        slots.unpack(unpack, Records::bytes(rows, size).into())
    }
}
