//! Every pair of number types, at every limit.

use super::generate::edge_numbers;
use super::model::{approximate, decode, holds};
use super::{NUMBERS, run, scalar};
use crate::convert::{Format, Order, Plan};
use crate::layout::Scalar;
use crate::{H5MpiType, Result};

#[test]
fn a_number_converts_if_and_only_if_its_value_survives() {
    for (from, order) in
        NUMBERS.into_iter().flat_map(|from| [(from, Order::Little), (from, Order::Big)])
    {
        let checked: &[_] = if from.is_float() { &[] } else { &[Scalar::Bool, Scalar::Char] };
        for &to in NUMBERS.iter().chain(checked) {
            let (from, to) = (scalar(from, order), scalar(to, Order::NATIVE));
            let plan = Plan::read(&from, &to).unwrap();
            for value in edge_numbers().into_iter().filter(|value| holds(&from, value)) {
                let (bytes, outcome) = run(&plan, &approximate(&from, &value));
                let arrived = outcome.ok().and_then(|()| decode(&to, &bytes));
                assert_eq!(
                    arrived,
                    holds(&to, &value).then_some(value.clone()),
                    "{value:?}: {from} to {to}"
                );
            }
        }
    }
}

fn rounded<From: H5MpiType + bytemuck::Pod, To: H5MpiType + bytemuck::Pod>(
    value: From,
) -> Result<To> {
    #[derive(H5MpiType)]
    struct Exact<T>(T);
    #[derive(H5MpiType)]
    struct Rounded<T>(#[h5mpi(lossy)] T);

    let plan =
        Plan::read(&Format::stored(Exact::<From>::LAYOUT), &Format::memory(Rounded::<To>::LAYOUT))?;
    let (bytes, outcome) = run(&plan, bytemuck::bytes_of(&value));
    outcome.map_err(|fault| fault.at_row(0))?;
    Ok(bytemuck::pod_read_unaligned(&bytes))
}

#[test]
fn lossy_rounds_to_nearest() {
    assert_eq!(rounded(0.1f64), Ok(0.1f32));
    assert_eq!(rounded(1e-300f64), Ok(0f32));
    assert_eq!(rounded(f64::INFINITY), Ok(f32::INFINITY));
    assert_eq!(rounded(u64::MAX), Ok(2f32.powi(64)));
    assert_eq!([2.5f64, 3.5, -0.4, 254.9].map(rounded), [2u8, 4, 0, 255].map(Ok));
    #[cfg(feature = "f16")]
    {
        assert_eq!(rounded(2049i32), Ok(half::f16::from_f32(2048.0)));
        // Just past a tie: rounding twice, through `f32`, would go down.
        assert_eq!(rounded(2_049.000_000_001f64), Ok(half::f16::from_f32(2050.0)));
    }
}

#[test]
fn lossy_never_overflows() {
    let refusals = [
        rounded::<_, f32>(1e300f64).err(),
        rounded::<_, i16>(100_000i32).err(),
        rounded::<_, u8>(255.5f32).err(),
        rounded::<_, u8>(-0.6f32).err(),
        rounded::<_, i64>(2f64.powi(63)).err(),
        rounded::<_, u64>(2f64.powi(64)).err(),
        rounded::<_, i32>(f64::NAN).err(),
    ];
    for refusal in refusals {
        assert!(refusal.unwrap().to_string().contains("does not fit in"));
    }
}
