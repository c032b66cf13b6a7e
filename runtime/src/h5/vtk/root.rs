//! The group `VTKHDF`, and its count of steps.
//!
//! The count is written last. Each step first cuts the tables back to where the counted steps end, so
//! one that failed, or was dropped, leaves nothing behind that matters.
//!
//! VTK takes a file with one step for one with no time, and reads its tables whole. Where that would
//! be wrong, the step is listed twice, with the same time and offsets.

use std::ops::Range;

use hdf5::{Group, LocationToken};

use super::arrays::open_rows;
use crate::convert::Format;
use crate::error::{Error, Result, ensure};
use crate::h5::handle::Handle;
use crate::h5::reader::Reader;
use crate::h5::table::Table;
use crate::h5::table::names::{create_group, create_object, exists, find};
use crate::h5::table::storage::Storage;
use crate::h5::table::text::{read_list, read_text, write_ascii, write_list};
use crate::h5::table::write::append_at;
use crate::layout::H5MpiType;
use crate::records::RecordsMut;
use crate::staging::{Selection, Source};

pub(crate) const ROOT: &str = "VTKHDF";
const STEPS: &str = "VTKHDF/Steps";
const TIMES: &str = "VTKHDF/Steps/Values";
const STEP_COUNT: &str = "NSteps";
/// The first version with today's names for the steps of an `OverlappingAMR`.
const VERSION: [i64; 2] = [2, 3];

/// The bounds on the rows of a default chunk, which is about a quarter of a rank's first step.
const CHUNK_ROWS: (usize, usize) = (1 << 10, 1 << 17);

/// What the attributes of the root say.
pub(super) struct Header {
    pub(super) kind: &'static str,
    pub(super) extent: Option<[i64; 6]>,
    pub(super) geometry: Vec<(&'static str, Vec<f64>)>,
}

impl Header {
    /// Creates the root, and has `fill` add to it. Collective.
    pub(super) fn create(
        &self,
        handle: &Handle,
        fill: impl FnOnce(&Group) -> Result<()>,
    ) -> Result<()> {
        create_object(handle, ROOT, |parent, name| {
            let create = || {
                let root = create_group(parent, name)?;
                write_list(&root, "Version", &VERSION)?;
                write_ascii(&root, "Type", self.kind)?;
                if let Some(extent) = &self.extent {
                    write_list(&root, "WholeExtent", extent)?;
                }
                for (name, numbers) in &self.geometry {
                    write_list(&root, name, numbers)?;
                }
                Ok(root)
            };
            handle.reserve(0, 1)?;
            fill(&handle.changed(create())?)
        })
    }

    /// Gives the number of the step at `time`. If it is the first, the root is created, and `fill`
    /// adds to it. Collective.
    pub(super) fn begin_step(
        &self,
        handle: &Handle,
        time: f64,
        fill: impl FnOnce(&Group) -> Result<()>,
    ) -> Result<usize> {
        ensure!(time.is_finite(), Input, "the time is {time}");
        if !handle.ranks().all_ok(exists(handle.raw(), ROOT))? {
            self.create(handle, |root| {
                let steps = create_group(root, "Steps").and_then(|steps| {
                    Ok(steps.new_attr::<i64>().create(STEP_COUNT)?.write_scalar(&0)?)
                });
                handle.changed(steps).and_then(|()| fill(root))
            })?;
        }
        let next = || {
            self.check(handle)?;
            let step = step_count(handle)?;
            if step > 0 {
                let last: f64 = read_row(handle, TIMES, step - 1)?;
                let is_later = time > last;
                ensure!(
                    is_later,
                    Input,
                    "the time {time} is not after {last}, that of the last step: to write steps \
                     again, call `truncate_vtk` first"
                );
            }
            Ok(step)
        };
        handle.ranks().all_ok(next())
    }

    fn check(&self, handle: &Handle) -> Result<()> {
        let (root, ours) = (find(handle.raw(), ROOT)?, self.kind);
        let kind = read_text(&root, "Type").unwrap_or_default();
        ensure!(
            kind == ours,
            Input,
            "it holds {kind:?}, and this step is {ours:?}: use a file for each"
        );
        if let Some(extent) = self.extent {
            check_same(&root, "WholeExtent", &extent.map(|end| end as f64))?;
        }
        self.geometry.iter().try_for_each(|(name, ours)| check_same(&root, name, ours))
    }
}

/// An error unless the attribute `name` has these numbers.
pub(super) fn check_same(owner: &hdf5::Location, name: &str, ours: &[f64]) -> Result<()> {
    let stored = read_list::<f64>(owner, name, ours.len())?;
    ensure!(
        stored == ours,
        Input,
        "the earlier steps have the {name} {stored:?}, but this one has {ours:?}"
    );
    Ok(())
}

/// Makes `step` count. Collective.
pub(super) fn commit_step(handle: &Handle, step: usize, time: f64) -> Result<()> {
    append_at(handle, TIMES, step, &[time])?;
    set_step_count(handle, step + 1)
}

/// Lists the only step twice. Collective.
pub(super) fn repeat_first_step(handle: &Handle) -> Result<()> {
    fn add_datasets(
        group: &Group,
        names: &mut Vec<(String, usize, LocationToken)>,
        depth: usize,
    ) -> hdf5::Result<()> {
        for dataset in group.datasets()? {
            // A table of offsets has a name for each array.
            let token = dataset.loc_info()?.token;
            if names.iter().all(|(.., other)| *other != token) {
                names.push((dataset.name(), dataset.ndim(), token));
            }
        }
        let inner = if depth > 0 { group.groups()? } else { Vec::new() };
        inner.iter().try_for_each(|inner| add_datasets(inner, names, depth - 1))
    }
    handle.write_snapshots()?;
    let mut names = Vec::new();
    let listed = handle.raw().group(STEPS).and_then(|steps| add_datasets(&steps, &mut names, 2));
    handle.ranks().all_ok(listed.map_err(Error::from))?;
    names.iter().try_for_each(|(name, ndim, _)| match ndim {
        2 => repeat_first_row::<[i64; 4]>(handle, name),
        _ if name.ends_with(TIMES) => repeat_first_row::<f64>(handle, name),
        _ => repeat_first_row::<i64>(handle, name),
    })?;
    set_step_count(handle, 2)
}

fn repeat_first_row<T: H5MpiType + Default>(handle: &Handle, name: &str) -> Result<()> {
    append_at(handle, name, 1, &[handle.ranks().all_ok(read_row::<T>(handle, name, 0))?])
}

/// Drops the steps after `time`. Collective.
pub(crate) fn truncate(handle: &Handle, time: f64) -> Result<()> {
    handle.check_writable()?;
    ensure!(!time.is_nan(), Input, "the time is {time}");
    if !handle.ranks().all_ok(exists(handle.raw(), ROOT))? {
        return Ok(());
    }
    let count = || {
        // The times ascend, so this is a binary search.
        let count = step_count(handle)?;
        let (mut kept, mut end) = (0, count);
        while kept < end {
            let middle = kept + (end - kept) / 2;
            match read_row::<f64>(handle, TIMES, middle)? <= time {
                true => kept = middle + 1,
                false => end = middle,
            }
        }
        Ok((kept, count))
    };
    match handle.ranks().all_ok(count())? {
        (kept, count) if kept == count => Ok(()),
        (1, _) => repeat_first_step(handle),
        (kept, _) => set_step_count(handle, kept),
    }
}

fn step_count(handle: &Handle) -> Result<usize> {
    ensure!(
        exists(handle.raw(), STEPS)?,
        Exists,
        "it holds a single snapshot, which cannot have steps"
    );
    let listed = read_list(&find(handle.raw(), STEPS)?, STEP_COUNT, 1)?[0];
    let time = |step| read_row::<f64>(handle, TIMES, step);
    Ok(if listed == 2 && time(0)? == time(1)? { 1 } else { listed })
}

fn set_step_count(handle: &Handle, count: usize) -> Result<()> {
    let write = || handle.raw().group(STEPS)?.attr(STEP_COUNT)?.write_scalar(&(count as i64));
    handle.changed(write().map_err(Error::from))
}

/// One row of a table. It involves no other rank.
pub(super) fn read_row<T: H5MpiType + Default>(
    handle: &Handle,
    name: &str,
    row: usize,
) -> Result<T> {
    let (reader, mut value) = (Reader::open(handle, name, T::LAYOUT, None)?, T::default());
    let read = reader.read(row..row + 1, &mut RecordsMut::of(std::slice::from_mut(&mut value)));
    read.map_err(|error| error.within(format_args!("`{name}`"))).and(Ok(value))
}

/// Gives each target a further name in `group`, and creates the groups on the way. Collective.
pub(super) fn link(handle: &Handle, group: &Group, links: &[(&str, &str)]) -> Result<()> {
    let link = |&(target, name): &(&str, &str)| {
        if let Some((parent, _)) = name.rsplit_once('/')
            && !group.link_exists(parent)
        {
            group.create_group(parent)?;
        }
        group.link_hard(target, name)
    };
    handle.reserve(links.iter().map(|(_, name)| name.len()).sum(), links.len())?;
    handle.changed(links.iter().try_for_each(link).map_err(Error::from))
}

/// VTK wants a table of offsets for each of the `columns`, in one group. They are all `offsets`.
pub(super) fn link_offsets(
    handle: &Handle,
    parent: &Group,
    offsets: &str,
    group: &str,
    columns: &Format,
) -> Result<()> {
    let names = Vec::from_iter(columns.members().iter().map(|it| format!("{group}/{}", it.name)));
    link(handle, parent, &Vec::from_iter(names.iter().map(|name| (offsets, name.as_str()))))
}

/// Creates a table of columns with no rows, whose chunks suit steps of `rows` rows. Collective.
pub(super) fn create_columns(
    handle: &Handle,
    parent: &Group,
    name: &str,
    stored: &Format,
    storage: &Storage,
    rows: usize,
) -> Result<()> {
    let mut storage = storage.clone().columns();
    let most = CHUNK_ROWS.1.min((8 << 20) / stored.size).max(1);
    let chunk = (rows / handle.ranks().size() / 4).max(CHUNK_ROWS.0).min(most);
    storage.chunk.get_or_insert(vec![1 << chunk.ilog2()]);
    Table::create(handle, parent, name, stored, &[0], &storage).map(drop)
}

/// Makes `total` rows from `start` on the last of the table `name`. This rank has `own` of them.
/// Collective.
pub(super) fn append_share(
    handle: &Handle,
    name: &str,
    stored: &Format,
    start: usize,
    (own, total): (Range<usize>, usize),
    source: &mut dyn Source,
) -> Result<()> {
    let mut table = handle.ranks().all_ok(open_rows(handle, name, stored))?;
    table.truncate(handle, start)?;
    let rows = Selection::region(&[start + own.start], &[own.len()]);
    table.grow(handle, total, |table| table.write(handle, &rows, source))
}
