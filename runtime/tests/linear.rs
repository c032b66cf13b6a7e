//! The types of glam and nalgebra, in files that the `hdf5` crate then reads as plain arrays.

use glam::{DMat3, DVec3, IVec2, Mat3A, Quat, Vec3A};
use h5mpi::{File, FixedVec, H5MpiType, Storage};
use nalgebra::{Matrix2x3, Point2, SVector, UnitQuaternion};

#[derive(H5MpiType, Clone, Debug, PartialEq)]
struct Body {
    pos: DVec3,
    cell: IVec2,
    spin: Quat,
    inertia: DMat3,
    fast: (Vec3A, Mat3A),
    strains: [Matrix2x3<i32>; 2],
    few: FixedVec<Matrix2x3<i32>, 2>,
    long: SVector<u8, 20>,
    at: Point2<f32>,
    turn: UnitQuaternion<f64>,
}

fn body() -> Body {
    let inertia = DMat3::from_cols_array(&[0., 10., 20., 1., 11., 21., 2., 12., 22.]);
    let strain = Matrix2x3::from_fn(|i, j| (10 * i + j) as i32);
    Body {
        pos: DVec3::new(1., 2., 3.),
        cell: IVec2::new(-1, 4),
        spin: Quat::from_xyzw(1., 2., 3., 4.),
        inertia,
        fast: (Vec3A::new(5., 6., 7.), inertia.as_mat3().into()),
        strains: [strain, -strain],
        few: FixedVec::new(&[strain]).unwrap(),
        long: SVector::from_fn(|i, _| i as u8),
        at: Point2::new(8., 9.),
        turn: UnitQuaternion::new_unchecked(nalgebra::Quaternion::new(1., 0., 0., 0.)),
    }
}

#[test]
fn element_i_j_of_a_matrix_is_stored_at_i_j() -> h5mpi::Result<()> {
    let directory = tempfile::tempdir()?;
    let file = File::create(directory.path().join("bodies.h5"))?;
    let bodies = vec![body(); 100];
    file.write("rows", &bodies)?;
    file.write_with("columns", &bodies, &Storage::new().columns())?;
    file.write("lists", [vec![Some(body()), None]])?;
    assert_eq!(file.read::<Body>("rows")?, bodies);
    assert_eq!(file.read::<Body>("columns")?, bodies);
    assert_eq!(file.read::<Vec<Option<Body>>>("lists")?, [[Some(body()), None]]);
    assert_eq!(file.read::<DMat3>("columns/inertia")?[99], body().inertia);
    assert_eq!(file.read_field::<[[i64; 3]; 3]>("rows", "inertia")?[1][2], [20, 21, 22]);

    let by_rows = [0., 1., 2., 10., 11., 12., 20., 21., 22.];
    let expected: [(&str, &[usize], &[f64]); 7] = [
        ("inertia", &[3, 3], &by_rows),
        ("fast/1", &[3, 3], &by_rows),
        ("fast/0", &[3], &[5., 6., 7.]),
        ("strains", &[2, 2, 3], &by_rows[..6]),
        ("spin", &[4], &[1., 2., 3., 4.]),
        ("turn", &[4], &[0., 0., 0., 1.]),
        ("long", &[20], &[0., 1., 2.]),
    ];
    for (name, shape, first) in expected {
        let dataset = file.hdf5().dataset(&format!("columns/{name}"))?;
        assert_eq!(dataset.shape()[1..], *shape, "{name}");
        assert!(dataset.read_raw::<f64>()?.starts_with(first), "{name}");
    }
    file.close()
}

#[test]
fn a_matrix_has_the_schema_of_its_rows_but_not_their_memory() {
    let (matrix, rows) = (<Matrix2x3<f32>>::LAYOUT, <[[f32; 3]; 2]>::LAYOUT);
    assert_eq!(matrix.schema_fingerprint(), rows.schema_fingerprint());
    assert_ne!(matrix.memory_fingerprint(), rows.memory_fingerprint());
    assert_eq!(Vec3A::LAYOUT.schema_fingerprint(), <[f32; 3]>::LAYOUT.schema_fingerprint());
}
