//! Metadata that has no fixed size. Its columns have offsets, so a rank cannot write the rows of its
//! own blocks where they belong: each record first goes to the rank whose even share has its row.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::h5::handle::Handle;
use crate::h5::table::storage::Storage;
use crate::h5::variable;
use crate::layout::Layout;
use crate::records::variable::Codec;
use crate::records::{Destination, Records};
use crate::split::even_part;

/// Writes the table `name` of `len` rows. `own` has this rank's records with their rows, which
/// ascend, and `room` is for this rank's share. Collective.
pub(super) fn write<'a>(
    handle: &Handle,
    (name, len): (&str, usize),
    own: impl Iterator<Item = (usize, Records<'a>)>,
    (room, layout): (&mut dyn Destination, &'static Layout),
    storage: &Storage,
) -> Result<()> {
    let ranks = handle.ranks();
    let codec = Codec::new(layout, false)?;
    // A message is, for each record, its row, the length of its stream, and the stream.
    let encode = || {
        let (mut messages, mut holder) = (BTreeMap::<usize, Vec<u8>>::new(), 0);
        for (row, record) in own {
            while row >= even_part(len, ranks.size(), holder).end {
                holder += 1;
            }
            let stream = codec.to_bytes(record).map_err(|fault| fault.at_row(row))?;
            let message = messages.entry(holder).or_default();
            message.extend(bytemuck::bytes_of(&[row, stream.len()]));
            message.extend(stream);
        }
        Ok(Vec::from_iter(messages))
    };
    let messages = ranks.sparse_exchange(ranks.all_ok(encode())?)?;
    let share = ranks.even_share(len);
    let mut records = ranks.all_ok(room.reserve(share.len()))?;
    ranks.all_ok(messages.into_iter().try_for_each(|(_, message)| {
        let mut rest = &message[..];
        while let Some(header) = rest.split_off(..size_of::<[usize; 2]>()) {
            let [row, len]: [usize; 2] = bytemuck::pod_read_unaligned(header);
            let (stream, at) = (rest.split_off(..len).expect("a whole stream"), row - share.start);
            let read = codec.read_bytes(stream, records.slice(at..at + 1));
            read.map_err(|fault| fault.at_row(row))?;
        }
        Ok(())
    }))?;
    variable::write_new(handle, name, records.as_ref(), layout, storage)
}
