//! Record files against MPI-IO with the struct type of the `mpi` crate's derive.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::{fs, io};

use h5mpi::{Decomposition, Grid, H5MpiType, RecordFile};
use h5mpi_suite::bench::{self, Bench};
use h5mpi_suite::{for_each_shape, shapes::*};
use mpi::ffi;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

fn main() {
    bench::main(&[
        ("record-file", |bench| for_each_shape!(write_and_read(bench))),
        ("record-read", |bench| for_each_shape!(read(bench))),
        ("record-grid", grid),
    ]);
}

/// A file as a user of plain MPI has it.
struct Plain(ffi::MPI_File);

impl Plain {
    fn open(world: &SimpleCommunicator, path: &Path, mode: u32) -> Self {
        let name = CString::new(path.as_os_str().as_bytes()).unwrap();
        // SAFETY: the name ends in a NUL.
        unsafe {
            let (mut file, info) = (ffi::RSMPI_FILE_NULL, ffi::RSMPI_INFO_NULL);
            assert_eq!(
                ffi::MPI_File_open(world.as_raw(), name.as_ptr(), mode as _, info, &mut file),
                0
            );
            Self(file)
        }
    }

    /// Writes a new file as durably as h5mpi does: flushed, and renamed once it is complete.
    fn replace(world: &SimpleCommunicator, path: &Path, write: impl FnOnce(ffi::MPI_File) -> i32) {
        let draft = path.with_extension("partial");
        let file = Self::open(world, &draft, ffi::MPI_MODE_CREATE | ffi::MPI_MODE_WRONLY);
        // SAFETY: the file is open.
        assert_eq!((write(file.0), unsafe { ffi::MPI_File_sync(file.0) }), (0, 0));
        drop(file);
        if world.rank() == 0 {
            fs::rename(draft, path).unwrap();
            fs::File::open(path.parent().unwrap()).unwrap().sync_all().unwrap();
        }
        world.barrier();
    }

    fn write<T: Shape>(world: &SimpleCommunicator, path: &Path, records: &[T::Twin]) {
        let (len, datatype) = (records.len(), T::Twin::equivalent_datatype().as_raw());
        let at = (world.rank() as usize * len * T::LAYOUT.packed_size()) as _;
        // SAFETY: the datatype describes the records.
        Self::replace(world, path, |file| unsafe {
            let (records, ignore) = (records.as_ptr().cast(), ffi::RSMPI_STATUS_IGNORE);
            ffi::MPI_File_write_at_all(file, at, records, len as _, datatype, ignore)
        });
    }

    fn read<T: Shape>(world: &SimpleCommunicator, path: &Path, records: &mut [T::Twin]) {
        let (len, datatype) = (records.len(), T::Twin::equivalent_datatype().as_raw());
        let at = (world.rank() as usize * len * T::LAYOUT.packed_size()) as _;
        let file = Self::open(world, path, ffi::MPI_MODE_RDONLY);
        // SAFETY: the datatype describes the records, and the file holds valid ones.
        let code = unsafe {
            let (records, ignore) = (records.as_mut_ptr().cast(), ffi::RSMPI_STATUS_IGNORE);
            ffi::MPI_File_read_at_all(file.0, at, records, len as _, datatype, ignore)
        };
        assert_eq!(code, 0);
    }
}

impl Drop for Plain {
    fn drop(&mut self) {
        // SAFETY: the file is open.
        unsafe { ffi::MPI_File_close(&mut self.0) };
    }
}

fn write_and_read<T: Shape>(bench: &Bench) {
    compare::<T>(bench, true);
}

fn read<T: Shape>(bench: &Bench) {
    compare::<T>(bench, false);
}

/// What the disk allows: bytes that need no packing, put into storage and read again.
fn write_and_read_raw(
    world: &SimpleCommunicator,
    path: &Path,
    at: u64,
    bytes: &mut [u8],
) -> io::Result<()> {
    let file =
        fs::File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    file.write_all_at(bytes, at)?;
    file.sync_all()?;
    if world.rank() == 0 {
        fs::File::open(path.parent().unwrap())?.sync_all()?;
    }
    world.barrier();
    file.read_exact_at(bytes, at)
}

/// Records on both ranks together.
const SIZES: [usize; 2] = [2048, 1 << 20];

fn compare<T: Shape>(bench: &Bench, writes: bool) {
    for row in bench.rows(T::NAME, SIZES) {
        let (world, path, len) = (bench.world(), bench.path("records.bin"), row.size() / 2);
        let mine = world.rank() as usize * len..(world.rank() as usize + 1) * len;
        let (records, twins) = (T::samples(mine.clone()), T::Twin::samples(mine));
        let (mut found, mut found_twins) = (T::samples(1..len + 1), T::Twin::samples(1..len + 1));
        let write = || {
            let file = RecordFile::create_parallel(world, &path)?;
            file.append(&records)?;
            file.close()
        };
        write().unwrap();
        let prepare = || writes.then(|| bench.remove(&path)).is_some();
        let mut ours = |timer: &mut bench::Timer| {
            let writes = prepare();
            timer.once(|| {
                if writes {
                    write().unwrap();
                }
                RecordFile::open_parallel(world, &path).unwrap().read_into(&mut found).unwrap();
            });
        };
        row.compare(
            "struct-type",
            |timer| {
                let writes = prepare();
                timer.once(|| {
                    if writes {
                        Plain::write::<T>(world, &path, &twins);
                    }
                    Plain::read::<T>(world, &path, &mut found_twins);
                });
            },
            &mut ours,
        );
        let mut bytes = vec![1; len * T::LAYOUT.packed_size()];
        let (raw_path, at) = (bench.path("raw.bin"), (world.rank() as usize * bytes.len()) as u64);
        let raw = |timer: &mut bench::Timer| {
            bench.remove(&raw_path);
            timer.once(|| write_and_read_raw(world, &raw_path, at, &mut bytes).unwrap());
        };
        if writes && row.size() == SIZES[1] {
            row.compare("raw-write", raw, ours);
        }
        assert!(found == records && found_twins == twins);
    }
}

/// A ghosted cube, cut along its last axis, against a file view and a subarray in memory.
fn grid(bench: &Bench) {
    for row in bench.rows(Cell::NAME, [32, 96]) {
        let (world, side) = (bench.world(), row.size());
        let cuts = Decomposition::builder([side; 3]).ranks([1, 1, 2]).build(world).unwrap();
        let grid =
            Grid::from_fn(&cuts, [1; 3], |[i, j, k]| Cell::sample((i * side + j) * side + k))
                .unwrap();
        let subarray = |whole: [usize; 3], start: [usize; 3], cell| {
            let [whole, part, start] =
                [whole, grid.shape(), start].map(|axes| axes.map(|at| at as i32));
            let (mut made, order) = (cell, ffi::MPI_ORDER_C as i32);
            // SAFETY: the part lies within the whole.
            unsafe {
                ffi::MPI_Type_create_subarray(
                    3, &whole[0], &part[0], &start[0], order, cell, &mut made,
                );
                ffi::MPI_Type_commit(&mut made);
            }
            made
        };
        let stored = mpi::datatype::UserDatatype::contiguous(
            Cell::LAYOUT.packed_size() as i32,
            &u8::equivalent_datatype(),
        );
        let in_file = subarray([side; 3], cuts.share().map(|range| range.start), stored.as_raw());
        let in_memory =
            subarray(grid.shape_with_ghosts(), [1; 3], CellTwin::equivalent_datatype().as_raw());
        let [theirs, ours] = ["theirs.bin", "ours.bin"].map(|name| bench.path(name));
        // SAFETY: the datatypes describe the grid, whose cells have the layout of their twins.
        let write = |file| unsafe {
            let cells = grid.as_slice().as_ptr().cast();
            ffi::MPI_File_set_view(
                file,
                0,
                ffi::RSMPI_UINT8_T,
                in_file,
                c"native".as_ptr(),
                ffi::RSMPI_INFO_NULL,
            );
            ffi::MPI_File_write_at_all(file, 0, cells, 1, in_memory, ffi::RSMPI_STATUS_IGNORE)
        };
        row.compare(
            "file-view",
            |timer| {
                bench.remove(&theirs);
                timer.once(|| Plain::replace(world, &theirs, write));
            },
            |timer| {
                bench.remove(&ours);
                timer.once(|| {
                    let file = RecordFile::create_parallel(world, &ours).unwrap();
                    file.append_grid(&grid).and_then(|()| file.close()).unwrap();
                });
            },
        );
        assert!(fs::read(theirs).unwrap() == fs::read(ours).unwrap());
        // SAFETY: nothing uses them any more.
        [in_file, in_memory].iter_mut().for_each(|made| _ = unsafe { ffi::MPI_Type_free(made) });
    }
}
