// The type of "events".
#[derive(h5mpi::H5MpiType, Clone, Debug, PartialEq)]
pub struct Events {
    pub label: String,
    /// In the order of time.
    pub hits: Vec<EventsHits>,
    pub parent: Option<u64>,
    pub source: EventsSource,
}

#[derive(h5mpi::H5MpiType, Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct EventsHits {
    /// Where it was seen.
    #[h5mpi(units = "mm")]
    pub pos: [f32; 2],
    pub layer: u8,
}

#[derive(h5mpi::H5MpiType, Clone, Debug, PartialEq)]
#[rustfmt::skip]
pub enum EventsSource {
    Unknown,
    Beam {
        #[h5mpi(units = "GeV")]
        energy: f64,
    },
}
