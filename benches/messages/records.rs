//! What the benchmarks do with each shape, the same for it and for its twin.

use std::cell::Cell as Cached;
use std::ops::Range;

use h5mpi::Channel;
use h5mpi_suite::bench::{Bench, Row};
use h5mpi_suite::shapes::*;
use mpi::Rank;
use mpi::datatype::{DatatypeRef, UserDatatype};
use mpi::traits::*;

pub trait Timed: Sample {
    /// A number that differs between neighbouring samples.
    fn key(&self) -> u64;

    /// The user's operation in a reduction: by default, the record with the greater key.
    fn fold(&self, other: &Self) -> Self {
        if other.key() > self.key() { *other } else { *self }
    }

    /// One of two ranks, as good as at random.
    fn owner(&self) -> Rank {
        let mixed = self.key().wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 63) as Rank
    }
}

macro_rules! timed {
    ($($type:ident, $twin:ident: $key:ident $(=> $sums:tt)?;)*) => {$(
        timed!(@one $type $key $($sums)?);
        timed!(@one $twin $key $($sums)?);
        impl Baseline for $twin {}
    )*};
    (@one $type:ident $key:ident $(($($number:ident)* | $($vector:ident)*))?) => {
        impl Timed for $type {
            #[inline]
            fn key(&self) -> u64 {
                self.$key as u64
            }

            $(#[inline]
            fn fold(&self, other: &Self) -> Self {
                let mut sum = Self::default();
                $(sum.$number = self.$number + other.$number;)*
                $(sum.$vector = std::array::from_fn(|i| self.$vector[i] + other.$vector[i]);)*
                sum
            })?
        }
    };
}

timed! {
    Particle, ParticleTwin: id => (kind mass flags id | pos vel);
    Cell, CellTwin: energy => (density energy material | momentum);
    Dense, DenseTwin: id => (id mass group | pos vel);
    Small, SmallTwin: id => (value id flag |);
    Wide, WideTwin: d0;
    Nested, NestedTwin: id;
    Tagged, TaggedTwin: id;
    Skipping, SkippingTwin: id => (id mass | pos);
}

/// A record as the baseline sends it.
pub trait Baseline: Timed + Equivalence {
    const NAME: &str = "rsmpi-derive";
}

/// A record that plain MPI sends as its bytes, padding included.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(transparent)]
pub struct Bytes<T>(T);

impl<T: Timed> Baseline for Bytes<T> {
    const NAME: &str = "raw-bytes";
}

// SAFETY: the datatype is the bytes of one record, and both ranks have the same layout.
unsafe impl<T> Equivalence for Bytes<T> {
    type Out = DatatypeRef<'static>;

    #[inline]
    fn equivalent_datatype() -> Self::Out {
        thread_local!(static LATEST: Cached<Option<(usize, DatatypeRef<'static>)>> = const { Cached::new(None) });
        let size = size_of::<T>();
        if LATEST.get().is_none_or(|(latest, _)| latest != size) {
            let datatype = UserDatatype::contiguous(size as i32, &u8::equivalent_datatype());
            LATEST.set(Some((size, UserDatatype::as_ref(Box::leak(Box::new(datatype))))));
        }
        LATEST.get().expect("it has been made").1
    }
}

impl<T: Sample> Sample for Bytes<T> {
    fn sample(i: usize) -> Self {
        Self(T::sample(i))
    }
}

impl<T: Timed> Timed for Bytes<T> {
    #[inline]
    fn key(&self) -> u64 {
        self.0.key()
    }

    #[inline]
    fn fold(&self, other: &Self) -> Self {
        Self(self.0.fold(&other.0))
    }
}

/// One side of a comparison: what it sends, and room for what it gets.
pub struct Buffers<T> {
    pub outgoing: Vec<T>,
    pub incoming: Vec<T>,
}

impl<T: Sample> Buffers<T> {
    /// Sends the samples at `positions`.
    pub fn new(positions: Range<usize>, room: usize) -> Self {
        // Without the slack, vectors of whole pages would start 16 bytes apart within a page, and on
        // some processors the system's copy between such addresses is several times slower.
        let with_slack = |len: usize| Vec::with_capacity(len + 640 / size_of::<T>());
        let (mut outgoing, mut incoming) = (with_slack(positions.len()), with_slack(room));
        outgoing.extend(positions.map(T::sample));
        incoming.resize(room, T::sample(7));
        Self { outgoing, incoming }
    }

    /// Both buffers, as plain MPI sends them.
    pub fn as_bytes(&mut self) -> (&[Bytes<T>], &mut [Bytes<T>]) {
        let (from, to) = (&raw const self.outgoing[..], &raw mut self.incoming[..]);
        // SAFETY: `Bytes` is transparent, and the two vectors stay borrowed.
        unsafe { (&*(from as *const [Bytes<T>]), &mut *(to as *mut [Bytes<T>])) }
    }

    /// Asserts that the samples at these positions came.
    pub fn check(&self, positions: impl Iterator<Item = usize>) {
        assert!(self.incoming.iter().copied().eq(positions.map(T::sample)));
    }
}

/// A row with all that both sides need. Rank `r` sends the samples in `share(r)`.
pub struct Setup<'a, T, B> {
    pub row: Row<'a>,
    pub channel: Channel<T>,
    pub theirs: Buffers<B>,
    pub ours: Buffers<T>,
}

impl<T: Shape, B: Baseline> Setup<'_, T, B> {
    /// Asserts that both sides got the samples at these positions.
    pub fn check(&self, positions: impl Iterator<Item = usize> + Clone) {
        self.theirs.check(positions.clone());
        self.ours.check(positions);
    }
}

/// The rows of a shape, in which a rank sends `sent` times the size and gets `got` times it.
pub fn setups<'a, T: Shape, B: Baseline>(
    bench: &'a Bench,
    sizes: &[usize],
    [sent, got]: [usize; 2],
) -> impl Iterator<Item = Setup<'a, T, B>> + use<'a, T, B> {
    bench.rows(T::NAME, sizes.to_vec()).into_iter().map(move |row| {
        let (own, room) = (share(bench.world().rank(), sent * row.size()), got * row.size());
        let channel = Channel::new(bench.world()).unwrap();
        Setup {
            row,
            channel,
            theirs: Buffers::new(own.clone(), room),
            ours: Buffers::new(own, room),
        }
    })
}

pub fn share(rank: Rank, len: usize) -> Range<usize> {
    rank as usize * len..(rank as usize + 1) * len
}
