//! The calls that a fence allows.
#![forbid(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;

use mpi::Rank;

use super::access::{Access, TargetPart};
use super::fence::{Fence, RawWindow, Targets};
use crate::comm::runtime::without_unwinding;
use crate::convert::Operation;
use crate::error::{Result, ensure};
use crate::geometry::Axes;
use crate::layout::{Fields, H5MpiType};
use crate::records::{Cells, CellsMut, Records, RecordsMut, new_vec};

/// Checks a place, lists the part that each rank has of it, and gives its shape.
type Locate<'a, P> = &'a dyn Fn(&P, &Targets, &mut Vec<TargetPart>) -> Result<Axes>;

/// Access to the records of all ranks, during a fence.
///
/// `P` says where: a [`Target`](crate::Target) in a [`Window`](crate::Window), or global ranges in
/// a [`GridWindow`](crate::GridWindow). The caller's records are in row-major order, one for each
/// cell of the place. A place out of bounds is an error, before anything is sent.
///
/// Each call is atomic on each rank that it reaches: no other call sees it half done. The calls
/// from one rank to another take effect in order. A get is complete when it returns, and any other
/// call, [`get_later`](Self::get_later) too, by the end of the [`lock`](Self::lock) or the fence
/// around it. The records of a put or an accumulate are free again at once.
pub struct Epoch<'a, 'env, T, P> {
    fence: Fence<'a, 'env>,
    locate: Locate<'a, P>,
    record: PhantomData<fn(T) -> T>,
}

impl<'env, T: H5MpiType, P> Epoch<'_, 'env, T, P> {
    /// Reads the records at a place. Their skipped fields get defaults.
    #[doc(alias = "MPI_Get")]
    pub fn get(&mut self, place: impl Into<P>) -> Result<Vec<T>> {
        let shape = self.locate(&place.into(), None)?;
        new_vec(|records| {
            let cells = CellsMut::row_major(records.reserve(shape.cells())?, shape);
            self.fence.access(Access::Get(cells), None, Fields::<T>::ALL.paths())
        })
    }

    /// [`get`](Self::get) into `records`, whose skipped fields stay as they are.
    pub fn get_into(&mut self, place: impl Into<P>, records: &mut [T]) -> Result<()> {
        self.get_fields_into(place, records, Fields::ALL)
    }

    /// [`get_into`](Self::get_into) of some fields only.
    pub fn get_fields_into(
        &mut self,
        place: impl Into<P>,
        records: &mut [T],
        fields: Fields<T>,
    ) -> Result<()> {
        let shape = self.locate(&place.into(), Some(records.len()))?;
        let room = CellsMut::row_major(RecordsMut::of(records), shape);
        self.fence.access(Access::Get(room), None, fields.paths())
    }

    /// [`get_into`](Self::get_into) that need not wait: the records are there when the fence has
    /// returned. Between nodes, all such calls to one rank share one message and one answer.
    ///
    /// ```no_run
    /// # fn look_up(table: &mut h5mpi::Window<f64>, places: &[(i32, usize)]) -> h5mpi::Result<()> {
    /// let mut found = vec![0.0; places.len()];
    /// table.fence(|epoch| {
    ///     for (&(rank, row), room) in places.iter().zip(found.chunks_mut(1)) {
    ///         epoch.get_later((rank, row..row + 1), room)?;
    ///     }
    ///     Ok(())
    /// })?;
    /// println!("{found:?}");
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// They stay borrowed until then:
    ///
    /// ```compile_fail,E0597
    /// # fn look_up(table: &mut h5mpi::Window<f64>) -> h5mpi::Result<()> {
    /// table.fence(|epoch| {
    ///     let mut found = [0.0];
    ///     epoch.get_later((0, 0..1), &mut found)
    /// })
    /// # }
    /// ```
    pub fn get_later(&mut self, place: impl Into<P>, records: &'env mut [T]) -> Result<()> {
        self.get_fields_later(place, records, Fields::ALL)
    }

    /// [`get_later`](Self::get_later) of some fields only.
    pub fn get_fields_later(
        &mut self,
        place: impl Into<P>,
        records: &'env mut [T],
        fields: Fields<T>,
    ) -> Result<()> {
        let shape = self.locate(&place.into(), Some(records.len()))?;
        let room = CellsMut::row_major(RecordsMut::of(records), shape);
        self.fence.get_later(room, fields.paths())
    }

    /// Replaces the records at a place. Being atomic, it is also MPI's accumulate with `MPI_REPLACE`.
    #[doc(alias = "MPI_Put")]
    pub fn put(&mut self, place: impl Into<P>, records: impl AsRef<[T]>) -> Result<()> {
        self.put_fields(place, records, Fields::ALL)
    }

    /// [`put`](Self::put) of some fields only. The others stay as they are.
    pub fn put_fields(
        &mut self,
        place: impl Into<P>,
        records: impl AsRef<[T]>,
        fields: Fields<T>,
    ) -> Result<()> {
        self.change(&place.into(), records.as_ref(), None, fields)
    }

    /// Folds `records` into those at a place, field by field. No update is lost, however many ranks
    /// make one at once.
    ///
    /// The build fails if `T` has a field that is not a number:
    ///
    /// ```compile_fail,E0080
    /// # use h5mpi::{Operation, Window};
    /// # let universe = h5mpi::mpi::initialize().unwrap();
    /// let mut window = Window::new(&universe.world(), [(1.0, true)])?;
    /// window.fence(|epoch| epoch.accumulate((0, 0..1), [(2.0, false)], Operation::Sum))?;
    /// # h5mpi::Result::Ok(())
    /// ```
    #[doc(alias = "MPI_Accumulate")]
    pub fn accumulate(
        &mut self,
        place: impl Into<P>,
        records: impl AsRef<[T]>,
        operation: Operation,
    ) -> Result<()> {
        const { T::LAYOUT.require_numbers("an accumulate of whole records", false) };
        self.accumulate_fields(place, records, Fields::ALL, operation)
    }

    /// [`accumulate`](Self::accumulate) of some fields only, which must be numbers.
    pub fn accumulate_fields(
        &mut self,
        place: impl Into<P>,
        records: impl AsRef<[T]>,
        fields: Fields<T>,
        operation: Operation,
    ) -> Result<()> {
        self.change(&place.into(), records.as_ref(), Some(operation), fields)
    }

    /// Has the records of `rank` to itself while `work` runs, so that its calls are atomic together.
    /// The target takes no part. When this returns, the changes are in place.
    ///
    /// Inside, a call that reaches another rank is an error, as is another lock: either could
    /// deadlock. Other ranks may be waiting, so make no collective call there.
    ///
    /// ```no_run
    /// # fn next_task(counter: &mut h5mpi::Window<u64>) -> h5mpi::Result<u64> {
    /// counter.fence(|epoch| {
    ///     epoch.lock(0, |epoch| {
    ///         let task = epoch.get((0, 0..1))?[0];
    ///         epoch.put((0, 0..1), [task + 1])?;
    ///         Ok(task)
    ///     })
    /// })
    /// # }
    /// ```
    #[doc(alias = "MPI_Win_lock")]
    pub fn lock<R>(&mut self, rank: Rank, work: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        self.fence.lock(rank)?;
        let result = without_unwinding(|| work(self));
        let unlocked = self.fence.unlock();
        result.and_then(|result| unlocked.map(|()| result))
    }

    #[inline]
    pub(super) fn fence<R>(
        window: &mut RawWindow,
        mut own: CellsMut,
        locate: Locate<'_, P>,
        work: impl FnOnce(&mut Epoch<'_, 'env, T, P>) -> Result<R>,
    ) -> Result<R> {
        let mut own = own.reborrow();
        let mut epoch = Epoch { fence: window.open(&mut own)?, locate, record: PhantomData };
        let result = without_unwinding(|| work(&mut epoch));
        epoch.fence.close(result)
    }

    /// The shape of a place, which must have `len` cells if that is given.
    #[inline]
    fn locate(&mut self, place: &P, len: Option<usize>) -> Result<Axes> {
        self.fence.parts.clear();
        let shape = (self.locate)(place, self.fence.targets, self.fence.parts)?;
        let cells = shape.cells();
        let len = len.unwrap_or(cells);
        ensure!(cells == len, Input, "a place of shape {shape:?} takes {cells} records, not {len}");
        Ok(shape)
    }

    fn change(
        &mut self,
        place: &P,
        records: &[T],
        operation: Option<Operation>,
        fields: Fields<T>,
    ) -> Result<()> {
        let shape = self.locate(place, Some(records.len()))?;
        let values = Cells::row_major(Records::of(records), shape);
        self.fence.access(Access::Change(values), operation, fields.paths())
    }
}

impl<T, P> fmt::Debug for Epoch<'_, '_, T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Epoch").finish_non_exhaustive()
    }
}
