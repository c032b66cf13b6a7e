//! The rules that the source alone decides. Those that need sizes are const assertions.

use std::collections::HashMap;

use syn::Fields;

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
            for field in fields {
                type_is_storable(field, mistakes);
                settings_take_effect(item, field, mistakes);
            }
            let stored = fields.iter().filter(|field| !field.is_skipped());
            names_are_usable("field", stored.map(|field| &field.names), mistakes);
        }
        Body::Enum(variants) => {
            enum_is_an_integer(item, variants, mistakes);
            names_are_usable("variant", variants.iter().map(|variant| &variant.names), mistakes);
        }
        Body::Union => mistakes.add(
            item.ident,
            "a union cannot be stored, since nothing says which of its fields holds the value: \
             use a struct, with a fieldless enum as the tag",
        ),
    }
}

fn something_is_stored(item: &Item<'_>, fields: &[Field<'_>], mistakes: &mut Mistakes) {
    if fields.iter().all(Field::is_skipped) {
        let cause = if fields.is_empty() { "it has no fields" } else { "every field is skipped" };
        mistakes.add(item.ident, format!("`{}` has nothing to send or store: {cause}", item.ident));
    }
}

fn type_is_storable(field: &Field<'_>, mistakes: &mut Mistakes) {
    if let Some((culprit, problem)) = unstorable::find(field.ty)
        && !field.is_skipped()
        && field.settings.stored_as.is_none()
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
        .chain(settings.lossy.iter().map(|lossy| &lossy.key));
    if field.is_skipped() {
        for key in of_members.chain(settings.stored_as.iter().map(|stored_as| &stored_as.key)) {
            mistakes.add(key, format!("`{key}` has no effect on a skipped field"));
        }
    } else if item.repr("transparent").is_some() {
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

fn enum_is_an_integer(item: &Item<'_>, variants: &[Variant<'_>], mistakes: &mut Mistakes) {
    let name = item.ident;
    if variants.is_empty() {
        return mistakes.add(name, format!("`{name}` has no variants, so no value to store"));
    }
    for Variant { syntax, names } in variants {
        if !matches!(syntax.fields, Fields::Unit) {
            let message = format!(
                "variant `{}` has fields, and neither MPI nor HDF5 has a tagged union: use a \
                 struct, with a fieldless enum as the tag",
                names.rust
            );
            mistakes.add(&syntax.fields, message);
        }
    }
    if item.integer_repr().is_none() {
        let example = if item.repr("C").is_some() { "i32" } else { "u8" };
        let message = format!(
            "`{name}` needs an integer `repr` of at most 64 bits to fix its size, such as \
             `#[repr({example})]`"
        );
        mistakes.add(name, message);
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
