//! Every call against a serial reference.

use std::ops::Range;

use h5mpi::Operation::{Max, Min, Sum};
use h5mpi::{FixedStr, FixedVec, H5MpiType, Window, fields};
use h5mpi_suite::{shapes::*, *};
use half::f16;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use num_complex::Complex;
use proptest::prelude::*;

use crate::{apart, on_each_route};

pub fn calls_give_what_a_serial_program_would(world: &SimpleCommunicator) {
    for_each_shape!(whole_records(world));
    random_calls(world);
    all_to_all(world);
    hard_numbers(world);
    skipped_fields(world);
    bad_input(world);
}

/// Ranks have windows of different lengths, and pass records round a ring, few and many.
fn whole_records<T: Shape>(world: &SimpleCommunicator) {
    let (rank, size) = (world.rank(), world.size());
    let (next, len) = ((rank + 1) % size, |rank: i32| 6000 + rank as usize);
    let mut window = Window::new(world, T::samples(0..len(rank))).unwrap();
    let limit = std::env::var("H5MPI_RANKS_PER_NODE").map_or(size, |limit| limit.parse().unwrap());
    assert_eq!(window.shares_memory(), limit >= size);
    assert_eq!((window.shape_of(next), window.shape_of(size)), (Some([len(next)]), None));
    window[0] = T::sample(77 + rank as usize);
    let fence = window.fence(|epoch| {
        assert_eq!(epoch.get((next, 0..2))?, [77 + next as usize, 1].map(T::sample));
        epoch.put((next, 0..len(next)), T::samples(100..100 + len(next)))?;
        epoch.put((next, 1..2), [T::sample(5)])?;
        let mut records = [T::default(); 3];
        epoch.get_into((next, 0..3), &mut records)?;
        assert_eq!(records, [100, 5, 102].map(T::sample));
        epoch.put((next, 1..2), [T::sample(101)])
    });
    fence.unwrap();
    assert!(window[..] == T::samples(100..100 + len(rank)));
}

const SHAPE: [usize; 3] = [4, 5, 6];

fn rows([x, y, z]: &[Range<usize>; 3]) -> Vec<usize> {
    let mut rows = Vec::new();
    for i in x.clone() {
        for j in y.clone() {
            rows.extend(z.clone().map(|k| (i * SHAPE[1] + j) * SHAPE[2] + k));
        }
    }
    rows
}

/// In each fence every rank has one target to itself, so the order of all calls is known.
fn random_calls(world: &SimpleCommunicator) {
    let (rank, size, len) = (world.rank(), world.size(), SHAPE.iter().product::<usize>());
    let range = |len| (0..=len, 0..=len).prop_map(|(a, b): (usize, usize)| a.min(b)..a.max(b));
    let call = (0..8, SHAPE.map(range), 0..200usize, any::<bool>());
    let mut window = Window::with_shape(world, SHAPE, Cell::samples(0..len)).unwrap();
    let mut model = Cell::samples(0..len);
    for (round, calls) in (0..).zip(sample_values(8, prop::collection::vec(call, 30))) {
        let target = (rank + round) % size;
        // A `get_later` after each call sees what that call has left, and nothing later.
        let (mut asked, mut answers) = (vec![[Cell::default(); 4]; calls.len()], Vec::new());
        let fence = window.fence(|epoch| {
            for ((kind, region, seed, locked), asked) in calls.into_iter().zip(&mut asked) {
                let (rows, place) = (rows(&region), (target, region));
                let given = Cell::samples(seed..seed + rows.len());
                let (mut found, mut expected) = (given.clone(), given.clone());
                let call = |epoch: &mut h5mpi::Epoch<'_, '_, Cell, h5mpi::Target<3>>| match kind {
                    0 => epoch.get_into(place, &mut found),
                    1 => {
                        epoch.get_fields_into(place, &mut found, fields!(Cell: material, momentum))
                    }
                    2 => epoch.put(place, &given),
                    3 => epoch.put_fields(place, &given, fields!(Cell: energy)),
                    4 => epoch.accumulate_fields(
                        place,
                        &given,
                        fields!(Cell: density, material),
                        Sum,
                    ),
                    _ => epoch.accumulate(place, &given, [Sum, Min, Max][kind as usize - 5]),
                };
                match locked && seed % 2 == 0 {
                    true => epoch.lock(target, call)?,
                    false => call(epoch)?,
                }
                for (row, ours) in rows.into_iter().zip(&mut expected) {
                    serially(kind, &mut model[row], ours);
                }
                assert_eq!(found, expected);
                let corner = [seed % 3..seed % 3 + 2, 2..3, seed % 5..seed % 5 + 2];
                let mut answer = Vec::from_iter(self::rows(&corner).iter().map(|&row| model[row]));
                if seed % 4 == 0 {
                    epoch.get_fields_later((target, corner), asked, fields!(Cell: energy))?;
                    answer
                        .iter_mut()
                        .for_each(|it| *it = Cell { energy: it.energy, ..Cell::default() });
                } else {
                    epoch.get_later((target, corner), asked)?;
                }
                answers.extend(answer);
            }
            Ok(())
        });
        fence.unwrap();
        assert_eq!(window[..], model);
        assert_eq!(asked.as_flattened(), answers);
    }
}

fn serially(kind: i32, cell: &mut Cell, ours: &mut Cell) {
    let fold = |real: fn(f64, f64) -> f64, whole: fn(i32, i32) -> i32| Cell {
        density: real(cell.density, ours.density),
        momentum: [0, 1, 2].map(|axis| real(cell.momentum[axis], ours.momentum[axis])),
        energy: real(cell.energy, ours.energy),
        material: whole(cell.material, ours.material),
    };
    let sum = fold(|a, b| a + b, |a, b| a + b);
    match kind {
        0 => *ours = *cell,
        1 => (ours.material, ours.momentum) = (cell.material, cell.momentum),
        2 => *cell = *ours,
        3 => cell.energy = ours.energy,
        4 => (cell.density, cell.material) = (sum.density, sum.material),
        5 => *cell = sum,
        6 => *cell = fold(f64::min, i32::min),
        _ => *cell = fold(f64::max, i32::max),
    }
}

/// Outboxes of none, few and many bytes meet on their way. Each has a row of its target to itself.
fn all_to_all(world: &SimpleCommunicator) {
    const LEN: usize = 700;
    let (rank, size) = (world.rank() as usize, world.size() as usize);
    let len = |origin: usize, target: usize| [0, 1, 9, LEN][(origin + 2 * target + 1) % 4];
    let mut window = Window::with_shape(world, [size, LEN], vec![rank; size * LEN]).unwrap();
    let mut found = vec![[0; LEN]; size];
    let fence = window.fence(|epoch| {
        found.iter_mut().enumerate().try_for_each(|(target, found)| {
            let len = len(rank, target);
            let place = || (target as i32, [rank..rank + 1, 0..len]);
            epoch.accumulate(place(), vec![100 + rank; len], Sum)?;
            epoch.get_later(place(), &mut found[..len])
        })
    });
    fence.unwrap();
    for other in 0..size {
        let row = |len, rest| [vec![100 + rank + other; len], vec![rest; LEN - len]].concat();
        assert_eq!(found[other][..], row(len(rank, other), 0));
        assert_eq!(window[other * LEN..][..LEN], row(len(other, rank), rank));
    }
}

/// What MPI lacks, or its libraries disagree about.
fn hard_numbers(world: &SimpleCommunicator) {
    #[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
    #[repr(C, align(64))]
    struct Hard {
        wrapping: [u8; 64],
        unsigned: u64,
        half: f16,
        reals: (f32, f64),
        complex: Complex<f64>,
    }
    let hard = |byte, unsigned, half, reals, i| {
        let (half, complex) = (f16::from_f32(half), Complex::new(0.0, i));
        Hard { wrapping: [byte; 64], unsigned, half, reals, complex }
    };
    let (next, top) = ((world.rank() + 1) % world.size(), 1 << 63);
    let mut window = Window::new(world, [hard(200, 1, 1.5, (f32::NAN, 2.0), 1.0); 3]).unwrap();
    let given = [hard(100, top, 0.25, (3.0, f64::NAN), 2.0)];
    let fence = window.fence(|epoch| {
        let ordered = fields!(Hard: wrapping, unsigned, half, reals);
        epoch.put_fields((next, 0..1), given, fields!(Hard: reals.0))?;
        epoch.accumulate_fields(
            (next, 0..1),
            given,
            fields!(Hard: wrapping, half, complex),
            Sum,
        )?;
        epoch.accumulate_fields((next, 1..2), given, ordered, Min)?;
        assert_error!(epoch.accumulate((next, 2..3), given, Max), "`complex`");
        epoch.lock(next, |epoch| epoch.accumulate_fields((next, 2..3), given, ordered, Max))
    });
    fence.unwrap();
    assert_eq!(window[0], hard(44, 1, 1.75, (3.0, 2.0), 3.0));
    assert_eq!(window[1], hard(100, 1, 0.25, (3.0, 2.0), 1.0));
    assert_eq!(window[2], hard(200, top, 1.5, (3.0, 2.0), 1.0));
}

fn skipped_fields(world: &SimpleCommunicator) {
    #[derive(H5MpiType, Clone, Debug, PartialEq)]
    struct Noted {
        count: u32,
        #[h5mpi(skip)]
        note: String,
        name: FixedStr<6>,
        items: FixedVec<u16, 3>,
    }
    let noted = |count: u32, note: &str| {
        let (name, items) = (FixedStr::new("né").unwrap(), [7, 8][..].try_into().unwrap());
        Noted { count, note: note.into(), name, items }
    };
    let (next, own) = ((world.rank() + 1) % world.size(), format!("of rank {}", world.rank()));
    let mut window = Window::with_shape(world, [2, 2], vec![noted(1, &own); 4]).unwrap();
    let fence = window.fence(|epoch| {
        let (column, mut mine) =
            (|at: usize| (next, [0..2, at..at + 1]), vec![noted(5, "mine"); 2]);
        epoch.lock(next, |epoch| epoch.put(column(0), &mine))?;
        epoch.accumulate_fields(column(0), &mine, fields!(Noted: count), Sum)?;
        assert_error!(
            epoch.accumulate_fields(column(0), &mine, fields!(Noted: name), Sum),
            "`name`"
        );
        assert_eq!(epoch.get(column(0))?, [noted(10, ""), noted(10, "")]);
        epoch.get_into(column(1), &mut mine)?;
        assert_eq!(mine, [noted(1, "mine"), noted(1, "mine")]);
        epoch.put(column(1), [noted(2, "mine"), noted(3, "mine")])
    });
    fence.unwrap();
    assert_eq!(window[..], [10, 2, 10, 3].map(|count| noted(count, &own)));
}

fn bad_input(world: &SimpleCommunicator) {
    let (rank, last) = (world.rank(), world.size() - 1);
    let wrong = vec![0u8; if rank == last { 5 } else { 6 }];
    assert_error!(Window::with_shape(world, [2, 3], wrong), "[2, 3] has 6 records", "5 were given");

    // Rank 0 has no records.
    let mut window = Window::new(world, vec![1u8; 2 * rank as usize]).unwrap();
    let fence = window.fence(|epoch| {
        assert!(epoch.get((0, 0..0))?.is_empty());
        assert_error!(epoch.put((0, 0..1), [9]), "rank 0", "[0..1]", "shape [0]");
        assert_error!(epoch.get((last, 0..usize::MAX)), "not a part");
        assert_error!(epoch.get((last, Range { start: 1, end: 0 })), "[1..0]");
        assert_error!(epoch.put((last, 0..0), [9]), "takes 0 records, not 1");
        assert_error!(epoch.get((-1, 0..0)), "rank -1");
        assert_error!(epoch.lock(last + 1, |_| Ok(())), "not among");
        assert_error!(epoch.lock(0, |epoch| epoch.lock(last, |_| Ok(()))), "deadlock");
        if last > 0 {
            assert_error!(epoch.lock(0, |epoch| epoch.put((last, 0..1), [9])), "deadlock");
            epoch.accumulate((last, 1..2), [1], Sum)?;
        }
        if rank == last { epoch.put((0, 0..2), [9, 9]) } else { Ok(()) }
    });
    assert_eq!(assert_error!(fence, "[0..2]").rank(), Some(last));
    if rank == last && last > 0 {
        assert_eq!(window[..2], [1, 2 + last as u8], "what was done before the error stands");
    }
    assert_eq!(window.fence(|_| Ok(5)), Ok(5));
}

#[test]
fn ranks_must_have_one_type_in_one_layout() {
    #[derive(H5MpiType)]
    #[repr(C)]
    struct Padded {
        a: u8,
        b: f64,
    }
    #[derive(H5MpiType)]
    #[repr(C, packed)]
    struct Packed {
        a: u8,
        b: f64,
    }
    #[derive(H5MpiType)]
    struct Other {
        a: u8,
        b: i64,
    }
    fn empty<T: H5MpiType>(world: &SimpleCommunicator) -> h5mpi::Result<()> {
        Window::<T>::new(world, []).map(drop)
    }
    on_ranks([2], |world| {
        let pick = |other: fn(&_) -> _| {
            if world.rank() == 0 { empty::<Padded>(world) } else { other(world) }
        };
        assert_error!(pick(empty::<Other>), "b", "f64", "i64");
        assert_error!(pick(empty::<Packed>), "cannot convert", "size 16", "size 9");
    });
}

#[test]
fn more_changes_than_the_queue_holds_stay_in_order() {
    // Scattered thinly they go one by one; in a small box, together.
    const LEN: usize = 1 << 21;
    const RUN: usize = 1 << 14;
    on_each_route([2], |world| {
        let other = 1 - world.rank();
        let (mut window, mut model) = (Window::new(world, vec![1u64; LEN]).unwrap(), vec![1; LEN]);
        let fence = window.fence(|epoch| {
            for (step, len) in
                (0..100).map(|step| (step, RUN)).chain((0..2000).map(|step| (step, 2)))
            {
                let start = step * 104_729 % (LEN - RUN);
                let (rows, values) = (start..start + len, vec![step as u64; len]);
                if step % 3 == 0 {
                    epoch.put((other, rows.clone()), &values)?;
                    model[rows].fill(step as u64);
                } else {
                    epoch.accumulate((other, rows.clone()), &values, Sum)?;
                    model[rows].iter_mut().for_each(|value| *value += step as u64);
                }
            }
            let before = model.clone();
            epoch.accumulate((other, 0..LEN), &before, Sum)?;
            model.iter_mut().for_each(|value| *value *= 2);
            Ok(())
        });
        fence.unwrap();
        assert!(window[..] == model);

        // More answers than the queue holds, and than a target keeps.
        let mut found = vec![0; LEN - LEN / 8];
        let fence = window.fence(|epoch| {
            (0..).step_by(RUN / 2).zip(found.chunks_mut(RUN / 2)).try_for_each(|(start, room)| {
                epoch.get_later((other, start..start + room.len()), room)
            })
        });
        fence.unwrap();
        assert!(model.starts_with(&found));
    });
}

#[test]
#[ignore = "needs gigabytes: ./dev test --large"]
fn a_call_over_2_gib() {
    // Numbered copies of one block of long records, since unoptimised code is slow over each number.
    type Long = (u64, [u64; 15]);
    const BLOCK: usize = 10_007;
    const LEN: usize = ((2100 << 20) / size_of::<Long>()).next_multiple_of(BLOCK);
    let block = |times: u64| -> Vec<Long> {
        (0..BLOCK as u64).map(|at| (times * at, std::array::from_fn(|i| at + i as u64))).collect()
    };
    let check_doubled = |values: &[Long]| {
        let mut doubled = block(2);
        for (copy, number) in values.chunks(BLOCK).zip(0..) {
            doubled[0].0 = 2 * number;
            assert!(copy == doubled, "block {number}");
        }
    };
    for job in [Job::new(2), apart(2)] {
        let job = job.on_world(|world| {
            let is_origin = world.rank() == 0;
            let mut window =
                Window::new(world, vec![Long::default(); if is_origin { 0 } else { LEN }]).unwrap();
            let fence = window.fence(|epoch| {
                if is_origin {
                    let mut values = block(1).repeat(LEN / BLOCK);
                    values.chunks_mut(BLOCK).zip(0..).for_each(|(copy, number)| copy[0].0 = number);
                    epoch.put((1, 0..LEN), &values)?;
                    epoch.accumulate_fields((1, 0..LEN), &values, fields!(Long: 0), Sum)?;
                    epoch.get_into((1, 0..LEN), &mut values)?;
                    check_doubled(&values);
                }
                Ok(())
            });
            fence.unwrap();
            check_doubled(&window);
        });
        job.succeeded();
    }
}
