//! Writing the interior of a grid.

use std::marker::PhantomData;

use super::nested::{Nest, NestedView};
use super::{chunks, coverage, staged_boxes};
use crate::comm::group::ProcessGroup;
#[cfg(feature = "parallel")]
use crate::comm::slab::{Piece, Slab};
use crate::convert::{Format, Plan};
use crate::error::Result;
use crate::geometry::{Axes, Region, Strided};
use crate::grid::GridView;
use crate::grid::part::Part;
use crate::h5::file::{Call, File};
use crate::h5::handle::Handle;
use crate::h5::table::Table;
use crate::h5::table::names::create_whole;
use crate::h5::table::selection::Selection;
use crate::h5::table::storage::Storage;
use crate::layout::{H5MpiType, Layout};

/// What [`File::write_grid`] takes: a `&Grid` or anything else that makes a [`GridView`], a
/// reference to nested `Vec`s, or a [`NestedView`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a grid to write",
    note = "pass `&grid`, nested `Vec`s by reference, or `GridView::new(&cells, shape)` for a slice"
)]
pub trait GridSource<'a, T, const D: usize> {
    #[doc(hidden)]
    fn source(self) -> Source<'a>;
}

/// Borrowed cells with their type forgotten. No other crate can name it.
pub struct Source<'a> {
    layout: &'static Layout,
    part: Result<Part>,
    /// The cells are here, if not where the part says.
    nest: Option<Nest<'a>>,
    borrow: PhantomData<&'a ()>,
}

#[diagnostic::do_not_recommend]
impl<'a, T: H5MpiType, const D: usize, V: Into<GridView<'a, T, D>>> GridSource<'a, T, D> for V {
    fn source(self) -> Source<'a> {
        Source { layout: T::LAYOUT, part: self.into().part(), nest: None, borrow: PhantomData }
    }
}

impl<'a, T: H5MpiType, const D: usize> GridSource<'a, T, D> for NestedView<'a, T, D> {
    fn source(self) -> Source<'a> {
        let (part, nest) = (self.nest.part(), Some(self.nest));
        Source { layout: T::LAYOUT, part, nest, borrow: PhantomData }
    }
}

impl File {
    /// Writes the interior of a grid, without its ghosts, as one dataset of the global shape.
    ///
    /// The parts of the ranks must hold each cell exactly once. It is an error if `name` is taken.
    ///
    /// ```
    /// use h5mpi::{Decomposition, File, Grid, GridView};
    ///
    /// # let directory = tempfile::tempdir()?;
    /// # let path = directory.path().join("run.h5");
    /// let plate = Decomposition::serial([4, 6])?;
    /// let grid = Grid::from_fn(&plate, [1, 1], |[x, y]| (10 * x + y) as f64)?;
    /// let file = File::create(&path)?;
    /// file.write_grid("heat", &grid)?;
    /// file.write_grid("mask", GridView::column_major(&[true; 24], [4, 6]))?;
    /// assert_eq!(file.read_region::<f64, 2>("heat", [3..4, 1..3])?, [31.0, 32.0]);
    /// file.close()?;
    /// # Ok::<(), h5mpi::Error>(())
    /// ```
    pub fn write_grid<'a, T: H5MpiType, const D: usize>(
        &self,
        name: &str,
        cells: impl GridSource<'a, T, D>,
    ) -> Result<()> {
        self.write_grid_with(name, cells, &Storage::new())
    }

    /// [`write_grid`](Self::write_grid) as columns, in chunks of your choice or compressed.
    pub fn write_grid_with<'a, T: H5MpiType, const D: usize>(
        &self,
        name: &str,
        cells: impl GridSource<'a, T, D>,
        storage: &Storage,
    ) -> Result<()> {
        self.write_source(name, cells.source(), storage)
    }

    fn write_source(&self, name: &str, source: Source, storage: &Storage) -> Result<()> {
        let Source { layout, part, nest, .. } = source;
        self.call(Call::new("write the grid", name).of(layout).with(&storage.line()), |handle| {
            let ranks = handle.ranks();
            let shape = part.as_ref().map(|part| part.global_shape).unwrap_or_default();
            let part =
                ranks.agree("the grid", &format_args!("the global shape {shape:?}"), part)?;
            let stored = Format::stored(layout);
            shape.checked_cells(stored.size)?;
            coverage::check(ranks, part.region, shape)?;
            let (storage, assembles) = suited_to_shares(storage, ranks, &part, &stored)?;
            let plan = Plan::write(&Format::memory(layout), &stored)?;
            create_whole(handle, name, |group, name| {
                let table = Table::create(handle, group, name, &stored, &shape, &storage)?;
                // SAFETY: the source is borrowed, and the plan leads from its cells to the table.
                unsafe { write_part(handle, &table, &plan, &part, nest, assembles) }
            })
        })
    }
}

/// Adds chunks that follow the shares, where the caller chose none and they help. Also tells whether
/// the ranks must instead assemble long runs. Collective.
fn suited_to_shares(
    storage: &Storage,
    ranks: &ProcessGroup,
    part: &Part,
    stored: &Format,
) -> Result<(Storage, bool)> {
    let (shape, mut storage) = (part.global_shape, storage.clone());
    if storage.chunk.is_some() || shape.len() == 1 || shape.contains(&0) {
        return Ok((storage, false));
    }
    let mut share: Axes = part.region.shape;
    for len in share.iter_mut() {
        *len = ranks.greatest(if part.region.cells() == 0 { 0 } else { *len })?;
    }
    let columns = stored.members().iter().filter(|_| storage.columns);
    let size = columns.map(|column| column.format.size).max().unwrap_or(stored.size);
    if storage.is_filtered() {
        // A round holds a chunk of every column.
        storage.chunk = Some(chunks::following(shape, share, stored.size, true).to_vec());
    } else if chunks::has_short_runs(shape, share, stored.size) {
        let size = size.max(stored.size / 8);
        let chunk = chunks::following(shape, share, size, false);
        if ranks.greatest(chunks::has_short_runs_in(chunk, part.region, size).into())? > 0 {
            return Ok((storage, true));
        }
        storage.chunk = Some(chunk.to_vec());
    }
    Ok((storage, false))
}

/// # Safety
///
/// `plan` must lead from the cells, which are live, to the table's format.
#[cfg_attr(not(feature = "parallel"), expect(unused_variables))]
unsafe fn write_part(
    handle: &Handle,
    table: &Table,
    plan: &Plan,
    part: &Part,
    nest: Option<Nest>,
    assembles: bool,
) -> Result<()> {
    let (region, interior) = (part.region, part.interior());
    // SAFETY: each box is a part of the interior, and has a place for its rows.
    let mut pack = |cells: Region, to: Strided| unsafe {
        match nest {
            Some(nest) => nest.transfer(plan, cells, &to),
            None => interior.part(&cells).transfer(plan, &to, cells.start)?,
        }
        Ok(())
    };
    #[cfg(feature = "parallel")]
    if let (true, ProcessGroup::Ranks(comm)) = (assembles, handle.ranks()) {
        let slab = Slab::new(comm, region, part.global_shape, plan.target_size())?;
        return write_slab(handle, table, slab, &mut pack);
    }
    let selection = Selection::region(&region.start, &region.shape);
    if nest.is_none() && interior.is_packed(plan.source_size()) {
        // SAFETY: the cells are adjacent, in the order of the selection.
        return unsafe { table.write_records(handle, &selection, plan, interior.first, false) };
    }
    table.write_with(handle, &selection, &mut |span, rows| {
        staged_boxes(region.shape, span, rows, plan.target_size(), &mut pack)
    })
}

/// Collective.
#[cfg(feature = "parallel")]
fn write_slab(handle: &Handle, table: &Table, mut slab: Slab, pack: Piece) -> Result<()> {
    let (copy, rounds) = (Plan::verbatim(table.format().size), slab.rounds().count());
    let idle_rounds = handle.ranks().greatest(rounds)? - rounds;
    // SAFETY: the buffer holds the selected rows, as they are stored.
    let write = |rows, from| unsafe { table.write_records(handle, &rows, &copy, from, false) };
    // A write fails on all ranks in the same round, and packing valid records cannot fail.
    slab.assemble(pack, &mut |block, from| {
        write(Selection::region(&block.start, &block.shape), from)
    })?;
    (0..idle_rounds).try_for_each(|_| write(Selection::default(), std::ptr::null_mut()))
}
