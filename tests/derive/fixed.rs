//! Text and sequences inside a record.

use h5mpi::{FixedStr, FixedVec};
use h5mpi_suite::{assert_error, for_all};
use proptest::collection::vec;
use proptest::prelude::*;

#[test]
fn text_is_kept_whole_or_refused() {
    for text in ["", "a\0b", "éé", "full"] {
        assert_eq!(FixedStr::<4>::new(text).unwrap().as_str(), text);
    }
    assert_error!(FixedStr::<4>::new("ééa"), "needs FixedStr<5>");
    assert_error!(FixedStr::<4>::new("a\0"), "ends in a NUL");
}

#[test]
fn a_sequence_behaves_as_a_vec_that_cannot_grow() {
    for_all(200, vec((0..3, vec(any::<u16>(), 0..4)), 0..12), |steps| {
        let (mut ours, mut model) = (FixedVec::<u16, 5>::default(), Vec::new());
        for (action, items) in steps {
            match action {
                0 => assert_eq!(ours.pop(), model.pop()),
                1 => {
                    ours.truncate(items.len());
                    model.truncate(items.len());
                }
                _ => {
                    let fits = model.len() + items.len() <= 5;
                    assert_eq!(ours.extend_from_slice(&items).is_ok(), fits);
                    model.extend(items.iter().filter(|_| fits));
                }
            }
            assert_eq!(*ours, model);
        }
    });
}

#[test]
fn sequences_order_and_hash_as_their_slices() {
    use std::hash::{BuildHasher, RandomState};
    let state = RandomState::new();
    for_all(100, [vec(0..3_u8, 0..4), vec(0..3_u8, 0..4)], |[one, other]| {
        let fixed = |items| FixedVec::<u8, 3>::new(items).unwrap();
        assert_eq!(fixed(&one).cmp(&fixed(&other)), one.cmp(&other));
        assert_eq!(state.hash_one(fixed(&one)), state.hash_one(&one[..]));
    });
}
