//! Boxed slices, paths, maps and sets, which are stored as lists or as text.
//!
//! They are sent as references to their items, in the order of their keys, and are received as a
//! `Vec` or a `String`.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;
use std::mem::take;
use std::path::PathBuf;

use memoffset::offset_of;

use super::containers::variable;
use crate::layout::{
    Convert, Field, Form, H5MpiType, Kind, Layout, ListAccess, Meaning, Places, Shared, Variable,
};

/// A key or a value inside a collection, while it is sent.
#[repr(transparent)]
struct Ref<T>(*const T);

/// The items of a boxed slice or the bytes of a text, while they are sent.
struct Borrowed<T, const IS_TEXT: bool>(*const [T]);

type BorrowedText = Borrowed<u8, true>;

struct MapEntry<K, V> {
    key: K,
    value: V,
}

/// Carries the functions for the type `T`.
struct Functions<T>(PhantomData<fn() -> T>);

fn never_received<T>() -> T {
    unreachable!("a borrowed value is only sent")
}

// SAFETY: it is one pointer to a value that outlives the call that sends it.
unsafe impl<T: H5MpiType> H5MpiType for Ref<T> {
    const LAYOUT: &'static Layout =
        variable!("reference", Variable::new(never_received::<Self>, Form::Pointer(T::LAYOUT)));
}

impl<T: H5MpiType, const IS_TEXT: bool> ListAccess for Functions<Borrowed<T, IS_TEXT>> {
    fn items<'a>(&self, lists: Places<'a, Shared>) -> Places<'a, Shared> {
        // SAFETY: a `Borrowed` is only made as a temporary of the value that has the items.
        Places::of_slices(lists.refs::<Borrowed<T, IS_TEXT>>().map(|list| unsafe { &*list.0 }))
    }
}

// SAFETY: `Functions` reaches the items, which outlive the call that sends them.
unsafe impl<T: H5MpiType, const IS_TEXT: bool> H5MpiType for Borrowed<T, IS_TEXT> {
    const LAYOUT: &'static Layout = variable!(
        "slice",
        Variable::new(
            never_received::<Self>,
            Form::List {
                item: T::LAYOUT,
                is_text: IS_TEXT,
                access: &Functions::<Self>(PhantomData)
            }
        )
    );
}

// SAFETY: both fields are listed, at the offsets that the compiler gives.
unsafe impl<K: H5MpiType, V: H5MpiType> H5MpiType for MapEntry<K, V> {
    const LAYOUT: &'static Layout = &Layout::of::<Self>(
        "entry",
        Kind::Struct(&[
            Field::new::<K>("key", offset_of!(Self, key)),
            Field::new::<V>("value", offset_of!(Self, value)),
        ]),
    )
    .with_meaning(Meaning::MapEntry);
}

/// Implements `H5MpiType` for a type, from the functions of [`Convert`] as closures.
macro_rules! converted {
    ($name:literal, [$($parameters:tt)*] $type:ty, $outgoing:ty, $incoming:ty,
     |$value:ident| $to_stored:expr, |$stored:ident| $to_value:expr $(, |$old:ident| $recycle:expr)?) => {
        impl<$($parameters)*> Convert for Functions<$type> {
            type Value = $type;
            type Outgoing = $outgoing;
            type Incoming = $incoming;

            fn to_stored(&self, $value: &$type) -> Result<$outgoing, String> {
                $to_stored
            }

            fn to_value(&self, $stored: $incoming) -> Result<$type, String> {
                $to_value
            }

            $(fn recycle(&self, $old: &mut $type) -> $incoming {
                $recycle
            })?
        }

        // SAFETY: the conversion is for this type.
        unsafe impl<$($parameters)*> H5MpiType for $type {
            const LAYOUT: &'static Layout =
                variable!($name, Variable::converted(Self::default, &Functions::<Self>(PhantomData)));
        }
    };
}

converted!(
    "Box<[_]>", [T: H5MpiType] Box<[T]>, Borrowed<T, false>, Vec<T>,
    |items| Ok(Borrowed(&raw const **items)),
    |list| Ok(list.into()),
    |old| take(old).into()
);
converted!(
    "Box<str>", [] Box<str>, BorrowedText, String,
    |text| Ok(Borrowed(text.as_bytes())),
    |text| Ok(text.into()),
    |old| take(old).into()
);
converted!(
    "PathBuf", [] PathBuf, BorrowedText, String,
    |path| match path.to_str() {
        Some(text) => Ok(Borrowed(text.as_bytes())),
        None => Err(format!("the path {path:?} is not UTF-8")),
    },
    |text| Ok(text.into()),
    |old| take(old).into_os_string().into_string().unwrap_or_default()
);
converted!(
    "BTreeMap", [K: H5MpiType + Ord, V: H5MpiType] BTreeMap<K, V>,
    Vec<MapEntry<Ref<K>, Ref<V>>>, Vec<MapEntry<K, V>>,
    |map| collect(map.iter().map(entry)),
    |list| distinct(list.into_iter().map(|entry| (entry.key, entry.value)), BTreeMap::len)
);
converted!(
    "HashMap",
    [K: H5MpiType + Ord + Hash, V: H5MpiType, S: BuildHasher + Default + 'static] HashMap<K, V, S>,
    Vec<MapEntry<Ref<K>, Ref<V>>>, Vec<MapEntry<K, V>>,
    |map| collect(sorted(map.iter(), |pair| pair.0)?.map(entry)),
    |list| distinct(list.into_iter().map(|entry| (entry.key, entry.value)), HashMap::len)
);
converted!(
    "BTreeSet", [T: H5MpiType + Ord] BTreeSet<T>, Vec<Ref<T>>, Vec<T>,
    |set| collect(set.iter().map(|item| Ref(item))),
    |list| distinct(list.into_iter(), BTreeSet::len)
);
converted!(
    "HashSet", [T: H5MpiType + Ord + Hash, S: BuildHasher + Default + 'static] HashSet<T, S>,
    Vec<Ref<T>>, Vec<T>,
    |set| collect(sorted(set.iter(), |item| *item)?.map(|item| Ref(item))),
    |list| distinct(list.into_iter(), HashSet::len)
);
converted!(
    "VecDeque", [T: H5MpiType] VecDeque<T>, Vec<Ref<T>>, Vec<T>,
    |queue| collect(queue.iter().map(|item| Ref(item))),
    |list| Ok(list.into())
);

fn entry<K, V>((key, value): (&K, &V)) -> MapEntry<Ref<K>, Ref<V>> {
    MapEntry { key: Ref(key), value: Ref(value) }
}

/// Running out of memory is an error, not an abort.
fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>, String> {
    let (mut list, len) = (Vec::new(), items.len());
    list.try_reserve_exact(len).map_err(|_| format!("not enough memory to list {len} items"))?;
    list.extend(items);
    Ok(list)
}

fn sorted<T, K: Ord>(
    items: impl ExactSizeIterator<Item = T>,
    key: impl Fn(&T) -> &K,
) -> Result<std::vec::IntoIter<T>, String> {
    let mut items = collect(items)?;
    items.sort_unstable_by(|one, other| key(one).cmp(key(other)));
    Ok(items.into_iter())
}

/// The map or the set of these entries, unless a key comes twice.
fn distinct<T, C: FromIterator<T>>(
    entries: impl ExactSizeIterator<Item = T>,
    len: fn(&C) -> usize,
) -> Result<C, String> {
    let (stored, collection) = (entries.len(), entries.collect());
    match len(&collection) {
        keys if keys == stored => Ok(collection),
        keys => Err(format!("its {stored} entries have only {keys} different keys")),
    }
}
