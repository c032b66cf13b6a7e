//! Tables beside the `hdf5` crate, on two ranks and on one process.

mod checkpoint;
mod compression;
mod ragged;
mod read;
mod write;

use std::ops::Range;
use std::path::Path;

use checkpoint::{Counted, checkpoint, deflated_checkpoint, log_flush};
use compression::Timed::{DeflatedRead, DeflatedWrite, ZstdWrite};
use compression::compression;
use h5mpi::File;
use h5mpi_suite::bench::{self, Bench};
use h5mpi_suite::for_each_shape;
use h5mpi_suite::shapes::{Cell, Particle};
use hdf5::OpenMode;
use mpi::traits::*;
use read::{Timed, column_read, foreign_read, subset_reads, table_read, window_read};
use write::{append, column_write, table_write};

/// Rows of the whole table.
const SIZES: [usize; 2] = [1 << 10, 1 << 21];

fn main() {
    bench::main(&[
        ("table-write", |bench| for_each_shape!(table_write(Team::parallel(bench)))),
        ("table-write-serial", |bench| for_each_shape!(table_write(Team::serial(bench)))),
        ("checkpoint-stall", |bench| {
            for_each_shape!(checkpoint(Team::parallel(bench), Counted::Stall))
        }),
        ("checkpoint-run", |bench| checkpoint::<Particle>(Team::parallel(bench), Counted::Run)),
        ("deflated-checkpoint-stall", |bench| {
            deflated_checkpoint::<Particle>(Team::parallel(bench), Counted::Stall);
            deflated_checkpoint::<Cell>(Team::parallel(bench), Counted::Stall);
        }),
        ("deflated-checkpoint-run", |bench| {
            deflated_checkpoint::<Particle>(Team::parallel(bench), Counted::Run)
        }),
        ("log-flush", |bench| log_flush(Team::parallel(bench))),
        ("log-flush-serial", |bench| log_flush(Team::serial(bench))),
        ("table-read", |bench| for_each_shape!(table_read(Team::parallel(bench), Timed::Again))),
        ("first-read", |bench| for_each_shape!(table_read(Team::parallel(bench), Timed::First))),
        ("open-read-close", |bench| {
            for_each_shape!(table_read(Team::parallel(bench), Timed::Whole))
        }),
        ("table-read-serial", |bench| {
            for_each_shape!(table_read(Team::serial(bench), Timed::Again))
        }),
        ("first-read-serial", |bench| {
            for_each_shape!(table_read(Team::serial(bench), Timed::First))
        }),
        ("subset-read", |bench| subset_reads(Team::parallel(bench))),
        ("subset-read-serial", |bench| subset_reads(Team::serial(bench))),
        ("foreign-read", |bench| for_each_shape!(foreign_read(Team::parallel(bench)))),
        ("foreign-read-serial", |bench| for_each_shape!(foreign_read(Team::serial(bench)))),
        ("window-read-serial", |bench| window_read(Team::serial(bench))),
        ("column-write", |bench| column_write(Team::parallel(bench))),
        ("column-read", |bench| column_read(Team::parallel(bench))),
        ("deflated-write", |bench| compression(Team::parallel(bench), DeflatedWrite)),
        ("deflated-write-serial", |bench| compression(Team::serial(bench), DeflatedWrite)),
        ("deflated-read", |bench| compression(Team::parallel(bench), DeflatedRead)),
        ("deflated-read-serial", |bench| compression(Team::serial(bench), DeflatedRead)),
        ("zstd-write", |bench| compression(Team::parallel(bench), ZstdWrite)),
        ("zstd-write-serial", |bench| compression(Team::serial(bench), ZstdWrite)),
        ("ragged-write", |bench| ragged::ragged_write(Team::serial(bench))),
        ("ragged-read-into", |bench| ragged::ragged_read_into(Team::serial(bench))),
        ("table-append", |bench| append(Team::parallel(bench))),
        ("table-append-serial", |bench| append(Team::serial(bench))),
    ]);
}

/// Both ranks, or rank 0 while the other waits.
#[derive(Clone, Copy)]
struct Team<'a> {
    bench: &'a Bench<'a>,
    is_parallel: bool,
}

impl<'a> Team<'a> {
    fn parallel(bench: &'a Bench<'a>) -> Self {
        Self { bench, is_parallel: true }
    }

    fn serial(bench: &'a Bench<'a>) -> Self {
        Self { bench, is_parallel: false }
    }

    fn is_first(self) -> bool {
        self.bench.world().rank() == 0
    }

    /// Does `work` if this rank is in the team.
    fn work<R>(self, work: impl FnOnce() -> R) -> Option<R> {
        (self.is_parallel || self.is_first()).then(work)
    }

    fn share(self, len: usize) -> Range<usize> {
        let split = if self.is_parallel { len / 2 } else { len };
        if self.is_first() { 0..split } else { split..len }
    }

    fn create(self, path: &Path) -> File {
        let world = self.bench.world();
        if self.is_parallel { File::create_parallel(world, path) } else { File::create(path) }
            .unwrap()
    }

    fn open(self, path: &Path) -> File {
        let world = self.bench.world();
        if self.is_parallel { File::open_parallel(world, path) } else { File::open(path) }.unwrap()
    }

    fn baseline_file(self, path: &Path, mode: OpenMode) -> hdf5::File {
        let mut options = hdf5::File::with_options();
        if self.is_parallel {
            options.fapl().mpio(self.bench.world().as_raw(), None);
        }
        options.open_as(path, mode).unwrap()
    }
}
