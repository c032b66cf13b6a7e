//! One schema in several layouts, and a way to run a check on each kind of channel.

use std::fmt::Debug;

use h5mpi::{Channel, H5MpiType};
use h5mpi_suite::{Job, compile_shared};
use mpi::topology::SimpleCommunicator;

/// What a record holds, whatever its layout.
pub type Value = (u8, f64, i32);

pub trait Record: H5MpiType + Debug {
    fn of(value: Value) -> Self;
    fn value(&self) -> Value;
}

macro_rules! record {
    ($(#[$attribute:meta])* $name:ident { $($skipped:ident: $type:ty)? }) => {
        #[derive(H5MpiType, Debug)]
        $(#[$attribute])*
        pub struct $name {
            pub kind: u8,
            $(#[h5mpi(skip)] pub $skipped: $type,)?
            pub x: f64,
            pub id: i32,
        }

        impl Record for $name {
            fn of((kind, x, id): Value) -> Self {
                Self { kind, x, id, $($skipped: Default::default())? }
            }

            fn value(&self) -> Value {
                (self.kind, self.x, self.id)
            }
        }
    };
}

record!(
    #[repr(C)]
    Padded {}
);
record!(
    #[repr(C, packed)]
    Packed {}
);
record!(
    #[repr(C, align(64))]
    Aligned {}
);
record!(Noted { note: String });

/// Few of these make a long message, on a channel that converts.
#[derive(H5MpiType, Clone, Copy)]
pub struct Page(pub [u8; 4096], #[h5mpi(skip)] pub u8);

/// More pages than a thread keeps in flight.
pub const MANY_PAGES: usize = 5000;

/// More pieces than a blocking call keeps in flight.
pub const LONG: usize = 42_000;

/// The sizes of `Padded` and of its data, which are its sizes in a message.
const WIRE_SIZES: [usize; 2] = [24, 13];

/// Runs a job for each number of ranks, of which so many count as sharing a node.
pub fn on_nodes<const N: usize>(jobs: [(usize, usize); N], body: impl Fn(&SimpleCommunicator)) {
    for (ranks, per_node) in jobs {
        Job::new(ranks)
            .env("H5MPI_RANKS_PER_NODE", per_node.to_string())
            .on_world(&body)
            .succeeded();
    }
}

/// A job under `watch.c`.
pub fn watched(ranks: usize, per_node: usize) -> Job {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/channel/watch.c");
    let job = Job::new(ranks).preload(compile_shared("watch.so", &[&source]));
    job.env("H5MPI_RANKS_PER_NODE", per_node.to_string())
}

/// Runs `check(&channel)` with one layout on all ranks, and with another on each, of which the first
/// has a skipped field.
macro_rules! on_each_channel {
    ($world:expr, $check:ident) => {{
        use h5mpi::mpi::traits::Communicator;
        use $crate::records::*;
        $check(&open::<Padded>($world, false));
        match $world.rank() % 3 {
            0 => $check(&open::<Noted>($world, true)),
            1 => $check(&open::<Aligned>($world, true)),
            _ => $check(&open::<Padded>($world, true)),
        }
    }};
}
pub(crate) use on_each_channel;

pub fn open<T: Record>(
    world: &impl h5mpi::mpi::traits::Communicator,
    converts: bool,
) -> Channel<T> {
    let channel = Channel::new(world).unwrap();
    assert_eq!(channel.converts(), converts);
    channel
}

/// The lengths that fill `bytes` on this channel, or nearly, and one more.
pub fn around<T>(channel: &Channel<T>, bytes: usize) -> [usize; 2] {
    let len = bytes / WIRE_SIZES[usize::from(channel.converts())];
    [len, len + 1]
}

/// Lengths on both sides of each point where a message changes its form.
pub fn lengths<T>(channel: &Channel<T>) -> Vec<usize> {
    let cuts = [4000, 16 << 10, 128 << 10].into_iter().flat_map(|bytes| around(channel, bytes));
    [0, 1, 3, LONG].into_iter().chain(cuts).collect()
}

/// A series that differs from seed to seed.
pub fn values(seed: i32, len: usize) -> Vec<Value> {
    (0..len as i32)
        .map(|i| ((i + seed * 7) as u8, f64::from(i - seed) / 4.0, i * 13 + seed))
        .collect()
}

pub fn make<T: Record>(values: &[Value]) -> Vec<T> {
    values.iter().copied().map(T::of).collect()
}

pub fn records<T: Record>(seed: i32, len: usize) -> Vec<T> {
    make(&values(seed, len))
}

/// Records that no rank sends.
pub fn blank<T: Record>(len: usize) -> Vec<T> {
    (0..len).map(|_| T::of((0, -1.0, -1))).collect()
}

#[track_caller]
pub fn check<T: Record>(records: &[T], expected: &[Value]) {
    assert_eq!(records.len(), expected.len());
    // Tests are not optimised, and iterators would take most of their time.
    let mut index = 0;
    while index < records.len() {
        assert_eq!(records[index].value(), expected[index], "record {index} of {}", records.len());
        index += 1;
    }
}

#[track_caller]
pub fn check_blank<T: Record>(records: &[T]) {
    assert!(records.iter().all(|record| record.value() == (0, -1.0, -1)));
}
