//! Recognises, by their spelling, field types that can never be stored, to say what to use.
//!
//! A macro cannot see through an alias, so the trait's own message covers the rest.

use proc_macro2::Ident;
use syn::{GenericArgument, PathArguments, Type};

const ADDRESS: &str = "so h5mpi would store an address and not the data";

/// The types whose arguments are stored. Any other may use its argument as a mere marker.
const CONTAINERS: &[&str] =
    &["Vec", "Box", "Option", "VecDeque", "BTreeMap", "HashMap", "BTreeSet", "HashSet"];

/// The part of `ty`, which is a field of `owner`, that cannot be stored, with the reason and what to use.
pub(crate) fn find<'a>(ty: &'a Type, owner: &Ident) -> Option<(&'a Type, String)> {
    let address = |what: &str, advice| Some((ty, format!("{what}, {ADDRESS}: {advice}")));
    let inside = |ty| find(ty, owner);
    match ty {
        Type::Array(array) => inside(&array.elem),
        Type::Slice(slice) => inside(&slice.elem),
        Type::Group(group) => inside(&group.elem),
        Type::Paren(paren) => inside(&paren.elem),
        Type::Tuple(tuple) => tuple.elems.iter().find_map(inside),
        Type::Ptr(pointer) => address("a pointer", advice_for(&pointer.elem)),
        Type::Reference(reference) => address("a reference", advice_for(&reference.elem)),
        Type::BareFn(_) => address("a function pointer", "use an enum"),
        Type::Path(path) if path.qself.is_none() => {
            let last = path.path.segments.last()?;
            let is_bare = path.path.segments.len() == 1 && path.path.leading_colon.is_none();
            if is_bare && (last.ident == "Self" || last.ident == *owner) {
                let problem = format!(
                    "`{owner}` itself, and a recursive type would need columns without end: keep \
                     the nodes in one `Vec` and hold their indices"
                );
                return Some((ty, problem));
            }
            let PathArguments::AngleBracketed(list) = &last.arguments else { return None };
            let is_container = CONTAINERS.iter().any(|name| last.ident == name);
            list.args.iter().filter(|_| is_container).find_map(|argument| match argument {
                GenericArgument::Type(ty) => inside(ty),
                _ => None,
            })
        }
        _ => None,
    }
}

/// Whether it is spelled as the matrices of glam and nalgebra are, or is an array of them.
pub(crate) fn is_matrix(ty: &Type) -> bool {
    match ty {
        Type::Array(array) => is_matrix(&array.elem),
        Type::Group(group) => is_matrix(&group.elem),
        Type::Path(path) => path.path.segments.last().is_some_and(|last| {
            let name = last.ident.to_string();
            let size =
                ["Matrix", "Mat", "DMat"].iter().find_map(|prefix| name.strip_prefix(prefix));
            name == "SMatrix"
                || size.is_some_and(|size| {
                    matches!(
                        size.as_bytes(),
                        [b'2'..=b'6'] | b"3A" | [b'2'..=b'6', b'x', b'2'..=b'6']
                    )
                })
        }),
        _ => false,
    }
}

fn advice_for(target: &Type) -> &'static str {
    match target {
        Type::Slice(_) => "use a `Vec`",
        Type::Path(path) if path.path.is_ident("str") => "use a `String`",
        _ => "hold the value itself or an index to it",
    }
}
