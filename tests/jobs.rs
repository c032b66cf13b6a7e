//! How a job ends when a rank fails, leaves early or drops things at its own pace.

use std::process::exit;
use std::thread::sleep;
use std::time::Duration;

use h5mpi::mpi::topology::{Color, SimpleCommunicator};
use h5mpi::mpi::{Threading, traits::*};
use h5mpi::{Channel, ErrorKind, File, Operation, RecordFile};
use h5mpi_suite::*;

type Outcome = Result<(), Box<dyn std::error::Error>>;

/// Runs `body` as a `main` that returns a `Result` and starts MPI as the README's does.
fn main_on(
    ranks: usize,
    threading: Threading,
    body: impl FnOnce(&SimpleCommunicator) -> Outcome,
) -> h5mpi_suite::Outcome {
    Job::new(ranks).timeout(Duration::from_secs(60)).run(|| {
        let main = || {
            let (universe, _) = h5mpi::mpi::initialize_with_threading(threading).unwrap();
            body(&universe.world())
        };
        if let Err(error) = main() {
            eprintln!("Error: {error}");
            exit(3);
        }
    })
}

/// Fails on the last rank, with more text than a pipe holds.
fn fail_on_last(world: &SimpleCommunicator) -> Outcome {
    if world.rank() == world.size() - 1 {
        Err(format!("no input{}the end of the error", "\n.".repeat(40_000)))?;
    }
    Ok(())
}

fn assert_ended_by_the_error(outcome: h5mpi_suite::Outcome) {
    outcome.failed().printed("Error: no input").printed("the end of the error");
}

#[test]
fn an_error_before_the_first_call_ends_the_job() {
    assert_ended_by_the_error(main_on(3, Threading::Single, |world| {
        fail_on_last(world)?;
        Channel::<u8>::new(world)?;
        unreachable!("a rank is missing")
    }));
}

#[test]
fn an_error_ends_the_job_wherever_the_other_ranks_wait() {
    assert_ended_by_the_error(main_on(5, Threading::Multiple, |world| {
        let half = world.split_by_color(Color::with_value((world.rank() >= 3).into())).unwrap();
        let (first, second) = (Channel::<u8>::new(world)?, Channel::<f64>::new(world)?);
        let of_half = Channel::<u8>::new(&half)?;
        fail_on_last(world)?;
        let (mut bytes, mut numbers) = (vec![0; 100_000], [0.0]);
        match world.rank() {
            0 => world.barrier(),
            1 => first.scope(|outer| {
                outer.receive_into(4, &mut bytes)?;
                second.scope(|inner| inner.receive_into(4, &mut numbers).map(drop))
            })?,
            2 => first.scope(|scope| {
                let request = scope.receive_into(4, &mut bytes)?;
                while !request.is_complete() {}
                Ok(())
            })?,
            _ => drop(of_half.receive(1)?),
        }
        unreachable!("a rank is missing")
    }));
}

#[test]
fn dropping_files_on_the_way_out_does_not_block_a_failing_rank() {
    let (log, new) = (scratch().join("log.h5"), scratch().join("new.h5"));
    assert_ended_by_the_error(main_on(3, Threading::Single, |world| {
        File::create_parallel(world, &log)?.close()?;
        let log = File::open_rw_parallel(world, &log)?;
        let new = File::create_parallel(world, &new)?;
        new.write("ranks", [world.rank()])?;
        fail_on_last(world)?;
        // One rank fails because of the first failure, and must not end the job before that is printed.
        match world.rank() {
            0 => world.barrier(),
            _ => log.append("ranks", [1])?,
        }
        unreachable!("a rank is missing")
    }));
    assert!(!new.exists());
}

#[test]
fn ranks_that_all_fail_print_their_errors_and_end_without_an_abort() {
    let outcome = main_on(2, Threading::Single, |world| {
        Channel::<u8>::new(world)?;
        sleep(Duration::from_millis(100) * world.rank() as u32);
        Err(format!("rank {} has no input", world.rank()))?
    });
    outcome.failed().printed("rank 0 has no input").printed("rank 1 has no input");
    outcome.inspect(|output| assert!(!output.to_lowercase().contains("mpi_abort"), "{output}"));
}

#[test]
fn a_rank_that_ends_with_success_fails_the_collective_calls_that_need_it() {
    let outcome = main_on(3, Threading::Single, |world| {
        let reversed = world.split_by_color_with_key(Color::with_value(0), -world.rank()).unwrap();
        let (dropped, leaked) = (Channel::<u8>::new(world)?, Channel::<u8>::new(world)?);
        let path = scratch().join("table.h5");
        File::create_parallel(world, &path)?.close()?;
        let file = File::open_parallel(world, &path)?;
        let path = scratch().join("bytes");
        RecordFile::<u8>::create_parallel(world, &path)?.close()?;
        let records = RecordFile::<u8>::open_rw_parallel(world, &path)?;
        if world.rank() == 0 {
            std::mem::forget(leaked);
            return Ok(());
        }
        let errors = [
            (dropped.all_reduce([1], Operation::Sum).unwrap_err(), 0),
            (dropped.broadcast([1], 1).unwrap_err(), 0),
            (leaked.all_gather([1]).unwrap_err(), 0),
            (file.read::<u8>("table").unwrap_err(), 0),
            (records.append([1]).unwrap_err(), 0),
            (Channel::<u8>::new(&reversed).unwrap_err(), 2),
        ];
        for (error, rank) in errors {
            assert_eq!((error.kind(), error.rank()), (ErrorKind::Deadlock, Some(rank)), "{error}");
        }
        Ok(())
    });
    outcome.succeeded();
}

#[test]
fn long_waits_and_late_drops_are_no_error() {
    let outcome = main_on(3, Threading::Single, |world| {
        let (rank, path) = (world.rank(), scratch().join("input.h5"));
        let pause_on = |slow| (rank == slow).then(|| sleep(Duration::from_millis(400)));
        pause_on(0);
        let channel = Channel::<i32>::new(world)?;
        File::create_parallel(world, &path)?.close()?;

        // The workers drop the file and report to the master, which still has it.
        let file = File::open_parallel(world, &path)?;
        if rank == 0 {
            assert_eq!([channel.receive(1)?, channel.receive(2)?], [[1], [2]]);
            drop(file);
        } else {
            drop(file);
            channel.send([rank], 0)?;
        }
        File::open_rw_parallel(world, &path)?.close()?;

        // Rank 0 has ended while the others make and use a channel of their own.
        let workers = world.split_by_color(Color::with_value((rank > 0).into())).unwrap();
        if rank > 0 {
            pause_on(1);
            assert_eq!(Channel::new(&workers)?.all_reduce([rank], Operation::Sum)?, [3]);
        }
        Ok(())
    });
    outcome.succeeded();
}

#[test]
fn a_child_process_that_exits_leaves_mpi_alone() {
    let outcome = main_on(2, Threading::Single, |world| {
        let channel = Channel::<i32>::new(world)?;
        let mut status = 0;
        // SAFETY: the child only exits, and the parent has a place for its status.
        unsafe {
            match libc::fork() {
                0 => libc::exit(7),
                child => libc::waitpid(child, &mut status, 0),
            }
        };
        assert_eq!(libc::WEXITSTATUS(status), 7);
        assert_eq!(channel.all_reduce([1], Operation::Sum)?, [2]);
        Ok(())
    });
    outcome.succeeded();
}
