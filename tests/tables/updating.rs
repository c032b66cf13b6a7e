use std::fs;

use h5mpi::mpi::traits::*;
use h5mpi::{File, H5MpiType, fields};
use h5mpi_suite::shapes::*;
use h5mpi_suite::*;

use crate::{check_particles, storages, uneven};

#[test]
fn only_the_chosen_rows_and_fields_change() {
    const LEN: usize = 4000;
    let path = |ranks: i32| scratch().join(format!("{ranks}.h5"));
    // Each file starts with wrong values in just the places that the updates put right.
    let spoilt = |row: usize| match Particle::sample(row) {
        _ if (100..2100).contains(&row) => Particle::default(),
        right if row >= 2500 => Particle { mass: -1.0, vel: [-1.0; 3], ..right },
        right => right,
    };
    let repair = |file: &File, whole: std::ops::Range<usize>, part: std::ops::Range<usize>| {
        for (name, _) in storages() {
            let rows = 100 + whole.start..100 + whole.end;
            file.update(name, rows.start, Particle::samples(rows.clone())).unwrap();
            let right = Particle::samples(2500 + part.start..2500 + part.end);
            let right = Vec::from_iter(right.iter().map(|it| Particle { id: -1, kind: 99, ..*it }));
            file.update_fields(name, 2500 + part.start, right, fields!(Particle: vel, mass))
                .unwrap();
        }
    };
    in_parent(|| {
        let file = File::create(path(0)).unwrap();
        for (name, storage) in storages() {
            file.write_with(name, Vec::from_iter((0..LEN).map(spoilt)), &storage).unwrap();
        }
        file.close().unwrap();
        fs::copy(path(0), path(3)).unwrap();
    });
    on_ranks([3], |world| {
        let file = File::open_rw_parallel(world, path(3)).unwrap();
        repair(&file, uneven(world, 2000), uneven(world, 1500));
        let (rank, wrong) = (world.rank() as usize, [Particle::default(); 2]);
        assert_error!(file.update("rows", rank, wrong), "rank 0", "0..2", "1..3", "overlap");
        assert_error!(file.update("rows", [0, 5, 1][rank], wrong), "rank 2", "1..3", "overlap");
        let backwards = 4 - 2 * rank..6 - 2 * rank;
        file.update("rows", backwards.start, Particle::samples(backwards)).unwrap();
        assert_error!(file.update("rows", 2000 * rank, wrong), "on rank 2", "4000..4002");
        file.close().unwrap();
    });
    let file = File::open_rw(path(0)).unwrap();
    repair(&file, 0..2000, 0..1500);
    file.close().unwrap();
    check_particles(&[path(0), path(3)], &storages().map(|(name, _)| name), LEN);
}

#[test]
fn a_foreign_table_keeps_its_other_members_and_refuses_what_it_cannot_hold() {
    #[derive(H5MpiType, Clone, Copy)]
    struct Count {
        count: u64,
    }
    python(
        "
        f = h5py.File('t.h5', 'w')
        kind = np.dtype([('label', h5py.string_dtype()), ('count', '>i2'), ('x', 'f8')])
        f['t'] = np.array([('a', 1, 0.5), ('bc', 2, 1.5), ('def', 3, 2.5)], kind)
        f['long'] = np.zeros(400_000, [('count', 'u2')])
        f['plane'] = np.zeros((2, 3), 'i4')
        ",
        &[],
    );
    let file = File::open_rw(scratch().join("t.h5")).unwrap();
    file.update("t", 1, [Count { count: 20 }]).unwrap();
    file.update("plane", 2, [1_u8, 2]).unwrap();
    let mut counts = vec![Count { count: 1 }; 400_000];
    counts[399_999].count = 70_000;
    assert_error!(file.update("long", 0, counts), "`count`", "row 399999", 70000);
    assert_error!(file.update("t", 0, [Small::default()]), "`value`", "missing");
    file.close().unwrap();
    python(
        "
        f = h5py.File('t.h5')
        assert f['t'][:].tolist() == [(b'a', 1, 0.5), (b'bc', 20, 1.5), (b'def', 3, 2.5)]
        assert f['plane'][:].tolist() == [[0, 0, 1], [2, 0, 0]]
        assert not f['long']['count'].any()
        ",
        &[],
    );
}

#[test]
fn a_nested_field_changes_alone() {
    let file = File::create(scratch().join("t.h5")).unwrap();
    for (name, storage) in storages() {
        let mut expected = Nested::samples(0..5);
        file.write_with(name, &expected, &storage).unwrap();
        file.update_fields(name, 3, [Nested::sample(50)], fields!(Nested: cell.energy)).unwrap();
        expected[3].cell.energy = Nested::sample(50).cell.energy;
        assert_eq!(file.read::<Nested>(name).unwrap(), expected);
    }
    file.close().unwrap();
}
