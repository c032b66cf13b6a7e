//! What h5mpi compresses, as other programs see it.

use std::fs;

use h5mpi::mpi::traits::*;
use h5mpi::{Decomposition, File, Grid, Storage};
use h5mpi_suite::shapes::{Cell, Noisy, Particle};
use h5mpi_suite::*;

const ROWS: usize = 30_000;

fn storages() -> [(&'static str, Storage); 4] {
    let shuffled = Storage::new().shuffle();
    [
        ("deflate", shuffled.clone().deflate(1)),
        ("zstd", shuffled.clone().zstd(1)),
        ("deflate_columns", Storage::new().columns().chunk(999).deflate(6).checksum()),
        ("zstd_columns", shuffled.columns().chunk(7001).zstd(3).checksum()),
    ]
}

/// Writes, grows and changes tables, with a `share` of each call that ends inside a chunk.
fn write_tables(file: &File, share: impl Fn(usize) -> std::ops::Range<usize>) {
    let (particles, cells) = (Particle::noisy(0..ROWS), Cell::noisy(0..ROWS));
    file.write("particles/plain", &particles[share(ROWS)]).unwrap();
    file.write("cells/plain", &cells[share(ROWS)]).unwrap();
    for (name, storage) in storages() {
        file.write_with(&format!("cells/{name}"), &cells[share(ROWS)], &storage).unwrap();
        let name = format!("particles/{name}");
        let mut first = particles[..20_000].to_vec();
        first[4000..4300].fill(Particle::default());
        file.write_with(&name, &first[share(20_000)], &storage).unwrap();
        file.flush().unwrap();
        file.append(&name, &particles[20_000..][share(ROWS - 20_000)]).unwrap();
        file.update(&name, 4000 + share(300).start, &particles[4000..][share(300)]).unwrap();
        assert!(file.read_rows::<Particle>(&name, 0..ROWS).unwrap() == particles, "{name}");
    }
}

#[test]
fn other_programs_read_what_one_process_and_many_ranks_compress() {
    let job = Job::new(3).env("H5MPI_THREADS", "2").on_world(|world| {
        let rank = world.rank() as usize;
        let file = File::create_parallel(world, scratch().join("parallel.h5")).unwrap();
        write_tables(&file, |len| {
            [0, len / 3 + 1, len / 3 + 1, len][rank]..[len / 3 + 1, len / 3 + 1, len][rank]
        });
        file.close().unwrap();

        // The chunks follow none of the cuts, and reach past every end.
        let cuts = Decomposition::builder([21, 34, 25]).ranks([1, 1, 3]).build(world).unwrap();
        let value = |[i, j, k]: [usize; 3]| ((i * 34 + j) * 25 + k) as f64;
        let grid = Grid::from_fn(&cuts, [1; 3], value).unwrap();
        let file = File::create_parallel(world, scratch().join("grids.h5")).unwrap();
        for (name, storage) in &storages()[..2] {
            file.write_grid_with(name, &grid, &storage.clone().chunk_shape([8, 9, 7])).unwrap();
        }
        file.close().unwrap();
    });
    job.succeeded();
    let file = File::create(scratch().join("serial.h5")).unwrap();
    write_tables(&file, |len| 0..len);
    file.close().unwrap();

    readers(
        "
        import hdf5plugin, netCDF4, zlib
        for path in ['serial.h5', 'parallel.h5']:
            for group in h5py.File(path).values():
                plain = group['plain'][:]
                for name, table in group.items():
                    for field in plain.dtype.names:
                        assert np.array_equal(table[field][:], plain[field]), (path, name, field)

                rows = group['deflate'].chunks[0]
                chunks = [plain[at:at + rows].view('u1').reshape(-1, plain.itemsize) for at in range(0, len(plain), rows)]
                by_zlib = sum(len(zlib.compress(chunk.T.tobytes(), 1)) for chunk in chunks)
                assert group['deflate'].id.get_storage_size() <= 1.02 * by_zlib
                assert group['zstd'].id.get_storage_size() <= by_zlib
                assert group['zstd'].id.get_create_plist().get_filter(1)[::2] == (32015, (1,))

        grids = netCDF4.Dataset('grids.h5')
        assert grids['zstd'].filters()['zstd'] and grids['deflate'].filters()['zlib']
        for grid in grids.variables.values():
            assert np.array_equal(grid[:], np.arange(21 * 34 * 25).reshape(21, 34, 25))
        ",
        &[],
    );
    // Debian's HDF5 is older, and has no plugin.
    python("assert h5py.File('grids.h5')['deflate'][20, 33, 24] == 21 * 34 * 25 - 1", &[]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
fn each_rank_writes_only_its_own_chunks() {
    let written = || -> usize {
        let counters = fs::read_to_string("/proc/self/io").unwrap();
        counters.lines().find_map(|line| line.strip_prefix("wchar: ")).unwrap().parse().unwrap()
    };
    on_ranks([4], |world| {
        let (path, first) = (scratch().join("t.h5"), world.rank() as usize * ROWS);
        let (file, particles) =
            (File::create_parallel(world, &path).unwrap(), Particle::noisy(first..first + ROWS));
        let before = written();
        file.write_with("t", &particles, &Storage::new().chunk(1024).shuffle().deflate(1)).unwrap();
        let own = written() - before;
        file.close().unwrap();
        let quarter = fs::metadata(&path).unwrap().len() as usize / 4;
        assert!(own.abs_diff(quarter) < quarter / 5, "{own} bytes, where a quarter is {quarter}");
        assert!(
            File::open_parallel(world, &path).unwrap().read::<Particle>("t").unwrap() == particles
        );
    });
}

#[test]
fn a_level_out_of_range_is_refused() {
    let file = File::create(scratch().join("t.h5")).unwrap();
    for level in [0, 23] {
        assert_error!(file.write_with("t", [1], &Storage::new().zstd(level)), "not 1 to 22");
    }
    file.close().unwrap();
}
