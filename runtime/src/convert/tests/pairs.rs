//! Whole records between generated formats.

use proptest::prelude::*;

use super::generate::{candidates, pairs};
use super::model::{Leaf, Value, approximate, decode, holds, leaves};
use super::{UNTOUCHED, for_all, run, run_strided};
use crate::convert::{Format, Plan};
use crate::records::{Conversion, Records};

/// Counts below, at and across the size of a tile.
fn counts() -> impl Strategy<Value = usize> {
    prop_oneof![0..4usize, 30..70usize]
}

/// Each leaf of `ours`, after its twin in `stored`.
fn twins<'a>(stored: &'a Format, ours: &'a Format) -> Vec<(Leaf<'a>, Leaf<'a>)> {
    let stored: std::collections::HashMap<_, _> =
        leaves(stored).into_iter().map(|leaf| (leaf.0.clone(), leaf)).collect();
    leaves(ours).into_iter().map(|leaf| (stored[&leaf.0].clone(), leaf)).collect()
}

fn store(bytes: &mut [u8], record_start: usize, (_, offset, format): &Leaf<'_>, value: &Value) {
    bytes[record_start + offset..][..format.size].copy_from_slice(&approximate(format, value));
}

/// Stored records whose values fit both formats, and what they should become. Bytes that `ours`
/// has no use for are `UNTOUCHED` on both sides.
fn fitting_records(stored: &Format, ours: &Format, count: usize) -> (Vec<u8>, Vec<u8>) {
    let (mut source, mut expected) =
        (vec![UNTOUCHED; count * stored.size], vec![UNTOUCHED; count * ours.size]);
    for (index, (from, to)) in twins(stored, ours).iter().enumerate() {
        let mut values = candidates(from.2);
        // A NaN has many spellings, and these tests compare bytes.
        values.retain(|value| !matches!(value, Value::Float(float) if float.is_nan()));
        values.retain(|value| holds(from.2, value) && holds(to.2, value));
        for row in 0..count {
            let value = &values[(row * 7 + index * 13) % values.len()];
            store(&mut source, row * stored.size, from, value);
            store(&mut expected, row * ours.size, to, value);
        }
    }
    (source, expected)
}

#[test]
fn values_that_fit_arrive_and_nothing_else_is_written() {
    for_all(200, (pairs(), counts()), |((stored, ours), count)| {
        let (source, expected) = fitting_records(&stored, &ours, count);
        let (records, outcome) = run(&Plan::read(&stored, &ours).unwrap(), &source);
        outcome.unwrap();
        assert_eq!(records, expected);

        let (written, outcome) = run(&Plan::update(&ours, &stored).unwrap(), &records);
        outcome.unwrap();
        assert_eq!(written, source);
    });
}

#[test]
fn the_earliest_fault_is_named_and_only_valid_values_are_left() {
    let faulty_cases = std::cell::Cell::new(0);
    for_all(
        200,
        (pairs(), 1..70usize, any::<[(usize, usize); 3]>()),
        |((stored, ours), count, spoils)| {
            let (mut source, expected) = fitting_records(&stored, &ours, count);
            let twins = twins(&stored, &ours);
            let misfit = |(from, to): &(Leaf<'_>, Leaf<'_>)| {
                candidates(from.2)
                    .into_iter()
                    .find(|value| holds(from.2, value) && !holds(to.2, value))
            };
            let risky: Vec<_> =
                twins.iter().filter_map(|twin| Some((&twin.0, misfit(twin)?))).collect();
            if risky.is_empty() {
                return;
            }
            faulty_cases.set(faulty_cases.get() + 1);
            let spoils = spoils.map(|(row, leaf)| (row % count, &risky[leaf % risky.len()]));
            for (row, (leaf, value)) in spoils {
                store(&mut source, row * stored.size, leaf, value);
            }

            let plan = Plan::read(&stored, &ours).unwrap();
            let (records, outcome) = run(&plan, &source);
            let error = outcome.unwrap_err().at_row(1000);
            let first = spoils.iter().map(|(row, _)| *row).min().unwrap();
            let names = |path: &str| {
                error.to_string().starts_with(&format!(
                    "field `{}`, row {}: ",
                    &path[1..],
                    1000 + first
                ))
            };
            assert!(
                spoils.iter().any(|(row, (leaf, _))| *row == first && names(&leaf.0)),
                "{error}"
            );
            assert_eq!(records[..first * ours.size], expected[..first * ours.size]);
            for (record, (_, (path, offset, format))) in records
                .chunks(ours.size)
                .flat_map(|record| twins.iter().map(move |twin| (record, twin)))
            {
                let bytes = &record[*offset..][..format.size];
                assert!(
                    bytes.iter().all(|&byte| byte == UNTOUCHED) || decode(format, bytes).is_some(),
                    "{path}"
                );
            }
            let conversion = Conversion::between(&stored, &ours).unwrap();
            assert_eq!(conversion.validate(Records::bytes(&source, stored.size), 1000), Err(error));
        },
    );
    assert!(faulty_cases.get() > 50);
}

#[test]
fn strides_leave_the_records_between_alone() {
    for_all(60, (pairs(), counts()), |((stored, ours), half)| {
        let (source, expected) = fitting_records(&stored, &ours, 2 * half);
        let plan = Plan::read(&stored, &ours).unwrap();
        let (records, outcome) = run_strided(&plan, &source, 2 * stored.size, 3 * ours.size);
        outcome.unwrap();
        for (three, two) in records.chunks(3 * ours.size).zip(expected.chunks(2 * ours.size)) {
            assert_eq!(three[..ours.size], two[..ours.size]);
            assert!(three[ours.size..].iter().all(|&byte| byte == UNTOUCHED));
        }
    });
}

#[test]
fn copies_of_every_length_move_exactly_their_bytes() {
    for len in 1..300 {
        let source: Vec<_> = (0..3 * (len + 1)).map(|index| (index % 100) as u8).collect();
        let (target, outcome) = run_strided(&Plan::verbatim(len), &source, len + 1, len + 2);
        outcome.unwrap();
        let expected: Vec<_> = source
            .chunks(len + 1)
            .flat_map(|row| [&row[..len], &[UNTOUCHED; 2]].concat())
            .collect();
        assert_eq!(target, expected, "{len} bytes");
    }
}

#[cfg(feature = "hdf5")]
#[test]
fn hdf5_converts_to_the_same_values() {
    use crate::h5::types::datatype::of_format;

    let compared = std::cell::Cell::new(0);
    for_all(200, (pairs(), 1..40usize), |((stored, ours), count)| {
        let (source, _) = fitting_records(&stored, &ours, count);
        let (records, outcome) = run(&Plan::read(&stored, &ours).unwrap(), &source);
        outcome.unwrap();

        let (from, to) = (of_format(&stored).unwrap(), of_format(&ours).unwrap());
        let room = count * stored.size.max(ours.size);
        let (mut theirs, mut background) = (source.clone(), vec![0u8; room]);
        theirs.resize(room, 0);
        // SAFETY: both buffers have room for `count` records of either type.
        let code = hdf5::sync::sync(|| unsafe {
            let (theirs, background) = (theirs.as_mut_ptr().cast(), background.as_mut_ptr().cast());
            hdf5_sys::h5t::H5Tconvert(
                from.id(),
                to.id(),
                count,
                theirs,
                background,
                hdf5_sys::h5p::H5P_DEFAULT,
            )
        });
        if code < 0 {
            return;
        }
        compared.set(compared.get() + 1);
        for (path, offset, format) in leaves(&ours) {
            for start in (0..count).map(|row| row * ours.size + offset) {
                assert_eq!(
                    decode(format, &records[start..]),
                    decode(format, &theirs[start..]),
                    "{path}"
                );
            }
        }
    });
    assert!(compared.get() > 50, "HDF5 accepted only {} pairs", compared.get());
}
