//! A type with an enum can use every call but the field-wise reductions.

use h5mpi::{Channel, H5MpiType};

#[derive(H5MpiType, Clone, Copy)]
#[repr(u8)]
enum Kind {
    Ion,
    Electron,
}

#[derive(H5MpiType, Clone, Copy)]
struct Particle {
    kind: Kind,
    mass: f32,
}

fn heaviest(channel: &Channel<Particle>) -> h5mpi::Result<Vec<Particle>> {
    let particles = [Kind::Ion, Kind::Electron].map(|kind| Particle { kind, mass: 1.0 });
    let mine = channel.redistribute(particles.to_vec(), |particle| particle.kind as i32)?;
    channel.all_reduce(&mine, |a: &Particle, b: &Particle| if b.mass > a.mass { *b } else { *a })
}

fn main() {
    std::hint::black_box(heaviest as fn(_) -> _);
}
