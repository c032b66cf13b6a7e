//! Reading files that other programs wrote: each rule of conversion, and each refusal.

mod enums;
mod from_c;
mod members;
mod numbers;
mod sequences;
mod storage;
mod text;
mod to_h5py;

use h5mpi::{File, H5MpiType, Result};
use h5mpi_suite::{python, scratch};

/// Runs Python that fills the new file `f`. There, `table(name, dtype, rows)` writes a dataset,
/// and `column(name, dtype, values)` writes one whose only member is `x`.
#[track_caller]
fn written_by_h5py(source: &str) -> File {
    let frame = "
        import os
        def table(name, dtype, rows, **options):
            f.create_dataset(name, data=np.array(rows, dtype), **options)
        def column(name, dtype, values):
            table(name, [('x', dtype)], [(value,) for value in values])
        with h5py.File('h5py.h5', 'w') as f:
            exec(textwrap.dedent(sys.argv[1]))";
    python(frame, &[&source]);
    File::open(scratch().join("h5py.h5")).unwrap()
}

/// The member `x` of each row, as a `T`.
fn column<T: H5MpiType>(file: &File, name: &str) -> Result<Vec<T>> {
    #[derive(H5MpiType)]
    struct Row<T> {
        x: T,
    }
    Ok(file.read::<Row<T>>(name)?.into_iter().map(|row| row.x).collect())
}

/// The same, into a field that is marked `lossy`.
fn lossy_column<T: H5MpiType>(file: &File, name: &str) -> Result<Vec<T>> {
    #[derive(H5MpiType)]
    struct Row<T> {
        #[h5mpi(lossy)]
        x: T,
    }
    Ok(file.read::<Row<T>>(name)?.into_iter().map(|row| row.x).collect())
}
