//! The test support itself: a job that goes wrong must fail its test.

use std::fs;
use std::time::Duration;

use h5mpi_suite::shapes::*;
use h5mpi_suite::*;
use mpi::traits::*;

#[test]
fn ranks_and_parent_share_a_directory_across_jobs() {
    in_parent(|| drop(python("h5py.File('in.h5', 'w')['x'] = np.arange(3)", &[])));
    on_ranks([1, 4], |world| {
        assert!(scratch().join("in.h5").exists());
        assert_eq!(panic_message(|| panic!("caught")), "caught");
        (0..200).for_each(|_| world.barrier());
        fs::write(scratch().join(format!("{}-of-{}", world.rank(), world.size())), "").unwrap();
    });
    assert_eq!(fs::read_dir(scratch()).unwrap().count(), 1 + 1 + 4);
    assert!(h5dump(&[&"in.h5"]).contains("0, 1, 2"));
}

#[test]
fn a_panic_on_one_rank_ends_the_job() {
    let outcome = Job::new(2).on_world(|world| {
        assert_eq!(world.rank(), 0, "only one rank fails");
        world.barrier();
    });
    outcome.failed().printed("only one rank fails");
    assert!(panic_message(|| outcome.succeeded()).contains("the job failed"));
}

#[test]
fn a_rank_that_leaves_early_is_no_success() {
    let outcome = Job::new(1).run(|| std::process::exit(0));
    assert!(panic_message(|| outcome.succeeded()).contains("in the middle"));
}

#[test]
fn a_hung_job_is_ended() {
    let job = Job::of(2, "sleep", &[&"600"]).timeout(Duration::from_millis(500));
    assert!(panic_message(|| job.launch()).contains("still ran"));
}

#[test]
fn a_c_program_joins_the_job() {
    let source = "#include <hdf5.h>
        int main(void) {
            int value = 42;
            MPI_Init(0, 0);
            H5open();
            MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
            return MPI_Finalize();
        }";
    in_parent(|| fs::write(scratch().join("peer.c"), source).unwrap());
    Job::new(1)
        .and(1, compile("peer", &[&"peer.c"]), &[])
        .on_world(|world| assert_eq!(world.process_at_rank(1).receive::<i32>().0, 42))
        .succeeded();
}

#[test]
fn checks_can_fail() {
    assert_error!("x".parse::<u8>(), "invalid", "digit");
    assert!(panic_message(|| assert_error!("x".parse::<u8>(), "empty")).contains("no \"empty\""));
    assert!(panic_message(|| for_all(64, 0..100, |n| assert!(n < 50))).contains("input: 50"));
    assert_eq!(sample_values(8, 0..u64::MAX), sample_values(8, 0..u64::MAX));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
fn growth_of_memory_is_seen_and_a_fall_is_none() {
    let job = Job::new(1).run(|| {
        let (fill, mut kept) = (|| std::hint::black_box(vec![1u8; 40 << 20]), Vec::new());
        // Twice, because an earlier peak must not hide a later one.
        assert!((0..2).all(|_| peak_growth(|| drop(fill())) > 32 << 20));
        assert!(lasting_growth(|| kept = fill()) > 32 << 20);
        assert_eq!(lasting_growth(|| drop(kept)), 0);
    });
    job.succeeded();
}

/// A twin that differed from its shape would make the benchmarks compare different work.
#[test]
fn twins_match_their_shapes() {
    fn check<T: Shape>() {
        assert_eq!(size_of::<T>(), size_of::<T::Twin>(), "{}", T::NAME);
        let (ours, theirs) = (T::samples(0..70), T::Twin::samples(0..70));
        assert_eq!(format!("{ours:?}"), format!("{theirs:?}").replace("Twin", ""));
        assert_ne!(ours[0], ours[1]);
    }
    for_each_shape!(check());
    assert_eq!([size_of::<Particle>(), size_of::<Cell>(), size_of::<Small>()], [80, 48, 16]);
}
