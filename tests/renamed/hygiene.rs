//! The derive's output means the same whatever is in scope, and satisfies strict lints.

#![forbid(unsafe_code)]
#![deny(clippy::pedantic, clippy::nursery)]
#![allow(clippy::redundant_pub_crate)]

mod facade {
    pub(crate) use ::hpc as inner;
}

#[allow(dead_code, non_camel_case_types, non_upper_case_globals, unused_macros)]
#[allow(clippy::upper_case_acronyms)]
mod hostile {
    #![no_implicit_prelude]

    struct u8;
    struct i128;
    struct usize;
    struct Layout;
    struct Field;
    struct Option;
    struct Some;
    trait Default {}
    trait H5MpiType {}
    mod core {}
    mod std {}
    mod h5mpi {}
    const layout: () = ();
    macro_rules! offset_of {
        () => {};
    }

    #[derive(::hpc::H5MpiType)]
    #[h5mpi(crate = ::hpc, size = 2)]
    #[repr(i16)]
    pub(crate) enum Kind {
        Ion = -1,
        LAYOUT,
        Out,
    }

    #[derive(::hpc::H5MpiType)]
    #[h5mpi(crate = crate::facade::inner, align = 8)]
    pub(crate) struct Generic<T, const N: ::core::primitive::usize> {
        #[h5mpi(default)]
        values: T,
        #[h5mpi(default = [1.0; N], lossy)]
        layout: [f64; N],
        #[h5mpi(skip)]
        cache: ::std::vec::Vec<Self>,
    }

    #[derive(::hpc::H5MpiType)]
    #[h5mpi(crate = "::hpc", no_padding)]
    pub(crate) struct Tuple(#[h5mpi(offset = 0, as = [u32; 1])] u32);

    impl Tuple {
        const LAYOUT: () = ();
    }
}

/// Types and paths that reach the derive through a macro's fragments.
macro_rules! record {
    ($name:ident, $runtime:path, $size:expr, $($field:ident: $type:ty),+) => {
        #[derive(hpc::H5MpiType)]
        #[h5mpi(crate = $runtime, size = $size)]
        struct $name<T> { $($field: $type),+ }
    };
}

record!(FromMacro, ::hpc, 4 + 8, one: T, two: [T; 2]);

#[test]
fn the_output_ignores_what_is_in_scope() {
    use hpc::H5MpiType;

    assert_eq!(<hostile::Kind as H5MpiType>::LAYOUT.size(), 2);
    assert_eq!(hostile::Generic::<u16, 2>::LAYOUT.packed_size(), 18);
    assert_eq!(<hostile::Tuple as H5MpiType>::LAYOUT.packed_size(), 4);
    assert_eq!(FromMacro::<f32>::LAYOUT.packed_size(), 12);
}
