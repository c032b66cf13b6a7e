//! The demos, and the Python of docs/results.md on their files.

#[path = "../../examples/blast.rs"]
mod blast;
#[path = "../../examples/heat3d/simulation.rs"]
mod heat3d;
#[path = "../../examples/particles.rs"]
mod particles;

use clap::Parser;
use h5mpi_suite::*;

use crate::vtk::READ;

#[test]
fn the_snippets_read_what_the_demos_wrote() {
    let enter = || std::env::set_current_dir(scratch()).unwrap();
    for demo in [particles::main, blast::main] {
        Job::new(2).run(|| (enter(), demo().unwrap()).1).succeeded();
    }
    on_ranks([2], |world| {
        enter();
        heat3d::run(world, &Parser::parse_from(["heat3d"])).unwrap();
    });
    let blocks = include_str!("../../docs/results.md").split("```python\n").skip(1);
    let snippets = Vec::from_iter(blocks.map(|block| block.split_once("```").unwrap().0));
    assert_eq!(snippets.len(), 4);
    let checks = "
assert list(frame) == 'kind pos_0 pos_1 pos_2 mass vel_0 vel_1 vel_2 id'.split()
assert np.array_equal(frame.pos_0, x) and len(x) == 20_000
heat = h5py.File('heat3d.h5')['cells/temperature'][...]
assert np.array_equal(arrays(image.GetCellData())['temperature'], heat.ravel())
assert np.allclose(image.GetBounds(), [0, 4, 0, 2, 0, 1]) and times('heat3d.vtkhdf')[-1] == 16

assert np.allclose(times('particles.vtkhdf'), [0.05, 0.1, 0.15, 0.2, 0.25])
last = read('particles.vtkhdf', 0.25)
assert np.array_equal(to_numpy(last.GetPoints().GetData()), rows['pos'])
assert np.array_equal(arrays(last.GetPointData())['vel'], rows['vel'])

mesh = list(blocks(read('blast.vtkhdf', 0)))
assert len(mesh) == 216 and {level for level, _ in mesh} == {0, 1, 2}
for _, block in mesh:
    past = (np.linalg.norm(centres(block), axis=1) - 0.6) / 0.02
    assert np.allclose(arrays(block.GetCellData())['pressure'], 5.5 - 4.5 * np.tanh(past))
";
    let source = format!("{READ}import os\nos.chdir('target/demo')\n{}{checks}", snippets.concat());
    let printed = readers(&source, &[]);
    assert!(printed.contains("100.0 K") && printed.contains("m K Temperature above"), "{printed}");
}
