//! A seven-point stencil over a `Grid`, and the same loops over a slice.

use h5mpi::{Decomposition, Grid};
use h5mpi_suite::bench::Bench;

type OverSlice = fn(&[f64], &mut [f64], usize);
type OverGrid = fn(&Grid<f64, 3>, &mut Grid<f64, 3>);

pub fn compare(bench: &Bench) {
    let styles: [(_, OverSlice, OverGrid); 2] =
        [("by-index", slice_by_index, grid_by_index), ("by-line", slice_by_line, grid_by_line)];
    for (style, over_slice, over_grid) in styles {
        for row in bench.rows(style, [16, 64, 200]) {
            let side = row.size();
            let halves = Decomposition::builder([2 * side, side, side]).ranks([2, 1, 1]);
            let halves = halves.build(bench.world()).unwrap();
            let old = Grid::from_fn(&halves, [1; 3], |[i, j, k]| (i * j + k * k) as f64).unwrap();
            let mut new = Grid::new(&halves, [1; 3]).unwrap();
            let (old_cells, mut new_cells) = (old.as_slice().to_vec(), new.as_slice().to_vec());
            row.compare(
                "slice",
                |timer| timer.batch(|| over_slice(&old_cells, &mut new_cells, side)),
                |timer| timer.batch(|| over_grid(&old, &mut new)),
            );
            assert!(new.as_slice() == new_cells && new[[1, 1, 1]] == 2.0);
        }
    }
}

#[inline(never)]
fn slice_by_index(old: &[f64], new: &mut [f64], side: usize) {
    let at = |i: usize, j: usize, k: usize| (i * (side + 2) + j) * (side + 2) + k;
    for i in 1..side + 1 {
        for j in 1..side + 1 {
            for k in 1..side + 1 {
                new[at(i, j, k)] = old[at(i - 1, j, k)]
                    + old[at(i + 1, j, k)]
                    + old[at(i, j - 1, k)]
                    + old[at(i, j + 1, k)]
                    + old[at(i, j, k - 1)]
                    + old[at(i, j, k + 1)]
                    - 6.0 * old[at(i, j, k)];
            }
        }
    }
}

#[inline(never)]
fn grid_by_index(old: &Grid<f64, 3>, new: &mut Grid<f64, 3>) {
    let [is, js, ks] = old.interior();
    for i in is {
        for j in js.clone() {
            for k in ks.clone() {
                new[[i, j, k]] = old[[i - 1, j, k]]
                    + old[[i + 1, j, k]]
                    + old[[i, j - 1, k]]
                    + old[[i, j + 1, k]]
                    + old[[i, j, k - 1]]
                    + old[[i, j, k + 1]]
                    - 6.0 * old[[i, j, k]];
            }
        }
    }
}

#[inline(never)]
fn slice_by_line(old: &[f64], new: &mut [f64], side: usize) {
    let at = |i: usize, j: usize, k: usize| (i * (side + 2) + j) * (side + 2) + k;
    for i in 1..side + 1 {
        for j in 1..side + 1 {
            let line = |i, j, k| &old[at(i, j, k)..][..side];
            let around =
                [line(i - 1, j, 1), line(i + 1, j, 1), line(i, j - 1, 1), line(i, j + 1, 1)];
            let along = [line(i, j, 0), line(i, j, 1), line(i, j, 2)];
            update_line(&mut new[at(i, j, 1)..][..side], around, along);
        }
    }
}

#[inline(never)]
fn grid_by_line(old: &Grid<f64, 3>, new: &mut Grid<f64, 3>) {
    let ([is, js, _], side) = (old.interior(), old.shape()[2]);
    for i in is {
        for j in js.clone() {
            let line = |i, j, k| &old.line([i, j, k])[..side];
            let around =
                [line(i - 1, j, 0), line(i + 1, j, 0), line(i, j - 1, 0), line(i, j + 1, 0)];
            let along = [line(i, j, -1), line(i, j, 0), line(i, j, 1)];
            update_line(&mut new.line_mut([i, j, 0])[..side], around, along);
        }
    }
}

#[inline(always)]
fn update_line(new: &mut [f64], [a, b, c, d]: [&[f64]; 4], [before, here, after]: [&[f64]; 3]) {
    for k in 0..new.len() {
        new[k] = a[k] + b[k] + c[k] + d[k] + before[k] + after[k] - 6.0 * here[k];
    }
}
