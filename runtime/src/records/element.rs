//! What a type-erased slice or array is made of.
#![forbid(unsafe_code)]

use crate::convert::Format;
use crate::layout::Layout;

/// One item of a type-erased slice or array. It need not be aligned.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Element {
    /// A Rust value whose stored fields are valid. Its padding and skipped fields are never read
    /// as values.
    Record(&'static Layout),
    /// So many initialised bytes, of any value.
    Bytes(usize),
    /// So many initialised bytes, with live pointers to variable-length data among them.
    WithPointers(usize),
}

impl Element {
    /// A row of a file or a message.
    pub(crate) fn stored(format: &Format) -> Self {
        if format.has_pointers() {
            Self::WithPointers(format.size)
        } else {
            Self::Bytes(format.size)
        }
    }

    /// Panics unless it is a record.
    #[inline]
    pub(crate) fn layout(self) -> &'static Layout {
        let Self::Record(layout) = self else { panic!("bytes are not records") };
        layout
    }

    /// Whether it is a stored row that can have `len` of `part` at `offset`.
    #[inline]
    pub(super) fn holds(self, offset: usize, len: usize, part: Self) -> bool {
        match (self, part) {
            (Self::Bytes(size) | Self::WithPointers(size), Self::Bytes(each))
            | (Self::WithPointers(size), Self::WithPointers(each)) => {
                len.saturating_mul(each).saturating_add(offset) <= size
            }
            _ => false,
        }
    }

    /// Panics unless the two are the same. A constant layout may have several addresses.
    #[inline]
    pub(super) fn check_same(self, other: Self) {
        let is_same = match (self, other) {
            (Self::Record(one), Self::Record(other)) => {
                std::ptr::eq(one, other) || one.memory_fingerprint() == other.memory_fingerprint()
            }
            (Self::Bytes(one), Self::Bytes(other))
            | (Self::WithPointers(one), Self::WithPointers(other)) => one == other,
            _ => false,
        };
        assert!(is_same, "expected {self:?}, got {other:?}");
    }

    #[inline]
    pub(crate) fn size(self) -> usize {
        match self {
            Self::Record(layout) => layout.size(),
            Self::Bytes(size) | Self::WithPointers(size) => size,
        }
    }
}
