//! Text held inline.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use crate::error::{Error, Result, ensure};
use crate::layout::{H5MpiType, Kind, Layout};

/// Up to `N` bytes of UTF-8 inside the record, for the calls that need a fixed size.
///
/// It is stored as a fixed-width string, and reads any string that fits.
///
/// ```
/// use h5mpi::FixedStr;
///
/// let species = FixedStr::<8>::new("helium")?;
/// assert_eq!(species, "helium");
/// assert!(FixedStr::<8>::new("molybdenum").is_err());
/// # Ok::<(), h5mpi::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct FixedStr<const N: usize> {
    /// Always UTF-8: the text, then zero bytes.
    bytes: [u8; N],
}

impl<const N: usize> FixedStr<N> {
    /// Copies `text`.
    ///
    /// # Errors
    ///
    /// If it is longer than `N` bytes, or ends in a NUL, which would be taken for filling.
    pub fn new(text: &str) -> Result<Self> {
        let len = text.len();
        ensure!(
            len <= N,
            Value,
            "{text:?} does not fit in FixedStr<{N}>: it needs FixedStr<{len}>"
        );
        ensure!(!text.ends_with('\0'), Value, "{text:?} ends in a NUL, which FixedStr cannot keep");
        let mut bytes = [0; N];
        bytes[..len].copy_from_slice(text.as_bytes());
        Ok(Self { bytes })
    }

    /// The text.
    pub fn as_str(&self) -> &str {
        let len = self.bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        str::from_utf8(&self.bytes[..len]).expect("text that was validated")
    }
}

// SAFETY: the type is its `N` bytes, and `Kind::Str` stands for the invariant on them.
unsafe impl<const N: usize> H5MpiType for FixedStr<N> {
    const LAYOUT: &'static Layout = &Layout::of::<Self>("FixedStr", Kind::Str);
}

impl<const N: usize> Default for FixedStr<N> {
    fn default() -> Self {
        Self { bytes: [0; N] }
    }
}

impl<const N: usize> Deref for FixedStr<N> {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl<const N: usize> AsRef<str> for FixedStr<N> {
    fn as_ref(&self) -> &str {
        self
    }
}

impl<const N: usize> FromStr for FixedStr<N> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::new(text)
    }
}

impl<const N: usize> TryFrom<&str> for FixedStr<N> {
    type Error = Error;

    fn try_from(text: &str) -> Result<Self> {
        Self::new(text)
    }
}

impl<const N: usize> PartialEq<str> for FixedStr<N> {
    fn eq(&self, other: &str) -> bool {
        self.as_str() == other
    }
}

impl<const N: usize> PartialEq<&str> for FixedStr<N> {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl<const N: usize> fmt::Display for FixedStr<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl<const N: usize> fmt::Debug for FixedStr<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}
