//! Ghosts of scattered records, against PETSc's star forest.

use std::ffi::{CStr, CString, c_int, c_void};
use std::mem::offset_of;
use std::os::unix::ffi::OsStringExt;
use std::process::Command;

use h5mpi::{Exchange, Fields, Operation, fields};
use h5mpi_suite::bench::Bench;
use h5mpi_suite::shapes::{Cell, Particle, Shape};
use mpi::traits::*;

/// `star_forest.c`, compiled and loaded, so that nothing else has to link PETSc.
struct Petsc(*mut c_void);

impl Petsc {
    /// Collective. There is none unless a PETSc for this MPI is installed.
    fn load(bench: &Bench) -> Option<Self> {
        let found =
            Command::new("pkg-config").args(["--cflags", "--libs", "petsc"]).output().ok()?;
        let is_for_this_mpi = std::env::var("H5MPI_STACK")
            .is_ok_and(|stack| ["openmpi", "system"].contains(&&*stack));
        if !found.status.success() || !is_for_this_mpi {
            return None;
        }
        let library = bench.path(&format!("star_forest_{}.so", bench.world().rank()));
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/halos/star_forest.c");
        let mut compiler = Command::new(std::env::var_os("MPICC").unwrap_or("mpicc".into()));
        compiler.args(["-O2", "-shared", "-fPIC", source, "-o"]).arg(&library);
        compiler.args(String::from_utf8_lossy(&found.stdout).split_whitespace());
        assert!(compiler.status().unwrap().success(), "{source} does not compile");
        let path = CString::new(library.into_os_string().into_vec()).unwrap();
        // SAFETY: the path ends in a zero.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL) };
        assert!(!handle.is_null(), "PETSc does not load");
        Some(Self(handle))
    }

    /// # Safety
    ///
    /// `F` must be the type of the function.
    unsafe fn function<F>(&self, name: &CStr) -> F {
        // SAFETY: the library is loaded, and has a function of that name and type.
        unsafe { std::mem::transmute_copy(&libc::dlsym(self.0, name.as_ptr())) }
    }

    fn call(&self, name: &CStr) {
        // SAFETY: these functions take no arguments.
        unsafe { self.function::<extern "C" fn()>(name)() }
    }
}

pub fn compare(bench: &Bench) {
    let Some(petsc) = Petsc::load(bench) else {
        if bench.world().rank() == 0 {
            eprintln!("index-exchange is skipped: it needs PETSc, built with this MPI");
        }
        return;
    };
    petsc.call(c"start");
    scattered(bench, &petsc, fields!(Particle: vel), offset_of!(Particle, vel));
    scattered(bench, &petsc, fields!(Cell: momentum), offset_of!(Cell, momentum));
    petsc.call(c"stop");
}

/// Each rank has ghosts of a tenth of the other's records, chosen at random and listed in order.
/// Whole records go forward, and a vector, which is `offset` bytes into each, is summed back.
fn scattered<T: Shape>(bench: &Bench, petsc: &Petsc, vector: Fields<T>, offset: usize) {
    for row in bench.rows(T::NAME, [10_000, 100_000, 1_000_000]) {
        let (world, len) = (bench.world(), row.size());
        let mut state = 1 + world.rank() as u64;
        let rows = Vec::from_iter((0..len).filter(|_| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33).is_multiple_of(10)
        }));
        let sources = Vec::from_iter(rows.iter().map(|&row| (1 - world.rank(), row)));
        let mut plan = Exchange::<T>::from_sources(world, len, &sources).unwrap();
        let rows = Vec::from_iter(rows.iter().map(|&row| row as c_int));
        // SAFETY: these are the types in the C file, and the list has so many rows.
        let by_petsc = unsafe {
            let plan =
                petsc.function::<extern "C" fn(c_int, c_int, *const c_int, c_int, c_int)>(c"plan");
            plan(
                len as _,
                rows.len() as _,
                rows.as_ptr(),
                (size_of::<T>() / 8) as _,
                (offset / 8) as _,
            );
            petsc.function::<extern "C" fn(*mut T, *mut T)>(c"forward_and_back")
        };

        let start = world.rank() as usize;
        let [mut ours, mut theirs] = [(); 2].map(|()| T::samples(start..start + len + rows.len()));
        let mut by_h5mpi = |records: &mut [T]| {
            let (owned, ghosts) = records.split_at_mut(len);
            plan.forward(owned, ghosts).unwrap();
            plan.reverse_fields(ghosts, owned, vector, Operation::Sum).unwrap();
        };
        let by_petsc = |records: &mut [T]| {
            let (owned, ghosts) = records.split_at_mut(len);
            by_petsc(owned.as_mut_ptr(), ghosts.as_mut_ptr());
        };
        by_h5mpi(&mut ours);
        by_petsc(&mut theirs);
        assert!(ours == theirs && ours != T::samples(start..start + ours.len()));
        row.compare(
            "petsc-sf",
            |timer| timer.batch(|| by_petsc(&mut theirs)),
            |timer| timer.batch(|| by_h5mpi(&mut ours)),
        );
        petsc.call(c"destroy");
    }
}
