//! Metadata that has no fixed size. Its columns have offsets, so a rank cannot write the rows of its
//! own blocks where they belong: each record first goes to the rank whose even share has its row.

use crate::error::Result;
use crate::h5::handle::Handle;
use crate::h5::table::storage::Storage;
use crate::h5::variable;
use crate::layout::Layout;
use crate::records::Records;
use crate::records::variable::Codec;
use crate::split::even_part;
use crate::staging::Destination;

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
        let (mut messages, mut holder) = (Vec::<(usize, Vec<u8>)>::new(), 0);
        for (row, record) in own {
            while row >= even_part(len, ranks.size(), holder).end {
                holder += 1;
            }
            if messages.last().is_none_or(|(rank, _)| *rank != holder) {
                messages.push((holder, Vec::new()));
            }
            let stream = codec.to_bytes(record).map_err(|fault| fault.at_row(row))?;
            let message = &mut messages.last_mut().expect("one for this holder").1;
            message
                .extend([row, stream.len()].map(|number| (number as u64).to_ne_bytes()).concat());
            message.extend(stream);
        }
        Ok(messages)
    };
    let (messages, share) =
        (ranks.sparse_exchange(ranks.all_ok(encode())?)?, ranks.even_share(len));
    let mut records = ranks.all_ok(room.reserve(share.len()))?;
    ranks.all_ok(messages.into_iter().try_for_each(|(_, message)| {
        let mut rest = &message[..];
        while let Some(header) = rest.split_off(..16) {
            let [row, len] = bytemuck::pod_read_unaligned::<[u64; 2]>(header).map(|n| n as usize);
            let (stream, at) = (rest.split_off(..len).expect("a whole stream"), row - share.start);
            codec
                .read_bytes(stream, records.slice(at..at + 1))
                .map_err(|fault| fault.at_row(row))?;
        }
        Ok(())
    }))?;
    variable::write_new(handle, name, records.as_ref(), layout, storage)
}
