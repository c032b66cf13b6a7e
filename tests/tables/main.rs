//! Files and tables, on one process and on several ranks.

mod appending;
mod attributes;
mod background;
mod bad_input;
mod callbacks;
mod counting;
mod faults;
mod kills;
mod lifetime;
mod logs;
mod reading;
mod resources;
mod updating;
mod writers;
mod writing;

use std::ops::Range;
use std::path::Path;

use h5mpi::mpi::traits::Communicator;
use h5mpi::{File, H5MpiType, Storage};
use h5mpi_suite::python;

/// Each way to store a table, with a name for it.
fn storages() -> [(&'static str, Storage); 6] {
    [
        ("rows", Storage::new()),
        ("chunks", Storage::new().chunk(700)),
        ("deflated", Storage::new().chunk(900).shuffle().deflate(1).checksum()),
        ("columns", Storage::new().columns()),
        ("chunked_columns", Storage::new().columns().appendable()),
        ("deflated_columns", Storage::new().columns().chunk(1100).deflate(1)),
    ]
}

/// A rank's part of `0..len`: none for rank 1, and otherwise more for higher ranks.
fn uneven(world: &impl Communicator, len: usize) -> Range<usize> {
    let before =
        |rank| (0..rank as usize).filter(|&rank| rank != 1).map(|rank| rank + 1).sum::<usize>();
    let start = |rank| len * before(rank) / before(world.size());
    start(world.rank())..start(world.rank() + 1)
}

/// What `read` gives a rank.
fn even(world: &impl Communicator, len: usize) -> Range<usize> {
    let size = world.size() as usize;
    let start = |rank: usize| rank * (len / size) + rank.min(len % size);
    start(world.rank() as usize)..start(world.rank() as usize + 1)
}

/// Writes a file with the one table `t`.
fn save<T: H5MpiType>(path: &Path, records: impl AsRef<[T]>) {
    let file = File::create(path).unwrap();
    file.write("t", records).unwrap();
    file.close().unwrap();
}

/// Has h5py check that, in each file, each table holds the first `len` samples of `Particle`.
fn check_particles(paths: &[impl AsRef<Path>], names: &[&str], len: usize) {
    let (names, len) = (names.join(","), len.to_string());
    let paths = Vec::from_iter(paths.iter().map(|path| path.as_ref().to_str().unwrap())).join(",");
    python(
        "
        i = np.arange(int(sys.argv[3]))
        real = lambda i: i % 2**20 / 4
        vector = lambda i: np.stack([real(i), -real(i + 1), 2 * real(i + 2)], axis=1)
        want = dict(kind=i % 61, pos=vector(i), mass=real(i + 3), vel=vector(i + 4), flags=i % 1021, id=i)
        for path in sys.argv[1].split(','):
            for name in sys.argv[2].split(','):
                table = h5py.File(path)[name]
                is_rows = isinstance(table, h5py.Dataset)
                assert is_rows != ('columns' in name), (path, name)
                assert list(table.dtype.names if is_rows else table) == list(want), (path, name)
                table = table[:] if is_rows else table
                for field, values in want.items():
                    assert np.array_equal(table[field][:], values), (path, name, field)
        ",
        &[&paths, &names, &len],
    );
}
