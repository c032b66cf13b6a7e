//! The records, and the Rust rank.
//!
//! Every other rank reads the file that Rust wrote, and sends Rust what it found. Then it takes
//! the tracks from the rank before it, changes some fields by name, and passes them on.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::process::Command;

use h5mpi::mpi::{self, traits::*};
use h5mpi::{Export, File, FixedStr, H5MpiType, Result};

const TRACKS: u16 = 5;
const LANGUAGES: [&str; 3] = ["C", "Fortran", "Python"];

#[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
enum Species {
    Muon = 13,
    Pion = 211,
}

#[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
#[repr(C)]
struct Hit {
    layer: u8,
    pos: [f64; 3],
    charge: f32,
}

/// With no `repr`, the compiler reorders the fields, and the declarations follow it.
// SAFETY: the other ranks write only valid values.
#[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
#[h5mpi(unsafe(bridges))]
struct Track {
    species: Species,
    hits: [Hit; 2],
    #[h5mpi(rename = "Track ID")]
    id: u16,
    covariance: [[f32; 3]; 2],
    fitted: bool,
    /// The first letter of each language that has had the track.
    route: FixedStr<4>,
}

fn track(id: u16) -> Result<Track> {
    let x = f32::from(id);
    let hit = |layer| Hit { layer, pos: [x.into(), layer.into(), -0.5], charge: x / 4.0 };
    Ok(Track {
        species: Species::Muon,
        hits: [hit(1), hit(2)],
        id,
        covariance: [[1.0, 2.0, 3.0], [x, 5.0, 6.0]],
        fitted: false,
        route: "R".parse()?,
    })
}

pub(crate) fn write_declarations(directory: &Path) -> Result<()> {
    let export = Export::new("tracker").with::<Track>();
    fs::write(directory.join("tracker.h"), export.c()?)?;
    fs::write(directory.join("tracker.f90"), export.fortran()?)?;
    Ok(fs::write(directory.join("tracker.py"), export.numpy()?)?)
}

/// Whether this Python's mpi4py uses our MPI. All ranks of a job must use the same.
pub(crate) fn can_join(python: &OsStr) -> bool {
    const ASK: &str = "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI; \
                       print(MPI.Get_library_version())";
    let ours = mpi::environment::library_version().unwrap_or_default();
    let answer = Command::new(python).args(["-c", ASK]).output();
    answer.is_ok_and(|answer| answer.stdout.starts_with(ours.trim_end_matches('\0').as_bytes()))
}

pub(crate) fn lead(world: &impl Communicator, path: &Path) -> Result<()> {
    let tracks = (0..TRACKS).map(track).collect::<Result<Vec<_>>>()?;
    let file = File::create(path)?;
    file.write("tracks", &tracks)?;
    file.close()?;
    // Each rank opens the file only once it has been sent the tracks.
    world.process_at_rank(1).send(&tracks);

    let mut expected = tracks.clone();
    for (rank, language) in (1..world.size()).zip(LANGUAGES) {
        assert_eq!(world.process_at_rank(rank).receive_vec::<Track>().0, tracks);
        println!("{language} read the {TRACKS} tracks that Rust wrote");
        for track in &mut expected {
            track.species = Species::Pion;
            track.hits[1].pos[2] += f64::from(track.covariance[1][0]) + f64::from(track.id);
            track.fitted = !track.fitted;
            track.route = format!("{}{}", track.route, &language[..1]).parse()?;
        }
    }
    let (returned, _) = world.process_at_rank(world.size() - 1).receive_vec::<Track>();
    assert_eq!(returned, expected);
    println!("the tracks came back by the route {}, with every change right", returned[0].route);
    Ok(())
}
