//! The types that a layout is made of, which refer to each other. The other files have their methods.
//!
//! The compiler does not say where a `Vec` keeps its length or an enum its tag, so the access traits
//! have small functions that are compiled for the type. Each takes the address of a valid, aligned
//! value of that type, and one that changes the value needs exclusive access to it.

use std::any::Any;
use std::panic::RefUnwindSafe;

use super::scalar::Scalar;

/// How a type lies in memory.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub(super) name: &'static str,
    pub(super) size: usize,
    pub(super) align: usize,
    pub(super) kind: Kind,
    /// Whether the scalar is `usize` or `isize`, which the schema counts as 64 bits everywhere.
    pub(super) pointer_sized: bool,
    /// Whether `kind` is that of a type inside this one, whose fields are then not this type's own.
    pub(super) wraps: bool,
    pub(super) meaning: Meaning,
}

/// What a type is beyond its [`Kind`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Meaning {
    Plain,
    /// A struct of a key and a value, which are sent as separate arrays whatever their types.
    MapEntry,
    /// A struct of the two halves of a 128-bit integer.
    WideInteger,
    /// A struct whose stored fields are the elements, in row-major order, of an array of this shape.
    #[cfg_attr(not(any(feature = "glam", feature = "nalgebra")), allow(dead_code))]
    Array(&'static [usize]),
}

/// What a [`Layout`] describes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Kind {
    /// A number, a `bool` or a `char`. `usize` and `isize` are the integers of their size.
    Scalar(Scalar),
    /// A fieldless enum.
    Enum {
        /// The integer that holds the discriminant.
        repr: Scalar,
        /// The variants, in declared order.
        variants: &'static [Variant],
    },
    /// A [`FixedStr`](crate::FixedStr): UTF-8, filled up with zero bytes.
    Str,
    /// An array.
    Array {
        /// The layout of one element.
        element: &'static Layout,
        /// The number of elements.
        len: usize,
    },
    /// A struct or a tuple, with its fields in declared order.
    Struct(&'static [Field]),
    /// A complex number: the fields `r` and `i`.
    Complex(&'static [Field]),
    /// A [`FixedVec`](crate::FixedVec): the fields `len` and `items`. Items past `len` are zero.
    Sequence(&'static [Field]),
    /// A value that is more than its own bytes, such as a `String`, a `Vec`, an `Option` or an enum
    /// with data.
    Variable(&'static Variable),
}

/// One field of a struct.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub(super) rust_name: &'static str,
    pub(super) name: &'static str,
    pub(super) aliases: &'static [&'static str],
    pub(super) offset: usize,
    pub(super) size: usize,
    pub(super) layout: Option<&'static Layout>,
    pub(super) default: Option<Maker>,
    pub(super) lossy: bool,
    pub(super) units: Option<&'static str>,
    pub(super) description: Option<&'static str>,
}

/// A `fn() -> T` with `T` forgotten, so that fields of all types fit in one slice.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Maker {
    pub(super) make: fn(),
    pub(super) write: unsafe fn(fn(), *mut u8, usize, usize, bool),
    pub(super) discard: unsafe fn(*mut u8),
}

/// One variant of an enum.
#[derive(Clone, Copy, Debug)]
pub struct Variant {
    pub(super) name: &'static str,
    pub(super) aliases: &'static [&'static str],
    pub(super) value: i128,
    pub(super) fields: &'static [Field],
}

/// The description of a `String`, a `Vec`, an `Option`, a `Box`, a map, an enum with data, or a
/// field that `with` converts.
#[derive(Clone, Copy)]
pub struct Variable {
    pub(crate) placeholder: Maker,
    pub(crate) form: Form,
}

#[derive(Clone, Copy)]
pub(crate) enum Form {
    /// Any number of adjacent items. Those of text are bytes that together are UTF-8.
    List { item: &'static Layout, is_text: bool, access: &'static dyn ListAccess },
    /// One of several variants, which are numbered by position. Those of an option are `None`, and
    /// `Some` with one field.
    Union { variants: &'static [Variant], is_option: bool, access: &'static dyn UnionAccess },
    /// A pointer to one value.
    Pointer(&'static Layout),
    /// A value that is stored as another. The two layouts have the same schema.
    Converted {
        outgoing: &'static Layout,
        incoming: &'static Layout,
        access: &'static dyn ConvertAccess,
    },
}

pub(crate) trait ListAccess: Sync + RefUnwindSafe {
    /// The first item, and the number of items.
    unsafe fn items(&self, list: *const u8) -> (*const u8, usize);

    /// Drops the items past the first `keep`, and makes room for `len` in all. Gives the first item
    /// and the number that are left, or nothing if there is not enough memory.
    unsafe fn reserve(&self, list: *mut u8, keep: usize, len: usize) -> Option<(*mut u8, usize)>;

    /// The first `len` items must be valid.
    unsafe fn set_len(&self, list: *mut u8, len: usize);
}

pub(crate) trait UnionAccess: Sync + RefUnwindSafe {
    unsafe fn variant(&self, value: *const u8) -> usize;

    /// Where the value's present variant keeps its field number `field`.
    unsafe fn offset(&self, value: *const u8, field: usize) -> usize;

    /// Replaces a value of any other variant with one of this variant that holds placeholders.
    unsafe fn select(&self, value: *mut u8, variant: usize);
}

/// The addresses of some values.
pub(crate) type Addresses<'a> = &'a mut dyn ExactSizeIterator<Item = *mut u8>;

/// The index of a value that does not convert, and the reason.
pub(crate) type Refusal = (usize, String);

/// A vector of stored values, and the address of the first.
pub(crate) struct Temporaries(pub(super) Box<dyn Any>, pub(crate) *mut u8);

pub(crate) trait ConvertAccess: Sync + RefUnwindSafe {
    /// What each value is stored as. The result may point into the values.
    unsafe fn split(&self, values: Addresses) -> Result<Temporaries, Refusal>;

    /// An incoming value for each value, to be overwritten and passed to `finish`.
    unsafe fn begin(&self, values: Addresses) -> Temporaries;

    unsafe fn finish(&self, values: Addresses, incoming: Temporaries) -> Result<(), Refusal>;
}
