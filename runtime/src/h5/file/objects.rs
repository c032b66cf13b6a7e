//! The calls of [`File`] that look at names, and that take objects or rows away.

use hdf5::LocationType;

use super::{Call, File, State};
use crate::error::{Error, Result, ensure};
use crate::fs::generation::Freed;
use crate::h5::table::names::{exists, find};
use crate::h5::variable::Outline;

impl File {
    /// Whether the file has a table, a grid, a group or any other object at `name`.
    #[doc(alias = "H5Lexists")]
    pub fn contains(&self, name: &str) -> Result<bool> {
        // Queued rows can stay where they are, since their table exists.
        self.enter(Call::new("look for", name), |State { handle, .. }| {
            handle.ranks().all_ok(handle.read_metadata(|| exists(handle.raw(), name)))
        })
    }

    /// The names in a group, sorted. The file's own are in `"/"`.
    ///
    /// ```
    /// # let directory = tempfile::tempdir()?;
    /// # let file = h5mpi::File::create(directory.path().join("run.h5"))?;
    /// file.write("step/0/mass", [1.0])?;
    /// file.write("step/1/mass", [2.0])?;
    /// assert_eq!(file.list("step")?, ["0", "1"]);
    /// file.remove("step/0")?;
    /// assert!(!file.contains("step/0/mass")?);
    /// # file.close()?;
    /// # Ok::<(), h5mpi::Error>(())
    /// ```
    #[doc(alias = "H5Literate")]
    pub fn list(&self, group: &str) -> Result<Vec<String>> {
        self.enter(Call::new("list", group), |state| {
            let list = || {
                let found = find(state.handle.raw(), group)?;
                ensure!(found.loc_type()? == LocationType::Group, Input, "it is not a group");
                let mut names = found.as_group()?.member_names()?;
                names.sort_unstable();
                Ok(names)
            };
            state.handle.ranks().all_ok(state.handle.read_metadata(list))
        })
    }

    /// Removes the object at `name`, and if it is a group all that it holds. It is an error if there
    /// is none. Later writes reuse its room until the file is closed, so readers that have the file
    /// open get an error, and must open it again.
    #[doc(alias = "H5Ldelete")]
    pub fn remove(&self, name: &str) -> Result<()> {
        self.call(Call::new("remove", name), |handle| {
            handle.check_writable()?;
            let parent_and_link = || {
                let path = name.trim_end_matches('/');
                let (parent, link) = path.rsplit_once('/').unwrap_or(("", path));
                ensure!(!matches!(link, "" | "."), Input, "the name must end in that of a member");
                // A link that leads nowhere can be removed too.
                if !exists(handle.raw(), name)? {
                    find(handle.raw(), name)?;
                }
                let parent = find(handle.raw(), &format!("/{parent}"))?.as_group()?;
                ensure!(parent.file()?.id() == handle.raw().id(), Input, "it lies in another file");
                Ok((parent, link))
            };
            let (parent, link) = handle.ranks().all_ok(parent_and_link())?;
            handle.reserve(0, 0)?;
            handle.before_freeing(Freed::Anything);
            handle.changed(parent.unlink(link).map_err(Error::from))
        })
    }

    /// Cuts a table that can grow back to its first `len` rows, or a series of grids to its first
    /// `len` steps. It is an error if it has fewer.
    ///
    /// ```
    /// # let directory = tempfile::tempdir()?;
    /// let log = h5mpi::File::open_or_create(directory.path().join("log.h5"))?;
    /// log.append("energy", [4.0, 2.0, 1.0])?;
    /// log.truncate("energy", 2)?;
    /// log.append("energy", [1.5])?;
    /// assert_eq!(log.read::<f64>("energy")?, [4.0, 2.0, 1.5]);
    /// # log.close()?;
    /// # Ok::<(), h5mpi::Error>(())
    /// ```
    #[doc(alias = "H5Dset_extent")]
    pub fn truncate(&self, name: &str, len: usize) -> Result<()> {
        self.call(Call::new("truncate", name).with(&format_args!("a length of {len}")), |handle| {
            handle.check_writable()?;
            handle.ranks().all_ok(Outline::open(handle, name))?.truncate(handle, len)
        })
    }
}
