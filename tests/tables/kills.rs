//! Every state in which a kill can leave a file that is changed in place.

use std::fs;
use std::ops::Range;

use h5mpi::mpi::traits::*;
use h5mpi::{File, Storage};
use h5mpi_suite::*;

use crate::even;

fn rows(rows: Range<usize>) -> Vec<(u32, f64)> {
    rows.map(|row| (row as u32, (row as f64).sqrt())).collect()
}

#[test]
fn flushed_rows_survive_a_kill_at_any_write_of_an_append_or_a_flush() {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tables/snapshots.c");
    let snapshots = compile_shared("snapshots.so", &[&source]);
    let path = |name: &str| scratch().join(format!("{name}.h5"));
    in_parent(|| {
        let chunks = Storage::new().chunk(500);
        for (name, storage) in [
            ("plain", chunks.clone()),
            ("deflated", chunks.clone().deflate(1)),
            ("summed", chunks.clone().checksum()),
            // So many chunks that their index must grow, again and again.
            ("fine", Storage::new().chunk(2)),
            ("fine_summed", Storage::new().chunk(3).checksum()),
            ("columns", chunks.columns().shuffle().deflate(1)),
        ] {
            let file = File::create(path(name)).unwrap();
            file.write_with("t", rows(0..100), &storage).unwrap();
            file.close().unwrap();
        }
        // The oldest superblock, behind a user block.
        python(
            "
            with h5py.File('foreign.h5', 'w', userblock_size=1024) as f:
                data = h5py.File('plain.h5')['t'][:]
                f.create_dataset('t', data=data, maxshape=(None,), chunks=(500,), compression='gzip')
            ",
            &[],
        );
    });
    let job = Job::new(2).preload(snapshots).on_world(|world| {
        let (watched, is_first) = (path("watched"), world.rank() == 0);
        let cases = ["plain", "deflated", "summed", "fine", "fine_summed", "columns"].into_iter();
        let cases = cases.flat_map(|name| [(name, 1, 0), (name, 2, 0)]);
        for (name, ranks, alignment) in cases.chain([("foreign", 1, 0), ("summed", 1, 1024)]) {
            let case = format!("{name}{ranks}{alignment}");
            if is_first {
                fs::copy(path(name), path("next")).unwrap();
                fs::rename(path("next"), &watched).unwrap();
            }
            world.barrier();
            let options = File::options().alignment(alignment);
            let file = match ranks {
                1 if !is_first => continue,
                1 => options.open_rw(&watched),
                _ => options.open_rw_parallel(world, &watched),
            };
            let file = file.unwrap();
            let label_cuts = |flushed: usize| {
                let cuts = (0..).map(|number| (number, path(&format!("cut-{number}"))));
                for (number, cut) in cuts.take_while(|(_, cut)| is_first && cut.exists()) {
                    fs::rename(cut, path(&format!("{case}-{flushed}-{number}"))).unwrap();
                }
                if ranks > 1 {
                    world.barrier();
                }
            };
            for len in (100..1100).step_by(200) {
                let mine = if ranks == 1 { 0..200 } else { even(world, 200) };
                file.append("t", rows(len + mine.start..len + mine.end)).unwrap();
                file.flush().unwrap();
                label_cuts(len);
            }
            file.close().unwrap();
            label_cuts(1100);
            if is_first {
                fs::rename(&watched, path(&format!("{case}-1100-closed"))).unwrap();
            }
        }
    });
    job.succeeded();
    python(
        "
        import collections, glob, os
        cuts = collections.Counter()
        for path in glob.glob('*-*-*.h5'):
            case, flushed, _ = path.split('-')
            cuts[case] += 1
            row = np.arange(int(flushed))
            try:
                with h5py.File(path) as f:
                    for member, want in ('0', row), ('1', np.sqrt(row)):
                        assert np.array_equal(f['t'][member][:len(row)], want)
            except Exception as error:
                raise AssertionError(path) from error
            assert os.path.getsize(path) < 64 << 10, f'{path} wastes room'
        assert len(cuts) == 14 and min(cuts.values()) >= 10, cuts
        ",
        &[],
    );
}
