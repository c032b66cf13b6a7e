//! The checks of `#[h5mpi(as = Type)]`, which takes a field's bits for those of another type.
#![forbid(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Index;

use super::{ConstText, Field, H5MpiType, Kind, Layout, Meaning, Scalar};

/// Finds the layout of a type, or of its elements, if it has one. Where the bound on an inherent
/// constant does not hold, name lookup falls back on the constant of [`Unknown`].
#[doc(hidden)]
pub struct Probe<T>(PhantomData<T>);

#[doc(hidden)]
pub trait Unknown {
    const OWN: Option<&'static Layout> = None;
    const ELEMENT: Option<&'static Layout> = None;
}

impl<T> Unknown for Probe<T> {}

impl<T: H5MpiType> Probe<T> {
    pub const OWN: Option<&'static Layout> = Some(T::LAYOUT);
}

impl<T: Index<usize, Output: H5MpiType>> Probe<T> {
    pub const ELEMENT: Option<&'static Layout> = Some(T::Output::LAYOUT);
}

impl Field {
    /// Stops the build if the stored type would change the meaning of the field's `own` type, or of
    /// the `element` that indexing it gives.
    #[doc(hidden)]
    #[track_caller]
    pub const fn keeping_meaning(self, own: Option<&Layout>, element: Option<&Layout>) -> Self {
        let (Some(known), Some(stored)) =
            (if own.is_some() { own } else { element }, self.layout())
        else {
            return self;
        };
        let message = ConstText::new("field ")
            .name(self.rust_name())
            .text(" cannot be stored as this type, which ");
        let message = match (Numbers::None.and(known), Numbers::None.and(stored)) {
            (Numbers::Wide, _) => message.text("would lose the carry between its halves"),
            (Numbers::ByColumns, _) => message.text("would transpose the matrix"),
            (Numbers::All(known), Numbers::All(stored)) if known as u8 == stored as u8 => {
                return self;
            }
            (Numbers::All(known), _) => message
                .text("would take the bits of its ")
                .name(known.name())
                .text("s for other numbers"),
            (Numbers::Mixed, Numbers::All(_)) => {
                message.text("would take the bits of different numbers for one kind")
            }
            _ => return self,
        };
        let advice = if own.is_some() { ": leave out `as`" } else { ": name those" };
        message.text(advice).text(", or convert it by `with`").fail()
    }
}

/// The numbers in a type.
#[derive(Clone, Copy)]
enum Numbers {
    None,
    All(Scalar),
    Mixed,
    /// Among them is a 128-bit integer.
    Wide,
    /// Among them is a matrix that lies column by column.
    ByColumns,
}

impl Numbers {
    /// These numbers, and those in `layout`.
    const fn and(mut self, layout: &Layout) -> Self {
        match (self, layout.meaning(), layout.kind()) {
            (Self::Wide | Self::ByColumns, ..) => self,
            (_, Meaning::WideInteger, _) => Self::Wide,
            (_, Meaning::Array([_, _]), _) => Self::ByColumns,
            (_, _, Kind::Scalar(scalar) | Kind::Enum { repr: scalar, .. }) => match self {
                Self::None => Self::All(scalar),
                Self::All(earlier) if earlier as u8 == scalar as u8 => self,
                _ => Self::Mixed,
            },
            (_, _, Kind::Array { element, .. }) => self.and(element),
            _ => {
                let mut fields = layout.fields();
                while let [field, rest @ ..] = fields {
                    if let Some(inner) = field.stored() {
                        self = self.and(inner);
                    }
                    fields = rest;
                }
                self
            }
        }
    }
}
