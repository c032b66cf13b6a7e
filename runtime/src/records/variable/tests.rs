use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::fmt::Debug;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use super::Codec;
use crate::records::Subset;
use crate::records::{Records, RecordsMut};
use crate::{ErrorKind, FixedStr, H5MpiType, Result};

fn encode<T: H5MpiType>(codec: &Codec, records: &[T], piece: usize) -> Vec<MaybeUninit<u8>> {
    let records = Records::of_any(records).into();
    let mut stream = vec![MaybeUninit::uninit(); codec.byte_len(records).unwrap()];
    let mut encoder = codec.encoder(records);
    for piece in stream.chunks_mut(piece) {
        assert_eq!(encoder.fill(piece).unwrap(), piece.len());
    }
    assert!(encoder.is_done());
    stream
}

fn decode<T: H5MpiType>(
    codec: &Codec,
    stream: &[MaybeUninit<u8>],
    piece: usize,
    records: &mut [T],
) -> Result<()> {
    let mut decoder = codec.decoder(RecordsMut::of_any(records));
    // SAFETY: the tests change only lengths, tags and text, which the decoder checks.
    let fed = stream.chunks(piece).try_for_each(|piece| unsafe { decoder.feed(piece) });
    fed.map_err(|fault| fault.at_row(0))?;
    decoder.finish()
}

fn survives<T: H5MpiType + PartialEq + Debug>(make: impl Fn(usize) -> T) {
    let sent = Vec::from_iter((0..600).map(&make));
    for (is_verbatim, piece) in [(true, 1 << 20), (true, 7), (false, 1000)] {
        let codec = Codec::new(T::LAYOUT, is_verbatim).unwrap();
        let stream = encode(&codec, &sent, piece);
        for mut received in [Vec::new(), (5..300).map(&make).collect()] {
            received.resize_with(sent.len(), || make(0));
            decode(&codec, &stream, piece + 6, &mut received).unwrap();
            assert_eq!(received, sent);
        }
    }
}

#[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
enum Charge {
    Negative = -1,
    Positive = 1,
}

#[derive(H5MpiType, Clone, Debug, PartialEq)]
struct Hit {
    layer: u8,
    energy: f64,
    charge: Charge,
}

#[derive(H5MpiType, Clone, Debug, PartialEq)]
enum Source<T> {
    Beam { energy: f64, name: String },
    Unknown,
    Decay(T, Box<FixedStr<3>>),
}

mod seconds {
    use std::time::{Duration, TryFromFloatSecsError};

    pub(super) fn to_stored(time: &Duration) -> f64 {
        time.as_secs_f64()
    }

    pub(super) fn from_stored(seconds: f64) -> Result<Duration, TryFromFloatSecsError> {
        Duration::try_from_secs_f64(seconds)
    }
}

#[derive(H5MpiType, Clone, Debug, PartialEq)]
struct Event {
    id: u128,
    label: String,
    hits: Vec<Hit>,
    source: Option<Source<Vec<u16>>>,
    #[h5mpi(with = seconds)]
    time: Duration,
}

fn event(n: usize) -> Event {
    let hit = |k| Hit { layer: k as u8, energy: (n + k) as f64, charge: Charge::Positive };
    let source = match n % 4 {
        0 => None,
        1 => Some(Source::Beam { energy: n as f64, name: "é".repeat(n % 3) }),
        2 => Some(Source::Unknown),
        _ => Some(Source::Decay(vec![n as u16; n % 5], Box::new("mu".parse().unwrap()))),
    };
    let (id, time) = ((n as u128) << 60, Duration::from_secs(n as u64));
    Event { id, label: format!("event {n}"), hits: (0..n % 7).map(hit).collect(), source, time }
}

#[test]
fn records_survive_a_stream_that_is_cut_anywhere() {
    survives(event);
    survives(|n| n.to_string());
    survives(|n| vec![vec![n as u32; n % 3]; if n == 9 { 700 } else { n % 4 }]);
    survives(|n| [n.is_multiple_of(2).then_some(()), None]);
    survives(|n| (PathBuf::from(format!("/{n}")), Box::<[u8]>::from(vec![1; n % 4])));
    survives(|n| BTreeMap::from_iter((0..n % 5).map(|key| (key as u8, n as f64))));
    survives(|n| HashMap::<_, _>::from_iter((0..n % 3).map(|key| (key.to_string(), event(key)))));
    survives(|n| (BTreeSet::from_iter(0..n % 9), VecDeque::from_iter((0..n % 3).map(event))));
}

#[test]
fn picked_records_are_copied_into_the_allocations_that_exist() {
    let sent = Vec::from_iter((0..20).map(event));
    let mut received = vec![event(13), event(6)];
    let allocations = |events: &[Event]| Vec::from_iter(events.iter().map(|e| e.hits.as_ptr()));
    let before = allocations(&received);
    let picked = Subset { records: Records::of_any(&sent), positions: Some(&[19, 3]) };
    let codec = Codec::new(Event::LAYOUT, true).unwrap();
    codec.copy(picked, RecordsMut::of_any(&mut received)).unwrap();
    assert_eq!(received, [event(19), event(3)]);
    assert_eq!(allocations(&received), before);
}

#[test]
fn a_bad_stream_names_the_field_and_the_row() {
    type Record = (Option<u8>, Vec<String>);
    let codec = Codec::new(Record::LAYOUT, true).unwrap();
    let sent: [Record; 2] = [(None, vec!["a".into()]), (None, vec!["b".into(), "c".into()])];
    // Two tags, two lengths of lists, three lengths of texts, and three letters.
    for (bytes, kind, field) in [
        (2..4, ErrorKind::Value, "0"),
        (12..20, ErrorKind::Limit, "1"),
        (46..47, ErrorKind::Value, "1[1]"),
    ] {
        let mut stream = encode(&codec, &sent, 64);
        stream[bytes].fill(MaybeUninit::new(0xff));
        let error = decode(&codec, &stream, 5, &mut sent.clone()).unwrap_err();
        assert_eq!((error.kind(), error.field(), error.row()), (kind, Some(field), Some(1)));
    }
    let short = &encode(&codec, &sent, 64)[..46];
    assert_eq!(decode(&codec, short, 5, &mut sent.clone()).unwrap_err().kind(), ErrorKind::Format);
}

#[test]
fn packed_bytes_are_validated() {
    type Record = (u8, Vec<bool>);
    let codec = Codec::new(Record::LAYOUT, false).unwrap();
    let (sent, mut received): ([Record; 1], [Record; 1]) =
        ([(7, vec![true, false])], Default::default());
    let mut bytes = codec.to_bytes(Records::of_any(&sent)).unwrap();
    codec.read_bytes(&bytes, RecordsMut::of_any(&mut received)).unwrap();
    assert_eq!(received, sent);

    *bytes.last_mut().unwrap() = 2;
    let error = codec.read_bytes(&bytes, RecordsMut::of_any(&mut received)).unwrap_err().alone();
    assert_eq!((error.kind(), error.field()), (ErrorKind::Value, Some("1[1]")));
}

#[test]
fn a_damaged_length_in_packed_bytes_allocates_nothing() {
    let codec = Codec::new(<Vec<String>>::LAYOUT, false).unwrap();
    let mut received = [Vec::<String>::new()];
    let outcome = codec.read_bytes(&1_000_000_u64.to_ne_bytes(), RecordsMut::of_any(&mut received));
    assert_eq!(
        (outcome.unwrap_err().alone().kind(), received[0].capacity()),
        (ErrorKind::Format, 0)
    );
}

#[test]
fn skipped_fields_are_kept_and_a_panic_in_a_default_leaks_nothing() {
    thread_local!(static TOKEN: Rc<()> = Rc::new(()));
    fn token() -> Rc<()> {
        let token = TOKEN.with(Rc::clone);
        assert!(Rc::strong_count(&token) < 10, "out of tokens");
        token
    }
    #[derive(H5MpiType)]
    struct Item {
        value: u8,
        #[h5mpi(skip, default = token())]
        token: Rc<()>,
    }
    let items = |len| [Vec::from_iter((0..len).map(|value| Item { value, token: Rc::new(()) }))];
    let codec = Codec::new(<Vec<Item>>::LAYOUT, true).unwrap();
    let mut received = items(1);
    let own = received[0][0].token.clone();
    decode(&codec, &encode(&codec, &items(3), 64), 64, &mut received).unwrap();
    assert!(Rc::ptr_eq(&received[0][0].token, &own));
    assert_eq!((received[0][2].value, TOKEN.with(Rc::strong_count)), (2, 3));

    let long = encode(&codec, &items(30), 64);
    assert!(catch_unwind(AssertUnwindSafe(|| decode(&codec, &long, 64, &mut received))).is_err());
    drop(received);
    assert_eq!(TOKEN.with(Rc::strong_count), 1);
}
