//! [`Axis`].
#![forbid(unsafe_code)]

use crate::error::{Result, ensure};

/// Where the cells of a grid are along one axis, and what that axis is called.
///
/// Files store it with the grid, and xarray and ParaView then show real coordinates.
///
/// ```
/// use h5mpi::{Axis, Decomposition};
///
/// let axes = [Axis::new("x", 0.05, 0.1).with_units("m"), Axis::new("depth", -1.0, 0.5)];
/// let plate = Decomposition::builder([10, 4]).axes(axes).build_serial()?;
/// assert_eq!(plate.axes()[1].position(3), 0.5);
/// # Ok::<(), h5mpi::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Axis {
    /// The name of the dimension, such as `x` or `lat`.
    pub name: String,
    /// The position of the centre of the first cell.
    pub origin: f64,
    /// The distance from one cell to the next, which may be negative.
    pub spacing: f64,
    /// The units of `origin` and `spacing`, or nothing.
    pub units: String,
}

impl Axis {
    /// An axis on which cell `i` has its centre at `origin + i * spacing`.
    pub fn new(name: impl Into<String>, origin: f64, spacing: f64) -> Self {
        Self { name: name.into(), origin, spacing, units: String::new() }
    }

    /// The same axis with units, such as `"m"`.
    #[must_use]
    pub fn with_units(self, units: impl Into<String>) -> Self {
        Self { units: units.into(), ..self }
    }

    /// The position of the centre of the cell at a global `index`.
    pub fn position(&self, index: usize) -> f64 {
        self.origin + index as f64 * self.spacing
    }

    /// `given`, or if there are none `x`, `y`, `z` and `w`, on which a cell's position is its index.
    pub(crate) fn or_default(given: &[Self], ndim: usize) -> Vec<Self> {
        let default = |name: &&str| Self::new(*name, 0.0, 1.0);
        match given {
            [] => ["x", "y", "z", "w"][..ndim].iter().map(default).collect(),
            _ => given.to_vec(),
        }
    }

    /// An error unless the axes can be stored as dimensions.
    pub(crate) fn check(axes: &[Self]) -> Result<()> {
        for (index, Self { name, origin, spacing, units }) in axes.iter().enumerate() {
            ensure!(
                !matches!(name.as_str(), "" | ".")
                    && !name.contains(['/', '\0'])
                    && name.len() < 256,
                Input,
                "an axis cannot be called {name:?}"
            );
            ensure!(!units.contains('\0'), Input, "the units of axis `{name}` hold a NUL");
            ensure!(
                origin.is_finite() && spacing.is_finite() && *spacing != 0.0,
                Input,
                "axis `{name}` has the origin {origin} and the spacing {spacing}: both must be \
                 finite, and the spacing not zero"
            );
            let is_new = axes[..index].iter().all(|other| other.name != *name);
            ensure!(is_new, Input, "two axes are called `{name}`");
        }
        Ok(())
    }
}
