//! How records lie in a message: as they do in memory, packed, or as a stream of flat arrays.
//!
//! A message consists of *rows*. A row is a record if records have a fixed size, and a byte of the
//! stream if not.

use std::cell::OnceCell;
use std::mem::MaybeUninit;
use std::ops::Range;

use super::copy::{Gather, copy};
use crate::comm::communicator::Comm;
use crate::comm::datatype::Datatype;
use crate::comm::runtime::end_job;
use crate::convert::{Format, Operation};
use crate::error::{Result, ensure};
use crate::layout::Layout;
use crate::records::variable::{Codec, Decoder, Encoder};
use crate::records::{Conversion, Element, Records, RecordsMut, Subset};

/// Records travel whole, so this bounds each message and each buffer.
const MOST_RECORD_BYTES: usize = 64 << 20;

/// The form of records in a message, which is the same on all ranks, and the way to and from it.
pub(crate) struct Wire {
    pub(crate) layout: &'static Layout,
    pub(crate) row: Element,
    /// The greatest size of a record in the memory of any rank.
    pub(crate) most_record_bytes: usize,
    form: Form,
    gather: Gather,
    combinations: [OnceCell<Result<Conversion>>; 4],
}

enum Form {
    Verbatim,
    Packed(Box<Packing>),
    Stream(Codec),
}

struct Packing {
    pack: Conversion,
    unpack: Conversion,
    copy: Conversion,
    datatype: OnceCell<Result<Datatype>>,
}

impl Wire {
    /// Compares the ranks' types. Collective.
    pub(super) fn agree(comm: &Comm, layout: &'static Layout, gather: Gather) -> Result<Self> {
        let order = if cfg!(target_endian = "big") { "big" } else { "little" };
        let (lines, size) = (layout.schema_lines(), layout.packed_size());
        let schema = format!("{lines}{size} bytes of {order}-endian data");
        comm.agree("the record type", &schema, check_size(layout))?;
        let is_alike = comm.all_have(layout.memory_fingerprint())?;
        let most_record_bytes = comm.greatest(layout.size())?;
        let (row, form) = if !layout.has_fixed_size() {
            (Element::Opaque(1), Form::Stream(Codec::new(layout, is_alike)?))
        } else if is_alike && layout.is_plain_data() {
            (Element::Record(layout), Form::Verbatim)
        } else {
            let packed = Format::stored(layout);
            let packing = Packing {
                pack: Conversion::pack(layout, Conversion::ALL, &packed)?,
                unpack: Conversion::unpack(&packed, layout)?,
                copy: Conversion::copy(layout, Conversion::ALL)?,
                datatype: OnceCell::new(),
            };
            (Element::Bytes(size), Form::Packed(Box::new(packing)))
        };
        Ok(Self { layout, row, most_record_bytes, form, gather, combinations: Default::default() })
    }

    /// Whether records travel as they lie in memory.
    #[inline]
    pub(crate) fn is_verbatim(&self) -> bool {
        matches!(self.form, Form::Verbatim)
    }

    /// Whether records have no fixed size. Only then can packing or unpacking them fail.
    #[inline]
    pub(crate) fn is_stream(&self) -> bool {
        matches!(self.form, Form::Stream(_))
    }

    #[inline]
    pub(crate) fn bytes(&self, rows: usize) -> usize {
        rows * self.row.size()
    }

    /// How many rows go into a piece of about `bytes`.
    #[inline]
    pub(crate) fn fit(&self, bytes: usize) -> usize {
        (bytes / self.row.size()).max(1)
    }

    /// With this datatype MPI packs records itself, slowly but with no buffer of ours.
    pub(super) fn datatype(&self) -> Result<Option<&Datatype>> {
        let Form::Packed(packing) = &self.form else { return Ok(None) };
        let datatype = packing.datatype.get_or_init(|| Datatype::of(self.layout)?.commit());
        datatype.as_ref().map(Some).map_err(Clone::clone)
    }

    /// Combines rows with others, field by field.
    pub(crate) fn combination(&self, operation: Operation) -> Result<&Conversion> {
        let combination = self.combinations[operation as usize].get_or_init(|| match self.form {
            Form::Verbatim => Conversion::combine(self.layout, Conversion::ALL, operation),
            _ => Conversion::combine_rows(self.layout, operation),
        });
        combination.as_ref().map_err(Clone::clone)
    }

    /// It is an error if some value cannot be sent.
    #[inline]
    pub(crate) fn packer<'a>(&self, source: impl Into<Subset<'a>>) -> Result<Packer<'a>> {
        let source = source.into();
        let (rows, encoder) = match &self.form {
            Form::Stream(codec) => (codec.byte_len(source)?, Some(codec.encoder(source))),
            _ => (source.len(), None),
        };
        Ok(Packer { source, rows, encoder })
    }

    /// For the `rows` that a packer has made of as many records.
    #[inline]
    pub(crate) fn unpacker<'a>(&self, records: RecordsMut<'a>, rows: usize) -> Unpacker<'a> {
        let target = match &self.form {
            Form::Stream(codec) => Target::Stream(codec.decoder(records)),
            _ => Target::Records(records),
        };
        Unpacker { rows, target }
    }

    /// An unpacker that discards its rows.
    pub(crate) fn discarder(&self, rows: usize) -> Unpacker<'static> {
        Unpacker { rows, target: Target::Nothing(Ok(())) }
    }

    /// Has the effect of packing and unpacking, for a rank's own records.
    pub(crate) fn copy<'a>(&self, from: impl Into<Subset<'a>>, to: RecordsMut) -> Result<()> {
        match &self.form {
            Form::Stream(codec) => return codec.copy(from.into(), to),
            _ => self.convert(|packing| &packing.copy, from.into(), to),
        }
        Ok(())
    }

    /// From records of a fixed size to rows.
    #[inline]
    pub(crate) fn pack(&self, from: Subset, to: RecordsMut) {
        self.convert(|packing| &packing.pack, from, to);
    }

    /// From rows to records of a fixed size, whose skipped fields are left alone.
    #[inline]
    pub(crate) fn unpack(&self, from: Records, to: RecordsMut) {
        self.convert(|packing| &packing.unpack, from.into(), to);
    }

    #[inline]
    fn convert(&self, which: impl FnOnce(&Packing) -> &Conversion, from: Subset, to: RecordsMut) {
        let converted = match (&self.form, from.positions) {
            (Form::Verbatim, None) => {
                copy(from.records, to);
                return;
            }
            (Form::Verbatim, Some(positions)) => return (self.gather)(from.records, positions, to),
            (Form::Packed(packing), None) => which(packing).run(from.records, to, 0),
            (Form::Packed(packing), Some(at)) => which(packing).gather(from.records, at, to),
            (Form::Stream(_), _) => unreachable!("the records have no fixed size"),
        };
        converted.expect("a valid record fits its own schema");
    }
}

fn check_size(layout: &Layout) -> Result<()> {
    layout.require_data()?;
    let (name, size) = (layout.name(), layout.size());
    ensure!(
        size <= MOST_RECORD_BYTES,
        Limit,
        "`{name}` has {size} bytes, but a channel's records have at most {MOST_RECORD_BYTES}"
    );
    Ok(())
}

/// Makes the rows of some records, a range at a time and in order.
pub(crate) struct Packer<'a> {
    source: Subset<'a>,
    pub(crate) rows: usize,
    encoder: Option<Encoder<'a>>,
}

impl<'a> Packer<'a> {
    /// The number of records.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.source.len()
    }

    /// The records, if MPI can read them where they are.
    #[inline]
    pub(crate) fn in_place(&self) -> Option<Records<'a>> {
        (self.encoder.is_none() && self.source.positions.is_none()).then_some(self.source.records)
    }

    #[inline]
    pub(crate) fn pack(&mut self, wire: &Wire, rows: Range<usize>, mut to: RecordsMut) {
        let Some(encoder) = &mut self.encoder else {
            return wire.pack(self.source.slice(rows), to);
        };
        // SAFETY: `to` is exclusive room for so many bytes, and any may be uninitialised.
        let bytes =
            unsafe { std::slice::from_raw_parts_mut(to.as_mut_ptr().cast(), to.byte_len()) };
        // The receiver has been told the length, and would take anything else for records.
        if !rows.is_empty() && encoder.fill(bytes) != Ok(rows.len()) {
            end_job("a record changed while it was sent, or a `with` conversion gave two results");
        }
    }
}

/// Makes records of their rows, a range at a time and in order.
pub(crate) struct Unpacker<'a> {
    pub(crate) rows: usize,
    target: Target<'a>,
}

enum Target<'a> {
    Records(RecordsMut<'a>),
    Stream(Decoder<'a>),
    /// The rows are discarded, as the rest is after an error.
    Nothing(Result<()>),
}

impl<'a> Unpacker<'a> {
    /// The records, if MPI can write them where they are.
    #[inline]
    pub(crate) fn in_place(&mut self) -> Option<&mut RecordsMut<'a>> {
        if let Target::Records(target) = &mut self.target { Some(target) } else { None }
    }

    #[inline]
    pub(crate) fn unpack(&mut self, wire: &Wire, rows: Range<usize>, from: Records) {
        let decoder = match &mut self.target {
            Target::Records(target) => return wire.unpack(from, target.slice(rows)),
            Target::Stream(decoder) => decoder,
            Target::Nothing(_) => return,
        };
        // SAFETY: these are the next bytes that a packer of this wire made of as many records.
        let fed = unsafe {
            decoder.feed(std::slice::from_raw_parts(
                from.as_ptr().cast::<MaybeUninit<u8>>(),
                from.byte_len(),
            ))
        };
        if let Err(fault) = fed {
            self.target = Target::Nothing(Err(fault.at_row(0)));
        }
    }

    /// Once all rows have been unpacked, gives the error of a value that was refused.
    #[inline]
    pub(crate) fn finish(self) -> Result<()> {
        match self.target {
            Target::Records(_) => Ok(()),
            Target::Stream(decoder) => decoder.finish(),
            Target::Nothing(outcome) => outcome,
        }
    }
}
