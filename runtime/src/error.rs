//! The one error type.
#![forbid(unsafe_code)]

use std::fmt::{self, Display};
use std::io;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

/// The result of every fallible call in h5mpi.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong: a message that names the cause, and the same facts for a program to use.
///
/// A collective call that fails on one rank returns the same error on all of them.
///
/// ```
/// # #[cfg(feature = "hdf5")] {
/// use h5mpi::{ErrorKind, File, H5MpiType};
///
/// #[derive(H5MpiType)]
/// struct Wide { count: i32 }
/// #[derive(H5MpiType, Debug)]
/// struct Narrow { count: i8 }
///
/// # let directory = tempfile::tempdir()?;
/// # let path = directory.path().join("counts.h5");
/// let file = File::create(path)?;
/// file.write("counts", [Wide { count: 7 }, Wide { count: 300 }])?;
/// let error = file.read::<Narrow>("counts").unwrap_err();
/// assert_eq!((error.kind(), error.field(), error.row()), (ErrorKind::Value, Some("count"), Some(1)));
/// # file.close()?; }
/// # Ok::<(), h5mpi::Error>(())
/// ```
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    rank: Option<i32>,
    field: Option<String>,
    row: Option<usize>,
    source: Option<Arc<io::Error>>,
}

/// The broad cause of an [`Error`], for programs that react to it.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, bytemuck::NoUninit, bytemuck::CheckedBitPattern,
)]
#[non_exhaustive]
#[repr(u8)]
pub enum ErrorKind {
    /// An argument is wrong.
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
    /// The ranks make different collective calls, or pass different values where they must not.
    Disagreement,
    /// The call would wait for ever, for instance for a rank that has ended.
    Deadlock,
    /// Another writer has the file, or has changed what a reader was reading.
    Locked,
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
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(Details { kind, message, rank: None, field: None, row: None, source: None }))
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The lowest rank on which a collective call failed, or that differs from rank 0, or that has
    /// left the others waiting.
    pub fn rank(&self) -> Option<i32> {
        self.0.rank
    }

    /// The field that is at fault, such as `spin.z` or `pos[2]`. If there are several, the first.
    pub fn field(&self) -> Option<&str> {
        self.0.field.as_deref()
    }

    /// The row of the table, or the index of the record, that is at fault.
    pub fn row(&self) -> Option<usize> {
        self.0.row
    }

    /// The `errno` of the system call that failed. [`source`](std::error::Error::source) gives it as
    /// an [`io::Error`].
    pub fn raw_os_error(&self) -> Option<i32> {
        self.0.source.as_ref()?.raw_os_error()
    }

    /// Puts where it happened, such as a file or a dataset, before the message.
    pub(crate) fn within(mut self, place: impl Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }

    /// Sets the field, from a path with or without its leading dot. An empty path is the record.
    pub(crate) fn with_field(mut self, path: &str) -> Self {
        let path = path.strip_prefix('.').unwrap_or(path);
        self.0.field = (!path.is_empty()).then(|| path.to_owned());
        self
    }

    pub(crate) fn with_row(mut self, row: usize) -> Self {
        self.0.row = Some(row);
        self
    }

    /// Sets the rank, for a message that names it.
    pub(crate) fn with_rank(mut self, rank: i32) -> Self {
        self.0.rank = Some(rank);
        self
    }

    /// The error as `rank` sends it to the others. One that already names a rank goes on doing so.
    #[cfg(feature = "mpi")]
    pub(crate) fn to_bytes(&self, rank: i32) -> Vec<u8> {
        let (message, rank) = match self.rank() {
            Some(rank) => (self.to_string(), rank),
            None => (format!("on rank {rank}: {self}"), rank),
        };
        let parts =
            (self.kind() as u8, message, rank, self.field(), self.row(), self.raw_os_error());
        serde_json::to_vec(&parts).expect("numbers and strings have a JSON form")
    }

    #[cfg(feature = "mpi")]
    pub(crate) fn from_bytes(bytes: &[u8]) -> Self {
        let (kind, message, rank, field, row, errno): (u8, _, _, _, _, Option<i32>) =
            serde_json::from_slice(bytes).expect("`to_bytes` wrote these");
        let source = errno.map(|errno| Arc::new(io::Error::from_raw_os_error(errno)));
        Self(Box::new(Details {
            kind: bytemuck::checked::cast(kind),
            message,
            rank,
            field,
            row,
            source,
        }))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

// `main` and `unwrap` print an error with `Debug`, and messages may span several lines.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}

// The message spells out every other detail.
impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        self.kind() == other.kind() && self.0.message == other.0.message
    }
}

impl Eq for Error {}

// The source is never changed.
impl UnwindSafe for Error {}
impl RefUnwindSafe for Error {}

impl From<io::Error> for Error {
    fn from(source: io::Error) -> Self {
        let kind = match source.kind() {
            io::ErrorKind::NotFound => ErrorKind::NotFound,
            io::ErrorKind::AlreadyExists => ErrorKind::Exists,
            _ => ErrorKind::Io,
        };
        let mut error = Self::new(kind, source.to_string());
        error.0.source = Some(Arc::new(source));
        error
    }
}

/// The start of some bytes as quoted text, for a message.
#[cold]
pub(crate) fn excerpt(text: &[u8]) -> String {
    const SHOWN: usize = 60;
    let more = if text.len() > SHOWN { "..." } else { "" };
    format!("\"{}{more}\"", text[..text.len().min(SHOWN)].escape_ascii())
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
