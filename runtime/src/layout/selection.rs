//! A choice among a type's fields.
#![forbid(unsafe_code)]

use std::marker::PhantomData;

use super::{ConstText, Field, H5MpiType, Kind, Layout, Meaning};

/// The Rust names that lead to each chosen field, each followed by a dot: `limits.1.`. The empty
/// path is the whole record.
pub(crate) type Paths = &'static [&'static str];

/// Some of the fields of `T`, chosen with [`fields!`](crate::fields).
pub struct Fields<T> {
    paths: Paths,
    record: PhantomData<fn() -> T>,
}

/// Chooses fields of a type by their Rust names, for the calls that can work on part of a record.
///
/// The build fails if a field does not exist, is skipped, or is inside a `repr(transparent)` struct.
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
            $crate::Fields::<$type>::from_paths(&[$(::core::concat!($(::core::stringify!($name), "."),+)),+])
        }
    };
}

impl<T: H5MpiType> Fields<T> {
    /// Every field that is not skipped.
    pub const ALL: Self = Self { paths: &[""], record: PhantomData };

    #[doc(hidden)]
    #[track_caller]
    pub const fn from_paths(paths: Paths) -> Self {
        let mut unchecked = paths;
        while let [path, rest @ ..] = unchecked {
            if let Some(obstacle) = T::LAYOUT.obstacle(path) {
                let path = path.split_at(path.len() - 1).0;
                ConstText::new("cannot choose ")
                    .name(path)
                    .text(": ")
                    .text(obstacle.as_str())
                    .fail();
            }
            unchecked = rest;
        }
        Self { paths, record: PhantomData }
    }

    pub(crate) const fn paths(self) -> Paths {
        self.paths
    }
}

impl Field {
    /// The rest of `path`, if it starts with this field.
    pub(crate) const fn strip_from<'a>(&self, path: &'a str) -> Option<&'a str> {
        let ([b'r', b'#', rest @ ..] | rest) = path.as_bytes();
        let (mut rest, mut name) = (rest, self.rust_name().as_bytes());
        loop {
            match (rest, name) {
                ([b'.', after @ ..], []) => return Some(path.split_at(path.len() - after.len()).1),
                ([a, more @ ..], [b, more_name @ ..]) if *a == *b => {
                    (rest, name) = (more, more_name)
                }
                _ => return None,
            }
        }
    }
}

impl Layout {
    /// Why `path` cannot be chosen, if it cannot.
    const fn obstacle(&self, path: &str) -> Option<ConstText> {
        if path.is_empty() {
            return None;
        }
        if !self.has_own_fields() {
            return Some(self.subject().text(" is stored as one value, so choose it whole"));
        }
        let mut fields = self.fields();
        while let [field, rest @ ..] = fields {
            if let (Some(deeper), Some(inner)) = (field.strip_from(path), field.stored()) {
                return inner.obstacle(deeper);
            }
            fields = rest;
        }
        let message = ConstText::new("it is not among the fields of ").name(self.name());
        Some(message.text(" that are sent and stored"))
    }

    /// Stops the build unless every stored field is a number. `ordered` rules out complex ones.
    ///
    /// Call it in a `const` block; `action` is what needs the numbers, such as "a field-wise sum".
    #[track_caller]
    pub(crate) const fn require_numbers(&self, action: &str, ordered: bool) {
        self.require_numbers_at(
            ordered,
            ConstText::new(action).text(" needs numbers, but `").text(self.name()),
        );
    }

    #[track_caller]
    const fn require_numbers_at(&self, ordered: bool, message: ConstText) {
        let found = match self.kind() {
            _ if self.packed_size() == 0 => return,
            Kind::Scalar(scalar) if scalar.is_number() => return,
            Kind::Complex(_) if !ordered => return,
            Kind::Array { element, .. } => return element.require_numbers_at(ordered, message),
            _ if matches!(self.meaning(), Meaning::WideInteger) => {
                "` would lose the carry between its halves: it is a "
            }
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
        f.debug_set().entries(self.paths.iter().map(|path| path.trim_end_matches('.'))).finish()
    }
}
