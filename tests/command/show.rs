//! `h5mpi show`.

use h5mpi::{File, Storage};
use h5mpi_suite::shapes::{Cell, Sample};
use h5mpi_suite::{python, scratch};

use crate::{quietly, shell, write_run};

#[test]
fn lists_objects_and_draws_one() {
    write_run();
    let expected = "\
kind                shape  type              object
dataset               [2]  struct            /notes
dataset               [3]  i64               /plain
type                    -  struct            /point
attribute          scalar  struct            /step@origin
dataset               [7]  struct            /step/particles
";
    assert_eq!(quietly("h5mpi show run.h5"), expected);
    let expected = r#"step/particles: dataset
shape: [7]
storage: chunks of [4], shuffle; 384 bytes in the file
type: struct, 48 bytes
offset  size  field
     0     1  type: enum of u8 (`ION`, `free electron`)
     1     7  (padding)
     8     8  Mass: f64
    16    16  path: [struct; 2]
    16     8    [0]: struct
    16     4      x: f32, big-endian
    20     4      y: f32, big-endian
    24     8    (the other elements)
    32     8  at: struct
    32     4    x: f32, big-endian
    36     4    y: f32, big-endian
    40     1  ok: enum of i8 (`FALSE`, `TRUE`)
    41     7  (padding)
rows (2 of 7):
     0  {type: ION, Mass: 0.0, path: [{x: 0.0, y: 0.1}, {x: 2.0, y: 3.0}], at: {x: 0.0, y: -1.0}, ok: FALSE}
     1  {type: "free electron", Mass: 0.25, path: [{x: 1.0, y: 0.1}, {x: 2.0, y: 3.0}], at: {x: 0.0, y: -1.0}, ok: TRUE}
"#;
    assert_eq!(quietly("h5mpi show run.h5 step/particles --rows 2"), expected);
    let notes = quietly("h5mpi show run.h5 notes");
    assert!(
        notes.contains(r#"{text: "héllo", tags: [0, 1, 2, 3, 4, 5, 6, 7, ...], about: ?}"#),
        "{notes}"
    );
    assert!(quietly("h5mpi show run.h5 step@origin").ends_with("0  {x: 1.0, y: 2.0}\n"));
    assert!(quietly("h5mpi show run.h5 point").starts_with("point: committed type\ntype: "));
}

#[test]
fn columns_are_shown_and_imported_as_one_table() {
    let file = File::create(scratch().join("cells.h5")).unwrap();
    file.write("rows", Cell::samples(0..9)).unwrap();
    file.write_with("columns", Cell::samples(0..9), &Storage::new().columns()).unwrap();
    file.close().unwrap();
    for line in [
        "h5mpi show cells.h5 $table | tail -n 6",
        "h5mpi import cells.h5 $table --name Cell | tail -n +2",
    ] {
        let [rows, columns] =
            ["rows", "columns"].map(|table| quietly(&format!("table={table}; {line}")));
        assert!(rows == columns && rows.contains("momentum"), "{rows}\n{columns}");
    }
}

#[test]
fn huge_tables_cycles_and_closed_pipes_do_no_harm() {
    python(
        r"
        with h5py.File('huge.h5', 'w') as f:
            f.create_dataset('vast', (10**7, 10**7), [('x', 'f8'), ('y', 'u1', (40, 40))], chunks=(9, 9))
            f['a/b/up'], f['a/again'] = f['/'], f['vast']
            f['soft'], f['loop'] = h5py.SoftLink('/vast'), h5py.SoftLink('/loop')
            f['lost'] = h5py.ExternalLink('gone.h5', '/')
            f['red\x1b[31m'] = np.array([('\x1b[2J',)], [('bell\a', 'S4')])
        ",
        &[],
    );
    let listing = quietly("h5mpi show huge.h5");
    let names: Vec<_> =
        listing.lines().skip(1).filter_map(|line| line.rsplit(' ').next()).collect();
    assert_eq!(names, ["/a/again", r"/red\u{1b}[31m"]);
    let shown = quietly("h5mpi show huge.h5 soft; h5mpi show huge.h5 $'red\\e[31m'");
    assert!(shown.contains("rows (5 of 100000000000000)") && shown.len() < 4000, "{shown}");
    assert!(
        !shown.contains(['\x1b', '\x07']) && shown.contains(r#""bell\u{7}": "\u{1b}[2J""#),
        "{shown}"
    );
    assert_eq!(quietly("h5mpi show huge.h5 vast --rows 1000000000 | head -n 1"), "vast: dataset\n");
    assert_eq!(shell("h5mpi show huge.h5 loop").code, 1);
}

#[test]
fn one_bad_object_does_not_hide_the_others() {
    python(
        r"
        with h5py.File('latin.h5', 'w') as f:
            f[b'caf\xe9'] = f['tea'] = np.zeros(1, 'u1, u1')
        ",
        &[],
    );
    let output = shell("h5mpi show latin.h5");
    assert!(output.code == 1 && output.stdout.contains("/tea"), "{}", output.stdout);
    assert!(output.stderr.contains("/caf\u{fffd}"), "{}", output.stderr);
}
