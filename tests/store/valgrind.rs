//! Every part of the library that uses several ranks, under Valgrind.

use h5mpi::{
    Block, Blocks, Channel, Decomposition, File, Ghosts, Grid, Halo, Operation, RecordFile, Window,
};
use h5mpi_suite::shapes::{Cell, Particle, Sample};
use h5mpi_suite::*;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

fn exercise(world: &SimpleCommunicator) -> h5mpi::Result<()> {
    let (rank, peer) = (world.rank(), 1 - world.rank());
    let (channel, particles) = (Channel::<Particle>::new(world)?, Particle::samples(0..600));
    for len in [1, 600] {
        let mut incoming = vec![Particle::default(); len];
        channel.exchange(&particles[..len], peer, &mut incoming)?;
        assert_eq!(incoming, particles[..len]);
    }
    let sums = channel.all_reduce(&particles, Operation::Sum)?;
    assert_eq!(sums[7].id, 2 * particles[7].id);
    let mine = channel.redistribute(&particles, |particle| (particle.id & 1) as i32)?;
    assert!(mine.iter().all(|particle| particle.id & 1 == i64::from(rank)));

    let mut window = Window::new(world, [Particle::default(); 4])?;
    window.fence(|epoch| epoch.accumulate((peer, 0..4), &particles[..4], Operation::Sum))?;
    assert_eq!(window[..], particles[..4]);

    let records = RecordFile::create_parallel(world, scratch().join("records.bin"))?;
    records.append(&particles)?;
    assert_eq!(records.read()?, particles);
    records.close()?;

    let cut = Decomposition::builder([4, 7]).ranks([1, 2]).periodic([true; 2]).build(world)?;
    let mut grid = Grid::from_fn(&cut, [1; 2], |[x, _]| Cell::sample(x))?;
    Halo::new(&cut, &grid, Ghosts::Faces)?.exchange(&mut grid)?;
    assert_eq!(grid[[2, -1]], Cell::sample(2));
    let block = Block::from_fn(rank as u64, [2, 3], [1; 2], |_| Cell::sample(1))?;
    let mut blocks = Blocks::from_iter([block]);
    blocks.redistribute(world, |_| peer)?;

    let file = File::create_parallel(world, scratch().join("all.h5"))?;
    file.write_grid("grid", &grid)?;
    file.read_grid_into("grid", &mut grid)?;
    file.write_blocks("blocks", &blocks)?;
    assert_eq!(file.read_blocks::<Cell, 2, ()>("blocks")?.len(), 1);
    file.close()
}

/// MPI has findings of its own, and rightly sends padding. Ours are a bad access below our code, a
/// use of an undefined value in it, and an undefined byte on its way to a file.
fn is_ours(finding: &str) -> bool {
    let innermost = finding.lines().find(|line| line.contains(" at 0x"));
    innermost.is_some_and(|frame| frame.contains("h5mpi::") || frame.contains("store::"))
        || finding.contains("Invalid ") && finding.contains("h5mpi::")
        || finding.contains("Syscall param pwrite")
}

#[test]
#[ignore = "takes minutes: ./dev test --large"]
fn valgrind_finds_nothing_with_or_without_shared_memory() {
    for ranks_per_node in ["1", "2"] {
        let option = format!("--log-file={}", scratch().join("valgrind-%p").display());
        let job = Job::new(2).env("H5MPI_RANKS_PER_NODE", ranks_per_node);
        let job = job.under(["valgrind", "--num-callers=40", &option]);
        job.on_world(|world| exercise(world).unwrap()).succeeded();
    }
    let mut reports = 0;
    for entry in std::fs::read_dir(scratch()).unwrap().flatten() {
        if entry.file_name().to_string_lossy().starts_with("valgrind-") {
            let log = std::fs::read_to_string(entry.path()).unwrap();
            reports += usize::from(log.contains("ERROR SUMMARY"));
            log.split("== \n").for_each(|finding| assert!(!is_ours(finding), "{finding}"));
        }
    }
    assert!(reports >= 4, "only {reports} ranks ran under Valgrind");
}
