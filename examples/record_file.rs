//! Writes eight records of integers and reals from all ranks, and reads them back:
//! `./dev demo record_file -n 4`.
//!
//! In plain MPI-IO, offsets count by a type's size and buffers by its extent, and mixing the two up
//! leaves the last records untouched. Here every call counts in records.

use h5mpi::mpi::traits::*;
use h5mpi::{H5MpiType, RecordFile};

const RECORDS: i32 = 8;
const PATH: &str = "target/demo/record_file.bin";

#[derive(H5MpiType, Debug, PartialEq)]
#[repr(C)]
struct Sample {
    id: i32,
    values: [f64; 2],
    count: i32,
}

fn sample(id: i32) -> Sample {
    Sample { id, values: [f64::from(id) + 0.5, f64::from(-id)], count: 100 * id }
}

fn main() -> h5mpi::Result<()> {
    let universe = h5mpi::mpi::initialize().expect("MPI starts once");
    let world = universe.world();
    let first = |rank| RECORDS * rank / world.size();
    let mine = Vec::from_iter((first(world.rank())..first(world.rank() + 1)).map(sample));

    std::fs::create_dir_all("target/demo")?;
    let file = RecordFile::create_parallel(&world, PATH)?;
    file.append(&mine)?;
    file.close()?;

    let file = RecordFile::<Sample>::open_parallel(&world, PATH)?;
    let all = file.read_rows(0..file.len())?;
    assert_eq!(all, Vec::from_iter((0..RECORDS).map(sample)));

    if world.rank() == 0 {
        println!("size:   {} bytes a record in the file", file.record_size());
        println!("extent: {} bytes a record in memory", Sample::LAYOUT.size());
        println!("{PATH}: {} records, {} bytes", file.len(), std::fs::metadata(PATH)?.len());
        for sample in all {
            println!("{sample:?}");
        }
    }
    Ok(())
}
