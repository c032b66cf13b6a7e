//! Finding the planes that cut an axis into parts of equal weight.
#![forbid(unsafe_code)]

use crate::error::Result;

/// Each halves the interval that a plane is known to lie in.
const BISECTIONS: usize = 32;

/// Moves the inner `planes`, given this rank's positions and weights. `sum` adds up the ranks' lists,
/// with the same bits on all. The planes stay if there is no weight at all.
pub(super) fn even_planes(
    planes: &mut [f64],
    mut particles: Vec<(f64, f64)>,
    sum: impl Fn(&[f64]) -> Result<Vec<f64>>,
) -> Result<()> {
    particles.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    // Each weight becomes the sum of those so far.
    for index in 1..particles.len() {
        particles[index].1 += particles[index - 1].1;
    }
    let weight_below = |x: f64| {
        let count = particles.partition_point(|&(position, _)| position < x);
        count.checked_sub(1).map_or(0.0, |last| particles[last].1)
    };
    let (parts, total) = (planes.len() - 1, sum(&[weight_below(f64::INFINITY)])?[0]);
    if !total.is_normal() {
        return Ok(());
    }
    let mut intervals = vec![[planes[0], planes[parts]]; parts - 1];
    for _ in 0..BISECTIONS {
        let below = sum(&Vec::from_iter(
            intervals.iter().map(|&[low, high]| weight_below(low.midpoint(high))),
        ))?;
        for (index, (interval, below)) in intervals.iter_mut().zip(below).enumerate() {
            let is_enough = below >= total * (index + 1) as f64 / parts as f64;
            interval[usize::from(is_enough)] = interval[0].midpoint(interval[1]);
        }
    }
    planes[1..].iter_mut().zip(intervals).for_each(|(plane, [_, high])| *plane = high);
    Ok(())
}
