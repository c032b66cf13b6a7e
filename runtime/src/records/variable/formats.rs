//! The names and the formats that the parts of variable-size values have in files.
#![forbid(unsafe_code)]

use super::shape::Shape;
use crate::convert::{Class, Format, Member, Role};
use crate::layout::{Field, Layout, Scalar, Variant};

/// The items of a list or an array, or the value of an option.
pub(crate) const VALUES: &str = "values";
/// Whether an option is `Some`.
pub(crate) const VALID: &str = "valid";
/// The variant of an enum.
pub(crate) const TAGS: &str = "tags";
/// The data of an enum, under the names of the variants that have any.
pub(crate) const VARIANTS: &str = "variants";

/// The tags of an option or an enum in a new file. Arrow and Awkward Array take signed bytes.
pub(crate) fn stored_tag_format(layout: &Layout) -> Format {
    let is_few =
        matches!(Shape::of(layout), Shape::Union { variants, .. } if variants.len() <= 128);
    Format::tags(layout, if is_few { Scalar::I8 } else { Scalar::I16 })
        .expect("an option or an enum")
}

/// The member that says whether there is a value, if `stored` is the compound of an option.
pub(crate) fn validity(stored: &Format) -> Option<&Member> {
    let is_option = stored.members().iter().all(|member| [VALID, VALUES].contains(&&*member.name));
    let is_bool = |valid: &&Member| matches!(valid.format.class, Class::Enum { .. });
    stored.member(VALID).filter(is_bool).filter(|_| is_option)
}

/// The member that has the tag, if `stored` is the compound of an enum with data.
pub(crate) fn tags(stored: &Format) -> Option<&Member> {
    let is_enum = stored.members().iter().all(|member| [TAGS, VARIANTS].contains(&&*member.name));
    stored.member(TAGS).filter(|tags| is_enum && matches!(tags.format.class, Class::Enum { .. }))
}

/// Whether `stored` holds a sequence, an option or an enum with data, at any depth.
pub(crate) fn has_variable_parts(stored: &Format) -> bool {
    match &stored.class {
        Class::VarSequence(_) => true,
        Class::Array { element, .. } => has_variable_parts(element),
        _ if validity(stored).or(tags(stored)).is_some() => true,
        _ => stored.members().iter().any(|member| has_variable_parts(&member.format)),
    }
}

/// A type as one packed HDF5 value, with HDF5's own variable-length strings and sequences.
pub(crate) fn inline_format(layout: &Layout) -> Format {
    match Shape::of(layout) {
        Shape::Fixed => Format::stored(layout),
        Shape::Struct(fields) => of_fields(fields, inline_format),
        Shape::Array { element, len } => match Format::array(&[len], inline_format(element)) {
            array if is_writable_array(&array) => array,
            _ => Format::sequence(inline_format(element)),
        },
        Shape::List { is_text: true, .. } => Format::VAR_TEXT,
        Shape::List { item, .. } => Format::sequence(inline_format(item)),
        Shape::Union { variants, is_option: true } => {
            let value = variants[1].fields()[0].stored().map(inline_format);
            compound([(VALID, Some(stored_tag_format(layout))), (VALUES, value)])
        }
        Shape::Union { variants, .. } => {
            let with_data = |format: Format| (format.size > 0).then_some(format);
            let data = variants.iter().map(|variant| {
                (variant.name(), with_data(of_fields(variant.fields(), inline_format)))
            });
            compound([
                (TAGS, Some(stored_tag_format(layout))),
                (VARIANTS, with_data(compound(data))),
            ])
        }
        Shape::Pointer(inner) | Shape::Converted(inner) => inline_format(inner),
    }
}

/// HDF5 loses data when it writes an array whose elements are compounds or sequences with
/// variable-length parts: it frees what it has just written for an earlier array.
pub(crate) fn is_writable_array(stored: &Format) -> bool {
    let Class::Array { element, .. } = &stored.class else { return true };
    match &element.class {
        Class::VarText => true,
        Class::VarSequence(item) => !item.has_pointers(),
        _ => !element.has_pointers(),
    }
}

/// What opening a table needs to know of a type: which columns it names, and which of them may
/// take a dataset's last axes as part of a value.
pub(crate) fn wanted_format(layout: &Layout) -> Format {
    match Shape::of(layout) {
        Shape::Fixed => Format::memory(layout),
        Shape::Struct(fields) => of_fields(fields, wanted_format),
        Shape::Array { element, len } => Format::array(&[len], wanted_format(element)),
        Shape::Union { variants, is_option: true } => {
            variants[1].fields()[0].layout().map_or_else(|| inline_format(layout), wanted_format)
        }
        Shape::Pointer(inner) | Shape::Converted(inner) => wanted_format(inner),
        Shape::List { .. } | Shape::Union { .. } => inline_format(layout),
    }
}

/// The names of the values of a stored enum.
pub(crate) fn labels(stored: &Format) -> Vec<String> {
    let Class::Enum { labels, .. } = &stored.class else { return Vec::new() };
    labels.iter().map(|label| label.name.clone()).collect()
}

/// The name that a variant has among the stored `labels`. Without one, no row can have the variant.
pub(crate) fn stored_name(variant: &Variant, labels: &[String]) -> Option<&'static str> {
    variant.names().find(|name| labels.iter().any(|label| label == name))
}

fn of_fields(fields: &'static [Field], format: fn(&Layout) -> Format) -> Format {
    let members =
        fields.iter().filter_map(|field| Some(Member::of(field, format(field.stored()?))));
    Format::structure(Role::Plain, members)
}

/// The compound of an option or an enum, with those of the members that have a format.
pub(crate) fn compound<'a>(members: impl IntoIterator<Item = (&'a str, Option<Format>)>) -> Format {
    let members =
        members.into_iter().filter_map(|(name, format)| Some(Member::named(name, format?)));
    Format::structure(Role::Tagged, members)
}
