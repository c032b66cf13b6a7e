//! [`VtkStep`].

use std::fmt;
use std::marker::PhantomData;

use super::amr::{self, Patch};
use super::arrays::Chosen;
use super::{image, points};
use crate::error::Result;
use crate::grid::{Axis, Block, Blocks, GridView};
use crate::h5::grid::GridSource;
use crate::h5::grid::source::AnyGrid;
use crate::h5::handle::Handle;
use crate::h5::table::storage::Storage;
use crate::layout::{Fields, H5MpiType, Layout, Paths};
use crate::records::Records;

/// One time step for [`File::append_vtk`](crate::File::append_vtk): this rank's part of a grid, of
/// some particles or of some blocks.
///
/// Each number or array of numbers in `T` becomes a VTK array, named by its path with `_` for each
/// dot. An enum or a `bool` is its integer. Text and lists are left out.
#[must_use]
pub struct VtkStep<'a, T> {
    pub(crate) erased: AnyStep<'a>,
    record: PhantomData<fn(T)>,
}

/// A [`VtkStep`] with its type erased.
pub(crate) struct AnyStep<'a> {
    content: Content<'a>,
    pub(super) chosen: Chosen,
}

enum Content<'a> {
    Grid(AnyGrid<'a>),
    Points { records: Records<'a>, position: Paths },
    Blocks { patches: Result<Vec<Patch<'a>>>, axes: Vec<Axis> },
}

impl<'a, T: H5MpiType> VtkStep<'a, T> {
    /// A grid of up to three dimensions, as [`File::write_grid`](crate::File::write_grid) takes it.
    /// Its first axis is x, and the [`Axis`] values of its decomposition place the cells.
    pub fn grid<const D: usize>(cells: impl GridSource<'a, T, D>) -> Self {
        const { assert!(D <= 3, "VTK shows at most three dimensions") };
        let grid = cells.erase();
        Self::new(grid.layout, Content::Grid(grid))
    }

    /// Particles. Their `position` is one array of up to three floats, or so many fields.
    pub fn points(records: &'a [T], position: Fields<T>) -> Self {
        Self::new(
            T::LAYOUT,
            Content::Points { records: Records::of_any(records), position: position.paths() },
        )
    }

    /// The blocks of a refined mesh, of up to three dimensions.
    ///
    /// `axes` place the cells of level 0, and each further level halves the spacing. `place` gives a
    /// block's level, and the global position of its first cell, counted in cells of that level.
    pub fn blocks<const D: usize, M>(
        blocks: &'a Blocks<T, D, M>,
        axes: [Axis; D],
        mut place: impl FnMut(&Block<T, D, M>) -> (usize, [usize; D]),
    ) -> Self {
        const { assert!(D <= 3, "VTK shows at most three dimensions") };
        let patches = blocks.iter().map(|block| {
            let ((level, start), (cells, _)) = (place(block), GridView::from(block).interior()?);
            Ok(Patch { id: block.id(), level, start: start.into(), cells })
        });
        Self::new(T::LAYOUT, Content::Blocks { patches: patches.collect(), axes: axes.into() })
    }

    /// Shows only these fields. Every step of a file must have the same ones.
    pub fn fields(mut self, fields: Fields<T>) -> Self {
        self.erased.chosen.fields = fields.paths();
        self
    }

    /// Sets the chunks and the filters, if this is the file's first step.
    pub fn storage(mut self, storage: &Storage) -> Self {
        self.erased.chosen.storage = storage.clone();
        self
    }

    fn new(layout: &'static Layout, content: Content<'a>) -> Self {
        let chosen = Chosen { layout, fields: Fields::<T>::ALL.paths(), storage: Storage::new() };
        Self { erased: AnyStep { content, chosen }, record: PhantomData }
    }
}

impl AnyStep<'_> {
    pub(crate) fn layout(&self) -> &'static Layout {
        self.chosen.layout
    }

    /// Collective.
    pub(crate) fn append(self, handle: &Handle, time: f64) -> Result<()> {
        handle.check_writable()?;
        let chosen = &self.chosen;
        match self.content {
            Content::Grid(grid) => image::append(handle, time, grid, chosen),
            Content::Points { records, position } => {
                points::append(handle, time, records, position, chosen)
            }
            Content::Blocks { patches, axes } => amr::append(handle, time, patches, &axes, chosen),
        }
    }
}

/// What the ranks must have in common, a line each.
impl fmt::Display for AnyStep<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.content {
            Content::Grid(_) => writeln!(f, "a grid"),
            Content::Points { position, .. } => writeln!(f, "points at {position:?}"),
            Content::Blocks { axes, .. } => writeln!(f, "blocks on {axes:?}"),
        }?;
        write!(f, "the fields {:?}\n{}", self.chosen.fields, self.chosen.storage.line())
    }
}

impl<T> fmt::Debug for VtkStep<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VtkStep")
            .field("fields", &self.erased.chosen.fields)
            .finish_non_exhaustive()
    }
}
