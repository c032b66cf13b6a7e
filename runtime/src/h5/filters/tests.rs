use hdf5_sys::h5z::{H5Z_FILTER_DEFLATE, H5Z_FILTER_FLETCHER32, H5Z_FILTER_SHUFFLE};
use proptest::prelude::*;

use super::codecs::shuffle::{shuffle, unshuffle};
use super::pipeline::{Context, Pipeline, Stage, ZSTD};
use super::threads::thread_count;
use crate::convert::tests::for_all;
use crate::scramble::scramble;

fn noise(seed: u64, len: usize) -> Vec<u8> {
    (0..len as u64).map(|at| scramble(seed << 32 | at) as u8).collect()
}

fn round_trip(stages: Vec<Stage>, chunk: &[u8]) -> usize {
    let (pipeline, context) = (Pipeline::new(stages).unwrap(), &mut Context::default());
    let mut bytes = Vec::new();
    pipeline.encode(chunk, &mut bytes, context).unwrap();
    let stored_len = bytes.len();
    pipeline.decode_exact(&mut bytes, 0, chunk.len(), context).unwrap();
    assert!(bytes == chunk);
    stored_len
}

#[test]
fn the_shuffle_puts_each_byte_in_its_plane() {
    for_all(300, (1..70_usize, 0..3000_usize), |(size, len)| {
        let (elements, count) = (noise(1, len), len / size);
        let [mut planes, mut restored] = [vec![0; len], vec![0; len]];
        shuffle(size, &elements, &mut planes);
        for (at, &byte) in elements.iter().enumerate() {
            let place = if at < count * size { at % size * count + at / size } else { at };
            assert_eq!(planes[place], byte);
        }
        unshuffle(size, &planes, &mut restored);
        assert_eq!(restored, elements);
    });
}

#[test]
fn any_filters_in_any_order_give_the_chunk_back() {
    let stage = prop_oneof![
        (1..20_u32).prop_map(|size| (H5Z_FILTER_SHUFFLE, vec![size])),
        (0..10_u32).prop_map(|level| (H5Z_FILTER_DEFLATE, vec![level])),
        (1..6_u32).prop_map(|level| (ZSTD, vec![level])),
        Just((H5Z_FILTER_FLETCHER32, vec![])),
    ];
    let stretch = (any::<bool>(), prop_oneof![1..99_usize, 1..70_000_usize]);
    let cases = (prop::collection::vec(stage, 1..4), prop::collection::vec(stretch, 1..4));
    for_all(60, cases, |(stages, stretches)| {
        let stretch =
            |(seed, (is_noise, len))| if is_noise { noise(seed, len) } else { vec![7; len] };
        round_trip(stages, &Vec::from_iter((0..).zip(stretches).flat_map(stretch)));
    });
}

#[test]
fn bytes_that_only_look_like_noise_are_compressed() {
    let deflated = |chunk: &[u8]| round_trip(vec![(H5Z_FILTER_DEFLATE, vec![1])], chunk);
    let counter = Vec::from_iter((0..1 << 16).map(|at| at as u8));
    assert!(deflated(&counter) < 2000);
    for period in [1000, 5000, 20_000] {
        assert!(deflated(&noise(2, period).repeat(8)) < period * 3 / 2, "{period}");
    }
    // Real noise is stored: two blocks, a last empty one, and zlib's frame.
    assert_eq!(deflated(&noise(3, 100_000)), 100_000 + 2 * 5 + 2 + 6);
}

#[test]
fn ranks_share_the_cores_of_their_node() {
    let count = |variables: &[(&str, &str)]| {
        thread_count(16, |name| variables.iter().find(|set| set.0 == name).map(|set| set.1.into()))
    };
    assert_eq!(count(&[]), 16);
    assert_eq!(count(&[("OMPI_COMM_WORLD_LOCAL_SIZE", "4"), ("PMIX_RANK", "0")]), 4);
    assert_eq!(count(&[("MPI_LOCALNRANKS", "32")]), 1);
    assert_eq!(count(&[("SLURM_STEP_TASKS_PER_NODE", "2(x3),8")]), 2);
    assert_eq!(count(&[("PMI_RANK", "5")]), 1);
    assert_eq!(count(&[("MPI_LOCALNRANKS", "8"), ("OMP_NUM_THREADS", "6,2")]), 6);
    assert_eq!(count(&[("H5MPI_THREADS", "99"), ("OMP_NUM_THREADS", "1")]), 16);
    assert_eq!(count(&[("H5MPI_THREADS", "0")]), 1);
}
