//! Every call on a table of columns, on any number of ranks.

use h5mpi::mpi::traits::Communicator;
use h5mpi::{Block, Blocks, Storage};
use h5mpi_suite::{on_ranks, python, readers};

use super::*;

const ROWS: usize = 1000;

/// A rank's part of `rows`: none for the first of several, and more for higher ranks.
fn uneven(world: &impl Communicator, rows: Range<usize>) -> Range<usize> {
    let (rank, size) = (world.rank() as usize, world.size() as usize);
    let start = |rank: usize| rows.start + rows.len() * (rank * rank - rank) / (size * size - size);
    if size == 1 { rows } else { start(rank)..start(rank + 1) }
}

fn first_id(events: &[Event]) -> usize {
    events.first().map_or(0, |event| event.id as usize)
}

#[test]
fn the_contents_do_not_depend_on_the_ranks_that_write_or_read() {
    const NAMES: [&str; 4] = ["plain", "deflated", "log", "cut"];
    on_ranks([1, 3], |world| {
        let file =
            File::create_parallel(world, scratch().join(format!("{}.h5", world.size()))).unwrap();
        let mine = |rows| events(uneven(world, rows));
        file.write("plain", mine(0..ROWS)).unwrap();
        file.write_with("deflated", mine(0..600), &Storage::new().chunk(64).shuffle().deflate(1))
            .unwrap();
        file.append("deflated", mine(600..ROWS)).unwrap();
        for rows in [0..0, 0..1, 1..700, 700..ROWS] {
            file.append("log", mine(rows)).unwrap();
        }
        file.append("cut", mine(0..900)).unwrap();
        file.truncate("cut", 401).unwrap();
        assert_eq!(file.shape("cut").unwrap(), [401]);
        file.append("cut", mine(401..ROWS)).unwrap();
        file.write("empty", mine(0..0)).unwrap();
        file.close().unwrap();
    });
    on_ranks([2], |world| {
        let (file, rank) =
            (File::open_parallel(world, scratch().join("3.h5")).unwrap(), world.rank() as usize);
        let share = rank * ROWS / 2..(rank + 1) * ROWS / 2;
        for name in NAMES {
            assert_eq!(file.read::<Event>(name).unwrap(), events(share.clone()), "{name}");
            assert_eq!(file.read_rows::<Event>(name, 7 * rank..20).unwrap(), events(7 * rank..20));
        }
        let mut reused = events(3..3 + uneven(world, 0..ROWS).len());
        file.read_into("plain", &mut reused).unwrap();
        assert_eq!(reused, events(uneven(world, 0..ROWS)));
        let batches = file.read_batches::<Event>("log", 300).unwrap().map(Result::unwrap);
        let batches = Vec::from_iter(batches.map(|batch| (first_id(&batch), batch.len())));
        assert_eq!(batches, [(share.start, 300), (share.start + 300, 200)]);
        let labels = file.read_field::<String>("plain", "label").unwrap();
        assert!(labels.into_iter().eq(share.clone().map(|n| event(n).label)));
        assert!(
            file.read_field::<u64>("plain", "id").unwrap().into_iter().eq(share.map(|n| n as u64))
        );
        assert_eq!(file.read::<Event>("empty").unwrap(), []);
    });
    python(
        "
        def arrays(group):
            found = {}
            group.visititems(lambda name, it: found.update({name: it[:]}) if isinstance(it, h5py.Dataset) else None)
            return found
        want = arrays(h5py.File('1.h5')['plain'])
        assert len(want) == 19, list(want)
        for path in ['1.h5', '3.h5']:
            for name in sys.argv[1:]:
                got = arrays(h5py.File(path)[name])
                assert list(got) == list(want), (path, name)
                for key in want:
                    assert np.array_equal(got[key], want[key]), (path, name, key)
        ",
        &NAMES.each_ref().map(|name| name as _),
    );
}

/// Runs the Python blocks of the manual's page, and then checks what they made.
#[test]
fn h5py_and_awkward_read_the_columns_as_the_manual_shows() {
    let file = File::create(scratch().join("run.h5")).unwrap();
    file.write("events", events(0..20)).unwrap();
    file.close().unwrap();
    let page = include_str!("../../docs/variable-size.md");
    let blocks = page.split("```python\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let checks = "
assert label == 'é7' and pos.tolist() == [[7, 0, 0.5], [7, 1, 0.5]] and parents[3:6].tolist() == [0, None, 1]
assert len(events) == 20 and events.label[5] == 'éé5' and events.parent[4] is None
assert events[9].to_list() == dict(
    id=9, label='9', hits=[dict(pos=[9, k, 0.5], layer=k) for k in range(4)], parent=2,
    source=dict(energy=9, name='p'), counts=[])
assert events[11].source.to_list() == {'0': [11] * 3} and events[11].counts.to_list()[1] == dict(key='k1', value=1)
assert ak.validity_error(events) == ''
print('checked')
";
    assert!(readers(&(String::from_iter(blocks) + checks), &[]).contains("checked"));
}

#[test]
fn reading_into_records_reuses_their_allocations_and_keeps_skipped_fields() {
    #[derive(H5MpiType)]
    struct Cached {
        hits: Vec<Hit>,
        label: String,
        #[h5mpi(skip, default = 7)]
        cache: u8,
    }
    save(events(0..5));
    let new = || Cached { hits: Vec::with_capacity(4), label: "old label".into(), cache: 1 };
    let mut records = Vec::from_iter((0..5).map(|_| new()));
    let addresses =
        |all: &[Cached]| Vec::from_iter(all.iter().map(|it| (it.hits.as_ptr(), it.label.as_ptr())));
    let before = addresses(&records);
    File::open(path()).unwrap().read_into("t", &mut records).unwrap();
    assert_eq!(addresses(&records), before);
    assert_eq!((&records[4].hits, &*records[4].label, records[4].cache), (&event(4).hits, "é4", 1));
    assert_eq!(load::<Cached>("t").unwrap()[0].cache, 7);
}

#[test]
fn blocks_have_metadata_of_any_size() {
    on_ranks([3], |world| {
        let block = |id: usize| {
            Block::<f32, 1>::new(id as u64, [id + 1], [0]).unwrap().with_metadata(event(id))
        };
        let ids = (0..11).filter(|id| [0, 2, 2][id % 3] == world.rank());
        let file = File::create_parallel(world, path()).unwrap();
        file.write_blocks("b", &Blocks::from_iter(ids.map(block))).unwrap();
        let read: Blocks<f32, 1, Event> =
            file.read_blocks_by_id("b", [9, 2, world.rank() as u64 + 3]).unwrap();
        assert_eq!(read.len(), 3);
        assert!(read.iter().all(|block| block.metadata == event(block.id() as usize)));
        file.close().unwrap();
    });
    assert_eq!(load::<Event>("b/metadata").unwrap(), events(0..11));
}

#[test]
fn a_background_file_takes_several_appends() {
    on_ranks([2], |world| {
        let file = File::options().background().create_parallel(world, path()).unwrap();
        // Long enough for each rank's offsets to be copied, and not written at once.
        let texts = |round: usize| vec![format!("{round}{}", world.rank()); 20_000];
        (0..3).for_each(|round| file.append("t", texts(round)).unwrap());
        file.close().unwrap();
    });
    let mut texts = load::<String>("t").unwrap();
    assert_eq!(texts.len(), 120_000);
    texts.dedup();
    assert_eq!(texts, ["00", "01", "10", "11", "20", "21"]);
}
