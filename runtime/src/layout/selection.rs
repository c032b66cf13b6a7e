//! A choice among a type's fields.

use std::marker::PhantomData;

use super::{Field, H5MpiType, Kind, Layout, Message};

/// The Rust names that lead to each chosen field. The empty path is the whole record.
pub(crate) type Paths = &'static [&'static [&'static str]];

/// Some of the fields of `T`, chosen with [`fields!`](crate::fields).
pub struct Fields<T> {
    paths: Paths,
    record: PhantomData<fn() -> T>,
}

/// Chooses fields of a type by their Rust names, for the calls that can work on part of a record.
///
/// The build fails if a field does not exist or is skipped.
///
/// ```
/// use h5mpi::{Fields, H5MpiType, fields};
///
/// #[derive(H5MpiType)]
/// struct Cell { density: f64, velocity: [f64; 3], limits: (f32, f32) }
///
/// const MOVING: Fields<Cell> = fields!(Cell: velocity, limits.1);
/// ```
#[macro_export]
macro_rules! fields {
    ($type:ty: $($($name:tt).+),+ $(,)?) => {
        const {
            $(let _ = ::core::mem::offset_of!($type, $($name).+);)+
            $crate::Fields::<$type>::from_paths(&[$(&[$(::core::stringify!($name)),+]),+])
        }
    };
}

impl<T: H5MpiType> Fields<T> {
    /// Every field that is not skipped.
    pub const ALL: Self = Self { paths: &[&[]], record: PhantomData };

    #[doc(hidden)]
    #[track_caller]
    pub const fn from_paths(paths: Paths) -> Self {
        let mut unchecked = paths;
        while let [path, rest @ ..] = unchecked {
            check_path(T::LAYOUT, path);
            unchecked = rest;
        }
        Self { paths, record: PhantomData }
    }

    pub(crate) const fn paths(self) -> Paths {
        self.paths
    }
}

#[track_caller]
const fn check_path(layout: &Layout, path: &[&str]) {
    let [name, deeper @ ..] = path else { return };
    let mut fields = layout.fields();
    while let [field, rest @ ..] = fields {
        if let (true, Some(inner)) = (field.is_called(name), field.stored()) {
            return check_path(inner, deeper);
        }
        fields = rest;
    }
    Message::new("cannot choose ")
        .name(name)
        .text(": it is not one of the fields of ")
        .name(layout.name())
        .text(" that are sent and stored")
        .fail()
}

impl Field {
    /// Whether `name` is this field's name in Rust, with or without `r#`.
    pub(crate) const fn is_called(&self, name: &str) -> bool {
        let ([b'r', b'#', name @ ..] | name) = name.as_bytes();
        let (mut left, mut right) = (name, self.rust_name().as_bytes());
        while let ([a, left_rest @ ..], [b, right_rest @ ..]) = (left, right) {
            if *a != *b {
                return false;
            }
            (left, right) = (left_rest, right_rest);
        }
        left.is_empty() && right.is_empty()
    }
}

impl Layout {
    /// Stops the build unless every stored field is a number. `ordered` rules out complex ones.
    ///
    /// Call it in a `const` block; `action` is what needs the numbers, such as "a field-wise sum".
    #[track_caller]
    pub(crate) const fn require_numbers(&self, action: &str, ordered: bool) {
        self.require_numbers_at(
            ordered,
            Message::new(action).text(" needs numbers, but `").text(self.name()),
        );
    }

    #[track_caller]
    const fn require_numbers_at(&self, ordered: bool, message: Message) {
        let found = match self.kind() {
            _ if self.packed_size() == 0 => return,
            Kind::Scalar(scalar) if scalar.is_number() => return,
            Kind::Complex(_) if !ordered => return,
            Kind::Array { element, .. } => return element.require_numbers_at(ordered, message),
            Kind::Struct(mut fields) => {
                while let [field, rest @ ..] = fields {
                    if let Some(inner) = field.stored() {
                        inner
                            .require_numbers_at(ordered, message.text(".").text(field.rust_name()));
                    }
                    fields = rest;
                }
                return;
            }
            Kind::Enum { .. } => "` is the enum ",
            Kind::Complex(_) => "` has no order: it is a ",
            _ => "` is a ",
        };
        message.text(found).name(self.name()).fail()
    }
}

impl<T> Clone for Fields<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Fields<T> {}

impl<T> std::fmt::Debug for Fields<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.paths.iter().map(|path| path.join("."))).finish()
    }
}
