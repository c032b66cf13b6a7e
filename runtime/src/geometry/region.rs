//! A box of cells in up to four dimensions.
#![forbid(unsafe_code)]

use std::fmt;
use std::ops::{Deref, DerefMut, Range};

use bytemuck::{Pod, Zeroable};

use crate::error::{Result, ensure, error};

pub(crate) const MAX_AXES: usize = 4;

/// A number for each axis: a shape, a position or strides. It is a slice that needs no heap.
///
/// The values past `len` are zero, so that a loop can run over all of them and be unrolled.
#[derive(Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Axes {
    values: [usize; MAX_AXES],
    len: usize,
}

/// The cells from `start` on, `shape` of them along each axis.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Region {
    pub(crate) start: Axes,
    pub(crate) shape: Axes,
}

impl Axes {
    #[inline]
    pub(crate) fn from_fn(len: usize, mut value: impl FnMut(usize) -> usize) -> Self {
        assert!(len <= MAX_AXES);
        Self { values: std::array::from_fn(|axis| if axis < len { value(axis) } else { 0 }), len }
    }

    /// The last axis first.
    pub(crate) fn reversed(mut self) -> Self {
        self.reverse();
        self
    }

    /// The number of cells in this shape, unless so many of `size` bytes could not be addressed.
    pub(crate) fn checked_cells(&self, size: usize) -> Result<usize> {
        // An empty axis counts as one, so that strides cannot overflow either.
        let bytes = self.iter().try_fold(size.max(1), |bytes, &len| bytes.checked_mul(len.max(1)));
        match bytes {
            Some(bytes) if bytes <= isize::MAX as usize => Ok(self.iter().product()),
            _ => Err(error!(Limit, "the size of an array of shape {self:?} overflows")),
        }
    }

    /// The strides of a row-major array of this shape, with cells of `size`.
    #[inline]
    pub(crate) fn row_major_strides(&self, size: usize) -> Self {
        let (mut values, mut stride) = ([0; MAX_AXES], size);
        for axis in (0..MAX_AXES).rev().filter(|&axis| axis < self.len) {
            (values[axis], stride) = (stride, stride.wrapping_mul(self.values[axis]));
        }
        Self { values, len: self.len }
    }

    /// The number of cells in this shape, or `usize::MAX` if there are more.
    #[inline]
    pub(crate) fn cells(&self) -> usize {
        let lens = (0..MAX_AXES).filter(|&axis| axis < self.len).map(|axis| self.values[axis]);
        lens.fold(1, usize::saturating_mul)
    }

    /// The position of the cell at `index`, in row-major order, of this shape.
    pub(crate) fn position_of(&self, index: usize) -> Self {
        let strides = self.row_major_strides(1);
        Self::from_fn(self.len, |axis| index / strides[axis] % self[axis])
    }

    #[inline]
    pub(crate) fn dot(&self, other: &Self) -> usize {
        self.values.iter().zip(other.values).map(|(a, b)| a * b).sum()
    }

    pub(crate) fn to_array<const D: usize>(self) -> [usize; D] {
        std::array::from_fn(|axis| self[axis])
    }
}

impl<const D: usize> From<[usize; D]> for Axes {
    #[inline]
    fn from(values: [usize; D]) -> Self {
        const { assert!(D >= 1 && D <= MAX_AXES, "a grid has 1 to 4 dimensions") };
        Self::from_fn(D, |axis| values[axis])
    }
}

impl Deref for Axes {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.values[..self.len]
    }
}

impl DerefMut for Axes {
    #[inline]
    fn deref_mut(&mut self) -> &mut [usize] {
        &mut self.values[..self.len]
    }
}

impl fmt::Debug for Axes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", &self[..])
    }
}

impl Region {
    /// All of an array.
    #[inline]
    pub(crate) fn whole(shape: Axes) -> Self {
        Self { start: Axes { values: [0; MAX_AXES], len: shape.len }, shape }
    }

    /// A range that runs backwards is empty.
    #[inline]
    pub(crate) fn from_fn(axes: usize, range: impl Fn(usize) -> Range<usize>) -> Self {
        let start = Axes::from_fn(axes, |axis| range(axis).start);
        Self { start, shape: Axes::from_fn(axes, |axis| range(axis).len()) }
    }

    /// The caller's `ranges`, if they are a part of an array of `shape`.
    #[inline]
    pub(crate) fn checked(ranges: &[Range<usize>], shape: Axes) -> Result<Self> {
        let fits = |(range, &len): (&Range<usize>, _)| range.start <= range.end && range.end <= len;
        ensure!(
            ranges.len() == shape.len() && ranges.iter().zip(shape.iter()).all(fits),
            Input,
            "the region {ranges:?} is not a part of an array of shape {shape:?}"
        );
        Ok(Self::from_fn(ranges.len(), |axis| ranges[axis].clone()))
    }

    #[inline]
    pub(crate) fn axes(&self) -> usize {
        self.shape.len
    }

    #[inline]
    pub(crate) fn range(&self, axis: usize) -> Range<usize> {
        self.start[axis]..self.start[axis] + self.shape[axis]
    }

    #[inline]
    pub(crate) fn cells(&self) -> usize {
        self.shape.cells()
    }

    /// Whether it is a part of an array of `shape`.
    #[inline]
    pub(crate) fn is_within(&self, shape: &Axes) -> bool {
        let end = |axis: usize| self.start.values[axis].saturating_add(self.shape.values[axis]);
        self.axes() == shape.len && (0..MAX_AXES).all(|axis| end(axis) <= shape.values[axis])
    }

    /// The same cells, counted from `origin`, which is not past the start.
    pub(crate) fn relative_to(&self, origin: Axes) -> Self {
        Self { start: Axes::from_fn(self.axes(), |axis| self.start[axis] - origin[axis]), ..*self }
    }

    /// The same shape, `offset` further on.
    pub(crate) fn shifted(&self, offset: Axes) -> Self {
        Self { start: Axes::from_fn(self.axes(), |axis| self.start[axis] + offset[axis]), ..*self }
    }

    /// The cells that are in both. If there are none, its start may lie in neither.
    pub(crate) fn intersection(&self, other: &Self) -> Self {
        Self::from_fn(self.axes(), |axis| {
            let (ours, theirs) = (self.range(axis), other.range(axis));
            ours.start.max(theirs.start)..ours.end.min(theirs.end)
        })
    }

    /// The least region that holds both.
    pub(crate) fn hull(&self, other: &Self) -> Self {
        Self::from_fn(self.axes(), |axis| {
            let (ours, theirs) = (self.range(axis), other.range(axis));
            ours.start.min(theirs.start)..ours.end.max(theirs.end)
        })
    }

    /// Cuts the region into boxes of at most `limit` cells, but at least one. Laid end to end they
    /// give its cells in row-major order. An empty region has none.
    pub(crate) fn pieces(self, limit: usize) -> impl ExactSizeIterator<Item = Self> {
        let (axes, inner) = (self.axes(), self.shape.row_major_strides(1));
        let step = Axes::from_fn(axes, |axis| (limit / inner[axis].max(1)).max(1));
        let counts = Axes::from_fn(axes, |axis| self.shape[axis].div_ceil(step[axis]));
        (0..counts.iter().product()).map(move |index| {
            let position = counts.position_of(index);
            Self::from_fn(axes, |axis| {
                let start = self.start[axis] + position[axis] * step[axis];
                start..start.saturating_add(step[axis]).min(self.range(axis).end)
            })
        })
    }
}

/// As the caller would write it: `[0..4, 2..8]`.
impl fmt::Debug for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", Vec::from_iter((0..self.axes()).map(|axis| self.range(axis))))
    }
}
