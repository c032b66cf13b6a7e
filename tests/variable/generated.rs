//! Seeded values of every pair of nested containers, and of some deeper nestings, survive both forms
//! of table.

use std::any::type_name;
use std::collections::{HashMap, VecDeque};
use std::fmt::Debug;

use h5mpi::mpi::traits::Communicator;
use h5mpi::{FixedStr, FixedVec, Storage};
use h5mpi_suite::{on_ranks, sample_values};

use super::*;

/// The random choices from which a value is made.
struct Choices(std::iter::Cycle<std::vec::IntoIter<u32>>);

impl Choices {
    fn below(&mut self, limit: u32) -> u32 {
        self.0.next().unwrap() % limit
    }

    fn several<T, C: FromIterator<T>>(&mut self, make: impl Fn(&mut Self) -> T) -> C {
        (0..self.below(4)).map(|_| make(self)).collect()
    }
}

trait Generate: H5MpiType + Debug + PartialEq {
    fn generate(choices: &mut Choices) -> Self;
}

#[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
enum Spin {
    Up = 3,
    Down = 5,
}

#[derive(H5MpiType, Debug, PartialEq)]
struct Fixed {
    spin: Spin,
    key: i128,
    few: FixedVec<Spin, 2>,
    name: FixedStr<3>,
}

#[derive(H5MpiType, Debug, PartialEq)]
struct Pair<T> {
    flag: bool,
    #[h5mpi(rename = "the value")]
    value: T,
    #[h5mpi(skip)]
    cache: Vec<u8>,
}

#[derive(H5MpiType, Debug, PartialEq)]
#[repr(u8)]
enum Choice<T> {
    Tuple(u8, T) = 9,
    Unit = 2,
    Named { value: T } = 4,
}

type Two<T> = [T; 2];
type Slice<T> = Box<[T]>;
type Map<T> = HashMap<u8, T>;

macro_rules! generators {
    ($($(<$item:ident>)? [$type:ty] = |$choices:ident| $value:expr;)+) => {$(
        impl<$($item: Generate)?> Generate for $type {
            fn generate($choices: &mut Choices) -> Self {
                $value
            }
        }
    )+};
}

generators! {
    [u16] = |c| c.below(1 << 16) as u16;
    [String] = |c| c.several(|c| ['a', 'é', '語'][c.below(3) as usize]);
    [Spin] = |c| [Spin::Up, Spin::Down][c.below(2) as usize];
    [Fixed] = |c| Fixed {
        spin: Spin::generate(c),
        key: -i128::from(c.below(99)) << 60,
        few: FixedVec::new(&[Spin::Down; 2][..c.below(3) as usize]).unwrap(),
        name: c.below(999).to_string().parse().unwrap(),
    };
    <T> [Vec<T>] = |c| c.several(T::generate);
    <T> [Slice<T>] = |c| c.several(T::generate);
    <T> [VecDeque<T>] = |c| c.several(T::generate);
    <T> [Map<T>] = |c| c.several(|c| (c.below(256) as u8, T::generate(c)));
    <T> [Option<T>] = |c| (c.below(3) > 0).then(|| T::generate(c));
    <T> [Box<T>] = |c| Box::new(T::generate(c));
    <T> [Two<T>] = |c| [T::generate(c), T::generate(c)];
    <T> [Pair<T>] = |c| Pair { flag: c.below(2) > 0, value: T::generate(c), cache: Vec::new() };
    <T> [Choice<T>] = |c| match c.below(3) {
        0 => Choice::Tuple(c.below(256) as u8, T::generate(c)),
        1 => Choice::Unit,
        _ => Choice::Named { value: T::generate(c) },
    };
}

const ROWS: usize = 40;

fn values<T: Generate>() -> Vec<T> {
    let mut choices = Choices(sample_values(997, proptest::num::u32::ANY).into_iter().cycle());
    (0..ROWS).map(|_| T::generate(&mut choices)).collect()
}

/// The ranks write halves of the values, and then each reads the other's over its own.
fn survives<T: Generate>(file: &File, (rank, size): (usize, usize), storage: &Storage) {
    let (name, half) = (type_name::<T>(), ROWS / size);
    let (expected, mut records) = (values::<T>(), values::<T>());
    let (own, other) = (rank * half..(rank + 1) * half, (rank + 1) % size * half);
    file.write_with(name, &records[own.clone()], storage).unwrap();
    let read = file.read::<T>(name).unwrap();
    assert_eq!(read.len(), half);
    read.iter().zip(&expected[own]).for_each(|(read, written)| assert_eq!(read, written, "{name}"));
    records.reverse();
    file.read_rows_into(name, other + 3, &mut records[..half - 3]).unwrap();
    assert_eq!(records[..half - 3], expected[other + 3..other + half], "{name}");
}

fn all_survive(file: File, ranks: (usize, usize), storage: &Storage) {
    macro_rules! pairs {
        ([$($outer:ident)+] $inner:tt) => { $(pairs!($outer $inner);)+ };
        ($outer:ident [$($inner:ident<$leaf:ty>)+]) => {
            $(survives::<$outer<$inner<$leaf>>>(&file, ranks, storage);)+
        };
    }
    pairs!(
        [Vec Slice Map Option Box Two Pair Choice]
        [Vec<Fixed> Map<u16> Option<Spin> Box<Fixed> Two<String> Pair<u16> Choice<String>]
    );
    survives::<Vec<Pair<Two<Choice<String>>>>>(&file, ranks, storage);
    survives::<Vec<Pair<Two<Vec<Vec<u16>>>>>>(&file, ranks, storage);
    survives::<Vec<Vec<Pair<Vec<Two<Vec<u16>>>>>>>(&file, ranks, storage);
    survives::<String>(&file, ranks, storage);
    survives::<VecDeque<Option<Choice<Vec<Option<Pair<Two<Slice<String>>>>>>>>>(
        &file, ranks, storage,
    );
    survives::<Choice<Map<Box<Option<Option<Two<Choice<Vec<Vec<u16>>>>>>>>>>(&file, ranks, storage);
    file.close().unwrap();
}

#[test]
fn nested_types_survive_columns() {
    on_ranks([2], |world| {
        let file = File::create_parallel(world, path()).unwrap();
        all_survive(file, (world.rank() as usize, 2), &Storage::new());
    });
}

#[test]
fn nested_types_survive_variable_length_rows() {
    all_survive(File::create(path()).unwrap(), (0, 1), &Storage::new().variable_length());
}
