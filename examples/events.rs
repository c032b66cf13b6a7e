//! Makes events with text, lists, options and enums on each rank, sends each to the rank that owns
//! its detector, and stores them all in one compressed table: `./dev demo events -n 4`.

use h5mpi::mpi::traits::*;
use h5mpi::{Channel, File, H5MpiType, Storage};

const EVENTS: u64 = 10_000;
const DETECTORS: u64 = 7;
const PATH: &str = "target/demo/events.h5";

#[derive(H5MpiType, Clone, Debug, PartialEq)]
struct Hit {
    #[h5mpi(units = "mm")]
    pos: [f32; 3],
    layer: u16,
}

#[derive(H5MpiType, Clone, Debug, PartialEq)]
enum Source {
    Beam {
        #[h5mpi(units = "GeV")]
        energy: f64,
    },
    Cosmic,
}

#[derive(H5MpiType, Clone, Debug, PartialEq)]
struct Event {
    id: u64,
    label: String,
    /// From the innermost layer outwards.
    hits: Vec<Hit>,
    parent: Option<u64>,
    source: Source,
}

impl Event {
    /// Most have a few hits, and one in a thousand has a shower of 2,000.
    fn new(id: u64) -> Self {
        let is_shower = id % 1000 == 999;
        let hit = |layer: u16| Hit { pos: [id as f32, 0.0, 5.0 * f32::from(layer)], layer };
        Self {
            id,
            label: format!("detector {}", id % DETECTORS),
            hits: (0..if is_shower { 2000 } else { id as u16 % 29 }).map(hit).collect(),
            parent: id.is_multiple_of(5).then_some(id / 5),
            source: if is_shower { Source::Cosmic } else { Source::Beam { energy: 6.5 } },
        }
    }
}

fn main() -> h5mpi::Result<()> {
    let universe = h5mpi::mpi::initialize().expect("MPI starts once");
    let world = universe.world();
    let (rank, size) = (world.rank(), world.size());

    let made = Vec::from_iter((rank as u64..EVENTS).step_by(size as usize).map(Event::new));
    let channel = Channel::<Event>::new(&world)?;
    let mine = channel.redistribute(&made, |event| (event.id % DETECTORS) as i32 % size)?;

    let file = File::create_parallel(&world, PATH)?;
    file.write_with("events", &mine, &Storage::new().shuffle().deflate(1))?;
    file.close()?;

    let file = File::open_parallel(&world, PATH)?;
    let share: Vec<Event> = file.read("events")?;
    assert!(share.iter().all(|event| *event == Event::new(event.id)));
    let hits: usize = share.iter().map(|event| event.hits.len()).sum();
    println!("rank {rank} read {} events with {hits} hits from {PATH}", share.len());
    file.close()
}
