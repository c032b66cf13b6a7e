//! `String`, `Vec`, `Option` and `Box`.

use std::marker::PhantomData;

use crate::error::{error, excerpt};
use crate::layout::{
    Exclusive, Fault, Field, Form, H5MpiType, Kind, Layout, ListAccess, Matches, Outcome, Places,
    Shared, Variable, Variant, address, fill_up, placeholder,
};
use crate::prefetch::prefetch;

/// The layout of a type that is described by a [`Variable`].
macro_rules! variable {
    ($name:literal, $variable:expr) => {
        &Layout::of::<Self>($name, Kind::Variable(&$variable))
    };
}
pub(super) use variable;

/// Reaches the items of a `Vec<T>`.
struct InVec<T>(PhantomData<fn() -> T>);

/// Reaches the bytes of a `String`.
struct InString;

/// Drops the items past the first `keep`, and makes room for `len` in all.
#[inline]
fn make_room<T>(list: &mut Vec<T>, index: usize, keep: usize, len: u64) -> Outcome {
    list.truncate(keep);
    if len <= list.capacity() as u64 {
        return Ok(());
    } else if list.is_empty() {
        // Growing would copy the old bytes for nothing.
        *list = Vec::new();
    }
    let more = usize::try_from(len).unwrap_or(usize::MAX) - list.len();
    list.try_reserve_exact(more).map_err(|_| no_memory(index, len, size_of::<T>()))?;
    // Allocators cut one block after another from free memory, and touch that memory for each. Here
    // nothing is written between their calls, so each would otherwise wait for a cache miss.
    const AHEAD_BYTES: usize = 2 << 10;
    let bytes = (list.capacity() * size_of::<T>()).min(AHEAD_BYTES);
    prefetch(list.as_ptr().cast::<u8>().wrapping_add(AHEAD_BYTES), bytes);
    Ok(())
}

#[cold]
fn no_memory(index: usize, len: u64, size: usize) -> Box<Fault> {
    Fault::of(index, error!(Limit, "not enough memory for {len} items of {size} bytes"))
}

/// Empties the lists, and gives room for their new items.
#[inline]
fn reserve<'a, T: H5MpiType>(
    lists: impl Iterator<Item = &'a mut Vec<T>>,
    lens: &[u64],
) -> Outcome<Places<'a, Exclusive>> {
    let mut outcome = Ok(());
    let room = Places::of_uninit(lists.zip(lens).enumerate().map(|(index, (list, &len))| {
        if outcome.is_ok() {
            outcome = make_room(list, index, 0, len);
        }
        list.spare_capacity_mut().get_mut(..len as usize).unwrap_or_default()
    }));
    outcome.map(|()| room)
}

impl<T: H5MpiType> ListAccess for InVec<T> {
    fn items<'a>(&self, lists: Places<'a, Shared>) -> Places<'a, Shared> {
        Places::of_slices(lists.refs().map(Vec::<T>::as_slice))
    }

    fn resize<'a>(
        &self,
        mut lists: Places<'a, Exclusive>,
        lens: &[u64],
    ) -> Outcome<Places<'a, Exclusive>> {
        for (index, (list, &len)) in lists.reborrow().muts().zip(lens).enumerate() {
            make_room::<T>(list, index, len as usize, len)?;
            fill_up(list, len as usize);
        }
        Ok(Places::of_slices_mut(lists.muts().map(Vec::<T>::as_mut_slice)))
    }

    fn reserve<'a>(
        &self,
        lists: Places<'a, Exclusive>,
        lens: &[u64],
    ) -> Outcome<Places<'a, Exclusive>> {
        reserve::<T>(lists.muts(), lens)
    }

    unsafe fn set_lens(&self, lists: Places<Exclusive>, lens: &[u64]) -> Outcome {
        for (list, &len) in lists.muts::<Vec<T>>().zip(lens) {
            // SAFETY: the list has room for `len` items, and that room has been filled.
            unsafe { list.set_len(len as usize) };
        }
        Ok(())
    }
}

impl ListAccess for InString {
    fn items<'a>(&self, texts: Places<'a, Shared>) -> Places<'a, Shared> {
        Places::of_slices(texts.refs().map(String::as_bytes))
    }

    fn reserve<'a>(
        &self,
        texts: Places<'a, Exclusive>,
        lens: &[u64],
    ) -> Outcome<Places<'a, Exclusive>> {
        // SAFETY: `reserve` leaves a vector as it is or empty, and either is UTF-8.
        reserve(texts.muts::<String>().map(|text| unsafe { text.as_mut_vec() }), lens)
    }

    unsafe fn set_lens(&self, texts: Places<Exclusive>, lens: &[u64]) -> Outcome {
        for (index, (text, &len)) in texts.muts::<String>().zip(lens).enumerate() {
            // SAFETY: the text has room for `len` bytes, which has been filled. They become part of
            // it only if they are UTF-8.
            unsafe {
                let text = text.as_mut_vec();
                let bytes = std::slice::from_raw_parts(text.as_ptr(), len as usize);
                if !bytes.is_ascii() && str::from_utf8(bytes).is_err() {
                    let start = excerpt(bytes);
                    let problem = format!("{start} is not UTF-8: its bytes can be read as Vec<u8>");
                    return Err(Fault::new(index, problem));
                }
                text.set_len(bytes.len());
            }
        }
        Ok(())
    }
}

// SAFETY: `InVec<T>` reaches the items of a `Vec<T>`.
unsafe impl<T: H5MpiType> H5MpiType for Vec<T> {
    const LAYOUT: &'static Layout = variable!(
        "Vec",
        Variable::new(
            Self::new,
            Form::List { item: T::LAYOUT, is_text: false, access: &InVec::<T>(PhantomData) }
        )
    );
}

// SAFETY: `InString` reaches the bytes, and `is_text` stands for the invariant on them.
unsafe impl H5MpiType for String {
    const LAYOUT: &'static Layout = variable!(
        "String",
        Variable::new(Self::new, Form::List { item: u8::LAYOUT, is_text: true, access: &InString })
    );
}

// SAFETY: the variants and the field are those that the functions reach.
unsafe impl<T: H5MpiType> H5MpiType for Option<T> {
    const LAYOUT: &'static Layout = variable!(
        "Option",
        Variable::new(
            Self::default,
            Form::Union {
                variants: &[
                    Variant::new("None", 0),
                    Variant::new("Some", 1).with_fields(&[Field::new::<T>("0", 0)]),
                ],
                is_option: true,
                access: &Matches::<Self> {
                    variant: |option| usize::from(option.is_some()),
                    field: |option, _| option.as_ref().map_or(0, address),
                    make: |variant| (variant == 1).then(placeholder),
                },
            }
        )
    );
}

// SAFETY: a `Box` of a sized type is one pointer to the value.
unsafe impl<T: H5MpiType> H5MpiType for Box<T> {
    const LAYOUT: &'static Layout =
        variable!("Box", Variable::new(|| Self::new(placeholder()), Form::Pointer(T::LAYOUT)));
}
