//! Every state in which a kill can leave a file that is changed in place.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use h5mpi::mpi::topology::SimpleCommunicator;
use h5mpi::mpi::traits::*;
use h5mpi::{ErrorKind, File, Storage};
use h5mpi_suite::*;

use crate::even;

/// What `change` makes of a file, with `t` as it is after so many steps.
const MODEL: &str = "
def check(path, states):
    with h5py.File(path) as f:
        step = int(f.attrs['step'])
        assert step in states, step
        row = np.arange(100 + 200 * step)
        for member, want in ('0', row), ('1', np.sqrt(row) + step * (row < 100)):
            assert np.array_equal(f['t'][member][:], want), member
        assert sorted(f) == ['scratch', 't'] + [f'table{n}' for n in range(step)], list(f)
        assert np.array_equal(f['scratch'][:], np.full(300, step))
        assert f.attrs.get('note', '') == 'x' * 1500 * step
        assert len(f['t'].attrs) == 4 * step
        for n in range(step):
            assert list(f[f'table{n}']) == [n] * 50
";
const STEPS: usize = 3;

fn path(name: &str) -> PathBuf {
    scratch().join(format!("{name}.h5"))
}

fn rows(rows: Range<usize>, added: usize) -> Vec<(u32, f64)> {
    rows.map(|row| (row as u32, (row as f64).sqrt() + added as f64)).collect()
}

fn begin(name: &str, storage: &Storage) {
    let file = File::create(path(name)).unwrap();
    file.write_with("t", rows(0..100, 0), storage).unwrap();
    file.write("scratch", [0_u64; 300]).unwrap();
    file.write_attribute("/", "step", &0_usize).unwrap();
    file.close().unwrap();
}

/// One of each call that changes a file. The new tables take the room of the one that is removed.
fn change(file: &File, step: usize, share: impl Fn(usize) -> Range<usize>) {
    let (len, mine) = (100 + 200 * step - 30 * step.min(1), share(200 + 30 * step.min(1)));
    file.truncate("t", len).unwrap();
    file.append("t", rows(len + mine.start..len + mine.end, 0)).unwrap();
    file.update("t", share(100).start, rows(share(100), step + 1)).unwrap();
    for index in 0..4 {
        file.write_attribute("t", &format!("{step}.{index}"), &index).unwrap();
    }
    file.remove("scratch").unwrap();
    file.write(&format!("table{step}"), vec![step; share(50).len()]).unwrap();
    file.write("scratch", vec![step as u64 + 1; share(300).len()]).unwrap();
    file.update_attribute("/", "step", &(step + 1)).unwrap();
    // Text lies in a heap, which grows.
    file.set_attribute("/", "note", "x".repeat(1500 * (step + 1)).as_str()).unwrap();
}

fn snapshots() -> PathBuf {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tables/snapshots.c");
    compile_shared("snapshots.so", &[&source])
}

/// Names the copies made since the last call after `label`.
fn label_cuts(label: &str) {
    let cuts = (0..).map(|number| (number, path(&format!("cut-{number}"))));
    for (number, cut) in cuts.take_while(|(_, cut)| cut.exists()) {
        fs::rename(cut, path(&format!("{label}-{number}"))).unwrap();
    }
}

fn watch(name: &str) {
    fs::copy(path(name), path("next")).unwrap();
    fs::rename(path("next"), path("watched")).unwrap();
}

fn run_case(world: &SimpleCommunicator, name: &str, ranks: usize, alignment: usize) {
    let (case, is_first) = (format!("{name}{ranks}{alignment}"), world.rank() == 0);
    let on_first = |work: &dyn Fn()| {
        is_first.then(work);
        (ranks > 1).then(|| world.barrier());
    };
    on_first(&|| watch(name));
    let options = File::options().alignment(alignment);
    let file = match ranks {
        1 if !is_first => return,
        1 => options.open_rw(path("watched")).unwrap(),
        _ => options.open_rw_parallel(world, path("watched")).unwrap(),
    };
    for step in 0..STEPS {
        change(&file, step, |len| if ranks == 1 { 0..len } else { even(world, len) });
        on_first(&|| label_cuts(&format!("{case}-{step}")));
        (step + 1 < STEPS).then(|| file.flush().unwrap());
        on_first(&|| label_cuts(&format!("{case}-{step}+flush")));
    }
    file.close().unwrap();
    on_first(&|| {
        label_cuts(&format!("{case}-{}+close", STEPS - 1));
        fs::rename(path("watched"), path(&format!("{case}-{STEPS}-closed"))).unwrap();
    });
}

fn cuts() -> Vec<PathBuf> {
    let paths = fs::read_dir(scratch()).unwrap().map(|entry| entry.unwrap().path());
    let is_cut = |name: &str| name.contains('-') && name.ends_with(".h5");
    paths.filter(|path| is_cut(path.file_name().unwrap().to_str().unwrap())).collect()
}

#[test]
fn a_kill_at_any_write_leaves_exactly_the_state_of_a_flush() {
    let snapshots = snapshots();
    in_parent(|| {
        let chunks = Storage::new().chunk(500);
        begin("plain", &chunks);
        begin("deflated", &chunks.clone().deflate(1));
        // So many chunks that their index must grow, again and again.
        begin("fine", &Storage::new().chunk(40).checksum());
        begin("columns", &chunks.columns().shuffle().deflate(1));
        // The oldest format behind a user block, and the newest, which marks a file as being open.
        python(
            "
            for name, settings in ('old', {'userblock_size': 1024}), ('new', {'libver': 'latest'}):
                with h5py.File(f'{name}.h5', 'w', **settings) as f, h5py.File('plain.h5') as ours:
                    f.create_dataset('t', data=ours['t'][:], maxshape=(None,), chunks=(150,), compression='gzip')
                    f['scratch'], f.attrs['step'] = ours['scratch'][:], np.uint64(0)
            ",
            &[],
        );
    });
    let job = Job::new(2).preload(snapshots).on_world(|world| {
        let cases = ["plain", "deflated", "fine", "columns"].into_iter();
        let cases = cases.flat_map(|name| [(name, 1, 0), (name, 2, 0)]);
        let others = [("old", 1, 0), ("new", 1, 0), ("deflated", 1, 1024)];
        cases.chain(others).for_each(|(name, ranks, at)| run_case(world, name, ranks, at));
    });
    job.succeeded();
    let mut recovered = 0;
    for (index, cut) in cuts().iter().enumerate() {
        let len = || fs::metadata(cut).unwrap().len();
        let (before, open) = (len(), [File::open, File::open_rw][usize::from(index % 8 == 0)]);
        open(cut).unwrap().close().unwrap();
        recovered += usize::from(len() + (4 << 10) < before);
    }
    assert!(recovered > 200, "only {recovered} copies had a journal");
    let script = "
import collections, glob, os
cuts = collections.Counter()
for path in glob.glob('*-*-*.h5'):
    case, (step, *flushing), _ = (part.split('+') for part in path.split('-'))
    cuts[case[0]] += 1
    try:
        check(path, [int(step), int(step) + len(flushing)])
    except Exception as error:
        raise AssertionError(path) from error
    assert os.path.getsize(path) < 64 << 10, f'{path} wastes room'
assert len(cuts) == 11 and min(cuts.values()) >= 25, cuts
";
    python(&format!("{MODEL}{script}"), &[]);
}

#[test]
fn a_rollback_can_be_killed_too_and_touches_no_other_file() {
    let snapshots = snapshots();
    in_parent(|| begin("start", &Storage::new().chunk(500).deflate(1)));
    let job = Job::new(1).preload(snapshots).run(|| {
        watch("start");
        let file = File::open_rw(path("watched")).unwrap();
        change(&file, 0, |len| 0..len);
        file.flush().unwrap();
        // All has been overwritten, and only the commit is missing.
        fs::rename(path(&format!("cut-{}", cuts().len() - 1)), path("torn")).unwrap();
        file.close().unwrap();
        fs::rename(path("watched"), path("done")).unwrap();
        cuts().iter().for_each(|cut| fs::remove_file(cut).unwrap());
        watch("torn");
        File::open(path("watched")).unwrap();
        label_cuts("again");
    });
    job.succeeded();
    assert!(cuts().len() > 3);
    cuts().iter().for_each(|cut| drop(File::open(cut).unwrap()));

    // Other programs write over the file, in place.
    let done = fs::read(path("done")).unwrap();
    for name in ["restored", "edited"] {
        fs::copy(path("torn"), path(name)).unwrap();
    }
    fs::write(path("restored"), &done).unwrap();
    python("with h5py.File('edited.h5', 'r+') as f: f.attrs['theirs'] = 7", &[]);
    File::open(path("restored")).unwrap();
    assert!(fs::read(path("restored")).unwrap() == done);
    assert_eq!(File::open(path("edited")).unwrap().read_attribute::<u8>("/", "theirs").unwrap(), 7);
    let script = "
import glob
for path in glob.glob('again-*.h5') + ['watched.h5']:
    check(path, [0])
check('edited.h5', [1])
";
    python(&format!("{MODEL}{script}"), &[]);
}

#[test]
fn changes_larger_than_memory_are_discarded_or_kept_whole() {
    const LEN: usize = 5 << 19;
    let values = |rows: Range<usize>, factor: usize| Vec::from_iter(rows.map(|row| row * factor));
    in_parent(|| crate::save(&path("t"), values(0..LEN, 1)));
    on_ranks([2], |world| {
        let exercise = |open: &dyn Fn() -> File,
                        mine: Range<usize>,
                        old: usize,
                        is_waiter: bool| {
            for keeps in [false, true] {
                let file = open();
                file.update("t", mine.start, values(mine.clone(), old + 1)).unwrap();
                // The file grows into its journal, which must move.
                file.write(&format!("more{old}"), values(mine.clone(), 7)).unwrap();
                assert!(file.read::<usize>("t").unwrap() == values(mine.clone(), old + 1));
                if is_waiter && !keeps {
                    let error = assert_error!(File::open(path("t")), "try again");
                    assert_eq!(error.kind(), ErrorKind::Locked);
                }
                if keeps { file.close() } else { file.discard() }.unwrap();
                let file = File::open(path("t")).unwrap();
                assert!(file.read::<usize>("t").unwrap() == values(0..LEN, old + keeps as usize));
                let more = file.read::<usize>(&format!("more{old}")).ok();
                assert!(more == keeps.then(|| values(0..LEN, 7)));
                drop(file);
                (mine.len() < LEN).then(|| world.barrier());
            }
        };
        exercise(&|| File::open_rw_parallel(world, path("t")).unwrap(), even(world, LEN), 1, false);
        if world.rank() == 0 {
            exercise(&|| File::open_rw(path("t")).unwrap(), 0..LEN, 2, true);
        }
    });
    assert!(fs::metadata(path("t")).unwrap().len() < 3 * 8 * LEN as u64 + (8 << 10));
}

#[test]
fn metadata_that_hdf5_writes_early_is_rolled_back_and_raw_writes_survive_a_journal() {
    in_parent(|| begin("t", &Storage::new().chunk(500)));
    on_ranks([2], |world| {
        let file = File::open_rw_parallel(world, path("t")).unwrap();
        file.set_attribute("/", "first", "This begins a heap").unwrap();
        file.flush().unwrap();
        let before = fs::read(path("t")).unwrap();
        file.set_attribute("/", "second", "This changes it").unwrap();
        file.write_attribute("scratch", "step", &7_usize).unwrap();
        // This writes the metadata as a full cache would, and is no commit.
        file.hdf5().flush().unwrap();
        world.barrier();
        assert!(fs::read(path("t")).unwrap()[..before.len()] != before);
        world.barrier();
        file.discard().unwrap();
        assert!(fs::read(path("t")).unwrap() == before);

        // This dataset takes the place of the journal that the update has begun.
        let file = File::open_rw_parallel(world, path("t")).unwrap();
        file.update("t", even(world, 100).start, rows(even(world, 100), 0)).unwrap();
        let dataset = file.hdf5().new_dataset::<u8>().shape(24 << 20).create("raw").unwrap();
        dataset.write_slice(&vec![9_u8; 12 << 20], even(world, 24 << 20)).unwrap();
        file.close().unwrap();
    });
    python("assert (h5py.File('t.h5')['raw'][:] == 9).all()", &[]);
}
