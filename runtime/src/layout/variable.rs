//! How a value whose data is not all in its own bytes is taken apart and put together.

use std::fmt::{self, Display};
use std::panic::RefUnwindSafe;

use super::model::{
    Addresses, ConvertAccess, Form, Maker, Refusal, Temporaries, UnionAccess, Variable,
};
use super::{H5MpiType, Kind, Layout, Variant, placeholder};

/// The two directions of a [`Form::Converted`].
pub(crate) trait Convert: Sync + RefUnwindSafe + 'static {
    type Value;
    type Outgoing: H5MpiType;
    type Incoming: H5MpiType;

    fn outgoing(&self, value: &Self::Value) -> Result<Self::Outgoing, String>;

    fn incoming(&self, stored: Self::Incoming) -> Result<Self::Value, String>;

    /// Takes what allocations it can from a value that is about to be replaced.
    fn recycle(&self, _: &mut Self::Value) -> Self::Incoming {
        placeholder()
    }
}

impl Temporaries {
    fn new<T: 'static>(mut values: Vec<T>) -> Self {
        let first = values.as_mut_ptr().cast();
        Self(Box::new(values), first)
    }
}

impl<C: Convert> ConvertAccess for C {
    unsafe fn split(&self, values: Addresses) -> Result<Temporaries, Refusal> {
        let mut stored = Vec::with_capacity(values.len());
        for value in values {
            // SAFETY: each address is that of a valid `C::Value`.
            let outgoing = self.outgoing(unsafe { &*value.cast() });
            stored.push(outgoing.map_err(|reason| (stored.len(), reason))?);
        }
        Ok(Temporaries::new(stored))
    }

    unsafe fn begin(&self, values: Addresses) -> Temporaries {
        // SAFETY: each address is that of a valid `C::Value` that nothing else uses.
        Temporaries::new(values.map(|value| self.recycle(unsafe { &mut *value.cast() })).collect())
    }

    unsafe fn finish(&self, values: Addresses, incoming: Temporaries) -> Result<(), Refusal> {
        let incoming = incoming.0.downcast::<Vec<C::Incoming>>().expect("what `begin` made");
        for (index, (value, stored)) in values.zip(*incoming).enumerate() {
            let new = self.incoming(stored).map_err(|reason| (index, reason))?;
            // SAFETY: each address is that of a valid `C::Value` that nothing else uses.
            unsafe { *value.cast::<C::Value>() = new };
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

    fn outgoing(&self, value: &T) -> Result<Stored, String> {
        Ok(self.0(value))
    }

    fn incoming(&self, stored: Stored) -> Result<T, String> {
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

impl<T> UnionAccess for Matches<T> {
    unsafe fn variant(&self, value: *const u8) -> usize {
        // SAFETY: the address is that of a valid `T`.
        (self.variant)(unsafe { &*value.cast() })
    }

    unsafe fn offset(&self, value: *const u8, field: usize) -> usize {
        // SAFETY: the address is that of a valid `T`.
        (self.field)(unsafe { &*value.cast() }, field) - value.addr()
    }

    unsafe fn select(&self, value: *mut u8, variant: usize) {
        // SAFETY: the address is that of a valid `T` that nothing else uses.
        let value = unsafe { &mut *value.cast::<T>() };
        if (self.variant)(value) != variant {
            *value = (self.make)(variant);
        }
    }
}

impl Variable {
    pub(crate) const fn new<T>(placeholder: fn() -> T, form: Form) -> Self {
        if let Form::List { item: inner, .. }
        | Form::Pointer(inner)
        | Form::Converted { incoming: inner, .. } = form
        {
            assert!(
                inner.packed_size() > 0,
                "a `Vec`, a `Box` or a `with` needs some data to hold"
            );
        }
        Self { placeholder: Maker::new(placeholder), form }
    }

    pub(crate) const fn converted<C: Convert>(
        placeholder: fn() -> C::Value,
        access: &'static C,
    ) -> Self {
        let (outgoing, incoming) = (C::Outgoing::LAYOUT, C::Incoming::LAYOUT);
        Self::new(placeholder, Form::Converted { outgoing, incoming, access })
    }

    #[doc(hidden)]
    pub const fn with<T: 'static, Stored: H5MpiType, E: Display + 'static>(
        placeholder: fn() -> T,
        functions: &'static With<T, Stored, E>,
    ) -> Self {
        Self::converted(placeholder, functions)
    }

    #[doc(hidden)]
    pub const fn union<T>(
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
