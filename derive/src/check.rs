//! The rules that the source alone decides. Those that need sizes are const assertions.

use std::collections::HashMap;

use crate::mistakes::Mistakes;
use crate::model::{Body, Field, Item, Names, Variant};
use crate::unstorable;

pub(crate) fn item(item: &Item<'_>, mistakes: &mut Mistakes) {
    if let (Some(_), Some(opt_in)) = (&item.settings.no_bridges, &item.settings.unsafe_bridges) {
        mistakes.add(&opt_in.key, "`unsafe(bridges)` contradicts `no_bridges`");
    }
    match &item.body {
        Body::Struct(fields) => {
            something_is_stored(item, fields, mistakes);
            fields_are_usable(item, fields, mistakes);
        }
        Body::Enum(variants) => {
            enum_is_usable(item, variants, mistakes);
            names_are_usable("variant", variants.iter().map(|variant| &variant.names), mistakes);
        }
        Body::Union => mistakes.add(
            item.ident,
            "a union cannot be stored, since nothing says which of its fields holds the value: \
             use an enum",
        ),
    }
}

fn fields_are_usable(item: &Item<'_>, fields: &[Field<'_>], mistakes: &mut Mistakes) {
    for field in fields {
        type_is_storable(item, field, mistakes);
        settings_take_effect(item, field, mistakes);
    }
    let stored = fields.iter().filter(|field| !field.is_skipped());
    names_are_usable("field", stored.map(|field| &field.names), mistakes);
}

fn something_is_stored(item: &Item<'_>, fields: &[Field<'_>], mistakes: &mut Mistakes) {
    if fields.iter().all(Field::is_skipped) {
        let cause = if fields.is_empty() { "it has no fields" } else { "every field is skipped" };
        mistakes.add(item.ident, format!("`{}` has nothing to send or store: {cause}", item.ident));
    }
}

fn type_is_storable(item: &Item<'_>, field: &Field<'_>, mistakes: &mut Mistakes) {
    if let Some((culprit, problem)) = unstorable::find(field.ty, item.ident)
        && field.is_plain()
    {
        let name = &field.names.rust;
        let message =
            format!("field `{name}` holds {problem}, or leave it out with `#[h5mpi(skip)]`");
        mistakes.add(culprit, message);
    }
}

fn settings_take_effect(item: &Item<'_>, field: &Field<'_>, mistakes: &mut Mistakes) {
    let settings = &field.settings;
    let of_members = (settings.rename.iter().chain(&settings.aliases).map(|name| &name.key))
        .chain(settings.lossy.iter().map(|lossy| &lossy.key))
        .chain(settings.units.iter().map(|units| &units.key));
    if let (Some(_), Some(with)) = (&settings.stored_as, &settings.with) {
        mistakes.add(&with.key, "`with` contradicts `as`");
    }
    if let (Some(stored_as), true) = (&settings.stored_as, unstorable::is_matrix(field.ty)) {
        let message = format!(
            "field `{}` is a matrix, which `as` would store transposed if its crate keeps it column \
             by column: turn on h5mpi's feature `glam` or `nalgebra` and leave out `as`, or convert \
             it by `with`",
            field.names.rust
        );
        mistakes.add(&stored_as.key, message);
    }
    if let Some(units) = &settings.units
        && (units.value.value().is_empty() || units.value.value().contains('\0'))
    {
        mistakes.add(&units.value, "units cannot be empty or hold a NUL: a pure number has \"1\"");
    }
    if let (Body::Enum(_), Some(offset)) = (&item.body, &settings.offset) {
        mistakes.add(&offset.key, "the fields of a variant have no fixed offsets");
    }
    if field.is_skipped() {
        let conversions = (settings.stored_as.iter().map(|stored_as| &stored_as.key))
            .chain(settings.with.iter().map(|with| &with.key));
        for key in of_members.chain(conversions) {
            mistakes.add(key, format!("`{key}` has no effect on a skipped field"));
        }
    } else if matches!(item.body, Body::Struct(_)) && item.repr("transparent").is_some() {
        let keys = of_members.chain(settings.default.iter().map(|default| &default.key));
        for key in keys.chain(settings.offset.iter().map(|offset| &offset.key)) {
            let message = format!(
                "`{key}` has no effect here, since a `repr(transparent)` struct is stored as its \
                 one field: put it on the fields of type `{}`",
                item.ident
            );
            mistakes.add(key, message);
        }
    }
}

fn enum_is_usable(item: &Item<'_>, variants: &[Variant<'_>], mistakes: &mut Mistakes) {
    let name = item.ident;
    if variants.is_empty() {
        return mistakes.add(name, format!("`{name}` has no variants, so no value to store"));
    }
    for variant in variants {
        fields_are_usable(item, &variant.fields, mistakes);
    }
    if !item.is_integer() {
        return;
    }
    if let Some(wide) = item.repr("u128").or(item.repr("i128")) {
        mistakes.add(wide, "an enum is stored as an integer of at most 64 bits");
    }
    if let Some(align) = item.repr("align") {
        mistakes.add(align, "an enum is stored as a bare integer: align a struct around it");
    }
}

fn names_are_usable<'a>(noun: &str, all: impl Iterator<Item = &'a Names>, mistakes: &mut Mistakes) {
    let mut owners = HashMap::new();
    for Names { rust, stored, aliases } in all {
        for literal in std::iter::once(stored).chain(aliases) {
            let name = literal.value();
            if name.is_empty() {
                mistakes.add(literal, format!("{noun} `{rust}`: HDF5 cannot hold an empty name"));
            } else if name.contains('\0') {
                mistakes.add(literal, format!("{noun} `{rust}`: HDF5 cannot hold a NUL in a name"));
            } else if let Some(owner) = owners.insert(name.clone(), rust) {
                let message = if owner == rust {
                    format!("{noun} `{rust}` has the name {name:?} twice")
                } else {
                    format!("{noun}s `{owner}` and `{rust}` both have the stored name {name:?}")
                };
                mistakes.add(literal, message);
            }
        }
    }
}
