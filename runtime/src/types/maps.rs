//! Maps and sets, which are stored as lists in the order of their keys.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;

use memoffset::offset_of;

use super::containers::{never_received, variable};
use crate::layout::{Convert, Field, Form, H5MpiType, Kind, Layout, Variable};

/// A key or a value inside a collection, while it is sent. It is never received.
#[repr(transparent)]
struct Ref<T>(*const T);

// SAFETY: it is one pointer to a value that outlives the call that sends it.
unsafe impl<T: H5MpiType> H5MpiType for Ref<T> {
    const LAYOUT: &'static Layout =
        variable!("reference", Variable::new(never_received::<Self>, Form::Pointer(T::LAYOUT)));
}

struct Entry<K, V> {
    key: K,
    value: V,
}

type RefEntry<K, V> = Entry<Ref<K>, Ref<V>>;

// SAFETY: both fields are listed, at the offsets that the compiler gives.
unsafe impl<K: H5MpiType, V: H5MpiType> H5MpiType for Entry<K, V> {
    const LAYOUT: &'static Layout = &Layout::map_entry::<Self>(&[
        Field::new::<K>("key", offset_of!(Self, key)),
        Field::new::<V>("value", offset_of!(Self, value)),
    ]);
}

/// The conversion of the collection `C` to and from a list.
struct Listed<C>(PhantomData<fn() -> C>);

/// The references to `items` in a vector. Running out of memory is an error, not an abort.
fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>, String> {
    let (mut list, len) = (Vec::new(), items.len());
    list.try_reserve_exact(len).map_err(|_| format!("not enough memory to list {len} items"))?;
    list.extend(items);
    Ok(list)
}

fn check_distinct(stored: usize, distinct: usize) -> Result<(), String> {
    if stored == distinct {
        return Ok(());
    }
    Err(format!("its {stored} entries have only {distinct} different keys"))
}

macro_rules! listed {
    ($name:literal, [$($parameters:tt)*] $type:ty, $outgoing:ty, $incoming:ty,
     |$value:ident| $list:expr, |$stored:ident| $rebuilt:expr) => {
        impl<$($parameters)*> Convert for Listed<$type> {
            type Value = $type;
            type Outgoing = Vec<$outgoing>;
            type Incoming = Vec<$incoming>;

            fn to_stored(&self, $value: &$type) -> Result<Self::Outgoing, String> {
                $list
            }

            fn to_value(&self, $stored: Self::Incoming) -> Result<$type, String> {
                let len = $stored.len();
                let rebuilt: $type = $rebuilt;
                check_distinct(len, rebuilt.len()).map(|()| rebuilt)
            }
        }

        // SAFETY: the conversion is for this type.
        unsafe impl<$($parameters)*> H5MpiType for $type {
            const LAYOUT: &'static Layout =
                variable!($name, Variable::converted(Self::default, &Listed::<Self>(PhantomData)));
        }
    };
}

fn entries<'a, K: 'a, V: 'a>(
    pairs: impl ExactSizeIterator<Item = (&'a K, &'a V)>,
) -> Result<Vec<RefEntry<K, V>>, String> {
    collect(pairs.map(|(key, value)| Entry { key: Ref(key), value: Ref(value) }))
}

fn references<'a, T: 'a>(
    items: impl ExactSizeIterator<Item = &'a T>,
) -> Result<Vec<Ref<T>>, String> {
    collect(items.map(|item| Ref(item)))
}

fn sorted<T, K: Ord>(mut items: Vec<T>, key: impl Fn(&T) -> &K) -> std::vec::IntoIter<T> {
    items.sort_unstable_by(|one, other| key(one).cmp(key(other)));
    items.into_iter()
}

listed!(
    "BTreeMap", [K: H5MpiType + Ord, V: H5MpiType] BTreeMap<K, V>,
    RefEntry<K, V>, Entry<K, V>,
    |map| entries(map.iter()),
    |list| list.into_iter().map(|entry| (entry.key, entry.value)).collect()
);
listed!(
    "HashMap",
    [K: H5MpiType + Ord + Hash, V: H5MpiType, S: BuildHasher + Default + 'static] HashMap<K, V, S>,
    RefEntry<K, V>, Entry<K, V>,
    |map| entries(sorted(collect(map.iter())?, |pair| pair.0)),
    |list| list.into_iter().map(|entry| (entry.key, entry.value)).collect()
);
listed!(
    "BTreeSet", [T: H5MpiType + Ord] BTreeSet<T>, Ref<T>, T,
    |set| references(set.iter()),
    |list| list.into_iter().collect()
);
listed!(
    "HashSet", [T: H5MpiType + Ord + Hash, S: BuildHasher + Default + 'static] HashSet<T, S>,
    Ref<T>, T,
    |set| references(sorted(collect(set.iter())?, |item| *item)),
    |list| list.into_iter().collect()
);
listed!(
    "VecDeque", [T: H5MpiType] VecDeque<T>, Ref<T>, T,
    |queue| references(queue.iter()),
    |list| list.into()
);
