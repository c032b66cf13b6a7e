//! From a file that the system has cached, into a buffer that exists. Both sides find the table by
//! its name in each timed call.

use std::ops::Range;
use std::path::Path;

use h5mpi::{H5MpiType, Storage};
use h5mpi_suite::bench::Timer;
use h5mpi_suite::shapes::*;
use hdf5::{Dataspace, Datatype, H5Type, OpenMode};
use hdf5_sys::h5p::H5P_DEFAULT;
use hdf5_sys::h5t::{self, H5T_class_t, H5T_order_t};
use mpi::traits::*;

use crate::{SIZES, Team};

/// What is timed.
#[derive(Clone, Copy)]
pub(crate) enum Timed {
    /// One of many reads from an open file.
    Again,
    /// The first read from a file that has just been opened.
    First,
    /// That read with the opening and the closing.
    Whole,
}

impl Timed {
    /// One side's repetition.
    pub(crate) fn side<F>(
        self,
        team: Team,
        open: impl Fn() -> F,
        mut read: impl FnMut(&F),
    ) -> impl FnMut(&mut Timer) {
        let held = if let Self::Again = self { team.work(&open) } else { None };
        move |timer| match self {
            Self::Again => timer.batch(|| held.as_ref().map(&mut read)),
            Self::First => {
                let file = team.work(&open);
                timer.once(|| file.as_ref().map(&mut read));
            }
            Self::Whole => timer.batch(|| team.work(|| read(&open()))),
        }
    }
}

pub(crate) fn table_read<T: Shape>(team: Team, timed: Timed) {
    compare::<T, T::Twin, T>(team, timed, false);
}

pub(crate) fn foreign_read<T: Shape>(team: Team) {
    compare::<T, T::Twin, T>(team, Timed::Again, true);
}

/// Two fields of each shape.
pub(crate) fn subset_reads(team: Team) {
    macro_rules! subset {
        ($shape:ident: $($field:ident: $type:ty),*) => {{
            subset!(@declare Ours, H5MpiType, $shape, $($field: $type),*);
            subset!(@declare Theirs, H5Type, $shape, $($field: $type),*);
            compare::<$shape, Theirs, Ours>(team, Timed::Again, false);
        }};
        (@declare $name:ident, $derive:ident, $shape:ident, $($field:ident: $type:ty),*) => {
            #[derive($derive, Clone, Copy, Debug, Default, PartialEq)]
            #[repr(C)]
            struct $name {
                $($field: $type,)*
            }

            impl Sample for $name {
                fn sample(i: usize) -> Self {
                    let $shape { $($field,)* .. } = $shape::sample(i);
                    Self { $($field,)* }
                }
            }
        };
    }
    subset!(Particle: pos: [f64; 3], id: i64);
    subset!(Cell: density: f64, material: i32);
    subset!(Dense: id: u64, mass: f32);
    subset!(Small: value: f64, flag: u8);
    subset!(Wide: d2: f32, b7: i16);
    subset!(Nested: level: u16, id: u32);
    subset!(Tagged: pos: [f64; 3], id: u64);
    subset!(Skipping: id: u64, mass: f32);
}

fn compare<Stored: Shape, Theirs: H5Type + Sample, Ours: H5MpiType + Sample>(
    team: Team,
    timed: Timed,
    is_foreign: bool,
) {
    let (bench, path) = (team.bench, team.bench.path("table.h5"));
    for row in bench.rows(Stored::NAME, SIZES) {
        if team.is_first() {
            store::<Stored::Twin>(&path, row.size(), is_foreign);
        }
        bench.world().barrier();
        let share = team.share(row.size());
        let (mut twins, mut records) =
            (Theirs::samples(1..share.len() + 1), Ours::samples(1..share.len() + 1));
        let datatype = Datatype::from_type::<Theirs>().unwrap();
        // SAFETY: the type is that of the twins, of which there is one for each row.
        let baseline = |file: &_| unsafe {
            read_slice(file, "t", &datatype, &share, twins.as_mut_ptr().cast())
        };
        let h5mpi = |file: &h5mpi::File| file.read_into("t", &mut records).unwrap();
        row.compare(
            "hdf5-packed",
            timed.side(team, || team.baseline_file(&path, OpenMode::Read), baseline),
            timed.side(team, || team.open(&path), h5mpi),
        );
        assert!(twins == Theirs::samples(share.clone()) && records == Ours::samples(share));
        bench.remove(&path);
    }
}

/// A compressed table from start to end, so many rows a call. The baseline keeps its dataset open.
pub(crate) fn window_read(team: Team) {
    const LEN: usize = 1 << 14;
    let (bench, path) = (team.bench, team.bench.path("table.h5"));
    for row in bench.rows(Particle::NAME, [16, 1024]) {
        let windows = || (0..LEN).step_by(row.size()).map(|first| first..first + row.size());
        let open = team.work(|| {
            let file = team.create(&path);
            file.write_with("t", Particle::samples(0..LEN), &Storage::new().deflate(1)).unwrap();
            file.close().unwrap();
            (team.baseline_file(&path, OpenMode::Read).dataset("t").unwrap(), team.open(&path))
        });
        let (theirs, ours) = open.unzip();
        let check =
            |ids: Option<i64>| assert!(ids.is_none_or(|sum| sum == (0..LEN as i64).sum::<i64>()));
        let baseline = |dataset: &hdf5::Dataset| {
            let rows =
                windows().flat_map(|rows| dataset.read_slice_1d::<ParticleTwin, _>(rows).unwrap());
            rows.map(|twin| twin.id).sum()
        };
        let h5mpi = |file: &h5mpi::File| {
            let rows = windows().flat_map(|rows| file.read_rows::<Particle>("t", rows).unwrap());
            rows.map(|record| record.id).sum()
        };
        row.compare(
            "hdf5-packed",
            |timer| check(timer.once(|| theirs.as_ref().map(baseline))),
            |timer| check(timer.once(|| ours.as_ref().map(h5mpi))),
        );
        drop((theirs, ours));
        bench.remove(&path);
    }
}

/// The baseline reads each dataset into a vector that it keeps, and scatters that into the records.
pub(crate) fn column_read(team: Team) {
    let (bench, path) = (team.bench, team.bench.path("table.h5"));
    for row in bench.rows(Particle::NAME, SIZES) {
        let share = team.share(row.size());
        let (file, expected) = (team.create(&path), Particle::samples(share.clone()));
        file.write_with("t", &expected, &Storage::new().columns()).unwrap();
        file.close().unwrap();
        let (theirs, ours) = (team.baseline_file(&path, OpenMode::Read), team.open(&path));
        let [mut twins, mut records] = [(); 2].map(|()| vec![Particle::default(); share.len()]);
        let mut buffer = vec![[0.0_f64; 3]; share.len()];
        macro_rules! column_reader {
            ($($field:ident: $number:ty $([$width:literal])?),*) => {{
                $(let $field = Datatype::from_type::<$number>().unwrap();)*
                let (theirs, share, twins, buffer) = (&theirs, &share, &mut twins, &mut buffer);
                move || {$(
                    let name = concat!("t/", stringify!($field));
                    let (part, shape) = ((share.clone(), $(0..$width)?), [share.len(), $($width)?]);
                    // SAFETY: the buffer has room for the widest field of each row.
                    unsafe { read_part(theirs, name, &$field, part, &shape, buffer.as_mut_ptr().cast()) };
                    let values = bytemuck::cast_slice(buffer);
                    twins.iter_mut().zip(values).for_each(|(twin, value)| twin.$field = *value);
                )*}
            }};
        }
        let mut baseline =
            column_reader!(kind: u8, pos: f64[3], mass: f32, vel: f64[3], flags: u16, id: i64);
        row.compare(
            "hdf5-columns",
            |timer| timer.batch(&mut baseline),
            |timer| timer.batch(|| ours.read_into("t", &mut records).unwrap()),
        );
        assert!(twins == expected && records == expected);
        drop((theirs, ours));
        bench.remove(&path);
    }
}

/// The `hdf5` crate reads part of a dataset only into new memory, so this calls HDF5 as it does.
///
/// # Safety
///
/// `to` must have room for a value of `datatype` for each of `rows`.
pub(crate) unsafe fn read_slice(
    file: &hdf5::File,
    name: &str,
    datatype: &Datatype,
    rows: &Range<usize>,
    to: *mut u8,
) {
    // SAFETY: the part has as many values as `rows`.
    unsafe { read_part(file, name, datatype, rows.clone(), &[rows.len()], to) }
}

/// # Safety
///
/// `to` must have room for an array of `datatype` with the `shape` of the `part`.
unsafe fn read_part(
    file: &hdf5::File,
    name: &str,
    datatype: &Datatype,
    part: impl Into<hdf5::Selection>,
    shape: &[usize],
    to: *mut u8,
) {
    let dataset = file.dataset(name).unwrap();
    let selected = dataset.space().unwrap().select(part.into()).unwrap();
    let memory = Dataspace::try_new(shape).unwrap();
    let (dataset, datatype, memory, selected) =
        (dataset.id(), datatype.id(), memory.id(), selected.id());
    // SAFETY: the ids are live, and `to` has room for the memory space.
    let status = unsafe {
        hdf5_sys::h5d::H5Dread(dataset, datatype, memory, selected, H5P_DEFAULT, to.cast())
    };
    assert!(status >= 0);
}

fn store<T: H5Type + Sample>(path: &Path, len: usize, is_foreign: bool) {
    let packed = Datatype::from_descriptor(&T::type_descriptor().to_packed_repr()).unwrap();
    let stored = if is_foreign { big_endian(&packed) } else { packed };
    let file = hdf5::File::create(path).unwrap();
    let dataset = file.new_dataset_builder().empty_as(stored).shape(len).create("t").unwrap();
    dataset.write(&T::samples(0..len)).unwrap();
}

/// `H5Tset_order` alone refuses a compound that holds an enum, even one of a single byte.
fn big_endian(datatype: &Datatype) -> Datatype {
    let id = datatype.id();
    // SAFETY: the ids are live, each new one gets an owner, and each name is freed once.
    unsafe {
        let own = |id| hdf5::from_id::<Datatype>(id).unwrap();
        if h5t::H5Tget_class(id) != H5T_class_t::H5T_COMPOUND {
            let copy = own(h5t::H5Tcopy(id));
            assert!(
                copy.size() == 1 || h5t::H5Tset_order(copy.id(), H5T_order_t::H5T_ORDER_BE) >= 0
            );
            return copy;
        }
        let compound = own(h5t::H5Tcreate(H5T_class_t::H5T_COMPOUND, datatype.size()));
        for index in 0..h5t::H5Tget_nmembers(id) as u32 {
            let (name, offset) =
                (h5t::H5Tget_member_name(id, index), h5t::H5Tget_member_offset(id, index));
            let member = big_endian(&own(h5t::H5Tget_member_type(id, index)));
            assert!(h5t::H5Tinsert(compound.id(), name, offset, member.id()) >= 0);
            hdf5_sys::h5::H5free_memory(name.cast());
        }
        compound
    }
}
