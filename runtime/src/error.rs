//! The one error type.

use std::fmt::Display;

/// The result of every fallible call in h5mpi.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in words that name the cause.
///
/// A collective call that fails on one rank returns the same error on all of them.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}", rank.map(|rank| format!("on rank {rank}: ")).unwrap_or_default())]
pub struct Error {
    kind: ErrorKind,
    message: String,
    rank: Option<i32>,
}

/// The broad cause of an [`Error`], for programs that react to it.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, bytemuck::NoUninit, bytemuck::CheckedBitPattern,
)]
#[non_exhaustive]
#[repr(u8)]
pub enum ErrorKind {
    /// An argument is wrong, or the ranks disagree about one.
    Input,
    /// Two types do not match: a member is missing, or its type cannot be converted.
    Schema,
    /// A value is invalid, or does not survive conversion.
    Value,
    /// A file, or an object in one, does not exist.
    NotFound,
    /// The name is taken.
    Exists,
    /// A file is damaged, or not in the expected format.
    Format,
    /// The request is past a stated limit, or too large to allocate.
    Limit,
    /// The operating system reported a failure.
    Io,
    /// MPI is not running, or reported a failure.
    Mpi,
    /// HDF5 reported a failure.
    Hdf5,
}

impl Error {
    /// An error of your own, as for a fence or a scope to fail with.
    ///
    /// ```
    /// use h5mpi::{Error, ErrorKind};
    ///
    /// let error = Error::new(ErrorKind::Value, "the density is negative");
    /// assert_eq!(error.to_string(), "the density is negative");
    /// ```
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), rank: None }
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The lowest rank on which a collective call failed.
    pub fn rank(&self) -> Option<i32> {
        self.rank
    }

    /// Puts where it happened, such as a file or a dataset, before the message.
    pub(crate) fn within(self, place: impl Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    /// The error as it travels from `rank` to the others. If they all have it already, it goes on
    /// naming the rank where it arose.
    #[cfg(feature = "mpi")]
    pub(crate) fn to_bytes(&self, rank: i32) -> Vec<u8> {
        let rank = self.rank.unwrap_or(rank).to_le_bytes();
        [&rank[..], &[self.kind as u8], self.message.as_bytes()].concat()
    }

    #[cfg(feature = "mpi")]
    pub(crate) fn from_bytes(bytes: &[u8]) -> Self {
        let Some((rank, [kind, message @ ..])) = bytes.split_first_chunk() else {
            unreachable!("`to_bytes` wrote these")
        };
        Self {
            kind: bytemuck::checked::cast(*kind),
            message: String::from_utf8_lossy(message).into_owned(),
            rank: Some(i32::from_le_bytes(*rank)),
        }
    }
}

// `main` and `unwrap` print an error with `Debug`, and messages may span several lines.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Display::fmt(self, f)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        let kind = match error.kind() {
            std::io::ErrorKind::NotFound => ErrorKind::NotFound,
            std::io::ErrorKind::AlreadyExists => ErrorKind::Exists,
            _ => ErrorKind::Io,
        };
        Self::new(kind, error.to_string())
    }
}

/// Builds an [`Error`]: `error!(Input, "rank {rank} does not exist")`.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+))
    };
}

/// Returns an [`Error`] unless the condition holds: `ensure!(len > 0, Input, "no records")`.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        if !$condition {
            return Err($crate::error::error!($($error)+));
        }
    };
}

pub(crate) use {ensure, error};
