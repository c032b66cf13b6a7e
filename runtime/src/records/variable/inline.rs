//! Reaching the parts of values in HDF5's own types, some of which are behind pointers.

use super::image::{Image, Imager};
use crate::convert::{Class, Format};
use crate::error::Result;
use crate::layout::Layout;
use crate::records::element::Element;
use crate::records::slice::Records;

/// Records that were converted to `format`, or else one value of it whose bytes are all zero.
pub(crate) struct Inline {
    format: Format,
    image: Result<Image, Vec<u8>>,
}

/// Adjacent values within an [`Inline`].
///
/// Invariant: `rows` are values of `format`, whose pointers are live or null.
#[derive(Clone, Copy)]
pub(crate) struct InlineValues<'a> {
    format: &'a Format,
    rows: Records<'a>,
}

impl Inline {
    pub(crate) fn new(records: Records, layout: &'static Layout, format: Format) -> Result<Self> {
        let image = Imager::new(layout, &format)?.image(records, 0, usize::MAX)?;
        Ok(Self { format, image: Ok(image) })
    }

    /// Zeros are `None`, an empty list and empty text.
    pub(crate) fn zero(format: Format) -> Self {
        Self { image: Err(vec![0; format.size]), format }
    }

    pub(crate) fn values(&self) -> InlineValues<'_> {
        match &self.image {
            Ok(image) => InlineValues { format: &self.format, rows: image.rows() },
            // SAFETY: the bytes are one value, in which any pointer is null and has no items.
            Err(zeros) => unsafe { InlineValues::new(&self.format, zeros.as_ptr(), 1) },
        }
    }

    /// At most what the values take in a file.
    pub(crate) fn stored_bytes(&self) -> usize {
        2 * self.values().rows.byte_len() + self.image.as_ref().map_or(0, Image::heap_bytes)
    }
}

impl<'a> InlineValues<'a> {
    /// # Safety
    ///
    /// `first` must point to `len` values of `format` that last for `'a`.
    unsafe fn new(format: &'a Format, first: *const u8, len: usize) -> Self {
        // SAFETY: an element of `format` is the size of a value, and says whether it has pointers.
        Self { format, rows: unsafe { Records::from_raw(first, len, Element::stored(format)) } }
    }

    pub(crate) fn format(self) -> &'a Format {
        self.format
    }

    pub(crate) fn rows(self) -> Records<'a> {
        self.rows
    }

    /// The bytes of the values, unless there are pointers among them.
    pub(crate) fn bytes(self) -> Option<&'a [u8]> {
        let is_plain = matches!(self.rows.element(), Element::Bytes(_)) && self.rows.len() > 0;
        // SAFETY: such elements are initialised bytes, and there are some, so the address is not null.
        is_plain.then(|| unsafe {
            std::slice::from_raw_parts(self.rows.as_ptr(), self.rows.byte_len())
        })
    }

    /// A member of the first value.
    pub(crate) fn member(self, index: usize) -> Self {
        let (member, first) = (&self.format.members()[index], self.rows.slice(0..1).as_ptr());
        // SAFETY: a member lies within its struct.
        unsafe { Self::new(&member.format, first.add(member.offset), 1) }
    }

    /// The items of the first value, if it is a variable-length sequence.
    pub(crate) fn items(self) -> Option<Self> {
        let Class::VarSequence(item) = &self.format.class else { return None };
        // SAFETY: such a value is a length, and the exposed address of so many items.
        unsafe {
            let [len, address] =
                self.rows.slice(0..1).as_ptr().cast::<[usize; 2]>().read_unaligned();
            Some(Self::new(item, std::ptr::with_exposed_provenance(address), len))
        }
    }
}
