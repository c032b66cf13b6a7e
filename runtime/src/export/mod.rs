//! Declarations of the same records for other languages.
#![forbid(unsafe_code)]

/// Adds a line to a `String`, which cannot fail.
macro_rules! emit {
    ($out:expr, $($text:tt)+) => {{
        $out.push_str(&format!($($text)+));
        $out.push('\n');
    }};
}

mod c;
mod fortran;
mod json;
mod model;
mod names;
mod numpy;
mod request;
#[cfg(feature = "cli")]
pub(crate) mod rust;

pub use request::Export;
