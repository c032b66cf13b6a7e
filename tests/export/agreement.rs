//! Each language's MPI and HDF5 types must be those of Rust.
//!
//! A rank of each sends two records of patterned bytes, and commits its HDF5 type to a file.

use std::ffi::CString;
use std::fs;

use h5mpi::layout::Field;
use h5mpi::mpi::traits::*;
use h5mpi::mpi::{ffi, topology::SimpleCommunicator};
use h5mpi::{Export, H5MpiType};
use h5mpi_suite::{Job, compile, in_parent, python, python_path, scratch};

use crate::records::{Kinds, Misaligned, Names};

fn export() -> Export {
    Export::new("hard").with::<Kinds>().with::<Names>()
}

fn source(name: &str) -> String {
    format!("{}/tests/export/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn check_message<T: H5MpiType>(world: &SimpleCommunicator, rank: i32) {
    let memory = Vec::from_iter((0..2 * size_of::<T>()).map(|index| (index % 101) as u8));
    let (mut expected, mut end) = (vec![0u8; 2 * T::LAYOUT.packed_size()], 0);
    let datatype = h5mpi::mpi_datatype::<T>().unwrap().as_raw();
    // SAFETY: the buffers hold two records, and two packed records.
    unsafe {
        let (from, to) = (memory.as_ptr().cast(), expected.as_mut_ptr().cast());
        ffi::MPI_Pack(from, 2, datatype, to, expected.len() as i32, &mut end, world.as_raw());
    }
    let (found, _) = world.process_at_rank(rank).receive_vec::<u8>();
    assert_eq!(found, expected, "`{}` from rank {rank}", T::LAYOUT.name());
}

fn check_committed<T: H5MpiType>(file: &str) {
    let name = T::LAYOUT.name();
    let (opened, c_name) =
        (hdf5::File::open(scratch().join(file)).unwrap(), CString::new(name).unwrap());
    let ours = h5mpi::hdf5_memory_type::<T>().unwrap();
    // SAFETY: the ids are live, the name ends in a NUL and the lock is held.
    let equal = hdf5::sync::sync(|| unsafe {
        let theirs = hdf5_sys::h5t::H5Topen2(opened.id(), c_name.as_ptr(), 0);
        let equal = hdf5_sys::h5t::H5Tequal(theirs, ours.id());
        hdf5_sys::h5t::H5Tclose(theirs);
        equal
    });
    assert_eq!(equal, 1, "`{name}` in {file}");
}

#[test]
#[cfg_attr(not(mpi4py), ignore = "needs an mpi4py that was built for this MPI")]
fn every_language_builds_the_types_of_rust_with_mpi4py() {
    compare_types(true);
}

#[test]
#[cfg(not(mpi4py))]
fn every_language_builds_the_types_of_rust_but_for_mpi_in_python() {
    compare_types(false);
}

fn compare_types(python_joins: bool) {
    in_parent(|| {
        let with_packed = export().with::<Misaligned>();
        fs::write(scratch().join("hard.h"), with_packed.c().unwrap()).unwrap();
        fs::write(scratch().join("hard.py"), with_packed.numpy().unwrap()).unwrap();
        fs::write(scratch().join("hard.f90"), export().fortran().unwrap()).unwrap();
        fs::write(scratch().join("other.h"), Export::new("other").with::<Kinds>().c().unwrap())
            .unwrap();
        fs::copy(source("send.c"), scratch().join("send.cpp")).unwrap();
    });
    let (warn, stop, no_cxx) = ("-Wall", "-Werror", "-DOMPI_SKIP_MPICXX");
    let c = compile("c", &[&source("send.c"), &"-std=c11", &"-pedantic", &"-Wextra", &warn, &stop]);
    let cpp = compile("cpp", &[&"send.cpp", &"-std=gnu++11", &no_cxx, &warn, &stop]);
    let fortran = compile("fortran", &[&"hard.f90", &source("send.f90"), &warn, &stop]);

    let file = |name| scratch().join(name);
    let mut job = Job::new(1).and(1, fortran, &[&file("fortran.h5")]);
    job = job.and(1, c, &[&file("c.h5")]).and(1, cpp, &[&file("cpp.h5")]);
    if python_joins {
        job = job.env("PYTHONPATH", scratch()).and(1, python_path(), &[&source("send.py")]);
    }
    let outcome = job.on_world(|world| {
        for rank in 1..world.size() {
            check_message::<Kinds>(world, rank);
            check_message::<Names>(world, rank);
            if rank > 1 {
                check_message::<Misaligned>(world, rank);
            }
        }
    });
    outcome.succeeded();

    // h5py has no HDF5 type for an enum value above `i64::MAX`, so `Names` is compared as it is.
    let script = r#"
        import hard
        with h5py.File("python.h5", "w") as file:
            file["Kinds"], file["Misaligned"] = hard.Kinds, hard.Misaligned
        assert h5py.check_enum_dtype(hard.Names["__reserved"])["ZERO"] == 2**64 - 1
        sys.stdout.buffer.write("".join(hard.Names.names).encode())
    "#;
    assert_eq!(
        python(script, &[]),
        String::from_iter(Names::LAYOUT.fields().iter().map(Field::name))
    );
    ["fortran.h5", "c.h5", "cpp.h5", "python.h5"].into_iter().for_each(check_committed::<Kinds>);
    ["fortran.h5", "c.h5", "cpp.h5"].into_iter().for_each(check_committed::<Names>);
    ["c.h5", "cpp.h5", "python.h5"].into_iter().for_each(check_committed::<Misaligned>);
}

#[test]
fn the_types_alone_need_no_library_and_are_standard() {
    let export = export().without_mpi().without_hdf5();
    let compile_alone = |compiler: &str, name: &str, standard: &str, text: String| {
        fs::write(scratch().join(name), text).unwrap();
        let mut command = std::process::Command::new(compiler);
        command.args([name, standard, "-fsyntax-only", "-Wall", "-Wextra", "-pedantic", "-Werror"]);
        h5mpi_suite::run(command.current_dir(scratch()));
    };
    fs::write(scratch().join("hard.h"), export.c().unwrap()).unwrap();
    compile_alone("gcc", "use.c", "-std=c11", "#include \"hard.h\"\n".into());
    compile_alone("g++", "use.cpp", "-std=c++20", "#include \"hard.h\"\n".into());
    compile_alone("gfortran", "hard.f90", "-std=f2008", export.fortran().unwrap());

    fs::write(scratch().join("hard.py"), export.numpy().unwrap()).unwrap();
    let printed = python("import hard; print(hard.Kinds.itemsize, hasattr(hard, 'mpi_type'))", &[]);
    assert_eq!(printed, format!("{} False\n", size_of::<Kinds>()));
}
