//! Values that compress as a simulation's do, with noise in their low bits.

use std::ops::Range;

use super::{Cell, CellTwin, Dense, DenseTwin, Particle, ParticleTwin, Small, SmallTwin};

/// A type with an endless series of such values. A twin has the same.
pub trait Noisy: Sized {
    /// The values at a range of positions.
    fn noisy(positions: Range<usize>) -> Vec<Self>;
}

/// Uniform in `0..1`, and independent for each position and `series`.
fn random(position: usize, series: usize) -> f64 {
    let mix = |bits: u64| (bits ^ bits >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = mix(mix(mix((position * 32 + series + 1) as u64)));
    (bits >> 11) as f64 / (1_u64 << 53) as f64
}

fn position(i: usize) -> [f64; 3] {
    [0, 1, 2].map(|axis| 100.0 * random(i, axis))
}

/// Roughly normal.
fn velocity(i: usize) -> [f64; 3] {
    [3, 6, 9].map(|first| (first..first + 3).map(|series| random(i, series) - 0.5).sum())
}

/// A wave on a grid that is 128 cells wide.
fn smooth(i: usize, field: usize) -> f64 {
    let [x, y, z] = [i % 128, i / 128 % 128, i / 128 / 128].map(|at| at as f64 * 0.021);
    (x + field as f64).sin() * (y + 0.3).cos() + 0.1 * z.sin() + 1e-6 * random(i, field)
}

macro_rules! noisy {
    ($shape:ident, $twin:ident, |$i:ident| $fields:tt) => {
        noisy!($shape, |$i| $fields);
        noisy!($twin, |$i| $fields);
    };
    ($type:ident, |$i:ident| $fields:tt) => {
        impl Noisy for $type {
            fn noisy(positions: Range<usize>) -> Vec<Self> {
                positions.map(|$i| Self $fields).collect()
            }
        }
    };
}

noisy!(Particle, ParticleTwin, |i| {
    kind: (4.0 * random(i, 12)) as u8,
    pos: position(i),
    mass: 1.0 + random(i, 13) as f32,
    vel: velocity(i),
    flags: (8.0 * random(i, 14).powi(3)) as u16,
    id: i as i64,
});

noisy!(Cell, CellTwin, |i| {
    density: 2.0 + smooth(i, 0),
    momentum: [1, 2, 3].map(|field| smooth(i, field)),
    energy: 5.0 + smooth(i, 4),
    material: (i % 128 / 50) as i32,
});

noisy!(Dense, DenseTwin, |i| {
    id: (1e9 * random(i, 12)) as u64,
    pos: position(i),
    vel: velocity(i),
    mass: 1.0,
    group: (i / 1000) as i32,
});

noisy!(Small, SmallTwin, |i| { value: smooth(i, 0), id: i as u32, flag: (random(i, 1) < 0.1).into() });
