//! `show` and `import` on all that h5mpi writes.

use h5mpi::{Axis, Block, Blocks, Decomposition, File, Grid, H5MpiType, Storage};
use h5mpi_suite::scratch;

use crate::{quietly, shell};

#[derive(H5MpiType, Clone, Copy, Default)]
struct Hit {
    /// Where it was seen.
    #[h5mpi(units = "mm")]
    pos: [f32; 2],
    layer: u8,
}

#[derive(H5MpiType)]
enum Source {
    Unknown,
    Beam {
        #[h5mpi(units = "GeV")]
        energy: f64,
    },
}

#[derive(H5MpiType)]
struct Event {
    label: String,
    /// In the order of time.
    hits: Vec<Hit>,
    parent: Option<u64>,
    source: Source,
}

/// What `import` prints for the events, compiled.
#[allow(unreachable_pub)]
mod imported {
    include!("events.rs");
}

fn write() -> h5mpi::Result<()> {
    let file = File::create(scratch().join("ours.h5"))?;
    let hits = vec![Hit { pos: [1.0, 2.0], layer: 3 }];
    file.write_with("hits", &hits, &Storage::new().columns())?;
    let first =
        Event { label: "µ".into(), hits, parent: None, source: Source::Beam { energy: 7.0 } };
    let second = Event { label: "".into(), hits: vec![], parent: Some(4), source: Source::Unknown };
    file.write("events", [first, second])?;
    assert_eq!(file.read::<imported::Events>("events")?[1].parent, Some(4));
    let axes = [Axis::new("x", 0.0, 0.5), Axis::new("y", 1.0, 2.0)];
    let grid =
        Grid::<Hit, 2>::new(&Decomposition::builder([2, 3]).axes(axes).build_serial()?, [0; 2])?;
    file.write_grid_with("grid", &grid, &Storage::new().columns())?;
    file.write_blocks("blocks", &Blocks::from_iter([Block::<f64, 1>::new(9, [4], [0])?]))?;
    file.write_attribute("/", "time", &0.5)?;
    file.close()
}

#[test]
fn show_lists_and_describes_each_kind_of_object() {
    write().unwrap();
    let expected = "\
kind                shape  type              object
attribute          scalar  f64               /@time
blocks                [1]                    /blocks
dataset               [4]  f64               /blocks/cells
dataset               [1]  struct            /blocks/index
columns               [2]  struct            /events
grid               [2, 3]  struct            /grid
columns               [1]  struct            /hits
dataset               [1]  u8                /hits/layer
dataset            [1, 2]  f32 in mm         /hits/pos
";
    let listing = quietly("h5mpi show ours.h5 | grep -v /grid@");
    assert_eq!(listing, expected);
    let expected = r#"type: struct
  label: variable-length string
  hits: sequence of struct (`pos`, `layer`) - In the order of time.
    pos: [f32; 2] in mm - Where it was seen.
    layer: u8
  parent: option of u64
  source: enum with data (`Unknown`, `Beam`)
    Beam: struct
      energy: f64 in GeV
rows (2 of 2):
     0  {label: "µ", hits: [{pos: [1.0, 2.0], layer: 3}], parent: None, source: Beam {energy: 7.0}}
     1  {label: "", hits: [], parent: 4, source: Unknown}
"#;
    assert_eq!(quietly("h5mpi show ours.h5 events | tail -n +4"), expected);
    let grid = quietly("h5mpi show ours.h5 grid");
    assert!(grid.contains("axis y: from 1.0 in steps of 2.0\n"), "{grid}");
    assert!(grid.contains("pos: [f32; 2] in mm - Where it was seen."), "{grid}");
    let blocks = quietly("h5mpi show ours.h5 blocks");
    assert!(blocks.starts_with("blocks: 1 blocks\n") && blocks.contains("{id: 9, "), "{blocks}");
}

#[test]
fn import_declares_lists_options_enums_and_units() {
    write().unwrap();
    assert_eq!(quietly("h5mpi import ours.h5 events"), include_str!("events.rs"));
    assert!(shell("h5mpi import ours.h5 blocks").stderr.contains("name its `cells`"));
}
