//! Reductions and scans.
//!
//! Records are combined between messages and never inside MPI, whose operations refuse structs and
//! leave the order open.

mod attached;
mod combine;
mod fixed;
mod schedule;
mod variable;

use attached::Attached;
pub use combine::Reduction;
use combine::{Combine, combine_fields, combine_packed, combine_records};
use mpi::Rank;
use schedule::Goal;

use super::call::Call;
use crate::channel::handle::Channel;
use crate::channel::transport::Link;
use crate::records::{Destination, Records, RecordsMut, new_vec};
use crate::{H5MpiType, Operation, Result};

impl<T: H5MpiType> Channel<T> {
    /// Gives every rank all ranks' records combined, position by position. Collective.
    ///
    /// All ranks pass as many records, and get the same result to the last bit.
    ///
    /// ```no_run
    /// use h5mpi::{Channel, H5MpiType, Operation};
    ///
    /// #[derive(H5MpiType, Clone, Copy)]
    /// struct Peak { height: f64, cell: u64 }
    ///
    /// # fn summarise(channel: &Channel<Peak>, mine: Peak) -> h5mpi::Result<()> {
    /// let totals = channel.all_reduce([mine], Operation::Sum)?;
    /// let higher = |a: &Peak, b: &Peak| if b.height > a.height { *b } else { *a };
    /// let highest = channel.all_reduce([mine], higher)?[0];
    /// # Ok(())
    /// # }
    /// ```
    #[doc(alias = "MPI_Allreduce")]
    pub fn all_reduce(&self, records: impl AsRef<[T]>, how: impl Reduction<T>) -> Result<Vec<T>> {
        self.reduce_to_new(Goal::AllReduce, records.as_ref(), how)
    }

    /// [`all_reduce`](Self::all_reduce) into a slice of the same length.
    pub fn all_reduce_into(
        &self,
        records: impl AsRef<[T]>,
        how: impl Reduction<T>,
        result: &mut [T],
    ) -> Result<()> {
        self.reduce_to(Goal::AllReduce, records.as_ref(), how, result)
    }

    /// Gives `root` what [`all_reduce`](Self::all_reduce) would, and the others nothing. Collective.
    #[doc(alias = "MPI_Reduce")]
    pub fn reduce(
        &self,
        records: impl AsRef<[T]>,
        how: impl Reduction<T>,
        root: Rank,
    ) -> Result<Vec<T>> {
        self.reduce_to_new(Goal::Reduce(root), records.as_ref(), how)
    }

    /// [`reduce`](Self::reduce) into the root's slice of the same length.
    pub fn reduce_into(
        &self,
        records: impl AsRef<[T]>,
        how: impl Reduction<T>,
        root: Rank,
        result: &mut [T],
    ) -> Result<()> {
        self.reduce_to(Goal::Reduce(root), records.as_ref(), how, result)
    }

    /// Gives each rank the combined records of rank 0 up to and including itself. Collective.
    #[doc(alias = "MPI_Scan")]
    pub fn scan(&self, records: impl AsRef<[T]>, how: impl Reduction<T>) -> Result<Vec<T>> {
        self.reduce_to_new(Goal::Scan, records.as_ref(), how)
    }

    /// [`scan`](Self::scan) into a slice of the same length.
    pub fn scan_into(
        &self,
        records: impl AsRef<[T]>,
        how: impl Reduction<T>,
        result: &mut [T],
    ) -> Result<()> {
        self.reduce_to(Goal::Scan, records.as_ref(), how, result)
    }

    /// Gives each rank the combined records of the ranks below it, and rank 0 none. Collective.
    ///
    /// ```no_run
    /// # fn first_id(channel: &h5mpi::Channel<u64>, count: u64) -> h5mpi::Result<u64> {
    /// let below = channel.exclusive_scan([count], h5mpi::Operation::Sum)?;
    /// let first_id = below.first().copied().unwrap_or(0);
    /// # Ok(first_id)
    /// # }
    /// ```
    #[doc(alias = "MPI_Exscan")]
    pub fn exclusive_scan(
        &self,
        records: impl AsRef<[T]>,
        how: impl Reduction<T>,
    ) -> Result<Vec<T>> {
        self.reduce_to_new(Goal::ExclusiveScan, records.as_ref(), how)
    }

    /// [`exclusive_scan`](Self::exclusive_scan) into a slice of the same length. That of rank 0 is
    /// left as it is.
    pub fn exclusive_scan_into(
        &self,
        records: impl AsRef<[T]>,
        how: impl Reduction<T>,
        result: &mut [T],
    ) -> Result<()> {
        self.reduce_to(Goal::ExclusiveScan, records.as_ref(), how, result)
    }

    fn reduce_to_new(&self, goal: Goal, records: &[T], how: impl Reduction<T>) -> Result<Vec<T>> {
        self.collective(|link| new_vec(|to| reduce(link, goal, records, how, to)))
    }

    fn reduce_to(
        &self,
        goal: Goal,
        records: &[T],
        how: impl Reduction<T>,
        to: &mut [T],
    ) -> Result<()> {
        self.collective(|link| reduce(link, goal, records, how, &mut RecordsMut::of_any(to)))
    }
}

fn reduce<T: H5MpiType>(
    link: &Link,
    goal: Goal,
    records: &[T],
    how: impl Reduction<T>,
    to: &mut dyn Destination,
) -> Result<()> {
    let (function, wire, records) = (how.function(), &link.wire, Records::of_any(records));
    let (call, target) = agree(link, goal, records, function.as_ref().err().copied(), to)?;
    match function {
        Ok(function) if const { !T::LAYOUT.has_fixed_size() } => {
            call.all_ok(link, variable::reduce(link, goal, records, function, target)?)
        }
        Ok(function) => reduce_rows(link, call, goal, records, target, &|operands| {
            // A type with skipped fields never travels verbatim, so it needs no code for that.
            if const { T::LAYOUT.is_plain_data() } && wire.is_verbatim() {
                combine_records(&function, operands);
                return Ok(());
            }
            combine_packed(&function, wire, operands)
        }),
        Err(operation) => reduce_rows(link, call, goal, records, target, &|operands| {
            combine_fields(link, operation, operands)
        }),
    }
}

/// Compares the call between the ranks, and gives the place for the result if this rank gets one.
fn agree<'a>(
    link: &Link,
    goal: Goal,
    records: Records,
    operation: Option<Operation>,
    to: &'a mut dyn Destination,
) -> Result<(Call, Option<RecordsMut<'a>>)> {
    let call = match goal {
        Goal::AllReduce => Call::new("all_reduce", None),
        Goal::Reduce(root) => Call::new("reduce", Some(root)),
        Goal::Scan => Call::new("scan", None),
        Goal::ExclusiveScan => Call::new("exclusive_scan", None),
    };
    let call = Call { len: Some(records.len()), operation, ..call };
    let possible = operation.map(|operation| link.wire.combination(operation)).transpose();
    let has_result = goal.has_result_on(link.comm().rank());
    let target = possible.and_then(|_| has_result.then(|| to.reserve(records.len())).transpose());
    if !link.wire.is_stream() {
        Call::attach(link, &mut [link.wire.packer(records)?]);
    }
    call.agree(link, target.map(|target| (target, []))).map(|(target, [])| (call, target))
}

/// Reduces records of a fixed size.
#[inline]
fn reduce_rows(
    link: &Link,
    call: Call,
    goal: Goal,
    own: Records,
    target: Option<RecordsMut>,
    combine: Combine,
) -> Result<()> {
    if !Call::can_attach(link, own.len()) {
        return fixed::reduce(link, goal, own, target, combine);
    }
    target.map_or(Ok(()), |target| Attached { link, call, goal, own, combine }.reduce(target))
}
