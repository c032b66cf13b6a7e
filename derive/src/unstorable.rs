//! Recognises, by their spelling, field types that can never be stored, to say what to use.
//!
//! A macro cannot see through an alias, nor tell the standard `Vec` from another. So this knows
//! only the names that mean one thing everywhere, and the trait's own message covers the rest.

use syn::{GenericArgument, PathArguments, Type, TypePath};

const ADDRESS: &str = "so h5mpi would store an address and not the data";
const FOR_TEXT: &str = "use `h5mpi::FixedStr<N>`";
const FOR_MANY: &str = "use an array or `h5mpi::FixedVec<T, N>` for a few items, `h5mpi::Grid` or \
                        `h5mpi::Blocks` for a mesh";
const FOR_ONE: &str = "hold the value itself or an index to it";

/// The part of `ty` that cannot be stored, with the reason and the cure.
pub(crate) fn find(ty: &Type) -> Option<(&Type, String)> {
    let address = |what: &str, cure| Some((ty, format!("{what}, {ADDRESS}: {cure}")));
    match ty {
        Type::Array(array) => find(&array.elem),
        Type::Group(group) => find(&group.elem),
        Type::Paren(paren) => find(&paren.elem),
        Type::Tuple(tuple) => tuple.elems.iter().find_map(find),
        Type::Ptr(_) => address("a pointer", FOR_MANY),
        Type::Reference(reference) => address("a reference", cure_for(&reference.elem)),
        Type::BareFn(_) => address("a function pointer", "use a fieldless enum"),
        Type::Path(path) => match standard_name(path)?.as_str() {
            "String" => address("a `String`", FOR_TEXT),
            "Vec" => address("a `Vec`", FOR_MANY),
            "Box" => address("a `Box`", first_argument(path).map_or(FOR_ONE, cure_for)),
            "Option" => first_argument(path).and_then(find).or_else(|| {
                let cure = "use a `bool` beside the value, or a value such as NaN for none";
                Some((ty, format!("an `Option`, which has no fixed form in memory: {cure}")))
            }),
            name @ ("u128" | "i128") => {
                Some((ty, format!("`{name}`, which MPI has no type for: use `[u64; 2]`")))
            }
            _ => None,
        },
        _ => None,
    }
}

fn cure_for(target: &Type) -> &'static str {
    match target {
        Type::Slice(_) => FOR_MANY,
        Type::Path(path) if path.path.is_ident("str") => FOR_TEXT,
        _ => FOR_ONE,
    }
}

/// The last name of a path that is bare or leads into the standard library.
fn standard_name(path: &TypePath) -> Option<String> {
    let segments = &path.path.segments;
    let root = &segments.first()?.ident;
    let name = segments.last()?.ident.to_string();
    let standard = segments.len() == 1 || ["std", "core", "alloc"].iter().any(|name| root == name);
    // Simulations have a `Box` or a `Vec<3>` of their own, with no type as its only argument.
    let generic = matches!(name.as_str(), "Vec" | "Box" | "Option");
    (standard && path.qself.is_none() && generic == first_argument(path).is_some()).then_some(name)
}

fn first_argument(path: &TypePath) -> Option<&Type> {
    match &path.path.segments.last()?.arguments {
        PathArguments::AngleBracketed(list) if list.args.len() == 1 => match &list.args[0] {
            GenericArgument::Type(ty) => Some(ty),
            _ => None,
        },
        _ => None,
    }
}
