//! `String`, `Vec`, `Option`, `Box` and `PathBuf`.

use std::marker::PhantomData;
use std::path::PathBuf;

use crate::layout::{
    Convert, Field, Form, H5MpiType, Kind, Layout, ListAccess, Matches, Variable, Variant, address,
    placeholder,
};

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

/// Reaches the items of a [`Borrowed<T>`].
struct InBorrowed<T>(PhantomData<fn() -> T>);

/// The items of a boxed slice or of a path, while they are sent. It is never received.
#[repr(transparent)]
struct Borrowed<T, const IS_TEXT: bool>(*const [T]);

fn reserve<T>(list: &mut Vec<T>, keep: usize, len: usize) -> Option<(*mut u8, usize)> {
    list.truncate(keep);
    if len > list.capacity() {
        if list.is_empty() {
            // Growing would copy the old bytes for nothing.
            *list = Vec::new();
        }
        list.try_reserve_exact(len - list.len()).ok()?;
    }
    Some((list.as_mut_ptr().cast(), list.len()))
}

macro_rules! list_access {
    ([$($parameters:tt)*] $access:ty, $list:ty, |$name:ident| $vec:expr) => {
        impl<$($parameters)*> ListAccess for $access {
            unsafe fn items(&self, list: *const u8) -> (*const u8, usize) {
                // SAFETY: the address is that of a valid list of this type.
                let list = unsafe { &*list.cast::<$list>() };
                (list.as_ptr().cast(), list.len())
            }

            unsafe fn reserve(&self, list: *mut u8, keep: usize, len: usize) -> Option<(*mut u8, usize)> {
                // SAFETY: nothing else uses the list, and of text no byte is kept.
                unsafe {
                    let $name = &mut *list.cast::<$list>();
                    reserve($vec, keep, len)
                }
            }

            unsafe fn set_len(&self, list: *mut u8, len: usize) {
                // SAFETY: nothing else uses the list, and its first `len` items are valid.
                unsafe {
                    let $name = &mut *list.cast::<$list>();
                    $vec.set_len(len)
                }
            }
        }
    };
}

list_access!([T] InVec<T>, Vec<T>, |list| list);
list_access!([] InString, String, |text| text.as_mut_vec());

impl<T> ListAccess for InBorrowed<T> {
    unsafe fn items(&self, list: *const u8) -> (*const u8, usize) {
        // SAFETY: the address is that of a `Borrowed`, which is one pointer to a slice.
        let items = unsafe { list.cast::<*const [T]>().read() };
        (items.cast(), items.len())
    }

    unsafe fn reserve(&self, _: *mut u8, _: usize, _: usize) -> Option<(*mut u8, usize)> {
        never_received()
    }

    unsafe fn set_len(&self, _: *mut u8, _: usize) {
        never_received()
    }
}

/// Stands in for the functions of a type that only a [`Convert::outgoing`] makes.
pub(super) fn never_received<T>() -> T {
    unreachable!("a borrowed value is only sent")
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

// SAFETY: `InBorrowed<T>` reaches the items, which outlive the call that sends them.
unsafe impl<T: H5MpiType, const IS_TEXT: bool> H5MpiType for Borrowed<T, IS_TEXT> {
    const LAYOUT: &'static Layout = variable!(
        "slice",
        Variable::new(
            never_received::<Self>,
            Form::List { item: T::LAYOUT, is_text: IS_TEXT, access: &InBorrowed::<T>(PhantomData) }
        )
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

struct BoxedSlice<T>(PhantomData<fn() -> T>);

impl<T: H5MpiType> Convert for BoxedSlice<T> {
    type Value = Box<[T]>;
    type Outgoing = Borrowed<T, false>;
    type Incoming = Vec<T>;

    fn outgoing(&self, items: &Box<[T]>) -> Result<Self::Outgoing, String> {
        Ok(Borrowed(&raw const **items))
    }

    fn incoming(&self, items: Vec<T>) -> Result<Box<[T]>, String> {
        Ok(items.into())
    }

    fn recycle(&self, items: &mut Box<[T]>) -> Vec<T> {
        std::mem::take(items).into()
    }
}

// SAFETY: the conversion is for this type.
unsafe impl<T: H5MpiType> H5MpiType for Box<[T]> {
    const LAYOUT: &'static Layout =
        variable!("Box<[_]>", Variable::converted(Self::default, &BoxedSlice::<T>(PhantomData)));
}

struct BoxedStr;

impl Convert for BoxedStr {
    type Value = Box<str>;
    type Outgoing = Borrowed<u8, true>;
    type Incoming = String;

    fn outgoing(&self, text: &Box<str>) -> Result<Self::Outgoing, String> {
        Ok(Borrowed(text.as_bytes()))
    }

    fn incoming(&self, text: String) -> Result<Box<str>, String> {
        Ok(text.into())
    }

    fn recycle(&self, text: &mut Box<str>) -> String {
        std::mem::take(text).into()
    }
}

// SAFETY: the conversion is for this type.
unsafe impl H5MpiType for Box<str> {
    const LAYOUT: &'static Layout =
        variable!("Box<str>", Variable::converted(Self::default, &BoxedStr));
}

struct PathText;

impl Convert for PathText {
    type Value = PathBuf;
    type Outgoing = Borrowed<u8, true>;
    type Incoming = String;

    fn outgoing(&self, path: &PathBuf) -> Result<Self::Outgoing, String> {
        let text = path.to_str().ok_or_else(|| format!("the path {path:?} is not UTF-8"))?;
        Ok(Borrowed(text.as_bytes()))
    }

    fn incoming(&self, text: String) -> Result<PathBuf, String> {
        Ok(text.into())
    }

    fn recycle(&self, path: &mut PathBuf) -> String {
        std::mem::take(path).into_os_string().into_string().unwrap_or_default()
    }
}

// SAFETY: the conversion is for this type.
unsafe impl H5MpiType for PathBuf {
    const LAYOUT: &'static Layout = variable!("PathBuf", Variable::converted(Self::new, &PathText));
}
