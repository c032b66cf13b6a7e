//! Windows against MPI's own one-sided calls. Each rank works on the other, inside a fence.

use std::collections::BTreeMap;

use h5mpi::layout::{Kind, Layout};
use h5mpi::{H5MpiType, Operation, Window, mpi_datatype};
use h5mpi_suite::bench::{self, Bench};
use h5mpi_suite::shapes::*;
use mpi::datatype::DatatypeRef;
use mpi::ffi;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

/// A window in memory that MPI allocates, which is the fastest kind.
struct Plain<T> {
    raw: ffi::MPI_Win,
    records: *mut [T],
}

impl<T: Copy> Plain<T> {
    fn new(world: &SimpleCommunicator, records: &[T]) -> Self {
        let (bytes, unit) = (size_of_val(records) as _, size_of::<T>() as _);
        // SAFETY: MPI gives room for the records.
        unsafe {
            let (mut raw, mut first) = (ffi::RSMPI_WIN_NULL, std::ptr::null_mut::<T>());
            let (info, place) = (ffi::RSMPI_INFO_NULL, (&raw mut first).cast());
            ffi::MPI_Win_allocate(bytes, unit, info, world.as_raw(), place, &mut raw);
            first.copy_from(records.as_ptr(), records.len());
            Self { raw, records: std::ptr::slice_from_raw_parts_mut(first, records.len()) }
        }
    }

    fn fence(&self, work: impl FnOnce(ffi::MPI_Win)) {
        // SAFETY: the window is live.
        unsafe {
            ffi::MPI_Win_fence(ffi::MPI_MODE_NOPRECEDE as _, self.raw);
            work(self.raw);
            ffi::MPI_Win_fence(ffi::MPI_MODE_NOSUCCEED as _, self.raw);
        }
    }

    fn records(&mut self) -> &mut [T] {
        // SAFETY: no fence is open.
        unsafe { &mut *self.records }
    }
}

impl<T> Drop for Plain<T> {
    fn drop(&mut self) {
        // SAFETY: the window is live.
        unsafe { ffi::MPI_Win_free(&mut self.raw) };
    }
}

/// MPI accumulates one scalar type at a time: these are a cube's fields of one, on both sides.
struct OneScalar {
    origin: ffi::MPI_Datatype,
    target: ffi::MPI_Datatype,
}

type Offsets = BTreeMap<&'static str, Vec<usize>>;

fn collect_offsets(layout: &Layout, at: usize, offsets: &mut Offsets) {
    match layout.kind() {
        Kind::Scalar(scalar) => offsets.entry(scalar.name()).or_default().push(at),
        Kind::Array { element, len } => {
            (0..len)
                .for_each(|index| collect_offsets(element, at + index * element.size(), offsets));
        }
        _ => layout
            .stored_fields()
            .for_each(|(field, of)| collect_offsets(of, at + field.offset(), offsets)),
    }
}

fn scalar_type(name: &str) -> h5mpi::Result<DatatypeRef<'static>> {
    match name {
        "u8" => mpi_datatype::<u8>(),
        "u16" => mpi_datatype::<u16>(),
        "u32" => mpi_datatype::<u32>(),
        "u64" => mpi_datatype::<u64>(),
        "i16" => mpi_datatype::<i16>(),
        "i32" => mpi_datatype::<i32>(),
        "i64" => mpi_datatype::<i64>(),
        "f32" => mpi_datatype::<f32>(),
        "f64" => mpi_datatype::<f64>(),
        _ => unreachable!("no shape has a field of type {name}"),
    }
}

impl OneScalar {
    /// For a cube of `side` at the start of one of [`WHOLE`].
    fn all(layout: &Layout, side: usize) -> Vec<Self> {
        let mut offsets = Offsets::new();
        collect_offsets(layout, 0, &mut offsets);
        let one = |(name, offsets): (&str, Vec<usize>)| {
            let scalar = scalar_type(name).unwrap().as_raw();
            let offsets = Vec::from_iter(offsets.into_iter().map(|at| at as ffi::MPI_Aint));
            let [whole, part, start] = [WHOLE, side, 0].map(|len| [len as i32; 3]);
            let [mut fields, mut record, mut origin, mut target] = [scalar; 4];
            // SAFETY: each list has the length that goes with it.
            unsafe {
                let is_struct = !layout.fields().is_empty();
                if is_struct {
                    ffi::MPI_Type_create_hindexed_block(
                        offsets.len() as _,
                        1,
                        &offsets[0],
                        scalar,
                        &mut fields,
                    );
                    ffi::MPI_Type_create_resized(fields, 0, layout.size() as _, &mut record);
                }
                ffi::MPI_Type_contiguous(side.pow(3) as _, record, &mut origin);
                let order = ffi::MPI_ORDER_C as _;
                ffi::MPI_Type_create_subarray(
                    3,
                    &whole[0],
                    &part[0],
                    &start[0],
                    order,
                    record,
                    &mut target,
                );
                ffi::MPI_Type_commit(&mut origin);
                ffi::MPI_Type_commit(&mut target);
                if is_struct {
                    ffi::MPI_Type_free(&mut fields);
                    ffi::MPI_Type_free(&mut record);
                }
            }
            Self { origin, target }
        };
        offsets.into_iter().map(one).collect()
    }

    fn accumulate<T>(
        all: &[Self],
        values: &[T],
        rank: i32,
        corner: [usize; 3],
        window: ffi::MPI_Win,
    ) {
        let at = ((corner[0] * WHOLE + corner[1]) * WHOLE + corner[2]) as _;
        for Self { origin, target } in all {
            // SAFETY: the datatypes describe the values, and a cube within the window.
            unsafe {
                ffi::MPI_Accumulate(
                    values.as_ptr().cast(),
                    1,
                    *origin,
                    rank,
                    at,
                    1,
                    *target,
                    ffi::RSMPI_SUM,
                    window,
                );
            }
        }
    }
}

impl Drop for OneScalar {
    fn drop(&mut self) {
        // SAFETY: nothing uses them any more.
        unsafe {
            ffi::MPI_Type_free(&mut self.origin);
            ffi::MPI_Type_free(&mut self.target);
        }
    }
}

const WHOLE: usize = 64;

/// One cube with sides of the row's size.
pub fn accumulate<T: H5MpiType + Copy + PartialEq>(
    bench: &Bench,
    name: &str,
    sample: fn(usize) -> T,
) {
    for row in bench.rows(name, [4, 32]) {
        add_cubes(bench, &row, row.size(), &[[16; 3]], sample);
    }
}

/// As many cubes of 2 as the row's size, scattered as a particle code would.
pub fn deposit(bench: &Bench) {
    for row in bench.rows(Cell::NAME, [10_000]) {
        let corner =
            |index: usize| [7919, 104_729, 611_953].map(|prime| index * prime % 9973 % (WHOLE - 1));
        add_cubes(bench, &row, 2, &Vec::from_iter((0..row.size()).map(corner)), Cell::sample);
    }
}

fn add_cubes<T: H5MpiType + Copy + PartialEq>(
    bench: &Bench,
    row: &bench::Row,
    side: usize,
    corners: &[[usize; 3]],
    sample: fn(usize) -> T,
) {
    let (world, other) = (bench.world(), 1 - bench.world().rank());
    let [cells, values] = [WHOLE, side].map(|side| Vec::from_iter((0..side.pow(3)).map(sample)));
    let (mut plain, types) = (Plain::new(world, &cells), OneScalar::all(T::LAYOUT, side));
    let mut window = Window::with_shape(world, [WHOLE; 3], cells.clone()).unwrap();
    let theirs = |plain: &Plain<T>| {
        plain.fence(|raw| {
            corners.iter().for_each(|&at| OneScalar::accumulate(&types, &values, other, at, raw))
        });
    };
    let ours = |window: &mut Window<T, 3>| {
        let mut places = corners.iter().map(|corner| (other, corner.map(|at| at..at + side)));
        window
            .fence(|epoch| places.try_for_each(|at| epoch.accumulate(at, &values, Operation::Sum)))
            .unwrap();
    };
    theirs(&plain);
    ours(&mut window);
    assert!(window[..] == *plain.records() && window[..] != cells);
    row.compare(
        "mpi-accumulate",
        |timer| timer.batch(|| theirs(&plain)),
        |timer| timer.batch(|| ours(&mut window)),
    );
}

const LENGTHS: [usize; 3] = [1, 1024, 1 << 17];

pub fn put<T: Shape>(bench: &Bench) {
    for row in bench.rows(T::NAME, LENGTHS) {
        let (world, len, other) = (bench.world(), row.size(), 1 - bench.world().rank());
        let mut plain = Plain::new(world, &T::Twin::samples(0..len));
        let mut window = Window::new(world, T::samples(0..len)).unwrap();
        let (records, twins) = (T::samples(1..len + 1), T::Twin::samples(1..len + 1));
        let (count, datatype) = (len as i32, T::Twin::equivalent_datatype().as_raw());
        // SAFETY: the datatype describes the records on both sides.
        let theirs = |raw| unsafe {
            ffi::MPI_Put(twins.as_ptr().cast(), count, datatype, other, 0, count, datatype, raw);
        };
        row.compare(
            "mpi-put",
            |timer| timer.batch(|| plain.fence(theirs)),
            |timer| {
                timer.batch(|| window.fence(|epoch| epoch.put((other, 0..len), &records)).unwrap())
            },
        );
        assert!(window[..] == records && *plain.records() == twins);
    }
}

/// With `waits` the records are there at once, and otherwise when the fence ends, as MPI's are.
pub fn get<T: Shape>(bench: &Bench, waits: bool) {
    for row in bench.rows(T::NAME, LENGTHS) {
        get_runs::<T>(bench, &row, row.size(), waits);
    }
    for row in bench.rows(&format!("{}/singly", T::NAME), [1024]) {
        get_runs::<T>(bench, &row, 1, waits);
    }
}

/// All of the other rank's records, `run` of them with each call.
fn get_runs<T: Shape>(bench: &Bench, row: &bench::Row, run: usize, waits: bool) {
    let (world, len, other) = (bench.world(), row.size(), 1 - bench.world().rank());
    let mut plain = Plain::new(world, &T::Twin::samples(0..len));
    let mut window = Window::new(world, T::samples(0..len)).unwrap();
    let (mut records, mut twins) = (T::samples(1..len + 1), T::Twin::samples(1..len + 1));
    let (count, datatype) = (run as i32, T::Twin::equivalent_datatype().as_raw());
    let first = twins.as_mut_ptr();
    // SAFETY: the datatype describes the records on both sides.
    let theirs = |raw, at: usize| unsafe {
        ffi::MPI_Get(first.add(at).cast(), count, datatype, other, at as _, count, datatype, raw);
    };
    let starts = || (0..len).step_by(run);
    let mut ours = |timer: &mut bench::Timer| {
        timer.batch(|| {
            let fence = window.fence(|epoch| {
                starts().zip(records.chunks_mut(run)).try_for_each(|(at, room)| match waits {
                    true => epoch.get_into((other, at..at + run), room),
                    false => epoch.get_later((other, at..at + run), room),
                })
            });
            fence.unwrap();
        });
    };
    let together = |raw| starts().for_each(|at| theirs(raw, at));
    row.compare("mpi-get", |timer| timer.batch(|| plain.fence(together)), &mut ours);
    if waits {
        // SAFETY: the window is live, and no fence is open.
        let locked = |at| unsafe {
            ffi::MPI_Win_lock(ffi::MPI_LOCK_SHARED as _, other, 0, plain.raw);
            theirs(plain.raw, at);
            ffi::MPI_Win_unlock(other, plain.raw);
        };
        let each = || {
            world.barrier();
            starts().for_each(locked);
            world.barrier();
        };
        row.compare("mpi-lock-get", |timer| timer.batch(each), &mut ours);
    }
    assert!(window[..] == records && *plain.records() == twins);
}
