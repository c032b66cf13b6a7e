//! The calls that a fence allows.

use std::fmt;
use std::marker::PhantomData;

use mpi::Rank;

use super::exposure::{Exposure, Piece};
use super::recipe::Action;
use crate::comm::runtime::without_unwinding;
use crate::convert::{NewRecords, Operation};
use crate::error::{Result, ensure};
use crate::geometry::{Axes, Strided};
use crate::layout::{Fields, H5MpiType};

/// Checks a place, lists the part that each rank has of it, and gives its shape.
type Locate<'a, P> = &'a dyn Fn(&P, &Exposure, &mut Vec<Piece>) -> Result<Axes>;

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
    exposure: &'a mut Exposure,
    locate: Locate<'a, P>,
    record: PhantomData<fn(T) -> T>,
    /// What `get_later` borrows outlives the fence.
    borrows: PhantomData<fn(&'env ()) -> &'env ()>,
}

impl<'env, T: H5MpiType, P> Epoch<'_, 'env, T, P> {
    /// Reads the records at a place. Their skipped fields get defaults.
    pub fn get(&mut self, place: impl Into<P>) -> Result<Vec<T>> {
        let shape = self.locate(&place.into())?;
        let mut records = NewRecords::<T>::new(shape.iter().product())?;
        // SAFETY: there is room for the place, and a get that succeeds fills every stored field.
        unsafe {
            let here = Strided::packed(records.as_mut_ptr(), shape, size_of::<T>());
            self.exposure.access(Action::Get, Fields::<T>::ALL.paths(), &here, false)?;
            Ok(records.finish())
        }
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
        // SAFETY: the records are ours to change.
        unsafe { self.access(Action::Get, &place.into(), records, fields, false) }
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
        // SAFETY: the records are ours to change until the fence ends, which it does on every path.
        unsafe { self.access(Action::Get, &place.into(), records, fields, true) }
    }

    /// Replaces the records at a place. Being atomic, it is also MPI's accumulate with `MPI_REPLACE`.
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
        let records = std::ptr::from_ref(records.as_ref()).cast_mut();
        // SAFETY: a put only reads the records.
        unsafe { self.access(Action::Put, &place.into(), records, fields, true) }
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
        let records = std::ptr::from_ref(records.as_ref()).cast_mut();
        // SAFETY: an accumulate only reads the records.
        unsafe { self.access(Action::Combine(operation), &place.into(), records, fields, true) }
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
    pub fn lock<R>(&mut self, rank: Rank, work: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        self.exposure.lock(rank)?;
        let result = without_unwinding(|| work(self));
        let unlocked = self.exposure.unlock(rank);
        result.and_then(|result| unlocked.map(|()| result))
    }

    /// # Safety
    ///
    /// The exposure must be of records of type `T`, and `locate` must give only cells that exist.
    pub(crate) unsafe fn fence<R>(
        exposure: &mut Exposure,
        locate: Locate<'_, P>,
        work: impl FnOnce(&mut Epoch<'_, 'env, T, P>) -> Result<R>,
    ) -> Result<R> {
        exposure.open()?;
        let result = without_unwinding(|| {
            work(&mut Epoch { exposure, locate, record: PhantomData, borrows: PhantomData })
        });
        exposure.close(result)
    }

    fn locate(&mut self, place: &P) -> Result<Axes> {
        self.exposure.aim(|exposure, pieces| (self.locate)(place, exposure, pieces))
    }

    /// # Safety
    ///
    /// The records must be readable, and for a get writable: until the fence ends, if it `may_wait`.
    unsafe fn access(
        &mut self,
        action: Action,
        place: &P,
        records: *mut [T],
        fields: Fields<T>,
        may_wait: bool,
    ) -> Result<()> {
        let shape = self.locate(place)?;
        let (cells, len) = (shape.iter().product::<usize>(), records.len());
        ensure!(cells == len, Input, "a place of shape {shape:?} takes {cells} records, not {len}");
        let here = Strided::packed(records.cast(), shape, size_of::<T>());
        // SAFETY: there is a record for each cell.
        unsafe { self.exposure.access(action, fields.paths(), &here, may_wait) }
    }
}

impl<T, P> fmt::Debug for Epoch<'_, '_, T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Epoch").finish_non_exhaustive()
    }
}
