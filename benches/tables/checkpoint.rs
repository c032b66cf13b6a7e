//! A program that steps and writes checkpoints, and one that flushes a log.

use std::hint::black_box;
use std::path::Path;
use std::time::{Duration, Instant};

use h5mpi::{Checkpoint, File, Storage};
use h5mpi_suite::bench::Timer;
use h5mpi_suite::shapes::{Noisy, Particle, ParticleTwin, Sample, Shape};
use hdf5::{Extent, OpenMode};
use mpi::traits::*;

use crate::write::{OURS, THEIRS, check, transfer_list};
use crate::{SIZES, Team};

/// The steps between two checkpoints. Together they take some 0.4 s, longer than the disk does.
const STEPS: usize = 40;

/// What is timed of a checkpoint and the steps after it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Counted {
    /// All calls of the checkpoint, with the polls and the last wait.
    Stall,
    /// The steps too, which slow down if the writing thread shares their core.
    Run,
}

/// A fixed amount of arithmetic, and then a barrier, as a halo exchange would be.
fn step(team: Team) {
    black_box((0..2_500_000).fold(black_box(1.5_f64), |x, _| (x * x + 0.25).sqrt() * 0.5));
    team.bench.world().barrier();
}

fn time(
    team: Team,
    counted: Counted,
    timer: &mut Timer,
    path: &Path,
    write: &dyn Fn() -> Option<Checkpoint>,
) {
    team.bench.remove(path);
    timer.parts(|| {
        let (start, mut stepping) = (Instant::now(), Duration::ZERO);
        let checkpoint = write();
        // Nothing can stall once the file is complete.
        let is_complete = || checkpoint.as_ref().is_none_or(|it| it.is_complete().unwrap());
        for _ in (0..STEPS).take_while(|_| !is_complete() || counted == Counted::Run) {
            let start = Instant::now();
            step(team);
            stepping += start.elapsed();
        }
        checkpoint.into_iter().for_each(|checkpoint| checkpoint.wait().unwrap());
        start.elapsed() - if counted == Counted::Run { Duration::ZERO } else { stepping }
    });
}

pub(crate) fn checkpoint<T: Shape>(team: Team, counted: Counted) {
    let (bench, transfer) = (team.bench, transfer_list(team));
    let (theirs, ours) = (bench.path(THEIRS), bench.path(OURS));
    for row in bench.rows(T::NAME, [SIZES[1]]) {
        let (len, share) = (row.size(), team.share(row.size()));
        let (twins, records) = (T::Twin::samples(share.clone()), T::samples(share.clone()));
        let packed = || {
            let file = team.baseline_file(&theirs, OpenMode::Create);
            let dataset =
                file.new_dataset::<T::Twin>().packed(true).shape(len).create("t").unwrap();
            dataset.as_writer().transfer(&transfer).write_slice(&twins, share.clone()).unwrap();
            drop(dataset);
            bench.close_durably(file, &theirs, true);
            None
        };
        let blocking = || {
            let file = team.create(&theirs);
            file.write("t", &records).unwrap();
            file.close().unwrap();
            None
        };
        let background = || {
            let file = File::options().background().create_parallel(bench.world(), &ours).unwrap();
            file.write("t", &records).unwrap();
            Some(file.close_in_background().unwrap())
        };
        for (name, baseline) in
            [("hdf5-packed", &packed as &dyn Fn() -> _), ("h5mpi-blocking", &blocking)]
        {
            row.compare(
                name,
                |timer| time(team, counted, timer, &theirs, baseline),
                |timer| time(team, counted, timer, &ours, &background),
            );
            check(team, &[&theirs, &ours], &records);
        }
    }
}

/// Shuffled and deflated at level 1, beside the same file written at once.
pub(crate) fn deflated_checkpoint<T: Shape + Noisy>(team: Team, counted: Counted) {
    let (bench, storage) = (team.bench, Storage::new().shuffle().deflate(1));
    let (theirs, ours) = (bench.path(THEIRS), bench.path(OURS));
    for row in bench.rows(T::NAME, [SIZES[1]]) {
        let records = T::noisy(team.share(row.size()));
        let blocking = || {
            let file = team.create(&theirs);
            file.write_with("t", &records, &storage).unwrap();
            file.close().unwrap();
            None
        };
        let background = || {
            let file = File::options().background().create_parallel(bench.world(), &ours).unwrap();
            file.write_with("t", &records, &storage).unwrap();
            Some(file.close_in_background().unwrap())
        };
        row.compare(
            "h5mpi-blocking",
            |timer| time(team, counted, timer, &theirs, &blocking),
            |timer| time(team, counted, timer, &ours, &background),
        );
        check(team, &[&theirs, &ours], &records);
    }
}

/// One record from each rank of the team, and a flush to storage. The baseline has no journal, so a
/// kill within its flush can damage the file.
pub(crate) fn log_flush(team: Team) {
    const FLUSHES: usize = 20;
    let (bench, transfer) = (team.bench, transfer_list(team));
    let (theirs, ours) = (bench.path(THEIRS), bench.path(OURS));
    let ranks = if team.is_parallel { 2 } else { 1 };
    for row in bench.rows(Particle::NAME, [FLUSHES]) {
        let mine = || (bench.world().rank() as usize..FLUSHES * ranks).step_by(ranks);
        let baseline = |timer: &mut Timer| {
            bench.remove(&theirs);
            let opened = team.work(|| {
                let file = team.baseline_file(&theirs, OpenMode::Create);
                let builder = file.new_dataset::<ParticleTwin>().packed(true).chunk(4096);
                let dataset = builder.shape(Extent::resizable(0)).create("t").unwrap();
                (dataset, file, std::fs::File::open(&theirs).unwrap())
            });
            timer.once(|| {
                for ((dataset, file, own), row) in opened.iter().cycle().zip(mine()) {
                    dataset.resize((row / ranks + 1) * ranks).unwrap();
                    let writer = dataset.as_writer().transfer(&transfer);
                    writer.write_slice(&[ParticleTwin::sample(row)], row..row + 1).unwrap();
                    file.flush().unwrap();
                    // Parallel HDF5 syncs as it flushes.
                    (!team.is_parallel).then(|| own.sync_data().unwrap());
                }
            });
        };
        let h5mpi = |timer: &mut Timer| {
            bench.remove(&ours);
            let file = team.work(|| match team.is_parallel {
                true => File::open_or_create_parallel(bench.world(), &ours).unwrap(),
                false => File::open_or_create(&ours).unwrap(),
            });
            timer.once(|| {
                for (file, row) in file.iter().cycle().zip(mine()) {
                    file.append("t", [Particle::sample(row)]).unwrap();
                    file.flush().unwrap();
                }
            });
        };
        row.compare("hdf5-unjournaled", baseline, h5mpi);
        check(team, &[&theirs, &ours], &Particle::samples(team.share(FLUSHES * ranks)));
    }
}
