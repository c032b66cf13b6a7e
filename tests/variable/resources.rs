//! Memory: a bound beside long lists, and no leak when a call fails or panics.

use std::cell::Cell;

use h5mpi_suite::{Job, large, panic_message, peak_growth};

use super::*;

const BOUND: usize = 64 << 20;

#[test]
fn one_long_list_and_many_short_ones_stay_within_the_memory_bound() {
    let bytes: usize = if large() { 1 << 30 } else { 96 << 20 };
    let short = if large() { 8_000_000 } else { 200_000 };
    // On a rank, so that no other test's memory counts.
    let job = Job::new(1).on_world(|_| {
        let text = |n: usize| if n.is_multiple_of(1000) { n.to_string() } else { String::new() };
        let mut record = [(vec![7_u64; bytes / 8], Vec::from_iter((0..short).map(text)))];
        let file = File::create(path()).unwrap();
        assert!(peak_growth(|| file.write("t", &record).unwrap()) < BOUND);
        (record[0].0[bytes / 8 - 1], record[0].1[short - 1000]) = (0, String::new());
        assert!(peak_growth(|| file.read_into("t", &mut record).unwrap()) < BOUND);
        assert_eq!(
            (record[0].0[bytes / 8 - 1], &record[0].1[short - 1000]),
            (7, &text(short - 1000))
        );
        file.discard().unwrap();
    });
    job.succeeded();
}

thread_local!(static ALIVE: Cell<isize> = const { Cell::new(0) });

/// Counts its values. Reading a 1 fails, and reading a 2 panics.
struct Counted(u8);

impl Counted {
    fn new(value: u8) -> Self {
        ALIVE.set(ALIVE.get() + 1);
        Self(value)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        ALIVE.set(ALIVE.get() - 1);
    }
}

mod counted {
    use super::Counted;

    pub fn to_stored(value: &Counted) -> Vec<u8> {
        vec![value.0]
    }

    pub fn from_stored(stored: Vec<u8>) -> Result<Counted, &'static str> {
        assert!(stored != [2], "a two");
        if stored == [1] { Err("a one") } else { Ok(Counted::new(stored[0])) }
    }
}

#[test]
fn each_value_is_dropped_once_when_a_read_fails_or_panics() {
    #[derive(H5MpiType)]
    struct Item(#[h5mpi(with = counted, default = Counted::new(0))] Counted, String);
    type Record = Vec<Option<Box<Item>>>;
    let records = |last| {
        [3, 4, last]
            .map(|value| vec![None, Some(Box::new(Item(Counted::new(value), "text".into())))])
    };
    save(records(1));
    assert_eq!(failure(load::<Record>("t")), (ErrorKind::Value, "[1].0".into(), Some(2)));
    save(records(2));
    let mut existing = records(5);
    let file = File::open(path()).unwrap();
    assert_eq!(panic_message(|| file.read_into("t", &mut existing)), "a two");
    assert_eq!(panic_message(|| load::<Record>("t")), "a two");
    assert_eq!(ALIVE.get(), 3);
    drop(existing);
    assert_eq!(ALIVE.get(), 0);
}
