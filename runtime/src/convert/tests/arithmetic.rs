//! Field-wise sums, minima and maxima.

use crate::H5MpiType;
use crate::convert::{Format, Operation, Plan};
use crate::records::{Conversion, Records, RecordsMut};

#[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
struct Tally {
    hits: u8,
    flux: [f64; 3],
    energy: f64,
    pairs: [(i16, f32); 2],
    #[h5mpi(skip)]
    note: u16,
}

fn tally(seed: usize) -> Tally {
    let at = |shift: usize| (seed * 37 + shift * 11) % 251;
    Tally {
        hits: at(0) as u8,
        flux: [1, 2, 3].map(|shift| at(shift) as f64 - 100.0),
        energy: at(4) as f64,
        pairs: [5, 6].map(|shift| (at(shift) as i16 - 125, at(shift + 2) as f32)),
        note: seed as u16,
    }
}

#[test]
fn each_field_is_combined_and_skipped_ones_are_kept() {
    type Reference = (Operation, fn(f64, f64) -> f64);
    let references: [Reference; 3] =
        [(Operation::Sum, |a, b| a + b), (Operation::Min, f64::min), (Operation::Max, f64::max)];
    for ((operation, fold), count) in
        references.into_iter().flat_map(|reference| [(reference, 1), (reference, 500)])
    {
        let theirs: Vec<_> = (1000..1000 + count).map(tally).collect();
        let mut mine: Vec<_> = (0..count).map(tally).collect();
        let expected: Vec<_> = (mine.iter().zip(&theirs))
            .map(|(a, b)| Tally {
                hits: fold(a.hits.into(), b.hits.into()) as u32 as u8,
                flux: [0, 1, 2].map(|axis| fold(a.flux[axis], b.flux[axis])),
                energy: fold(a.energy, b.energy),
                pairs: [0, 1].map(|index| {
                    let (a, b) = (a.pairs[index], b.pairs[index]);
                    (fold(a.0.into(), b.0.into()) as i16, fold(a.1.into(), b.1.into()) as f32)
                }),
                note: a.note,
            })
            .collect();
        let combine = Conversion::combine(Tally::LAYOUT, Conversion::ALL, operation).unwrap();
        combine.run(Records::of(&theirs), RecordsMut::of(&mut mine), 0).unwrap();
        assert_eq!(mine, expected, "{operation:?}");
    }
}

#[test]
fn a_field_that_is_no_number_is_named() {
    let memory = Format::memory(<(f64, [(u8, bool); 2])>::LAYOUT);
    let error = Plan::combine(&memory, &memory, Operation::Sum).unwrap_err();
    assert_eq!(error.to_string(), "cannot take the sum of field `1[].1`, of type bool");
}
