//! Writing, appending and reading, against serial references.

use std::fs;
use std::path::Path;

use h5mpi::{FixedStr, H5MpiType, RecordFile};
use h5mpi_suite::{shapes::*, *};
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

use crate::on_each_back_end;

/// The rows of a rank: rank 1 has none, and the others ever more, in several blocks.
fn uneven(rank: i32) -> std::ops::Range<usize> {
    let starts = [0, 3, 3, 1000, 21_000];
    starts[rank as usize]..starts[rank as usize + 1]
}

fn round_trip<T: Shape>(world: &SimpleCommunicator, path: &Path) {
    let (rank, size) = (world.rank() as usize, world.size() as usize);
    let (mine, total) = (uneven(world.rank()), uneven(world.size() - 1).end);
    let file = RecordFile::create_parallel(world, path).unwrap();
    file.append(T::samples(mine.clone())).unwrap();
    assert_eq!(file.read_rows(0..total).unwrap(), T::samples(0..total), "before closing");
    file.close().unwrap();
    // The file of the shape before was longer or shorter, and none of it may be left.
    assert_eq!(fs::metadata(path).unwrap().len() as usize, total * T::LAYOUT.packed_size());

    let file = RecordFile::open_rw_parallel(world, path).unwrap();
    file.append([T::sample(total + rank)]).unwrap();
    file.append([]).unwrap();
    file.close().unwrap();

    let (file, total) = (RecordFile::<T>::open_parallel(world, path).unwrap(), total + size);
    assert_eq!(file.len(), total);
    let start = |rank: usize| rank * (total / size) + rank.min(total % size);
    assert_eq!(file.read().unwrap(), T::samples(start(rank)..start(rank + 1)));
    assert_eq!(file.read_rows(total..total).unwrap(), []);

    let rows = mine.start..mine.end + if rank + 1 == size { size } else { 0 };
    let mut records = vec![T::default(); rows.len()];
    file.read_into(&mut records).unwrap();
    assert_eq!(records, T::samples(rows));

    let mut last = [T::default(); 2];
    file.read_rows_into(total - 2 - rank, &mut last).unwrap();
    assert_eq!(last[..], T::samples(total - 2 - rank..total - rank));
}

#[test]
fn every_shape_is_written_appended_and_read() {
    on_each_back_end([2, 4], |world| {
        for_each_shape!(round_trip(world, &scratch().join("rows.bin")))
    });
}

#[test]
fn numpy_reads_each_form_and_padding_is_zero() {
    let forms = [
        ("packed", RecordFile::options().little_endian()),
        ("big", RecordFile::options().big_endian()),
        ("padded", RecordFile::options().little_endian().padded()),
        ("padded-big", RecordFile::options().big_endian().padded()),
    ];
    on_ranks([3], |world| {
        for (name, options) in &forms {
            let mut records = Small::samples(uneven(world.rank()));
            for record in &mut records {
                // SAFETY: the last three bytes are padding.
                unsafe { std::ptr::from_mut(record).cast::<u8>().add(13).write_bytes(0xaa, 3) };
            }
            let file = options.create_parallel(world, scratch().join(name)).unwrap();
            file.append(&records).unwrap();
            assert_eq!(file.read_rows(0..1000).unwrap(), Small::samples(0..1000));
            file.close().unwrap();
        }
    });
    python(
        "
        for name, order, align in [('packed', '<', 0), ('big', '>', 0), ('padded', '<', 1), ('padded-big', '>', 1)]:
            fields = [('value', order + 'f8'), ('id', order + 'u4'), ('flag', 'u1')]
            expected, i = np.zeros(1000, np.dtype(fields, align=bool(align))), np.arange(1000)
            expected['value'], expected['id'], expected['flag'] = i / 4, i, i % 61
            assert open(name, 'rb').read() == bytes(expected.view('u1')), name
        ",
        &[],
    );
}

#[test]
fn skipped_fields_stay_and_strings_end_as_in_c() {
    #[derive(H5MpiType, Debug, PartialEq)]
    struct Named {
        name: FixedStr<4>,
        #[h5mpi(skip)]
        note: String,
    }
    let named = |name, note: &str| Named { name: FixedStr::new(name).unwrap(), note: note.into() };
    let path = scratch().join("names.bin");
    in_parent(|| fs::write(&path, b"He\0\xffNeon").unwrap());
    on_ranks([2], |world| {
        let file = RecordFile::open_rw_parallel(world, &path).unwrap();
        assert_eq!(file.read_rows(0..2).unwrap(), [named("He", ""), named("Neon", "")]);
        let mut records = [named("x", "mine")];
        file.read_rows_into(1, &mut records).unwrap();
        assert_eq!(records, [named("Neon", "mine")]);
        assert_error!(file.append([named("a\0b", "")]), "`name`", "row 2", "cut short");
    });
}

#[test]
fn on_lustre_a_new_file_is_striped_and_each_rank_syncs_it() {
    let job = Job::new(2).preload(file_systems::meddler()).on_world(|world| {
        file_systems::meddle("lustre");
        let (path, options) = (scratch().join("hinted.bin"), RecordFile::options());
        let striped = options.clone().hint("striping_factor", 7);
        let file = striped.create_parallel(world, &path).unwrap();
        file.append([world.rank()]).unwrap();
        file.close().unwrap();
        assert_eq!(fs::read(&path).unwrap(), [0i32, 1].map(i32::to_ne_bytes).concat());

        assert_error!(options.clone().hint("", 1).open_parallel(world, &path), "key");
        let differing = options.hint("cb_nodes", world.rank());
        assert_error!(differing.open_parallel(world, &path), "disagree", "cb_nodes");
    });
    job.succeeded().printed("striped over 7").printed("opened by 2");
    job.inspect(|output| assert!(!output.contains("opened by 1")));
    job.printed("rank 0 synced hinted.bin.").printed("rank 1 synced hinted.bin.");
}

#[test]
#[ignore = "needs gigabytes: ./dev test --large"]
fn a_share_over_2_gib() {
    /// Long records, since unoptimised code takes its time over each. `Head` decides on padding.
    fn check<Head: H5MpiType + Copy + From<u32> + PartialEq>(world: &SimpleCommunicator) {
        #[derive(H5MpiType, Clone, Copy, PartialEq)]
        #[repr(C)]
        struct Long<Head>(Head, [u64; 500]);

        let (path, size) = (scratch().join("large.bin"), Long::<Head>::LAYOUT.packed_size());
        let many = ((2100 << 20) / size) as u32;
        let rows = if world.rank() == 0 { 0..many } else { many..many + 5 };
        let tails: [_; 7] = std::array::from_fn(|at| std::array::from_fn(|i| (7 * i + at) as u64));
        let record = |row: u32| Long(Head::from(row), tails[row as usize % 7]);
        let mut records = Vec::from_iter(rows.clone().map(record));
        let file = RecordFile::create_parallel(world, &path).unwrap();
        file.append(&records).unwrap();
        file.close().unwrap();
        records.fill(Long(u32::MAX.into(), [0; 500]));
        RecordFile::open_parallel(world, &path).unwrap().read_into(&mut records).unwrap();
        assert!(rows.zip(&records).all(|(row, found)| *found == record(row)));
    }
    on_ranks([2], check::<u64>);
    on_ranks([2], check::<u32>);
}
