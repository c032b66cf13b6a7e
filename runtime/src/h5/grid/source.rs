//! What can be written as a grid.

use crate::error::Result;
use crate::grid::placement::Placement;
use crate::grid::{Axis, GridView};
use crate::layout::{H5MpiType, Layout};
use crate::staging::Array;

/// What [`File::write_grid`](crate::File::write_grid) takes: a `&Grid` or anything else that makes a
/// [`GridView`], a reference to nested `Vec`s, or a [`NestedView`](crate::NestedView).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a grid to write",
    note = "pass `&grid`, nested `Vec`s by reference, or `GridView::new(&cells, shape)` for a slice"
)]
pub trait GridSource<'a, T, const D: usize> {
    #[doc(hidden)]
    fn erase(self) -> AnyGrid<'a>;
}

/// One rank's part of a grid, with its type erased. No other crate can name it.
pub struct AnyGrid<'a> {
    pub(crate) layout: &'static Layout,
    /// The cells without the ghosts. An error is kept for the collective call, which tells every rank.
    pub(crate) interior: Result<(Box<dyn Array + 'a>, Placement)>,
    /// Empty unless its decomposition has any.
    pub(crate) axes: &'a [Axis],
}

#[diagnostic::do_not_recommend]
impl<'a, T: H5MpiType, const D: usize, V: Into<GridView<'a, T, D>>> GridSource<'a, T, D> for V {
    fn erase(self) -> AnyGrid<'a> {
        let view = self.into();
        let axes = view.partition().map_or(&[][..], |partition| &partition.axes);
        let interior = view.interior().map(|(cells, at)| (Box::new(cells) as _, at));
        AnyGrid { layout: T::LAYOUT, interior, axes }
    }
}
