//! How a value whose data is not all in its own bytes is taken apart and put together.
#![forbid(unsafe_code)]

use std::any::{Any, TypeId};
use std::fmt::{self, Display};
use std::panic::RefUnwindSafe;

use super::model::{
    ConvertAccess, Exclusive, Form, Maker, Places, Shared, Tag, Temporaries, UnionAccess, Variable,
};
use super::{Fault, H5MpiType, Kind, Layout, Outcome, Variant, placeholder};

/// The two directions of a [`Form::Converted`].
pub(crate) trait Convert: Sync + RefUnwindSafe + 'static {
    type Value: 'static;
    type Outgoing: H5MpiType;
    type Incoming: H5MpiType;

    fn to_stored(&self, value: &Self::Value) -> Result<Self::Outgoing, String>;

    fn to_value(&self, stored: Self::Incoming) -> Result<Self::Value, String>;

    /// Takes what allocations it can from a value that is about to be replaced.
    fn recycle(&self, _: &mut Self::Value) -> Self::Incoming {
        placeholder()
    }
}

impl<C: Convert> ConvertAccess for C {
    fn outgoing<'a>(&self, values: Places<'a, Shared>) -> Outcome<Temporaries<'a, Shared>> {
        let mut stored = Vec::with_capacity(values.len());
        for value in values.refs() {
            stored.push(self.to_stored(value).map_err(|reason| Fault::new(stored.len(), reason))?);
        }
        Ok(Temporaries::new(stored))
    }

    fn incoming(&self, values: Places<Exclusive>) -> Temporaries<'static, Exclusive> {
        Temporaries::new(values.muts().map(|value| self.recycle(value)).collect())
    }

    fn convert(&self, values: Places<Exclusive>, incoming: Box<dyn Any>) -> Outcome {
        let incoming = incoming.downcast::<Vec<C::Incoming>>().expect("what `incoming` made");
        for (index, (value, stored)) in values.muts().zip(*incoming).enumerate() {
            *value = self.to_value(stored).map_err(|reason| Fault::new(index, reason))?;
        }
        Ok(())
    }
}

/// The functions of a `#[h5mpi(with = module)]`.
#[doc(hidden)]
pub struct With<T, Stored, E>(pub fn(&T) -> Stored, pub fn(Stored) -> Result<T, E>);

impl<T: 'static, Stored: H5MpiType, E: Display + 'static> Convert for With<T, Stored, E> {
    type Value = T;
    type Outgoing = Stored;
    type Incoming = Stored;

    fn to_stored(&self, value: &T) -> Result<Stored, String> {
        Ok(self.0(value))
    }

    fn to_value(&self, stored: Stored) -> Result<T, String> {
        self.1(stored).map_err(|error| error.to_string())
    }
}

/// What the derive writes for an enum with data.
#[doc(hidden)]
pub struct Matches<T> {
    /// The position of a value's variant.
    pub variant: fn(&T) -> usize,
    /// The address of one of its fields.
    pub field: fn(&T, usize) -> usize,
    /// The variant at a position, with placeholders in its fields.
    pub make: fn(usize) -> T,
}

/// The address of a field, for [`Matches`].
#[doc(hidden)]
#[inline]
pub fn address<T>(field: &T) -> usize {
    std::ptr::from_ref(field).addr()
}

impl<T: H5MpiType> UnionAccess for Matches<T> {
    fn tags(&self, values: Places<Shared>) -> Vec<Tag> {
        values.refs().map(|value| (self.variant)(value) as Tag).collect()
    }

    fn offset(&self, values: Places<Shared>, field: usize) -> usize {
        values.refs().next().map_or(0, |value| (self.field)(value, field) - address(value))
    }

    fn select(&self, values: Places<Exclusive>, tags: &[Tag]) {
        for (value, &tag) in values.muts().zip(tags) {
            if (self.variant)(value) != usize::from(tag) {
                *value = (self.make)(tag.into());
            }
        }
    }
}

impl Variable {
    pub(crate) const fn new<T: 'static>(placeholder: fn() -> T, form: Form) -> Self {
        if let Form::List { item: inner, .. }
        | Form::Pointer(inner)
        | Form::Converted { incoming: inner, .. } = form
        {
            assert!(
                inner.packed_size() > 0,
                "a `Vec`, a `Box` or a `with` needs some data to hold"
            );
        }
        Self { type_id: TypeId::of::<T>, placeholder: Maker::new(placeholder), form }
    }

    pub(crate) const fn converted<C: Convert>(
        placeholder: fn() -> C::Value,
        access: &'static C,
    ) -> Self {
        Self::new(placeholder, Form::Converted { incoming: C::Incoming::LAYOUT, access })
    }

    #[doc(hidden)]
    pub const fn with<T: 'static, Stored: H5MpiType, E: Display + 'static>(
        placeholder: fn() -> T,
        functions: &'static With<T, Stored, E>,
    ) -> Self {
        Self::converted(placeholder, functions)
    }

    #[doc(hidden)]
    pub const fn union<T: H5MpiType>(
        placeholder: fn() -> T,
        variants: &'static [Variant],
        access: &'static Matches<T>,
    ) -> Self {
        assert!(variants.len() <= i16::MAX as usize, "an enum with data has up to 32767 variants");
        Self::new(placeholder, Form::Union { variants, is_option: false, access })
    }
}

impl fmt::Debug for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.form {
            Form::List { is_text: true, .. } => f.write_str("Text"),
            Form::List { item, .. } => f.debug_tuple("List").field(item).finish(),
            Form::Union { variants, .. } => f.debug_tuple("Union").field(&variants).finish(),
            Form::Pointer(inner) => f.debug_tuple("Pointer").field(inner).finish(),
            Form::Converted { incoming, .. } => f.debug_tuple("Converted").field(incoming).finish(),
        }
    }
}

impl Layout {
    /// How the value is taken apart, if it is a [`Kind::Variable`] itself.
    pub(crate) const fn form(&self) -> Option<Form> {
        match self.kind() {
            Kind::Variable(variable) => Some(variable.form),
            _ => None,
        }
    }

    /// Whether it is a `String` or a `FixedStr`.
    pub(crate) const fn is_text(&self) -> bool {
        matches!(
            (self.kind(), self.form()),
            (Kind::Str, _) | (_, Some(Form::List { is_text: true, .. }))
        )
    }

    /// The item of any kind of list or array, or the byte of any kind of text.
    pub(crate) fn item(&self) -> Option<&'static Self> {
        match self.form() {
            Some(Form::List { item, .. }) => Some(item),
            _ if self.is_text() => Some(u8::LAYOUT),
            _ => self.elements().map(|(item, _)| item),
        }
    }

    /// How many levels of `Vec` this is, and the type inside them.
    pub(crate) const fn inside_lists(&'static self) -> (usize, &'static Self) {
        let Some(Form::List { item, is_text: false, .. }) = self.form() else { return (0, self) };
        let (depth, inner) = item.inside_lists();
        (depth + 1, inner)
    }

    /// What a `Box` or a conversion is stored as, or else this layout.
    pub(crate) const fn innermost(&self) -> &Self {
        match self.form() {
            Some(Form::Pointer(inner) | Form::Converted { incoming: inner, .. }) => {
                inner.innermost()
            }
            _ => self,
        }
    }
}
