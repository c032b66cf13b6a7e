//! All ranks on the same cells at once.

use h5mpi::Operation::Sum;
use h5mpi::{FixedStr, H5MpiType, Window, fields};
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

pub fn no_update_is_lost_and_no_value_is_torn(world: &SimpleCommunicator) {
    sums(world);
    tickets(world);
    whole_values(world);
    signals(world);
}

#[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
struct Tally {
    weight: f64,
    hits: i32,
    wide: u64,
}

/// Some calls are queued, some are locked and some are forced out by a get, in every mixture.
fn sums(world: &SimpleCommunicator) {
    const LEN: usize = 2000;
    const TURNS: i32 = 20;
    let start = Tally { weight: 0.5, hits: -7, wide: 1 << 40 };
    let ones = vec![Tally { weight: 1.0, hits: 1, wide: 1 }; LEN];
    let mut window = Window::new(world, vec![start; LEN]).unwrap();
    for fence in 1..=2 {
        let done = window.fence(|epoch| {
            (0..TURNS).try_for_each(|turn| match (turn + world.rank()) % 4 {
                0 => epoch.accumulate((0, 0..LEN), &ones, Sum),
                1 => epoch.lock(0, |epoch| epoch.accumulate((0, 0..LEN), &ones, Sum)),
                2 => {
                    epoch.accumulate((0, 0..LEN), &ones, Sum)?;
                    let seen = epoch.get((0, 0..LEN))?;
                    assert!(seen.iter().all(|tally| *tally == seen[0]), "a call was half done");
                    Ok(())
                }
                _ => {
                    epoch.accumulate_fields((0, 0..LEN), &ones, fields!(Tally: hits), Sum)?;
                    epoch.accumulate_fields((0, 0..LEN), &ones, fields!(Tally: weight, wide), Sum)
                }
            })
        });
        done.unwrap();
        let added = if world.rank() == 0 { fence * TURNS * world.size() } else { 0 };
        let (weight, wide) = (0.5 + f64::from(added), start.wide + added as u64);
        assert!(window.iter().all(|tally| *tally == Tally { weight, hits: added - 7, wide }));
    }
}

/// A lock makes a get and a put one step, and its target need not take part.
fn tickets(world: &SimpleCommunicator) {
    const EACH: usize = 25;
    let mut counter = Window::new(world, [100usize]).unwrap();
    let mut all = vec![0; EACH * world.size() as usize];
    let done = counter.fence(|epoch| {
        let mut draw = || {
            epoch.lock(0, |epoch| {
                let ticket = epoch.get((0, 0..1))?[0];
                epoch.put((0, 0..1), [ticket + 1]).map(|()| ticket)
            })
        };
        let mine = (0..EACH).map(|_| draw()).collect::<h5mpi::Result<Vec<_>>>()?;
        world.all_gather_into(&mine[..], &mut all[..]);
        assert_eq!(epoch.get((0, 0..1))?, [100 + all.len()]);
        Ok(())
    });
    done.unwrap();
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(100..100 + all.len()));
}

/// A rank that polls its own record neither starves the writer nor keeps MPI from working.
fn signals(world: &SimpleCommunicator) {
    let (rank, next) = (world.rank(), (world.rank() + 1) % world.size());
    let mut flag = Window::new(world, [rank == 0]).unwrap();
    let done = flag.fence(|epoch| {
        while epoch.get((rank, 0..1))? == [false] {
            std::thread::yield_now();
        }
        epoch.lock(next, |epoch| epoch.put((next, 0..1), [true]))
    });
    done.unwrap();
}

/// A mixture of the two texts is not UTF-8.
fn whole_values(world: &SimpleCommunicator) {
    const LEN: usize = 1000;
    let texts = ["é".repeat(50), "€".repeat(33)];
    let forms = [0, 1].map(|at| vec![(FixedStr::<100>::new(&texts[at]).unwrap(), at == 0); LEN]);
    let mut window = Window::new(world, forms[0].clone()).unwrap();
    let done = window.fence(|epoch| {
        for turn in 0..16 {
            epoch.put((0, 0..LEN), &forms[(turn + world.rank() as usize) % 2])?;
            assert!(forms.contains(&epoch.get((0, 0..LEN))?));
        }
        Ok(())
    });
    done.unwrap();
    assert!(forms.contains(&window.to_vec()));
}
