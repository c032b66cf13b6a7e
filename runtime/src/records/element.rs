//! What a type-erased slice or array is made of.
#![forbid(unsafe_code)]

use crate::convert::{Class, Format, Member};
use crate::layout::Layout;
use crate::scramble::scramble;

/// One item of a type-erased slice or array. It need not be aligned.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Element {
    /// A Rust value whose stored fields are valid. Its padding and skipped fields are never read
    /// as values.
    Record(&'static Layout),
    /// So many bytes that may include padding, as those of a message do. They can only be copied.
    Opaque(usize),
    /// So many initialised bytes, of any value.
    Bytes(usize),
    /// So many initialised bytes, with live pointers to variable-length data among them, and a hash
    /// of where those pointers are and what they point to.
    WithPointers(usize, u32),
}

impl Element {
    /// A row of a file or a message.
    pub(crate) fn stored(format: &Format) -> Self {
        match &format.class {
            Class::VarText => Self::WithPointers(format.size, 1),
            Class::VarSequence(item) => {
                let inside = u64::from(Self::stored(item).pointers().unwrap_or(0));
                Self::WithPointers(format.size, scramble(inside << 32 ^ item.size as u64) as u32)
            }
            Class::Array { dims, element } => Self::stored(element).repeated(dims.iter().product()),
            _ => format.members().iter().fold(Self::Bytes(format.size), |row, member| {
                row.with_part(member.offset, Self::stored(&member.format))
            }),
        }
    }

    /// Stored values side by side.
    pub(crate) fn row(values: impl IntoIterator<Item = Self>) -> Self {
        values.into_iter().fold(Self::Bytes(0), |row, value| {
            Self::Bytes(row.size() + value.size()).with_part(0, row).with_part(row.size(), value)
        })
    }

    /// `len` stored values side by side.
    pub(crate) fn repeated(self, len: usize) -> Self {
        match self {
            Self::Bytes(size) => Self::Bytes(size * len),
            _ => Self::row(std::iter::repeat_n(self, len)),
        }
    }

    /// Adds the pointers of `part`. The hash is a polynomial in their offsets, so it does not depend
    /// on how they are grouped into arrays and structs.
    fn with_part(self, offset: usize, part: Self) -> Self {
        const BASE: u32 = 0x0100_0193;
        let Some(added) = part.pointers() else { return self };
        let shifted = added.wrapping_mul(BASE.wrapping_pow(offset as u32));
        Self::WithPointers(self.size(), self.pointers().unwrap_or(0).wrapping_add(shifted))
    }

    /// Panics unless it is a stored value, all of whose bytes are initialised.
    fn pointers(self) -> Option<u32> {
        match self {
            Self::Bytes(_) => None,
            Self::WithPointers(_, hash) => Some(hash),
            Self::Record(_) | Self::Opaque(_) => panic!("{self:?} may hold padding"),
        }
    }

    /// Panics unless it is a record.
    #[inline]
    pub(crate) fn layout(self) -> &'static Layout {
        let Self::Record(layout) = self else { panic!("bytes are not records") };
        layout
    }

    /// Panics unless the two are the same. A constant layout may have several addresses.
    #[inline]
    pub(crate) fn check_same(self, other: Self) {
        let is_same = match (self, other) {
            (Self::Record(one), Self::Record(other)) => {
                std::ptr::eq(one, other) || one.memory_fingerprint() == other.memory_fingerprint()
            }
            (Self::Bytes(one), Self::Bytes(other)) | (Self::Opaque(one), Self::Opaque(other)) => {
                one == other
            }
            (Self::WithPointers(size, hash), Self::WithPointers(other_size, other_hash)) => {
                (size, hash) == (other_size, other_hash)
            }
            _ => false,
        };
        assert!(is_same, "expected {self:?}, got {other:?}");
    }

    #[inline]
    pub(crate) fn size(self) -> usize {
        match self {
            Self::Record(layout) => layout.size(),
            Self::Opaque(size) | Self::Bytes(size) | Self::WithPointers(size, _) => size,
        }
    }
}

/// The way from a stored value to a part of it.
///
/// Invariant: every valid `whole` has `len` adjacent, valid `part`s at `offset`.
#[derive(Clone, Copy)]
pub(crate) struct Projection {
    whole: Element,
    offset: usize,
    len: usize,
    part: Element,
}

impl Projection {
    /// To the member that the names in `path` lead to, whose format it also gives.
    pub(crate) fn member<'a>(whole: &'a Format, path: &[&str]) -> Option<(Self, &'a Format)> {
        let (offset, part) = path.iter().try_fold((0, whole), |(offset, format), name| {
            format.member(name).map(|member| (offset + member.offset, &member.format))
        })?;
        Some((Self::new(Element::stored(whole), offset, 1, part), part))
    }

    /// To each member of a struct.
    pub(super) fn members(format: &Format) -> impl Iterator<Item = (&Member, Self)> {
        let whole = Element::stored(format);
        format.members().iter().map(move |it| (it, Self::new(whole, it.offset, 1, &it.format)))
    }

    /// To all elements of an array. Panics for any other format.
    pub(super) fn elements(array: &Format) -> Self {
        let Class::Array { dims, element } = &array.class else { panic!("not an array") };
        Self::new(Element::stored(array), 0, dims.iter().product(), element)
    }

    /// To `width` of `size` plain bytes. Panics unless they lie within them.
    pub(super) fn bytes(size: usize, offset: usize, width: usize) -> Self {
        assert!(offset.saturating_add(width) <= size);
        Self { whole: Element::Bytes(size), offset, len: 1, part: Element::Bytes(width) }
    }

    fn new(whole: Element, offset: usize, len: usize, part: &Format) -> Self {
        assert!(len.saturating_mul(part.size).saturating_add(offset) <= whole.size());
        Self { whole, offset, len, part: Element::stored(part) }
    }

    pub(crate) fn offset(self) -> usize {
        self.offset
    }

    /// The offset, the number and the element of the parts. Panics unless it starts from `whole`.
    pub(super) fn apply(self, whole: Element) -> (usize, usize, Element) {
        self.whole.check_same(whole);
        (self.offset, self.len, self.part)
    }
}

#[cfg(test)]
mod tests {
    use std::panic::catch_unwind;

    use super::*;
    use crate::convert::Role;
    use crate::layout::H5MpiType;
    use crate::records::Records;

    fn pair(first: Format, second: Format) -> Format {
        Format::structure(Role::Plain, [Member::named("a", first), Member::named("b", second)])
    }

    #[test]
    fn rows_of_one_size_are_told_apart_by_their_pointers() {
        let (text, number) = (|| Format::VAR_TEXT, || Format::memory(usize::LAYOUT));
        let formats = [
            pair(number(), number()),
            pair(text(), number()),
            pair(number(), text()),
            pair(text(), text()),
            Format::sequence(Format::BYTE),
            Format::sequence(number()),
            Format::sequence(text()),
        ];
        let elements = formats.each_ref().map(Element::stored);
        for (index, one) in elements.into_iter().enumerate() {
            let same = elements.map(|other| catch_unwind(|| one.check_same(other)).is_ok());
            assert_eq!(same, std::array::from_fn(|other| other == index));
        }
        let (second, _) = Projection::member(&formats[2], &["b"]).unwrap();
        assert!(catch_unwind(|| second.apply(elements[1])).is_err());
        elements[3].check_same(Element::stored(&Format::array(&[2], text())));
        elements[2].check_same(Element::row([number(), text()].iter().map(Element::stored)));
    }

    #[test]
    fn what_may_hold_padding_is_never_taken_for_bytes() {
        let records = Records::of(&[(1_u8, 2_u32)]);
        assert!(catch_unwind(|| records.as_bytes()).is_err());
        for element in [records.element(), Element::Opaque(8)] {
            assert!(catch_unwind(|| Element::row([element])).is_err());
            assert!(catch_unwind(|| Element::Bytes(8).check_same(element)).is_err());
        }
    }
}
