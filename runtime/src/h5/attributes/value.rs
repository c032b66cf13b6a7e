//! [`AttributeValue`].

use crate::layout::{H5MpiType, Layout};
use crate::records::Records;

/// What [`File::set_attribute`](crate::File::set_attribute) takes by reference: a record, a `str`, or
/// a slice of records or of `&str`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the value of an attribute",
    note = "pass a reference to a number or a type that derives `H5MpiType`, a `&str`, or a slice"
)]
pub trait AttributeValue {
    #[doc(hidden)]
    fn visit<R>(&self, visitor: impl FnOnce(AnyValue) -> R) -> R;
}

/// A value or a list of them, with its type erased. No other crate can name it.
#[derive(Clone, Copy)]
pub struct AnyValue<'a> {
    pub(crate) records: Records<'a>,
    pub(crate) layout: &'static Layout,
    pub(crate) is_list: bool,
}

impl<T: H5MpiType> AttributeValue for T {
    fn visit<R>(&self, visitor: impl FnOnce(AnyValue) -> R) -> R {
        let records = Records::of_any(std::slice::from_ref(self));
        visitor(AnyValue { records, layout: T::LAYOUT, is_list: false })
    }
}

impl<T: H5MpiType> AttributeValue for [T] {
    fn visit<R>(&self, visitor: impl FnOnce(AnyValue) -> R) -> R {
        visitor(AnyValue { records: Records::of_any(self), layout: T::LAYOUT, is_list: true })
    }
}

impl AttributeValue for str {
    fn visit<R>(&self, visitor: impl FnOnce(AnyValue) -> R) -> R {
        self.to_owned().visit(visitor)
    }
}

impl AttributeValue for [&str] {
    fn visit<R>(&self, visitor: impl FnOnce(AnyValue) -> R) -> R {
        Vec::from_iter(self.iter().map(|&text| text.to_owned()))[..].visit(visitor)
    }
}

impl<const N: usize> AttributeValue for [&str; N] {
    fn visit<R>(&self, visitor: impl FnOnce(AnyValue) -> R) -> R {
        self[..].visit(visitor)
    }
}
