//! What a headerless file cannot say about itself.

use std::fmt;
use std::marker::PhantomData;
use std::path::Path;

use mpi::traits::Communicator;

use super::RecordFile;
use super::store::{Access, Store};
use crate::comm::{communicator::Comm, info::Hints};
use crate::convert::{Class, Format, Order, TextPadding};
use crate::error::{Result, ensure};
use crate::layout::{H5MpiType, Layout};

/// Settings to open a file with, from [`RecordFile::options`]. All ranks must make the same ones.
///
/// By default records are packed and in this machine's byte order.
///
/// ```no_run
/// use h5mpi::{H5MpiType, RecordFile};
///
/// #[derive(H5MpiType)]
/// #[repr(C)]
/// struct Hit { layer: u8, energy: f64 }
///
/// let universe = h5mpi::mpi::initialize().unwrap();
/// let from_fwrite = RecordFile::options().padded().big_endian();
/// let hits: Vec<Hit> = from_fwrite.open_parallel(&universe.world(), "hits.bin")?.read()?;
/// # Ok::<(), h5mpi::Error>(())
/// ```
#[must_use]
pub struct RecordFileOptions<T> {
    pub(super) settings: Settings,
    pub(super) record: PhantomData<fn(T) -> T>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Settings {
    padded: bool,
    order: Option<Order>,
    pub(super) hints: Hints,
}

impl<T: H5MpiType> RecordFileOptions<T> {
    /// Records as `fwrite` leaves them: each field where it is in memory, which takes
    /// `#[repr(C)]`. Padding and skipped fields are passed over, and written as zeros.
    pub fn padded(mut self) -> Self {
        self.settings.padded = true;
        self
    }

    /// Numbers with their most significant byte first.
    pub fn big_endian(mut self) -> Self {
        self.settings.order = Some(Order::Big);
        self
    }

    /// Numbers with their least significant byte first.
    pub fn little_endian(mut self) -> Self {
        self.settings.order = Some(Order::Little);
        self
    }

    /// Passes a hint to MPI-IO, such as `striping_factor`. MPI ignores those that it does not know.
    pub fn hint(mut self, key: &str, value: impl fmt::Display) -> Self {
        self.settings.hints.set(key, value);
        self
    }

    /// [`RecordFile::create_parallel`] with these settings.
    pub fn create_parallel(
        &self,
        comm: &impl Communicator,
        path: impl AsRef<Path>,
    ) -> Result<RecordFile<T>> {
        self.open(Comm::duplicate(comm)?, path.as_ref(), Access::Create)
    }

    /// [`RecordFile::open_parallel`] with these settings.
    pub fn open_parallel(
        &self,
        comm: &impl Communicator,
        path: impl AsRef<Path>,
    ) -> Result<RecordFile<T>> {
        self.open(Comm::duplicate(comm)?, path.as_ref(), Access::Read)
    }

    /// [`RecordFile::open_rw_parallel`] with these settings.
    pub fn open_rw_parallel(
        &self,
        comm: &impl Communicator,
        path: impl AsRef<Path>,
    ) -> Result<RecordFile<T>> {
        self.open(Comm::duplicate(comm)?, path.as_ref(), Access::Change)
    }

    fn open(&self, comm: Comm, path: &Path, access: Access) -> Result<RecordFile<T>> {
        const {
            T::LAYOUT
                .assert_fixed_size("a record file has the same number of bytes for each record")
        };
        let store = Store::open(comm, path, access, &self.settings, T::LAYOUT)?;
        Ok(RecordFile { store, record: PhantomData })
    }
}

impl<T> Clone for RecordFileOptions<T> {
    fn clone(&self) -> Self {
        Self { settings: self.settings.clone(), record: PhantomData }
    }
}

impl<T> fmt::Debug for RecordFileOptions<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RecordFileOptions").field(&self.settings).finish()
    }
}

impl Settings {
    /// How records lie in the file.
    pub(super) fn format(&self, layout: &Layout) -> Result<Format> {
        layout.require_data()?;
        let mut format = if self.padded { Format::memory(layout) } else { Format::stored(layout) };
        as_in_c(&mut format, layout.name())?;
        Ok(format.in_order(self.order.unwrap_or(Order::NATIVE)))
    }

    /// A line for each thing that shapes the file, for the ranks to compare.
    pub(super) fn lines(&self, layout: &Layout) -> String {
        let records = match self.padded {
            true => format!("padded records with layout {:#x}", layout.memory_fingerprint()),
            false => "packed records".to_owned(),
        };
        let order = self.order.unwrap_or(Order::NATIVE);
        format!("{}\n{records}\n{order:?}-endian numbers\n{}", layout.schema_lines(), self.hints)
    }
}

/// Ends each string at its first zero byte, and refuses fields that the compiler has reordered.
fn as_in_c(format: &mut Format, name: &str) -> Result<()> {
    match &mut format.class {
        Class::Text(padding) => *padding = TextPadding::Terminator,
        Class::Array { element, .. } => as_in_c(element, name)?,
        Class::Struct { members, .. } => {
            for pair in members.windows(2) {
                ensure!(
                    pair[0].offset <= pair[1].offset,
                    Schema,
                    "padded records need C's layout, but in `{name}` the compiler has put `{}` \
                     before `{}`: add #[repr(C)]",
                    pair[1].name,
                    pair[0].name
                );
            }
            members.iter_mut().try_for_each(|member| as_in_c(&mut member.format, name))?;
        }
        _ => {}
    }
    Ok(())
}
