//! An exchange of records with a string and a list, beside a serializer and plain MPI on its bytes.

use std::time::Instant;

use h5mpi::{Channel, H5MpiType};
use h5mpi_suite::bench::Bench;
use mpi::collective::SystemOperation;
use mpi::point_to_point::send_receive_into;
use mpi::traits::*;

use crate::records::share;

#[derive(
    H5MpiType,
    bitcode::Encode,
    bitcode::Decode,
    wincode::SchemaWrite,
    wincode::SchemaRead,
    Clone,
    PartialEq,
)]
struct Hit {
    pos: [f32; 3],
    layer: u16,
    energy: f64,
}

#[derive(
    H5MpiType,
    bitcode::Encode,
    bitcode::Decode,
    wincode::SchemaWrite,
    wincode::SchemaRead,
    Clone,
    Default,
    PartialEq,
)]
struct Event {
    id: u64,
    label: String,
    hits: Vec<Hit>,
}

fn event(i: usize) -> Event {
    let noise = |k: usize| ((i * 64 + k) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 33;
    let hit = |k| Hit {
        pos: [1.0, 0.5, 0.25].map(|scale| noise(k) as f32 * scale),
        layer: noise(k) as u16,
        energy: (noise(k) as f64).sqrt(),
    };
    let hits = (0..noise(63) as usize % 33).map(hit).collect();
    Event { id: i as u64, label: format!("event {i}"), hits }
}

/// The baseline keeps all its buffers. Neither serializer can reuse the allocations of records.
pub fn exchange(bench: &Bench, reuses: bool) {
    let (world, rank) = (bench.world(), bench.world().rank());
    let (peer, process) = (1 - rank, world.process_at_rank(1 - rank));
    for row in bench.rows("event", [100, 100_000]) {
        let [outgoing, expected] =
            [rank, peer].map(|of| Vec::from_iter(share(of, row.size()).map(event)));
        let (mut codec, mut written, mut read) = (bitcode::Buffer::new(), Vec::new(), Vec::new());
        let config = wincode::config::Configuration::default().disable_preallocation_size_limit();
        let mut theirs = Vec::<Event>::new();
        let mut plain = |is_bitcode: bool| {
            let bytes = if is_bitcode {
                codec.encode(&outgoing)
            } else {
                written.clear();
                wincode::config::serialize_into(&mut written, &outgoing, config).unwrap();
                &written
            };
            let mut len = 0;
            send_receive_into(&bytes.len(), &process, &mut len, &process);
            read.resize(len, 0u8);
            send_receive_into(bytes, &process, &mut read[..], &process);
            theirs = Vec::new();
            theirs = match is_bitcode {
                true => codec.decode(&read).unwrap(),
                false => wincode::config::deserialize(&read, config).unwrap(),
            };
        };
        let [bitcode, wincode] = [true, false].map(|is_bitcode| {
            let times = (0..(100_000 / row.size()).max(4)).map(|_| {
                let start = Instant::now();
                plain(is_bitcode);
                start.elapsed().as_secs_f64()
            });
            let mut slowest = 0.0;
            world.all_reduce_into(
                &times.fold(f64::MAX, f64::min),
                &mut slowest,
                SystemOperation::max(),
            );
            slowest
        });

        // The records that are overwritten have other lengths at first.
        let (channel, mut ours) = (Channel::new(world).unwrap(), outgoing.clone());
        let mut exchange = || {
            if !reuses {
                ours = Vec::new();
                ours.resize_with(row.size(), Event::default);
            }
            channel.exchange(&outgoing, peer, &mut ours)
        };
        row.compare(
            "best-serializer",
            |timer| timer.batch(|| plain(bitcode < wincode)),
            |timer| timer.batch(|| exchange().unwrap()),
        );
        assert!(theirs == expected && ours == expected);
    }
}
