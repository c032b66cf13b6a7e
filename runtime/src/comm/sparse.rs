//! Exchanges in which a rank knows whom it sends to, but not whom it will hear from.
//!
//! The ranks find that out with the NBX algorithm of Hoefler, Siebert and Lumsdaine, so the cost on
//! a rank follows the number of its partners, plus one barrier. Where agreements go through shared
//! memory, one of those does it instead.

use bytemuck::Pod;
use mpi::Rank;

use super::communicator::Comm;
use super::request::Request;
use super::shared_gather::ATTACHED_BYTES;
use crate::error::{Result, error};
use crate::layout::digest;
use crate::records::{Element, Records};

const NOTICE_TAG: i32 = 32765;
const VALUES_TAG: i32 = 32766;
/// Each message stays far below the 2 GiB that MPI can count.
const PIECE_BYTES: usize = 256 << 20;

impl Comm {
    /// Sends each list to its rank, and gives the lists that came, each with its sender. Collective.
    ///
    /// They are in the order of their senders, and those of one sender in the order that it gave
    /// them. Empty lists are left out. The ranks must be in the communicator, and must have agreed
    /// on the call.
    pub(crate) fn sparse_exchange<P: Pod>(
        &self,
        mut outgoing: Vec<(Rank, Vec<P>)>,
    ) -> Result<Vec<(Rank, Vec<P>)>> {
        outgoing.retain(|(_, values)| !values.is_empty());
        let own = Vec::from_iter(outgoing.extract_if(.., |(to, _)| *to == self.rank()));
        let lengths = Vec::from_iter(outgoing.iter().map(|(to, values)| (*to, values.len())));
        let allocated = self.notify(&lengths)?.into_iter().map(|(from, len)| {
            let values = bytemuck::try_zeroed_vec::<P>(len)
                .map_err(|()| error!(Limit, "not enough memory for {len} values from rank {from}"));
            Ok((from, values?))
        });
        let mut incoming: Vec<_> = self.all_ok(allocated.collect())?;

        let mut requests = Vec::new();
        for (from, values) in &mut incoming {
            for piece in bytemuck::cast_slice_mut(values).chunks_mut(PIECE_BYTES) {
                requests.push(self.irecv_bytes(piece, *from, VALUES_TAG)?);
            }
        }
        for (to, values) in &outgoing {
            for piece in bytemuck::cast_slice(values).chunks(PIECE_BYTES) {
                requests.push(self.isend(Records::bytes(piece, 1), *to, VALUES_TAG)?);
            }
        }
        Request::wait_all(&mut requests)?;
        drop(requests);

        incoming.extend(own);
        incoming.sort_by_key(|&(from, _)| from);
        Ok(incoming)
    }

    /// Sends one small value to each of some ranks, and gives those that came, in the order of their
    /// senders. Collective.
    ///
    /// An agreement must come between two of these, or a slow rank could take a value of the second
    /// for one of the first.
    pub(crate) fn notify<P: Pod>(&self, outgoing: &[(Rank, P)]) -> Result<Vec<(Rank, P)>> {
        let Some(gather) = self.shared_gather() else { return self.notify_by_messages(outgoing) };
        let width = size_of::<Rank>() + size_of::<P>();
        let (entry, do_fit) = (Element::Bytes(width), outgoing.len() * width <= ATTACHED_BYTES);
        if do_fit {
            gather.attach(outgoing.len(), entry, |entries| {
                for (entry, (to, value)) in entries.into_bytes().chunks_mut(width).zip(outgoing) {
                    let (head, rest) = entry.split_at_mut(size_of::<Rank>());
                    head.copy_from_slice(&to.to_ne_bytes());
                    rest.copy_from_slice(bytemuck::bytes_of(value));
                }
            });
        }
        let what = "a sparse exchange";
        if self.agree_and_min("the call", digest(what), &what, Ok(()), [do_fit.into()])?.1 != [1] {
            return self.notify_by_messages(outgoing);
        }
        let incoming = (0..self.size()).flat_map(|from| {
            // SAFETY: the ranks have agreed on this call, which attaches nothing but these entries.
            let entries = unsafe { gather.attached(from, entry) }.as_bytes().chunks(width);
            let ours = entries.filter_map(|entry| entry.strip_prefix(&self.rank().to_ne_bytes()));
            ours.map(move |value| (from, bytemuck::pod_read_unaligned(value)))
        });
        Ok(incoming.collect())
    }

    fn notify_by_messages<P: Pod>(&self, outgoing: &[(Rank, P)]) -> Result<Vec<(Rank, P)>> {
        let sends = outgoing
            .iter()
            .map(|(to, value)| self.issend(bytemuck::bytes_of(value), *to, NOTICE_TAG));
        let mut sends = sends.collect::<Result<Vec<_>>>()?;
        let (mut incoming, mut barrier) = (Vec::new(), None::<Request>);
        loop {
            if let Some(message) = self.iprobe(None, NOTICE_TAG)? {
                let (from, mut value) = (message.source(), P::zeroed());
                self.irecv_bytes(bytemuck::bytes_of_mut(&mut value), from, NOTICE_TAG)?.wait()?;
                incoming.push((from, value));
            } else if let Some(send) = sends.last_mut() {
                if send.test()?.is_some() {
                    sends.pop();
                }
            } else if let Some(barrier) = &mut barrier {
                if barrier.test()?.is_some() {
                    incoming.sort_by_key(|&(from, _)| from);
                    return Ok(incoming);
                }
            } else {
                // A synchronous send is complete only once it has been matched. So when all ranks
                // have come here, nothing is left to receive.
                barrier = Some(self.ibarrier()?);
            }
        }
    }
}
