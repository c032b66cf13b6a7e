extern crate hpc as h5mpi;

use h5mpi::H5MpiType;

#[derive(H5MpiType)]
struct Addresses {
    cells: *mut f64,
    label: &'static str,
    next: Option<Box<Addresses>>,
    faces: [Vec<&'static [f64]>; 6],
    flux: fn(f64) -> f64,
    #[h5mpi(skip)]
    fine: Vec<f64>,
}

// Its mistakes are reported once, above.
#[derive(H5MpiType)]
#[h5mpi(size = 1)]
struct User(Addresses);

type Samples = std::rc::Rc<f64>;

#[derive(H5MpiType)]
struct Hidden {
    samples: Samples,
}

struct NoDefault;

#[derive(H5MpiType)]
struct Skipping {
    id: u64,
    #[h5mpi(skip)]
    cache: NoDefault,
    #[h5mpi(default = "none")]
    mass: f64,
}

#[derive(H5MpiType)]
union Either {
    integer: u32,
    float: f32,
}

#[derive(H5MpiType)]
enum Tree {
    Leaf(#[h5mpi(offset = 0)] f64),
    Node { children: Vec<Self> },
}

#[derive(H5MpiType)]
#[repr(u8, align(4))]
enum Aligned {
    Ion,
}

#[derive(H5MpiType)]
enum Never {}

#[derive(H5MpiType)]
struct Empty;

#[derive(H5MpiType)]
struct AllSkipped(#[h5mpi(skip)] u8);

fn main() {}
