use h5mpi::Decomposition;
use h5mpi_suite::*;
use mpi::traits::*;

#[test]
fn shares_tile_the_array() {
    on_ranks([6], |world| {
        let ranks = |shape| Decomposition::new(world, shape).unwrap().ranks();
        assert_eq!(ranks([60, 60, 60]), [3, 2, 1]);
        assert_eq!(ranks([2, 2, 600]), [1, 1, 6]);
        assert_eq!(ranks([1, 30, 20]), [1, 6, 1]);
        let partly = Decomposition::builder([9, 9]).ranks([0, 2]).build(world).unwrap();
        assert_eq!(partly.ranks(), [3, 2]);

        // Uneven, more ranks than cells, and no cells at all.
        for shape in [[7, 5], [2, 2], [0, 3]] {
            let decomposition = Decomposition::new(world, shape).unwrap();
            let [xs, ys] = decomposition.share();
            for (x, y) in (0..8).flat_map(|x| (0..6).map(move |y| (x, y))) {
                let owner = decomposition.owner([x, y]);
                assert_eq!(owner.is_some(), x < shape[0] && y < shape[1]);
                assert_eq!(owner == Some(world.rank()), xs.contains(&x) && ys.contains(&y));
            }
        }

        let mesh = world.create_cartesian_communicator(&[2, 3], &[false, true], true).unwrap();
        let decomposition = Decomposition::new(&mesh, [100, 7]).unwrap();
        assert_eq!((decomposition.ranks(), decomposition.periodic()), ([2, 3], [false, true]));
        assert_eq!(decomposition.coordinates().map(|at| at as i32), mesh.get_layout().coords[..]);
        assert_eq!(decomposition.shape(), [50, [3, 2, 2][decomposition.coordinates()[1]]]);
        assert_eq!(decomposition.owner([0, -1]), decomposition.owner([0, 6]));
        assert_eq!(decomposition.owner([99usize, 7]), decomposition.owner([99, 0]));
        assert_eq!(
            [[-1, 0], [100, 0], [50, -11]].map(|at| decomposition.owner(at)),
            [None, None, Some(4)]
        );
        assert_error!(Decomposition::new(&mesh, [8]), "has 2 dimensions", "[8]");
    });
}
