//! The parts of a struct and of an enum.
#![forbid(unsafe_code)]

use bytemuck::Pod;

use super::description::Property;
use super::model::{Field, Maker, Variant};
use super::{ConstText, H5MpiType, Layout};

impl Field {
    /// A field of type `T` that is sent and stored.
    pub const fn new<T: H5MpiType>(name: &'static str, offset: usize) -> Self {
        Self::of(name, offset, size_of::<T>(), Some(T::LAYOUT))
    }

    /// A field of a foreign type `T` that is sent and stored as `Stored`.
    ///
    /// # Panics
    ///
    /// At compile time, unless `Stored` has the size of `T`, and is numbers with no padding.
    #[track_caller]
    pub const fn stored_as<T: Pod, Stored: H5MpiType>(name: &'static str, offset: usize) -> Self {
        const fn refusal(name: &str) -> ConstText {
            ConstText::new("field ").name(name).text(" cannot be stored as this type, which ")
        }
        let stored = Stored::LAYOUT;
        if stored.size() != size_of::<T>() {
            refusal(name).text("has size ").mismatch(stored.size(), size_of::<T>()).fail();
        } else if !stored.has(Property::AnyBitPattern) {
            refusal(name).text("must hold only integers and floats").fail();
        } else if stored.padding() > 0 {
            refusal(name).text("has ").bytes(stored.padding()).text(" of padding").fail();
        }
        Self::new::<Stored>(name, offset)
    }

    /// A field whose `layout` is that of a conversion.
    #[doc(hidden)]
    pub const fn converted(name: &'static str, offset: usize, layout: &'static Layout) -> Self {
        Self::of(name, offset, layout.size(), Some(layout))
    }

    /// A field that is never sent or stored. `make` gives its value in a new record.
    pub const fn skipped<T>(name: &'static str, offset: usize, make: fn() -> T) -> Self {
        Self::of(name, offset, size_of::<T>(), None).with_default(make)
    }

    const fn of(
        name: &'static str,
        offset: usize,
        size: usize,
        layout: Option<&'static Layout>,
    ) -> Self {
        Self {
            rust_name: name,
            name,
            aliases: &[],
            offset,
            size,
            layout,
            default: None,
            lossy: false,
            units: None,
            description: None,
        }
    }

    /// Stores the field under another name.
    pub const fn with_name(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    /// Accepts older names on read.
    pub const fn with_aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    /// Gives the value for a file that lacks the member. `T` is the field's own type.
    pub const fn with_default<T>(self, make: fn() -> T) -> Self {
        assert!(size_of::<T>() == self.size, "a default must have the type of its field");
        Self { default: Some(Maker::new(make)), ..self }
    }

    /// Allows rounding on read.
    pub const fn with_rounding(self) -> Self {
        Self { lossy: true, ..self }
    }

    /// Gives the units of the field's numbers, such as `"nm"`.
    pub const fn with_units(self, units: &'static str) -> Self {
        Self { units: Some(units), ..self }
    }

    /// Says in a few words what the field holds.
    pub const fn with_description(self, description: &'static str) -> Self {
        Self { description: Some(description), ..self }
    }

    /// The units of the field's numbers: `#[h5mpi(units = "...")]`.
    pub const fn units(&self) -> Option<&'static str> {
        self.units
    }

    /// The first paragraph of the field's doc comment, on one line.
    pub const fn description(&self) -> Option<&'static str> {
        self.description
    }

    /// The name in the Rust source, without `r#`.
    pub const fn rust_name(&self) -> &'static str {
        self.rust_name
    }

    /// The name in files and in the schema.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// Older names that are accepted on read.
    pub const fn aliases(&self) -> &'static [&'static str] {
        self.aliases
    }

    /// The distance in bytes from the start of the struct.
    pub const fn offset(&self) -> usize {
        self.offset
    }

    /// The size in bytes.
    pub const fn size(&self) -> usize {
        self.size
    }

    /// The layout of the field's type, unless the field is skipped.
    pub const fn layout(&self) -> Option<&'static Layout> {
        self.layout
    }

    /// The layout of the field's type, if any of it is sent and stored. A skipped field, a
    /// `PhantomData` and an empty array have none.
    pub(crate) const fn stored(&self) -> Option<&'static Layout> {
        match self.layout {
            Some(layout) if layout.packed_size() > 0 => Some(layout),
            _ => None,
        }
    }

    /// Whether the field has a value to fall back on.
    pub const fn has_default(&self) -> bool {
        self.default.is_some()
    }

    /// Whether a read may round the value.
    pub const fn is_lossy(&self) -> bool {
        self.lossy
    }
}

impl Variant {
    /// A variant with its stored name and its discriminant.
    pub const fn new(name: &'static str, value: i128) -> Self {
        Self { name, aliases: &[], value, fields: &[] }
    }

    /// Gives the variant data. The offsets of `fields` mean nothing.
    #[doc(hidden)]
    pub const fn with_fields(self, fields: &'static [Field]) -> Self {
        Self { fields, ..self }
    }

    /// The stored name, and then the aliases.
    pub(crate) fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }

    pub(crate) const fn fields(&self) -> &'static [Field] {
        self.fields
    }

    /// Whether any of its fields is sent and stored.
    pub(crate) fn has_data(&self) -> bool {
        self.fields.iter().any(|field| field.stored().is_some())
    }

    /// Accepts older names on read.
    pub const fn with_aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    /// The name in files and in the schema.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// Older names that are accepted on read.
    pub const fn aliases(&self) -> &'static [&'static str] {
        self.aliases
    }

    /// The discriminant.
    pub const fn value(&self) -> i128 {
        self.value
    }
}
