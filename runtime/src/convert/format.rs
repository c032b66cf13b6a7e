//! How records lie in bytes, known at run time.
#![forbid(unsafe_code)]

use std::fmt;

use super::non_native::NonNativeNumber;
use super::order::Order;
use crate::layout::{Field, Form, Kind, Layout, Meaning, Paths, Scalar, Variant};

/// How one value lies in memory, in a message or in a file.
///
/// Plans trust it: whoever builds one from outside data sees to it that every part lies within
/// `size`, and that `size` is what the class needs.
#[derive(Clone, Debug)]
pub(crate) struct Format {
    pub(crate) size: usize,
    pub(crate) class: Class,
}

#[derive(Clone, Debug)]
pub(crate) enum Class {
    /// A bitfield is the unsigned integer of its size.
    Scalar(Scalar, Order),
    /// A number of a width or an encoding that Rust lacks. It can only be read.
    NonNative(NonNativeNumber),
    Enum {
        repr: Scalar,
        order: Order,
        labels: Vec<Label>,
    },
    /// A string of `size` bytes.
    Text(TextPadding),
    /// A pointer to a C string, or null: HDF5's variable-length string once read.
    VarText,
    /// A length and a pointer: HDF5's variable-length sequence once read.
    VarSequence(Box<Format>),
    /// Row-major. The element is never an array itself: build it with [`Format::array`].
    Array {
        dims: Vec<usize>,
        element: Box<Format>,
    },
    /// The members are in declared order.
    Struct {
        members: Vec<Member>,
        role: Role,
    },
    /// Something that no Rust field can hold, such as "an object reference".
    Unsupported(String),
}

/// What a struct stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Plain,
    Complex,
    /// A `u128` or an `i128`, as its halves `low` and `high`.
    WideInteger,
    /// An option or an enum with data, as one stored value.
    Tagged,
    /// An array of this shape whose elements are not in row-major order. Only memory has it.
    Array(&'static [usize]),
    /// A `FixedVec`. A file cannot say so; it is recognised there by its members.
    Sequence,
}

#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub(crate) name: String,
    pub(crate) offset: usize,
    pub(crate) format: Format,
    /// The Rust field that it came from, with its attributes.
    pub(crate) field: Option<&'static Field>,
}

/// One named value of an enum.
#[derive(Clone, Debug)]
pub(crate) struct Label {
    pub(crate) name: String,
    pub(crate) aliases: &'static [&'static str],
    pub(crate) value: i128,
}

/// What follows the text in a fixed-width string.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TextPadding {
    /// Zero bytes, as in NumPy and `FixedStr`.
    Zeros,
    /// A zero byte and then anything, as in C.
    Terminator,
    /// Spaces, as in Fortran.
    Spaces,
}

impl Format {
    pub(crate) const BYTE: Self = Self { size: 1, class: Class::Scalar(Scalar::U8, Order::NATIVE) };
    pub(crate) const VAR_TEXT: Self = Self { size: size_of::<usize>(), class: Class::VarText };

    /// The stored fields of a Rust type, where they are in memory.
    pub(crate) fn memory(layout: &Layout) -> Self {
        let structure = |role| {
            let members = layout.stored_fields().map(|(field, layout)| Member {
                offset: field.offset(),
                ..Member::of(field, Self::memory(layout))
            });
            Class::Struct { members: members.collect(), role }
        };
        let class = match layout.kind() {
            Kind::Scalar(scalar) => Class::Scalar(scalar, Order::NATIVE),
            Kind::Enum { repr, variants } => {
                let labels = variants.iter().map(Label::of);
                Class::Enum { repr, order: Order::NATIVE, labels: labels.collect() }
            }
            Kind::Str => Class::Text(TextPadding::Zeros),
            Kind::Array { element, len } => return Self::array(&[len], Self::memory(element)),
            Kind::Struct(_) => structure(match layout.meaning() {
                Meaning::WideInteger => Role::WideInteger,
                Meaning::Array(shape) => Role::Array(shape),
                _ => Role::Plain,
            }),
            Kind::Complex(_) => structure(Role::Complex),
            Kind::Sequence(_) => structure(Role::Sequence),
            Kind::Variable(_) => Class::Unsupported(layout.type_name()),
        };
        Self { size: layout.size(), class }
    }

    /// A Rust type as we store and send it: packed, in declared order.
    pub(crate) fn stored(layout: &Layout) -> Self {
        Self::memory(layout).packed()
    }

    /// The tags of an option or an enum with data, as integers of type `repr`.
    pub(crate) fn tags(layout: &Layout, repr: Scalar) -> Option<Self> {
        let Form::Union { variants, is_option, .. } = layout.form()? else { return None };
        let mut labels = Vec::from_iter(variants.iter().map(Label::of));
        if is_option {
            // A stored `bool` is an enum with these names.
            (labels[0].name, labels[1].name) = ("FALSE".into(), "TRUE".into());
        }
        Some(Self { size: repr.size(), class: Class::Enum { repr, order: Order::NATIVE, labels } })
    }

    /// A struct whose members follow each other with no gaps.
    pub(crate) fn structure(role: Role, members: impl IntoIterator<Item = Member>) -> Self {
        let mut size = 0;
        let members = Vec::from_iter(members.into_iter().map(|member| {
            size += member.format.size;
            Member { offset: size - member.format.size, ..member }
        }));
        Self { size, class: Class::Struct { members, role } }
    }

    /// HDF5's variable-length sequence.
    pub(crate) fn sequence(item: Self) -> Self {
        Self { size: size_of::<[usize; 2]>(), class: Class::VarSequence(Box::new(item)) }
    }

    /// An array. An array of arrays becomes one of higher rank, and one with no axes is its element.
    pub(crate) fn array(dims: &[usize], element: Self) -> Self {
        let size = dims.iter().product::<usize>() * element.size;
        let class = match element.class {
            class if dims.is_empty() => class,
            Class::Array { dims: inner, element } => {
                Class::Array { dims: [dims, &inner].concat(), element }
            }
            _ => Class::Array { dims: dims.to_vec(), element: Box::new(element) },
        };
        Self { size, class }
    }

    /// The shape and the element of an array. Anything else is the element of an array with no axes.
    pub(crate) fn as_array(&self) -> (&[usize], &Self) {
        match &self.class {
            Class::Array { dims, element } => (dims, element),
            _ => (&[], self),
        }
    }

    /// The same members with no gaps, at any depth.
    pub(crate) fn packed(self) -> Self {
        match self.class {
            Class::Array { dims, element } => Self::array(&dims, element.packed()),
            Class::Struct { mut members, role: Role::Array(shape) } => {
                Self::array(shape, members.swap_remove(0).format.packed())
            }
            Class::Struct { members, role } => {
                let packed = |member: Member| Member { format: member.format.packed(), ..member };
                Self::structure(role, members.into_iter().map(packed))
            }
            _ => self,
        }
    }

    /// This array with its last axes as a struct, if `other` has such a struct for them.
    pub(super) fn with_elements_as(&self, other: &Self) -> Option<Self> {
        let ((dims, element), (outer, inner)) = (self.as_array(), other.as_array());
        let Class::Struct { members, role: role @ Role::Array(shape) } = &inner.class else {
            return None;
        };
        let members = members.iter().map(|member| Member::named(&member.name, element.clone()));
        (dims == [outer, shape].concat())
            .then(|| Self::array(outer, Self::structure(*role, members)))
    }

    /// The same format with every number in `order`.
    pub(crate) fn in_order(mut self, order: Order) -> Self {
        self.set_order(order);
        self
    }

    fn set_order(&mut self, new: Order) {
        match &mut self.class {
            Class::Scalar(_, order) | Class::Enum { order, .. } => *order = new,
            Class::Array { element, .. } | Class::VarSequence(element) => element.set_order(new),
            Class::Struct { members, .. } => {
                for member in members {
                    member.format.set_order(new);
                }
            }
            Class::NonNative(_) | Class::Text(_) | Class::VarText | Class::Unsupported(_) => {}
        }
    }

    /// Only the chosen fields, each where it was.
    pub(crate) fn selected(mut self, paths: Paths) -> Self {
        self.keep(paths);
        self
    }

    fn keep(&mut self, paths: &[&str]) {
        let Class::Struct { members, .. } = &mut self.class else { return };
        if paths.iter().any(|path| path.is_empty()) {
            return;
        }
        members.retain_mut(|member| {
            let deeper: Vec<_> =
                paths.iter().filter_map(|path| member.field?.strip_from(path)).collect();
            member.format.keep(&deeper);
            !deeper.is_empty()
        });
    }

    /// The same bytes as the only member of nested structs, whose names are `path`.
    pub(crate) fn nested_in(self, path: &[&str]) -> Self {
        let nest = |inner, name: &&str| Self::structure(Role::Plain, [Member::named(name, inner)]);
        path.iter().rfold(self, nest)
    }

    /// Whether a value holds a pointer to variable-length data, at any depth.
    pub(crate) fn has_pointers(&self) -> bool {
        match &self.class {
            Class::VarText | Class::VarSequence(_) => true,
            Class::Array { element, .. } => element.has_pointers(),
            _ => self.members().iter().any(|member| member.format.has_pointers()),
        }
    }

    /// Whether it is `u8` or `i8`.
    pub(crate) fn is_byte(&self) -> bool {
        matches!(self.class, Class::Scalar(Scalar::U8 | Scalar::I8, _))
    }

    /// An array of bytes, with its last axis seen as text that is filled up with zeros.
    pub(crate) fn as_text(&self) -> Option<Self> {
        let (dims, element) = self.as_array();
        let (&size, outer) = dims.split_last().filter(|_| element.is_byte())?;
        Some(Self::array(outer, Self { size, class: Class::Text(TextPadding::Zeros) }))
    }

    /// The members of a struct; none for anything else.
    pub(crate) fn members(&self) -> &[Member] {
        match &self.class {
            Class::Struct { members, .. } => members,
            _ => &[],
        }
    }

    pub(crate) fn member(&self, name: &str) -> Option<&Member> {
        self.members().iter().find(|member| member.name == name)
    }
}

impl Label {
    fn of(variant: &Variant) -> Self {
        Self { name: variant.name().into(), aliases: variant.aliases(), value: variant.value() }
    }
}

impl Member {
    /// At offset 0.
    pub(crate) fn named(name: &str, format: Format) -> Self {
        Self { name: name.into(), offset: 0, format, field: None }
    }

    /// The member for a Rust field, at offset 0.
    pub(crate) fn of(field: &'static Field, format: Format) -> Self {
        Self { field: Some(field), ..Self::named(field.name(), format) }
    }

    /// A column or an attribute, of which only the name is known.
    pub(crate) fn unopened(name: &str) -> Self {
        Self::named(
            name,
            Format { size: 0, class: Class::Unsupported("an unopened member".into()) },
        )
    }

    /// The stored name, and then the aliases.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        let aliases = self.field.map_or(&[][..], Field::aliases);
        std::iter::once(self.name.as_str()).chain(aliases.iter().copied())
    }
}

/// The type in a few words, close to how Rust would spell it.
impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.class {
            Class::Scalar(scalar, _) => f.write_str(scalar.name()),
            Class::NonNative(number) => number.fmt(f),
            Class::Enum { repr, .. } => write!(f, "enum of {}", repr.name()),
            Class::Text(_) => write!(f, "string of {} bytes", self.size),
            Class::VarText => f.write_str("variable-length string"),
            Class::VarSequence(element) => write!(f, "sequence of {element}"),
            Class::Array { dims, element } => {
                write!(f, "{}{element}", "[".repeat(dims.len()))?;
                dims.iter().rev().try_for_each(|len| write!(f, "; {len}]"))
            }
            Class::Struct { role: Role::Plain, .. } => f.write_str("struct"),
            Class::Struct { role: Role::Tagged, members } => match &members[..] {
                [tags, ..] if tags.name == "tags" => f.write_str("enum with data"),
                [_, values] => write!(f, "option of {}", values.format),
                _ => f.write_str("option"),
            },
            Class::Struct { role: Role::Complex, .. } => f.write_str("complex"),
            Class::Struct { role: Role::Array(_), .. } => self.clone().packed().fmt(f),
            Class::Struct { role: Role::WideInteger, .. } => f.write_str("128-bit integer"),
            Class::Struct { role: Role::Sequence, .. } => f.write_str("FixedVec"),
            Class::Unsupported(what) => f.write_str(what),
        }
    }
}
