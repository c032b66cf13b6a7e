//! The types that a layout is made of, which refer to each other. The other files have their methods.
//!
//! The compiler does not say where a `Vec` keeps its length or an enum its tag, so the access traits
//! have small functions that are compiled for the type. Each is given a whole tile of values.

use std::any::{Any, TypeId};
use std::marker::PhantomData;
use std::panic::RefUnwindSafe;

use super::fault::Outcome;
use super::scalar::Scalar;
use crate::positions::Positions;

/// How a type lies in memory.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub(super) name: &'static str,
    pub(super) size: usize,
    pub(super) align: usize,
    pub(super) kind: Kind,
    /// Whether `kind` is that of a type inside this one, as for a `repr(transparent)` struct.
    pub(super) wraps: bool,
    pub(super) meaning: Meaning,
}

/// What a type is beyond its [`Kind`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Meaning {
    Plain,
    /// `usize`, `isize` or an enum of one, which the schema counts as 64 bits everywhere.
    PointerSized,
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
pub(super) struct Maker {
    pub(super) make: fn(),
    /// Calls `make` for each place. The `bool` says that the places hold values, which are dropped,
    /// and the counter is increased for each value that is written.
    pub(super) write: unsafe fn(fn(), Spaced, bool, &mut usize),
    pub(super) discard: unsafe fn(*mut u8),
}

/// `count` addresses, each `stride` bytes after the last.
#[derive(Clone, Copy)]
pub(super) struct Spaced {
    pub(super) first: *mut u8,
    pub(super) stride: usize,
    pub(super) count: usize,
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
    pub(super) type_id: fn() -> TypeId,
    pub(super) placeholder: Maker,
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
    /// A value that is stored as another. What is sent has the same schema as `incoming`.
    Converted { incoming: &'static Layout, access: &'static dyn ConvertAccess },
}

/// A batch (a *tile*) of values of one type, at any addresses: many `&'a T` or `&'a mut T`, with `T` erased.
///
/// Invariant: each address is that of a value of `layout`, which is borrowed for `'a` as `Access`
/// says. A value of variable size is aligned and valid. Of one of a fixed size only the stored
/// fields count: they are valid if it is shared, and if it is exclusive they are never read.
pub(crate) struct Places<'a, Access> {
    pub(super) layout: &'static Layout,
    pub(super) addresses: Positions,
    /// The field that the values are, if they are one.
    pub(super) field: Option<&'static Field>,
    pub(super) borrow: PhantomData<(&'a (), Access)>,
}

/// Marks places that are only read.
pub(crate) enum Shared {}

/// Marks places that are distinct, and that nothing else uses.
pub(crate) enum Exclusive {}

/// Places, and the values that were made for them to point to.
pub(crate) struct Temporaries<'a, Access> {
    pub(super) places: Places<'a, Access>,
    pub(super) owner: Box<dyn Any>,
}

/// The position of a variant. That of `None` is 0, and that of `Some` is 1.
pub(crate) type Tag = u16;

/// Reaches the items of lists. In the places that a method returns, each list's items are one run.
pub(crate) trait ListAccess: Sync + RefUnwindSafe {
    fn items<'a>(&self, lists: Places<'a, Shared>) -> Places<'a, Shared>;

    /// Gives each list its length, with the items that it has and then placeholders.
    fn resize<'a>(
        &self,
        _: Places<'a, Exclusive>,
        _lens: &[u64],
    ) -> Outcome<Places<'a, Exclusive>> {
        unreachable!("text is refilled, and a borrowed list is only sent")
    }

    /// Empties each list, and gives room for its new items, which must have a fixed size.
    fn reserve<'a>(
        &self,
        _: Places<'a, Exclusive>,
        _lens: &[u64],
    ) -> Outcome<Places<'a, Exclusive>> {
        unreachable!("a borrowed list is only sent")
    }

    /// Gives each list its length. Text is checked first.
    ///
    /// # Safety
    ///
    /// All the room that `reserve` gave for these lists and lengths must hold whole, valid items.
    unsafe fn set_lens(&self, _: Places<Exclusive>, _lens: &[u64]) -> Outcome {
        unreachable!("a borrowed list is only sent")
    }
}

pub(crate) trait UnionAccess: Sync + RefUnwindSafe {
    fn tags(&self, values: Places<Shared>) -> Vec<Tag>;

    /// Where the variant of the first value keeps its field number `field`; 0 if there is no value.
    fn offset(&self, values: Places<Shared>, field: usize) -> usize;

    /// Replaces each value that has another variant than its tag with a placeholder of that one.
    fn select(&self, values: Places<Exclusive>, tags: &[Tag]);
}

pub(crate) trait ConvertAccess: Sync + RefUnwindSafe {
    /// What each value is stored as. The result may point into the values.
    fn outgoing<'a>(&self, values: Places<'a, Shared>) -> Outcome<Temporaries<'a, Shared>>;

    /// An incoming value for each value, to be overwritten and passed to `convert`.
    fn incoming(&self, values: Places<Exclusive>) -> Temporaries<'static, Exclusive>;

    fn convert(&self, values: Places<Exclusive>, incoming: Box<dyn Any>) -> Outcome;
}
