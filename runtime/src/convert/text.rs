//! Strings from one width and padding to another, never cut.

use std::ffi::{CStr, c_char};

use super::Outcome;
use super::TextPadding;
use super::leaves::Leaves;
use crate::error::excerpt;

/// A string's width and padding.
pub(crate) type Fixed = (usize, TextPadding);

/// Copies text into a fixed-width string.
#[derive(Debug)]
pub(super) struct Retext {
    /// `None` for a pointer to a C string.
    pub(super) from: Option<Fixed>,
    pub(super) to: Fixed,
}

impl Retext {
    pub(super) fn sizes(&self) -> (usize, usize) {
        (self.from.map_or(size_of::<*const c_char>(), |(width, _)| width), self.to.0)
    }

    /// # Safety
    ///
    /// If the source is a pointer, each must be null or point to a C string.
    pub(super) unsafe fn run(&self, leaves: Leaves) -> Outcome {
        leaves.try_each(self.sizes(), |from, to| {
            // SAFETY: the bytes are a whole string, or a pointer that is null or a C string.
            let text = unsafe { text_at(from.as_ptr(), self.from) };
            fit_text(text, self.to).map(|filling| to.write(text, filling))
        })
    }
}

/// The byte that fills up a fixed-width string after `text`, or why the string cannot hold it.
#[inline]
pub(crate) fn fit_text(text: &[u8], (width, padding): Fixed) -> Result<u8, String> {
    let problem = if !text.is_ascii() && str::from_utf8(text).is_err() {
        format!("is not UTF-8: its bytes can be read as FixedVec<u8, {}>", text.len())
    } else if text.len() > width {
        format!("does not fit in {width} bytes: it needs FixedStr<{}>", text.len())
    } else if padding != TextPadding::Zeros && unpadded(text, padding) != text {
        "would be cut short by the padding of the stored string".to_owned()
    } else {
        return Ok(if padding == TextPadding::Spaces { b' ' } else { 0 });
    };
    Err(format!("{} {problem}", excerpt(text)))
}

/// The text of a fixed-width string, or else of a pointer to a C string.
pub(super) unsafe fn text_at<'a>(place: *const u8, fixed: Option<Fixed>) -> &'a [u8] {
    // SAFETY: the place holds `width` bytes, or else a pointer that is null or a C string.
    unsafe {
        match fixed {
            Some((width, padding)) => unpadded(std::slice::from_raw_parts(place, width), padding),
            None => match place.cast::<*const c_char>().read_unaligned() {
                start if start.is_null() => &[],
                start => CStr::from_ptr(start).to_bytes(),
            },
        }
    }
}

/// The text of a fixed-width string.
pub(crate) fn unpadded(bytes: &[u8], padding: TextPadding) -> &[u8] {
    let len = match padding {
        TextPadding::Terminator => bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len()),
        TextPadding::Zeros => bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1),
        // An element that was never written is zero bytes, whatever its padding.
        TextPadding::Spaces => {
            bytes.iter().rposition(|&byte| byte != b' ' && byte != 0).map_or(0, |last| last + 1)
        }
    };
    &bytes[..len]
}
