//! The calls of [`File`] that make it a file for ParaView.

use crate::error::Result;
use crate::h5::file::{Call, File};
use crate::h5::vtk::link::{link_grid, link_points};
use crate::h5::vtk::root::{ROOT, truncate};
use crate::h5::vtk::{AnyStep, VtkStep};
use crate::layout::H5MpiType;

impl File {
    /// Adds a time step in the VTKHDF format, which ParaView opens if the file's name ends in `.vtkhdf`.
    ///
    /// A file has one series of steps, all of one kind and with the same fields, and `time` must
    /// increase. It can hold any tables and attributes beside them.
    ///
    /// ```
    /// use h5mpi::{File, H5MpiType, VtkStep, fields};
    ///
    /// #[derive(H5MpiType)]
    /// struct Star { pos: [f64; 3], vel: [f32; 3], mass: f32 }
    ///
    /// # let directory = tempfile::tempdir()?;
    /// # let path = directory.path().join("stars.vtkhdf");
    /// let mut stars = vec![Star { pos: [0.0; 3], vel: [1.0, 0.0, 0.0], mass: 2.0 }];
    /// let file = File::create(&path)?;
    /// for step in 0..10 {
    ///     stars[0].pos[0] += 0.1;
    ///     file.append_vtk(0.1 * f64::from(step), VtkStep::points(&stars, fields!(Star: pos)))?;
    /// }
    /// file.close()?;
    /// # Ok::<(), h5mpi::Error>(())
    /// ```
    pub fn append_vtk<T: H5MpiType>(&self, time: f64, step: VtkStep<'_, T>) -> Result<()> {
        self.append_any_step(time, step.erased)
    }

    /// Drops the steps of [`append_vtk`](Self::append_vtk) that come after `time`, so that a run can
    /// resume from its checkpoint of that time. A file with no steps stays as it is.
    pub fn truncate_vtk(&self, time: f64) -> Result<()> {
        let detail = format!("the time {time}");
        self.call(Call::new("truncate", ROOT).with(&detail), |handle| truncate(handle, time))
    }

    /// Makes the stored grid `name` the one snapshot that ParaView shows, so that a checkpoint is also
    /// a picture. The grid must be stored as columns, or be of plain numbers.
    ///
    /// Its numbers are not stored again. Only a column that VTK cannot read, such as an enum, is copied.
    ///
    /// ```
    /// # let directory = tempfile::tempdir()?;
    /// # let file = h5mpi::File::create(directory.path().join("heat.vtkhdf"))?;
    /// file.write_grid("heat", &vec![vec![0.5; 6]; 4])?;
    /// file.link_vtk_grid("heat")?;
    /// # file.close()?;
    /// # Ok::<(), h5mpi::Error>(())
    /// ```
    pub fn link_vtk_grid(&self, name: &str) -> Result<()> {
        self.call(Call::new("link for VTK the grid", name), |handle| link_grid(handle, name))
    }

    /// [`link_vtk_grid`](Self::link_vtk_grid) for a table of particles. `position` has the stored
    /// names of their coordinates, such as `["pos"]` or `["x", "y"]`.
    pub fn link_vtk_points(&self, name: &str, position: &[&str]) -> Result<()> {
        let detail = format!("points at {position:?}");
        self.call(Call::new("link for VTK the table", name).with(&detail), |handle| {
            link_points(handle, name, position)
        })
    }

    fn append_any_step(&self, time: f64, step: AnyStep) -> Result<()> {
        let detail = format!("the time {time}\n{step}");
        self.call(Call::new("add a step to", ROOT).of(step.layout()).with(&detail), |handle| {
            step.append(handle, time)
        })
    }
}
