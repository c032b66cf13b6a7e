//! The user's code that runs inside a call: the defaults of fields.

use std::cell::OnceCell;

use h5mpi::mpi::topology::SimpleCommunicator;
use h5mpi::mpi::traits::*;
use h5mpi::{File, H5MpiType};
use h5mpi_suite::*;

#[derive(H5MpiType)]
struct Old {
    id: u8,
}

#[derive(H5MpiType)]
struct Panicky {
    id: u8,
    #[h5mpi(default = give_up())]
    mass: f64,
}

fn give_up() -> f64 {
    panic!("no default")
}

#[test]
fn a_default_that_uses_the_same_file_gets_an_error() {
    thread_local!(static FILE: OnceCell<&'static File> = const { OnceCell::new() });
    #[derive(H5MpiType)]
    struct New {
        id: u8,
        #[h5mpi(default = ask_the_file())]
        message_len: usize,
    }
    fn ask_the_file() -> usize {
        let file = FILE.with(|file| *file.get().unwrap());
        assert!(format!("{file:?}").starts_with("File"));
        assert_error!(file.shape("t"), "`t`", "another call", "default").to_string().len()
    }
    on_ranks([2], |world| {
        let file = File::open_or_create_parallel(world, scratch().join("t.h5")).unwrap();
        let file = FILE.with(|place| *place.get_or_init(|| Box::leak(Box::new(file))));
        file.write("t", [Old { id: 7 }]).unwrap();
        let rows: Vec<New> = file.read("t").unwrap();
        assert!(matches!(rows[..], [New { id: 7, message_len: 1.. }]));
    });
}

#[test]
fn a_default_that_panics_loses_nothing() {
    let path = scratch().join("t.h5");
    let file = File::create(&path).unwrap();
    file.append("t", [Old { id: 7 }]).unwrap();
    assert_eq!(panic_message(|| file.read::<Panicky>("t")), "no default");
    file.append("t", [Old { id: 8 }]).unwrap();
    file.close().unwrap();
    assert_eq!(File::open(&path).unwrap().read_field::<u8>("t", "id").unwrap(), [7, 8]);
}

#[test]
fn a_panic_inside_a_call_ends_the_job_even_if_it_is_caught() {
    #[derive(H5MpiType)]
    struct Moody {
        id: u8,
        #[h5mpi(default = if SimpleCommunicator::world().rank() == 0 { give_up() } else { 1.0 })]
        mass: f64,
    }
    let job = Job::new(2).on_world(|world| {
        let file = File::create_parallel(world, scratch().join("t.h5")).unwrap();
        file.write("t", [Old { id: 7 }]).unwrap();
        if world.rank() == 0 {
            panic_message(|| file.read::<Moody>("t"));
        } else {
            let _ = file.read::<Moody>("t");
        }
        world.barrier();
    });
    job.failed();
}
