//! Every call on records with strings, lists, options and enums.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use h5mpi::mpi::traits::*;
use h5mpi::{Block, Blocks, Channel, ErrorKind, H5MpiType, Origin};
use h5mpi_suite::*;
use mpi::topology::SimpleCommunicator;

use crate::records::on_nodes;

#[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
struct Hit {
    layer: u8,
    energy: f64,
}

#[derive(H5MpiType, Clone, Debug, PartialEq)]
enum Cause {
    Unknown,
    Beam { name: String },
    Decay(Box<Hit>),
}

#[derive(H5MpiType, Clone, Debug, PartialEq)]
struct Event {
    id: u64,
    label: String,
    hits: Vec<Hit>,
    cause: Option<Cause>,
}

/// Those from position 8 on have a list that is longer than a piece, now and then.
fn events(seed: i32, len: usize) -> Vec<Event> {
    let event = |index: usize| {
        let n = index + 7 * seed as usize;
        let hit = |k: usize| Hit { layer: k as u8, energy: (n + k) as f64 };
        let cause =
            [Cause::Unknown, Cause::Beam { name: "é".repeat(n % 3) }, Cause::Decay(hit(1).into())];
        let hits = (0..if index % 200 == 8 { 40_000 } else { n % 9 }).map(hit).collect();
        Event {
            id: n as u64,
            label: format!("event {n}"),
            hits,
            cause: cause.into_iter().nth(n % 4),
        }
    };
    (0..len).map(event).collect()
}

/// Both sides of a `with`, which refuse or panic at some values.
#[derive(H5MpiType, Clone, Debug, PartialEq)]
struct Fussy {
    label: String,
    #[h5mpi(with = fussy)]
    value: u32,
    path: PathBuf,
}

mod fussy {
    pub(super) const REFUSED: u32 = 13;
    pub(super) const PANICS: u32 = 14;

    pub(super) fn to_stored(value: &u32) -> u64 {
        (*value).into()
    }

    pub(super) fn from_stored(stored: u64) -> Result<u32, &'static str> {
        assert_ne!(stored, u64::from(PANICS), "the conversion panics");
        if stored == u64::from(REFUSED) { Err("it is unlucky") } else { Ok(stored as u32) }
    }
}

/// `value` is in record 3.
fn fussy(len: usize, value: u32) -> Vec<Fussy> {
    let record = |index| Fussy {
        label: "x".repeat(900),
        value: if index == 3 { value } else { 1 },
        path: "a".into(),
    };
    (0..len).map(record).collect()
}

#[test]
fn every_call_carries_records_of_variable_size() {
    on_nodes([(1, 1), (2, 2), (3, 2)], |world| {
        let channel = Channel::<Event>::new(world).unwrap();
        assert!(channel.converts());
        for len in [0, 2, 270] {
            between_two_ranks(&channel, len);
            collectives(&channel, len);
            reductions(&channel, len);
        }
        allocations_are_reused(world);
        blocks_keep_their_metadata(world);
        refused_values(world, 700);
    });
}

#[test]
fn ranks_may_lay_records_of_variable_size_out_differently() {
    #[derive(H5MpiType, Debug, PartialEq)]
    #[repr(C)]
    struct Wide(u8, f64, #[h5mpi(skip)] u32);
    #[derive(H5MpiType, Debug, PartialEq)]
    struct Narrow(u8, f64);
    fn gather<T: H5MpiType + PartialEq>(world: &SimpleCommunicator, item: impl Fn(u8) -> T) {
        let lists = |rank: i32| vec![Vec::from_iter((0..rank as u8 + 2).map(&item))];
        let all = Channel::new(world).unwrap().all_gather(lists(world.rank())).unwrap();
        assert!(all.into_iter().eq((0..2).flat_map(lists)));
    }
    on_ranks([2], |world| match world.rank() {
        0 => gather(world, |n| Wide(n, n.into(), 0)),
        _ => gather(world, |n| Narrow(n, n.into())),
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
fn a_long_list_travels_in_bounded_memory() {
    on_ranks([2], |world| {
        let (channel, peer) = (Channel::<Vec<[u8; 4096]>>::new(world).unwrap(), 1 - world.rank());
        let (outgoing, mut incoming) = ([vec![[1; 4096]; 20_000]], vec![vec![[2; 4096]; 20_000]]);
        let growth = peak_growth(|| {
            channel.exchange(&outgoing, peer, &mut incoming).unwrap();
            channel.broadcast_into(&mut incoming, 0).unwrap();
            let parts = [0, 1].map(|to| &outgoing[..usize::from(to == peer)]);
            channel.all_to_all_into(&parts, &mut incoming).unwrap();
            channel.redistribute_into(&outgoing, |_| peer, &mut incoming).unwrap();
        });
        assert!(incoming == outgoing && growth < 40 << 20, "{growth} bytes more");
    });
}

/// A panic ends a job of several ranks, so it unwinds in a job of one.
#[test]
fn valgrind_finds_no_leak_and_no_double_drop_after_errors_and_panics() {
    let option = format!("--log-file={}", scratch().join("valgrind-%p").display());
    let tool =
        ["valgrind", "--leak-check=full", "--undef-value-errors=no", "--num-callers=60", &option];
    let outcome = Job::new(1).under(tool).timeout(Duration::from_secs(300)).on_world(|world| {
        refused_values(world, 200);
        type Call = fn(&Channel<Fussy>, &[Fussy], &mut Vec<Fussy>) -> h5mpi::Result<()>;
        let calls: [Call; 6] = [
            |channel, from, to| channel.exchange(from, 0, to),
            |channel, from, _| channel.send(from, 0).and_then(|()| channel.receive(0).map(drop)),
            |channel, from, to| {
                channel.scope(|scope| scope.receive_into(0, to).and(scope.send(from, 0)).map(drop))
            },
            |channel, from, _| channel.all_gather(from).map(drop),
            |channel, from, to| channel.redistribute_into(from, |_| 0, to),
            |channel, from, _| channel.all_reduce(from, |a: &Fussy, _: &Fussy| a.clone()).map(drop),
        ];
        for (call, len) in calls.into_iter().flat_map(|call| [(call, 4), (call, 200)]) {
            let (channel, mut room) = (Channel::new(world).unwrap(), fussy(len, 1));
            let message =
                panic_message(|| drop(call(&channel, &fussy(len, fussy::PANICS), &mut room)));
            assert!(message.contains("the conversion panics"), "{message}");
        }
    });
    outcome.succeeded();
    let logs = std::fs::read_dir(scratch()).unwrap().flatten();
    let logs = logs.filter(|entry| entry.file_name().to_string_lossy().starts_with("valgrind-"));
    let logs = Vec::from_iter(logs.map(|entry| std::fs::read_to_string(entry.path()).unwrap()));
    assert!(logs.iter().any(|log| log.contains("ERROR SUMMARY")));
    // MPI leaks memory of its own, and the loader reads past strings as MPI starts.
    let findings = logs.iter().flat_map(|log| log.split("== \n"));
    for finding in findings.filter(|finding| !finding.contains("MPI_Init")) {
        let is_leak = finding.contains("definitely lost in") && finding.contains("alloc::");
        let is_in_mpi = finding.contains("libmpi") || finding.contains("MPI_");
        let is_invalid = finding.contains("Invalid ") && finding.contains("channel::");
        assert!(!(is_leak && !is_in_mpi || is_invalid), "{finding}");
    }
}

fn between_two_ranks(channel: &Channel<Event>, len: usize) {
    let (rank, size) = (channel.rank(), channel.size());
    let (left, right, peer) =
        ((rank + size - 1) % size, (rank + 1) % size, (rank ^ 1).min(size - 1));
    let (own, mut room) = (events(rank, len), events(9, len));
    channel.exchange(&own, peer, &mut room).unwrap();
    assert!(room == events(peer, len));

    let mut short = events(9, len + 1);
    let done = channel.scope(|scope| {
        let receives = (scope.receive(left)?, scope.receive_into(Origin::any_rank(4), &mut room)?);
        let refused = scope.receive_into((left, 5), &mut short)?;
        [0, 4, 5].into_iter().try_for_each(|tag| scope.send(&own, (right, tag)).map(drop))?;
        assert_eq!(refused.wait().unwrap_err().kind(), ErrorKind::Input);
        assert!(
            *receives.1.wait()?.0 == events(left, len) && receives.0.wait()?.0 == events(left, len)
        );
        Ok(())
    });
    done.unwrap();
    assert!(short == events(9, len + 1) && channel.probe((left, 5)).unwrap().len == len);
    assert!(channel.receive((left, 5)).unwrap() == events(left, len));
}

fn collectives(channel: &Channel<Event>, len: usize) {
    let (rank, size) = (channel.rank(), channel.size());
    let of = |rank: i32| events(rank, if rank == 1 { len / 2 } else { len });
    let (own, all, last) = (of(rank), Vec::from_iter((0..size).flat_map(of)), size - 1);
    let filled = |len, call: &dyn Fn(&mut [Event]) -> h5mpi::Result<()>| {
        let mut room = events(9, len);
        call(&mut room).map(|()| room).unwrap()
    };
    assert!(channel.broadcast(&own, last).unwrap() == of(last));
    assert!(filled(len, &|room| channel.broadcast_into(room, 0)) == events(9, len));
    assert!(
        *channel.gather(&own, last).unwrap() == all[..if rank == last { all.len() } else { 0 }]
    );
    assert!(filled(all.len(), &|room| channel.all_gather_into(&own, room)) == all);
    let parts = Vec::from_iter((0..size).map(of));
    assert!(channel.scatter(&parts, last).unwrap() == own);
    assert!(channel.all_to_all(&parts).unwrap().shares().all(|share| share == own));

    let owner = |event: &Event| (event.id / 2) as i32 % size;
    let (expected, mut mine) = (all.iter().filter(|event| owner(event) == rank), events(9, 5));
    channel.redistribute_into(&own, owner, &mut mine).unwrap();
    assert!(mine.iter().eq(expected) && channel.redistribute(&own, owner).unwrap() == mine);
}

fn reductions(channel: &Channel<Event>, len: usize) {
    let (rank, size, own) = (channel.rank(), channel.size(), events(channel.rank(), len));
    let join = |a: &Event, b: &Event| Event { label: a.label.clone() + &b.label, ..b.clone() };
    let up_to = |end| {
        let all = (0..end).map(|rank| events(rank, len));
        all.reduce(|a, b| a.iter().zip(&b).map(|(a, b)| join(a, b)).collect()).unwrap_or_default()
    };
    assert!(channel.all_reduce(&own, join).unwrap() == up_to(size));
    assert!(channel.reduce(&own, join, 0).unwrap() == up_to(if rank == 0 { size } else { 0 }));
    assert!(channel.exclusive_scan(&own, join).unwrap() == up_to(rank));
    let mut room = events(9, len);
    channel.scan_into(&own, join, &mut room).unwrap();
    assert!(room == up_to(rank + 1));
}

fn allocations_are_reused(world: &SimpleCommunicator) {
    let (channel, size) = (Channel::<String>::new(world).unwrap(), world.size() as usize);
    let (own, mut room) = (vec!["short".to_owned(); size], vec!["a longer text".to_owned(); size]);
    let addresses =
        |room: &[String]| Vec::from_iter(room.iter().map(|text| (text.as_ptr(), text.capacity())));
    let before = addresses(&room);
    channel.exchange(&own, (world.rank() ^ 1).min(world.size() - 1), &mut room).unwrap();
    channel.all_gather_into(&own[..1], &mut room).unwrap();
    channel.redistribute_into(&own, |_| world.rank(), &mut room).unwrap();
    channel.all_reduce_into(&own, |a: &String, _: &String| a.clone(), &mut room).unwrap();
    assert!(room == own && addresses(&room) == before);

    // A skipped field must not pass from one record to the next that takes its place.
    #[derive(H5MpiType, Debug, PartialEq)]
    struct Cached(String, #[h5mpi(skip)] u8);
    let mut mine = vec![vec![Cached("old".into(), 1)]];
    let channel = Channel::new(world).unwrap();
    channel
        .redistribute_into([vec![Cached("new".into(), 2)]], |_| world.rank(), &mut mine)
        .unwrap();
    assert_eq!(mine, [[Cached("new".into(), 0)]]);
}

fn blocks_keep_their_metadata(world: &SimpleCommunicator) {
    let (rank, size) = (world.rank() as u64, world.size() as u64);
    let block = |id: u64| {
        let block = Block::from_fn(id, [3, 2], [1; 2], |[x, _]| id + x as u64).unwrap();
        block.with_metadata(events(id as i32, id as usize % 4))
    };
    let mut blocks = Blocks::from_iter((40 * rank..40 * (rank + 1)).map(block));
    blocks.redistribute(world, |block| (block.id() % size) as i32).unwrap();
    assert_eq!(blocks.len(), 40);
    for moved in &blocks {
        let expected = block(moved.id());
        assert!(moved.metadata == expected.metadata && moved.as_slice() == expected.as_slice());
    }
}

/// The last rank has a value that cannot be sent, or one that its receivers refuse.
fn refused_values(world: &SimpleCommunicator, len: usize) {
    let (channel, rank, last) =
        (Channel::<Fussy>::new(world).unwrap(), world.rank(), world.size() - 1);
    let mut unsendable = fussy(len, 1);
    unsendable[3].path = OsStr::from_bytes(b"\xff").into();
    for (bad, field) in [(unsendable, "path"), (fussy(len, fussy::REFUSED), "value")] {
        let own = if rank == last { &bad } else { &fussy(len, 1) };
        let errors = [
            channel.broadcast(own, last).map(drop),
            channel.gather(own, 0).map(drop),
            channel.redistribute(own, |_| 0).map(drop),
            channel.all_reduce(own, |_: &Fussy, right: &Fussy| right.clone()).map(drop),
        ];
        for error in errors.map(Result::unwrap_err) {
            assert_eq!(
                (error.kind(), error.field(), error.row()),
                (ErrorKind::Value, Some(field), Some(3)),
                "{error}"
            );
        }
        if rank == last {
            assert_eq!(
                channel.send(&bad, 0).err().is_some_and(|error| error.field() == Some("path")),
                field == "path"
            );
            channel.send(fussy(len, 2), 0).unwrap();
        }
        if rank == 0 {
            if field == "value" {
                assert_eq!(channel.receive(last).unwrap_err().field(), Some("value"));
            }
            assert!(channel.receive(last).unwrap() == fussy(len, 2));
        }
    }
}
