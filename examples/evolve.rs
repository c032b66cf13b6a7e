//! A file outlives the struct that wrote it: version 2 of a program reads the output of version 1.
//!
//! `./dev demo evolve`

use h5mpi::mpi::traits::*;
use h5mpi::{File, FixedStr};

mod version_1 {
    use h5mpi::{FixedStr, H5MpiType};

    #[derive(H5MpiType, Debug)]
    #[repr(u8)]
    pub(crate) enum Kind {
        Ion,
        Electron,
    }

    #[derive(H5MpiType, Debug)]
    pub(crate) struct Particle {
        pub(crate) id: u32,
        pub(crate) kind: Kind,
        pub(crate) x: [f32; 3],
        pub(crate) weight: f64,
        pub(crate) origin: FixedStr<8>,
        pub(crate) debug_flags: u16,
    }
}

mod version_2 {
    use h5mpi::{FixedStr, H5MpiType};

    /// Variants match by name, so they may be added and renumbered.
    #[derive(H5MpiType, Debug, PartialEq)]
    #[repr(i32)]
    pub(crate) enum Kind {
        Electron = -1,
        Neutral,
        #[h5mpi(alias = "Ion")]
        Cation,
    }

    /// The order is new, `debug_flags` is gone, and numbers and strings are wider.
    #[derive(H5MpiType, Debug, PartialEq)]
    pub(crate) struct Particle {
        #[h5mpi(alias = "x")]
        pub(crate) pos: [f64; 3],
        /// Narrower than it was, which takes consent to rounding.
        #[h5mpi(lossy)]
        pub(crate) weight: f32,
        #[h5mpi(default = 300.0)]
        pub(crate) temperature: f32,
        pub(crate) kind: Kind,
        pub(crate) id: u64,
        pub(crate) origin: FixedStr<32>,
    }
}

/// Changes that were made without a thought for old files.
#[derive(h5mpi::H5MpiType, Debug)]
struct Careless {
    x: [f32; 2],
    weights: f64,
    charge: f32,
}

#[derive(h5mpi::H5MpiType, Debug)]
struct TooNarrow {
    id: u16,
}

fn main() -> h5mpi::Result<()> {
    let universe = h5mpi::mpi::initialize().expect("MPI starts once");
    if universe.world().rank() > 0 {
        return Ok(());
    }
    std::fs::create_dir_all("target/demo")?;
    let (path, origin) = ("target/demo/evolve.h5", FixedStr::new("inlet")?);

    let old =
        [(7, version_1::Kind::Ion), (100_000, version_1::Kind::Electron)].map(|(id, kind)| {
            version_1::Particle {
                id,
                kind,
                x: [0.5, 1.5, 2.5],
                weight: 0.1,
                origin,
                debug_flags: 3,
            }
        });
    let file = File::create(path)?;
    file.write("particles", &old)?;
    file.close()?;
    println!("version 1 wrote\n  {:?}", old[0]);

    let file = File::open(path)?;
    let new: Vec<version_2::Particle> = file.read("particles")?;
    println!("version 2 read\n  {:?}", new[0]);
    assert_eq!(
        (&new[0].kind, new[0].pos, new[0].temperature),
        (&version_2::Kind::Cation, [0.5, 1.5, 2.5], 300.0)
    );
    assert_eq!((&new[1].kind, new[1].id), (&version_2::Kind::Electron, 100_000));

    let mismatch = file.read::<Careless>("particles").expect_err("the types do not match");
    println!("\na struct that does not match is refused:\n{mismatch}");
    let overflow = file.read::<TooNarrow>("particles").expect_err("an id does not fit");
    println!("\nand so is a value that would not survive:\n{overflow}");
    Ok(())
}
