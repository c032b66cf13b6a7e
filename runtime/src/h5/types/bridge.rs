//! The bridge to the `hdf5` crate's own trait.

use hdf5::types::{
    CompoundField, CompoundType, EnumMember, EnumType, FloatSize, IntSize, TypeDescriptor,
};

use crate::layout::{Kind, Layout, Scalar};

/// Describes a layout as the `hdf5` crate's derive would, which nests arrays of arrays.
#[doc(hidden)]
pub fn bridged_descriptor(layout: &Layout) -> TypeDescriptor {
    let integer = |scalar: Scalar| IntSize::from_int(scalar.size()).expect("1, 2, 4 or 8 bytes");
    match layout.kind() {
        Kind::Scalar(Scalar::Bool) => TypeDescriptor::Boolean,
        Kind::Scalar(scalar) if scalar.is_float() => {
            let size = FloatSize::from_int(scalar.size());
            TypeDescriptor::Float(size.expect("the feature `f16` also turns on that of `hdf5`"))
        }
        Kind::Scalar(scalar) if scalar.is_signed() => TypeDescriptor::Integer(integer(scalar)),
        Kind::Scalar(scalar) => TypeDescriptor::Unsigned(integer(scalar)),
        Kind::Enum { repr, variants } => {
            let members = variants.iter().map(|variant| EnumMember {
                name: variant.name().to_owned(),
                value: variant.value() as u64,
            });
            let (size, signed) = (integer(repr), repr.is_signed());
            TypeDescriptor::Enum(EnumType { size, signed, members: members.collect() })
        }
        Kind::Variable(_) => unreachable!("a bridged type has a fixed size"),
        Kind::Str => TypeDescriptor::FixedUnicode(layout.size()),
        Kind::Array { element, len } => {
            if let Kind::Array { .. } = element.kind() {
                // Should this fail, HDF5 refuses the arrays that need it, and takes all others.
                let _ = super::nesting::register();
            }
            TypeDescriptor::FixedArray(Box::new(bridged_descriptor(element)), len)
        }
        Kind::Struct(_) | Kind::Complex(_) | Kind::Sequence(_) => {
            let fields = layout.stored_fields().enumerate().map(|(index, (field, layout))| {
                CompoundField::new(field.name(), bridged_descriptor(layout), field.offset(), index)
            });
            // The crate grows the type member by member, so it needs them in memory order.
            let mut fields = Vec::from_iter(fields);
            fields.sort_by_key(|field| field.offset);
            TypeDescriptor::Compound(CompoundType { fields, size: layout.size() })
        }
    }
}

/// Implements `hdf5::H5Type` for a derived type, if it is bridged.
#[doc(hidden)]
#[macro_export]
macro_rules! __hdf5_bridge {
    ([$($parameters:tt)*] [$($type:tt)*] [$($bounds:tt)*]) => {
        // SAFETY: the descriptor comes from the layout, and any bytes are a valid `Bridged` value.
        #[automatically_derived]
        #[allow(deprecated)]
        unsafe impl $($parameters)* $crate::hdf5::H5Type for $($type)*
        where
            $($bounds)* for<'__any> Self: $crate::layout::Bridged,
        {
            #[inline]
            fn type_descriptor() -> $crate::hdf5::types::TypeDescriptor {
                $crate::__private::bridged_descriptor(<Self as $crate::H5MpiType>::LAYOUT)
            }
        }
    };
}
