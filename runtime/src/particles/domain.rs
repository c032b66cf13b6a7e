//! [`ParticleDomain`], and migration.
#![forbid(unsafe_code)]

use std::array::from_fn;
use std::fmt;
use std::ops::Range;

use mpi::Rank;

use super::balance::even_planes;
use super::cuts::{Cuts, rank_at};
use super::ghosts::Ghosts;
use super::position::Position;
use super::zones::{Zones, is_within};
use crate::Operation;
use crate::channel::Channel;
use crate::comm::communicator::Comm;
use crate::comm::runtime::without_unwinding;
use crate::error::{Error, Result, ensure, error};
use crate::grid::Decomposition;
use crate::layout::{Fields, H5MpiType};

/// A box in space that is cut into one share for each rank, for particles of type `T`.
///
/// The particles stay in a vector of your own. The domain sends them to their owners, makes ghosts
/// of those near another share or a periodic face, and adds the forces on ghosts back.
///
/// ```no_run
/// use h5mpi::{Decomposition, H5MpiType, ParticleDomain, fields};
///
/// #[derive(H5MpiType)]
/// struct Atom { pos: [f64; 3], force: [f64; 3] }
///
/// let universe = h5mpi::mpi::initialize().unwrap();
/// let cells = Decomposition::builder([64; 3]).periodic([true; 3]).build(&universe.world())?;
/// let mut domain = ParticleDomain::new(&cells, [0.0; 3], [20.0; 3], fields!(Atom: pos))?;
///
/// let mut atoms = vec![Atom { pos: [1.0, -2.0, 3.0], force: [0.0; 3] }];
/// domain.migrate(&mut atoms)?;
/// let mut ghosts = domain.ghosts(&atoms, 2.5)?;
/// domain.refresh(&atoms, &mut ghosts, fields!(Atom: pos))?;
/// domain.add_back(&ghosts, &mut atoms, fields!(Atom: force))?;
/// # Ok::<(), h5mpi::Error>(())
/// ```
///
/// All calls that return a `Result` are made by all ranks, in the same order.
pub struct ParticleDomain<T, const D: usize> {
    axes: [Cuts; D],
    position: Position<T, D>,
    channel: Channel<T>,
    ghosts: Ghosts<T, D>,
    /// Each of these is made when it is first needed.
    zones: Option<Zones<D>>,
    weights: Option<Channel<f64>>,
    comm: Comm,
}

impl<T: H5MpiType, const D: usize> ParticleDomain<T, D> {
    /// Lays `decomposition` over the box from `lower` to `upper`, which gives the ranks, the first
    /// cuts and the periodic axes. Collective.
    ///
    /// `position` chooses `D` numbers, all `f64` or all `f32`: an array, a vector type, or a field
    /// for each axis in declared order.
    pub fn new(
        decomposition: &Decomposition<D>,
        lower: [f64; D],
        upper: [f64; D],
        position: Fields<T>,
    ) -> Result<Self> {
        let partition = decomposition.partition();
        let processes = partition.processes();
        let (comm, node) = processes.ranks_for("a domain of particles")?;
        node.share_agreements(&comm)?;
        let text =
            format!("the box from {lower:?} to {upper:?}\nthe position {:?}", position.paths());
        let check = |axis: usize| {
            let (start, end, cells) = (lower[axis], upper[axis], partition.shape[axis]);
            let is_box = start < end && (end - start).is_finite() && cells > 0;
            ensure!(
                is_box,
                Input,
                "axis {axis} goes from {start} to {end} in {cells} cells, so it is empty or endless"
            );
            Ok(())
        };
        let checked = (0..D).try_for_each(check).and(Position::new(position));
        let position = comm.agree("the domain", &text, checked)?;
        let axes = from_fn(|axis| {
            let (start, end, cells) = (lower[axis], upper[axis], partition.shape[axis]);
            let plane = |&cut: &usize| match cut == cells {
                true => end,
                false => (start + (end - start) * cut as f64 / cells as f64).min(end),
            };
            let planes = partition.cuts[axis].iter().map(plane).collect();
            Cuts {
                planes,
                is_periodic: partition.periodic[axis],
                own: partition.coordinates()[axis],
            }
        });
        let channel = Channel::over(comm.try_clone()?)?;
        let ghosts = Ghosts::new(comm.try_clone()?, position)?;
        Ok(Self { axes, position, channel, ghosts, zones: None, weights: None, comm })
    }

    /// The part of the box that this rank owns. On a closed axis, the last also has the upper end.
    pub fn share(&self) -> [Range<f64>; D] {
        self.axes.each_ref().map(|cuts| cuts.share(cuts.own))
    }

    /// The rank that owns a position, which wraps around periodic axes. There is none outside a
    /// closed axis, or for a coordinate that is not finite.
    pub fn owner(&self, position: [f64; D]) -> Option<Rank> {
        self.wrap(position).map(|inside| self.owner_of_inside(inside))
    }

    /// Wraps positions into the box, and sends each particle to its owner, however far. Collective.
    ///
    /// The particles that stay keep their order, and those that arrive follow by source rank.
    ///
    /// # Errors
    ///
    /// If a position is not finite or is outside a closed axis, every rank gets an error with the
    /// particle's index as its [`row`](Error::row). After any error each rank still has its particles.
    pub fn migrate(&mut self, particles: &mut Vec<T>) -> Result<()> {
        let (share, mut outside) = (self.share(), Vec::new());
        let located = particles.iter().enumerate().try_for_each(|(row, particle)| {
            let position = self.position.get(particle);
            if !is_within(&share, position) {
                outside.push((row, self.wrap(position).ok_or_else(|| self.lost(row, position))?));
            }
            Ok(())
        });
        self.comm.agree("the call", "a migration", located)?;
        self.ghosts.is_current = false;

        outside.retain(|&(row, inside)| {
            self.position.set(&mut particles[row], inside);
            self.owner_of_inside(inside) != self.comm.rank()
        });
        let first = outside.first().map_or(particles.len(), |&(row, _)| row);
        let (mut leaving_rows, mut next) = (outside.iter().map(|&(row, _)| row).peekable(), first);
        let is_leaving = |_: &mut T| {
            next += 1;
            leaving_rows.next_if_eq(&(next - 1)).is_some()
        };
        let leaving = Vec::from_iter(particles.extract_if(first.., is_leaving));
        let owner = |particle: &T| self.owner_of_inside(self.position.get(particle));
        let arrivals = self.channel.redistribute(&leaving, owner).map_err(|error| {
            particles.extend(leaving);
            error.within("among the particles that leave")
        })?;
        particles.extend(arrivals);
        Ok(())
    }

    /// Moves the cuts so that each slab of ranks has about the same weight, and migrates. Collective.
    ///
    /// The weight of a particle is its cost, or 1 to even out their number. Each cut is a plane
    /// through the whole box, and each axis is cut by itself.
    ///
    /// # Errors
    ///
    /// As for [`migrate`](Self::migrate), and if a weight is negative or not finite.
    pub fn balance(
        &mut self,
        particles: &mut Vec<T>,
        mut weight: impl FnMut(&T) -> f64,
    ) -> Result<()> {
        let weigh = |(row, particle)| {
            let (position, weight) = (self.position.get(particle), weight(particle));
            if !(0.0..f64::INFINITY).contains(&weight) {
                return Err(error!(Input, "particle {row} has the weight {weight}").with_row(row));
            }
            Ok((self.wrap(position).ok_or_else(|| self.lost(row, position))?, weight))
        };
        let weighed = without_unwinding(|| particles.iter().enumerate().map(weigh).collect());
        let weighed: Vec<_> = self.comm.agree("the call", "a balance", weighed)?;
        let channel = match self.weights.take() {
            Some(channel) => channel,
            None => Channel::over(self.comm.try_clone()?)?,
        };
        let (channel, mut axes) = (self.weights.insert(channel), self.axes.clone());
        for (axis, cuts) in axes.iter_mut().enumerate().filter(|(_, cuts)| cuts.shares() > 1) {
            let along = weighed.iter().map(|(position, weight)| (position[axis], *weight));
            even_planes(&mut cuts.planes, along.collect(), |own| {
                channel.all_reduce(own, Operation::Sum)
            })?;
        }
        let old = std::mem::replace(&mut self.axes, axes);
        self.zones = None;
        self.migrate(particles).inspect_err(|_| self.axes = old)
    }

    /// Gives copies of the particles, of any rank, that are within `cutoff` of this rank's share along
    /// every axis. A copy across a periodic face is shifted by the length of the box. Collective.
    ///
    /// The cutoff may be wider than a share or the box, and a particle may have several ghosts on one
    /// rank. `T` must have a fixed size, or else see [`ghost_fields`](Self::ghost_fields).
    ///
    /// # Errors
    ///
    /// If a particle is outside its rank's share: call [`migrate`](Self::migrate) first.
    pub fn ghosts(&mut self, particles: &[T], cutoff: f64) -> Result<Vec<T>> {
        const { T::LAYOUT.assert_fixed_size("`ghosts` copies bytes: use `ghost_fields`") };
        self.plan_ghosts(particles, cutoff)?;
        self.ghosts.make(particles)
    }

    /// [`ghosts`](Self::ghosts) with some fields only, usually the position among them. The others
    /// keep the values of `T::default()`, and may be lists or strings.
    ///
    /// # Errors
    ///
    /// Also if a chosen field has no fixed size. The domain then makes no more ghosts.
    pub fn ghost_fields(
        &mut self,
        particles: &[T],
        cutoff: f64,
        fields: Fields<T>,
    ) -> Result<Vec<T>>
    where
        T: Default,
    {
        self.plan_ghosts(particles, cutoff)?;
        let new = || Vec::from_iter((0..self.ghosts.plan.ghost_len()).map(|_| T::default()));
        let mut ghosts = without_unwinding(new);
        self.refresh(particles, &mut ghosts, fields).map(|()| ghosts)
    }

    fn plan_ghosts(&mut self, particles: &[T], cutoff: f64) -> Result<()> {
        let known = self.zones.take().filter(|zones| zones.cutoff == cutoff);
        let sorted = known.map_or_else(|| Zones::new(&self.axes, cutoff), Ok).and_then(|zones| {
            let zones = self.zones.insert(zones);
            zones.sort(particles, self.position).map(|()| zones)
        });
        let zones = self.comm.agree_by_digest(
            "the call",
            !cutoff.to_bits(),
            &format_args!("ghosts with the cutoff {cutoff}"),
            sorted,
        )?;
        self.ghosts.rebuild(&self.comm, zones, particles.len())
    }

    /// Copies some fields of the particles to their ghosts, and shifts positions among them.
    ///
    /// Both slices must be as [`ghosts`](Self::ghosts) took and gave them, but for their values. Like
    /// [`Exchange::forward_fields`](crate::Exchange::forward_fields), it waits for neighbours only.
    pub fn refresh(&mut self, particles: &[T], ghosts: &mut [T], fields: Fields<T>) -> Result<()> {
        self.ghosts.refresh(particles, ghosts, fields)
    }

    /// Adds some fields of the ghosts, such as a force, to their particles, in an order that does not
    /// depend on timing. The ghosts keep their values, so clear those fields before each use.
    pub fn add_back(&mut self, ghosts: &[T], particles: &mut [T], fields: Fields<T>) -> Result<()> {
        self.ghosts.check_current()?;
        self.ghosts.plan.reverse_fields(ghosts, particles, fields, Operation::Sum)
    }

    fn wrap(&self, mut position: [f64; D]) -> Option<[f64; D]> {
        for (x, cuts) in position.iter_mut().zip(&self.axes) {
            *x = cuts.wrap(*x, |x| self.position.rounded(x))?;
        }
        Some(position)
    }

    fn owner_of_inside(&self, position: [f64; D]) -> Rank {
        rank_at(&self.axes, |axis| self.axes[axis].owner(position[axis]))
    }

    #[cold]
    fn lost(&self, row: usize, position: [f64; D]) -> Error {
        let bounds = self.axes.each_ref().map(Cuts::bounds);
        error!(Input, "particle {row} is at {position:?}, which is not in the box {bounds:?}")
            .with_row(row)
    }
}

impl<T, const D: usize> fmt::Debug for ParticleDomain<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ParticleDomain").field("axes", &self.axes).finish_non_exhaustive()
    }
}
