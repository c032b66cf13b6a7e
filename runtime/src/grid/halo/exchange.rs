//! A halo plan with no type: agreeing on it, and running it.

use std::sync::Arc;

use super::job::{Flow, Job, Plans};
use super::link::{Ghosts, Link, links};
#[cfg(feature = "mpi")]
use super::{neighbours::Neighbours, parting::Ties};
use crate::convert::{Format, Order};
use crate::error::{Error, Result, ensure, error};
use crate::geometry::{Axes, Region, Strided};
use crate::grid::part::Part;
use crate::grid::partition::Partition;
use crate::grid::view::Loan;
use crate::layout::{Layout, Paths};

pub(super) struct Exchange {
    arrays: Arrays,
    /// Where this rank is its own neighbour, around a periodic axis.
    own: Vec<Link>,
    #[cfg(feature = "mpi")]
    ties: Option<Ties>,
    state: State,
}

/// What the plan knows about the arrays that it serves.
struct Arrays {
    partition: Arc<Partition>,
    extent: Axes,
    widths: Axes,
    /// Column-major arrays are handled as their transposes, so that packing follows memory.
    transposed: bool,
    fill: Plans,
    add: Result<Plans>,
}

enum State {
    Idle,
    Started(Flow, Strided),
    Failed(Error),
}

// SAFETY: the pointers are to memory that the plan owns, or that `HaloInFlight` borrows, and MPI's
// thread level is checked on each call.
unsafe impl Send for Exchange {}

impl Exchange {
    /// Collective.
    pub(super) fn plan(
        partition: &Arc<Partition>,
        part: Result<Part>,
        which: Ghosts,
        cell: &Layout,
        fields: Paths,
    ) -> Result<Self> {
        let text = part.as_ref().map(|part| description(part, which, cell, fields));
        let part = partition.agree(
            "the halo",
            &text.unwrap_or_default(),
            cell.require_data().and(part),
        )?;

        let Strided { shape: extent, strides, .. } = part.cells;
        let column_major = strides[0] < strides[strides.len() - 1];
        let transposed = partition.all_have(column_major.into())? && column_major;
        let alike = partition.all_have(cell.memory_fingerprint())?;
        let plans = |flow| Plans::new(flow, cell, fields, alike);
        let links = links(partition, part.ghosts, which, transposed);
        let planned = links.and_then(|links| Ok((links, plans(Flow::Fill)?)));
        let (links, fill) = partition.agree("the halo", "", planned)?;
        let (own, _others): (_, Vec<_>) =
            links.into_iter().partition(|link| link.rank == partition.rank);

        let add = plans(Flow::Add).map_err(|error| {
            error
                .within("`add_to_owners` needs number fields, which `Halo::with_fields` can choose")
        });
        #[cfg(feature = "mpi")]
        let neighbours =
            partition.communicators().map(|ranks| Neighbours::new(&ranks, _others, &fill));
        let (partition, widths) = (partition.clone(), part.ghosts);
        Ok(Self {
            arrays: Arrays { partition, extent, widths, transposed, fill, add },
            own,
            #[cfg(feature = "mpi")]
            ties: neighbours.transpose()?.map(Ties::new),
            state: State::Idle,
        })
    }

    /// Offers our cells to the neighbours, and takes a grid's cells from it until the finish.
    ///
    /// # Safety
    ///
    /// `part` must be of the planned type and writable, and `loan` must be of the same array.
    pub(super) unsafe fn start(
        &mut self,
        flow: Flow,
        partition: Option<&Partition>,
        part: Result<Part>,
        mut loan: Option<&mut Loan<'_>>,
    ) -> Result<()> {
        match &self.state {
            State::Idle => {}
            State::Started(..) => {
                return Err(self.fail(error!(Input, "the last halo exchange was never finished")));
            }
            // The thread that failed may not have been allowed to tell the neighbours.
            State::Failed(error) => return Err(self.fail(error.clone())),
        }
        // Any refusal is final: a second try would be paired with the neighbours' first.
        let cells = part.and_then(|part| {
            #[cfg(feature = "mpi")]
            if self.ties.is_some() {
                crate::comm::runtime::ready()?;
            }
            self.arrays.plans(flow)?;
            self.arrays.accept(&part, partition)
        });
        let cells = cells.map_err(|error| self.fail(error))?;
        self.state = State::Started(flow, cells);
        if let Some(loan) = &mut loan {
            loan.extent.fill(0);
        }
        #[cfg(feature = "mpi")]
        if let Some(ties) = &self.ties {
            let job = self.arrays.job(flow, cells, loan.as_deref())?;
            // SAFETY: the job is of the planned type and shape, and a grid has given up its cells.
            let started = unsafe { ties.neighbours().start(&job) };
            if started.is_err() {
                return self.end(started, loan);
            }
        }
        Ok(())
    }

    /// Receives, and gives a grid its cells back once nobody else reads them.
    ///
    /// # Safety
    ///
    /// The array that was passed to `start` must have been borrowed since, and `loan` be the same.
    pub(super) unsafe fn finish(&mut self, loan: Option<&mut Loan<'_>>) -> Result<()> {
        let State::Started(flow, cells) = self.state else { unreachable!("no exchange started") };
        let job = self.arrays.job(flow, cells, loan.as_deref())?;
        for Link { ours, theirs, .. } in &self.own {
            // SAFETY: both sides are of our own array.
            unsafe { job.copy((cells, theirs), ours, &Region::whole(ours.owned.shape)) }?;
        }
        #[cfg(feature = "mpi")]
        if let Some(ties) = &self.ties {
            // SAFETY: it is the job that was started.
            let finished = unsafe { ties.neighbours().finish(&job) };
            return self.end(finished, loan);
        }
        self.end(Ok(()), loan)
    }

    /// Gives a grid its cells back, however the exchange went.
    fn end(&mut self, outcome: Result<()>, loan: Option<&mut Loan<'_>>) -> Result<()> {
        #[cfg(feature = "mpi")]
        if let (Err(_), Some(ties)) = (&outcome, &self.ties) {
            ties.neighbours().withdraw();
        }
        if let Some(loan) = loan {
            loan.extent.copy_from_slice(&self.arrays.extent);
        }
        self.state = State::Idle;
        outcome.map_err(|error| self.fail(error))
    }

    /// Retires the plan, and lets the neighbours know, so that they do not wait for this rank.
    #[cold]
    fn fail(&mut self, error: Error) -> Error {
        #[cfg(feature = "mpi")]
        if let Some(ties) = &self.ties {
            ties.neighbours().leave();
        }
        self.state = State::Failed(error.clone());
        error
    }
}

impl Arrays {
    fn accept(&self, part: &Part, partition: Option<&Partition>) -> Result<Strided> {
        let (Self { extent, widths, .. }, Part { cells, ghosts, .. }) = (self, part);
        ensure!(
            cells.shape == *extent && ghosts == widths,
            Input,
            "the halo is planned for shape {extent:?} with ghosts {widths:?} included, but the \
             array has shape {:?} and ghosts {ghosts:?}",
            cells.shape
        );
        self.partition.check_serves(partition)?;
        Ok(if self.transposed { cells.transposed() } else { *cells })
    }

    fn plans(&self, flow: Flow) -> Result<&Plans> {
        match flow {
            Flow::Fill => Ok(&self.fill),
            Flow::Add => self.add.as_ref().map_err(Error::clone),
        }
    }

    #[cfg_attr(not(feature = "mpi"), expect(unused_variables))]
    fn job<'a>(&'a self, flow: Flow, cells: Strided, loan: Option<&Loan<'a>>) -> Result<Job<'a>> {
        let reachable = loan.filter(|loan| std::ptr::eq(loan.partition, &*self.partition));
        Ok(Job {
            flow,
            plans: self.plans(flow)?,
            cells,
            #[cfg(feature = "mpi")]
            shared: reachable.filter(|_| !self.transposed).and_then(|loan| loan.memory.shared()),
        })
    }
}

/// All that the ranks must agree on, a line for each.
fn description(part: &Part, which: Ghosts, cell: &Layout, fields: Paths) -> String {
    fn names(format: &Format) -> String {
        let members = format.members().iter();
        let names = members.map(|member| format!("{:?}{}", member.name, names(&member.format)));
        let names = Vec::from_iter(names).join(", ");
        if names.is_empty() { names } else { format!(" ({names})") }
    }
    format!(
        "ghosts {:?}\n`Ghosts::{which:?}`\n{}the fields{}\n{:?} byte order",
        part.ghosts,
        cell.schema_lines(),
        names(&Format::memory(cell).selected(fields)),
        Order::NATIVE
    )
}
