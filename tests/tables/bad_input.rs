use std::fs;

use h5mpi::mpi::traits::*;
use h5mpi::{ErrorKind, File, H5MpiType, Result, Storage};
use h5mpi_suite::shapes::*;
use h5mpi_suite::*;

use crate::save;

fn write_bad_files() {
    let place = |name| scratch().join(name);
    save(&place("whole.h5"), Particle::samples(0..1000));
    let whole = fs::read(place("whole.h5")).unwrap();
    fs::write(place("cut.h5"), &whole[..whole.len() - 100]).unwrap();
    fs::write(place("text.h5"), "time,energy\n".repeat(500)).unwrap();
    fs::write(place("empty.h5"), "").unwrap();
    python(
        "
        f = h5py.File('odd.h5', 'w')
        f.create_dataset('lzo', (1000,), compression=305, allow_unknown_filter=True)
        f.create_dataset('vast', (2**50,), 'f8', chunks=(1024,))
        f.create_dataset('endless', (2**31, 2**31), 'f8', chunks=(8, 8))
        f['ragged/value'], f['ragged/id'], f['ragged/flag'] = np.zeros(3), np.zeros(3), np.zeros(4)
        f['dangling'] = h5py.SoftLink('/nowhere')
        kind = np.dtype('u1')
        for _ in range(70):
            kind = np.dtype([('inner', kind)])
        f.create_dataset('deep', (1,), kind)
        damaged = f.create_dataset('damaged', data=np.arange(4000), chunks=(1000,), fletcher32=True)
        place = damaged.id.get_chunk_info(3).byte_offset
        f.close()
        with open('odd.h5', 'r+b') as raw:
            raw.seek(place + 10)
            raw.write(b'!')
        ",
        &[],
    );
}

fn meet_bad_files(open: impl Fn(&str) -> Result<File>) {
    assert_eq!(assert_error!(open("absent.h5"), "absent.h5").kind(), ErrorKind::NotFound);
    assert_error!(open("."), "directory");
    assert_eq!(assert_error!(open("cut.h5"), "cut.h5", "truncated").kind(), ErrorKind::Format);
    for name in ["text.h5", "empty.h5"] {
        assert_eq!(assert_error!(open(name), "not an HDF5 file").kind(), ErrorKind::Format);
    }
    let file = open("odd.h5").unwrap();
    let error = assert_error!(file.read::<f64>("vats"), "odd.h5", "`lzo`", "did you mean `vast`");
    assert_eq!(error.kind(), ErrorKind::NotFound);
    assert_error!(file.read::<f64>("ragged/x/y"), "no `x`", "`/ragged`", "`flag`");
    assert_error!(file.read::<f64>("vast/x"), "`vast` is not a group");
    assert_error!(file.read::<f64>(""), "empty");
    assert_error!(file.read::<f64>("a\0b"), "NUL");
    assert_error!(file.read::<f64>("dangling"), "dangling");
    assert_error!(file.read::<f64>("/"), "group", "`vast`");
    assert_error!(file.read::<f64>("lzo"), "filter 305", "HDF5_PLUGIN_PATH");
    assert_eq!(assert_error!(file.read::<f64>("vast"), "memory").kind(), ErrorKind::Limit);
    assert_eq!(file.read_rows::<f64>("vast", 1 << 49..(1 << 49) + 2).unwrap(), [0.0; 2]);
    assert_eq!(assert_error!(file.read::<f64>("endless"), "too large").kind(), ErrorKind::Limit);
    assert_eq!(assert_error!(file.read::<u8>("deep"), "64 deep").kind(), ErrorKind::Limit);
    assert_error!(file.read::<Small>("ragged"), "`flag` has [4]", "[3]");
    assert_error!(file.read::<i64>("damaged"), "checksum");
    assert_error!(file.read_into("damaged", &mut [0_i64; 7]), "4000 rows");
    assert_error!(file.read_rows::<i64>("damaged", 3999..4001), "3999..4001", 4000);
    assert_error!(file.read_rows_into("damaged", usize::MAX, &mut [0_i64]), "not among");
    assert_error!(file.read_batches::<i64>("damaged", 0), "at least one row");
    assert_error!(file.write("new", [1]), "reading only", "open_rw");
    assert_error!(file.append("new", [1]), "reading only");
    file.close().unwrap();
}

#[test]
fn bad_files_get_clear_errors_and_no_stack_dump() {
    in_parent(write_bad_files);
    let job = Job::new(3).on_world(|world| {
        meet_bad_files(|name| File::open(scratch().join(name)));
        meet_bad_files(|name| File::open_parallel(world, scratch().join(name)));
        assert_error!(File::open_rw_parallel(world, scratch().join("text.h5")), "not an HDF5 file");
        assert_error!(File::create_parallel(world, scratch().join("no/such.h5")), "no/such.h5");
        assert_error!(File::create_parallel(world, scratch().join("new/")), "end in a file name");
    });
    job.succeeded().inspect(|output| assert!(!output.contains("HDF5-DIAG"), "{output}"));
}

#[test]
fn a_file_that_another_program_writes_is_refused() {
    let path = scratch().join("blocks.h5");
    save(&path, [1]);
    let other = fs::File::open(&path).unwrap();
    // SAFETY: the call takes an open file and a number.
    assert_eq!(unsafe { libc::flock(std::os::fd::AsRawFd::as_raw_fd(&other), libc::LOCK_EX) }, 0);
    assert_eq!(assert_error!(File::open(&path), "another program").kind(), ErrorKind::Locked);
}

#[test]
fn a_write_protected_file_is_not_replaced() {
    let path = scratch().join("t.h5");
    save(&path, [1]);
    fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o444)).unwrap();
    assert_error!(File::create(&path), "t.h5", "write-protected");
    assert_eq!(fs::read_dir(scratch()).unwrap().count(), 1);
}

#[test]
fn a_table_whose_filter_rounds_is_not_changed() {
    python(
        "h5py.File('t.h5', 'w').create_dataset('t', data=[0.5], maxshape=(None,), scaleoffset=1)",
        &[],
    );
    let file = File::open_rw(scratch().join("t.h5")).unwrap();
    assert_error!(file.append("t", [0.123, 5.0]), "scale-offset");
    assert_error!(file.update("t", 0, [0.123]), "scale-offset");
    assert_eq!(file.read::<f64>("t").unwrap(), [0.5]);
    file.close().unwrap();
}

#[test]
fn a_missing_member_is_an_error_that_lists_those_present() {
    #[derive(H5MpiType, Debug)]
    struct Charged {
        id: u32,
        charge: f64,
    }
    save(&scratch().join("t.h5"), Small::samples(0..3));
    let result = File::open(scratch().join("t.h5")).unwrap().read::<Charged>("t");
    assert_eq!(assert_error!(result, "`t`", "`charge`", "`value`").kind(), ErrorKind::Schema);
}

#[test]
fn a_refused_write_leaves_the_file_usable() {
    #[derive(H5MpiType)]
    struct Slashed {
        #[h5mpi(rename = "kg/m3")]
        density: f64,
    }
    let file = File::create(scratch().join("t.h5")).unwrap();
    file.write("a/t", [1]).unwrap();
    for name in ["a/t", "/a//t/", "a", "/"] {
        assert_eq!(assert_error!(file.write(name, [2]), "taken").kind(), ErrorKind::Exists);
    }
    assert_error!(file.write("a/t/u", [2]), "`t` is not a group");
    assert_error!(file.write("", [2]), "empty");
    assert_error!(file.write("b", [[0_u8; 0]]), "nothing to");
    assert_error!(file.write_with("b/c", [2], &Storage::new().chunk(0)), "[0]");
    assert_error!(file.write_with("b/c", [2], &Storage::new().chunk(1 << 40)), "limit");
    assert_error!(file.write_with("b/c", [2], &Storage::new().deflate(10)), "not 1 to 9");
    let slashed = [Slashed { density: 1.0 }];
    assert_error!(file.write_with("b/c", &slashed, &Storage::new().columns()), "kg/m3", "rename");
    file.close().unwrap();
    let left = python("h5py.File('t.h5').visit(print); print(h5py.File('t.h5')['a/t'][:])", &[]);
    assert_eq!(left, "a\na/t\n[1]\n");
}

#[test]
fn ranks_that_disagree_all_get_an_error() {
    on_ranks([3], |world| {
        let odd = world.rank() == 2;
        let path = |name| scratch().join(name);
        assert_error!(File::create_parallel(world, path(if odd { "b" } else { "a" })), "disagree");
        let options = File::options().alignment(if odd { 512 } else { 0 });
        assert_error!(options.create_parallel(world, path("a")), "alignment of 512");

        let file = File::create_parallel(world, path("t.h5")).unwrap();
        assert_error!(file.write(if odd { "b" } else { "a" }, [1]), "\"a\"", "rank 2", "\"b\"");
        assert_error!(
            if odd { file.write("a", [1.0]) } else { file.write("a", [1]) },
            "i32",
            "f64"
        );
        let storage = if odd { Storage::new().columns() } else { Storage::new() };
        assert_error!(file.write_with("a", [1], &storage), "columns: true");
        assert_error!(if odd { file.flush() } else { file.append("a", [1]) }, "flush", "append");
        file.write("a", [1]).unwrap();
        let read =
            if odd { file.read::<i32>("a").map(drop) } else { file.read_into("a", &mut [0]) };
        assert_error!(read, "disagree");
        file.close().unwrap();
    });
    assert_eq!(python("print(list(h5py.File('t.h5')))", &[]), "['a']\n");
}
