//! The two communicators of a channel's messages, and the tags on them.
//!
//! A receive that is too short for its message is no mere error: Open MPI 4 writes past its end. So
//! a header is received into room for the longest. A piece of a body is received into room for a
//! full piece, unless its header has come or its tag determines its length.
#![forbid(unsafe_code)]

use crate::channel::address::{Address, Origin, Tag};
use crate::channel::transport::{Link, Pieces, Port, STAGED_BYTES};
use crate::comm::request::Status;
use crate::comm::runtime::greatest_tag;
use crate::error::{Result, ensure};

/// Records of up to so many bytes are sent with the header, which MPI then still sends eagerly.
pub(super) const EAGER_BYTES: usize = 4000;
/// A scope posts all pieces of a body at once, and MPI may buffer the first 64 KiB of each.
const BODY_PIECE_BYTES: usize = 1 << 20;
/// The tags from here on stand for one of the user's tags together with a length.
pub(super) const FIRST_SIZED_TAG: usize = 1 << Tag::BITS;

/// Receives with any tag are posted on both ports, so neither can carry anything else.
pub(crate) struct Ports {
    pub(super) headers: Port,
    pub(super) bodies: Port,
    greatest_tag: usize,
    pub(super) link: Link,
}

impl Ports {
    /// Collective.
    pub(super) fn new(link: Link) -> Result<Self> {
        let headers = Port::new(link.comm().try_clone()?);
        let bodies = Port::new(link.comm().try_clone()?);
        Ok(Self { headers, bodies, greatest_tag: greatest_tag()?, link })
    }

    /// An error unless the rank and the tag exist.
    #[inline]
    pub(super) fn check(&self, address: Origin) -> Result<()> {
        if let Some(rank) = address.rank {
            self.link.comm().check_rank("rank", rank)?;
        }
        let (tag, most) = (usize::from(address.tag.unwrap_or(0)), self.greatest_tag);
        ensure!(tag <= most, Limit, "tag {tag} is too great: this MPI has room for up to {most}");
        Ok(())
    }

    /// Frees the buffers of some detached sends that are complete, and gives the bytes of the rest.
    #[inline]
    pub(super) fn reap(&self) -> Result<usize> {
        Ok(self.headers.reap()? + self.bodies.reap()?)
    }

    /// Whether a message of so many rows has a body.
    #[inline]
    pub(super) fn is_long(&self, rows: usize) -> bool {
        self.link.wire.bytes(rows) > EAGER_BYTES
    }

    /// The sender and the tag of the first header that `from` accepts and no receive has matched.
    pub(super) fn probe_header(&self, from: Origin) -> Result<Option<Address>> {
        Ok(self.headers.comm.iprobe(from.rank, from.tag.map(i32::from))?.map(sender_of))
    }

    /// How a body is cut. The cut does not depend on the tag, so a receive of any tag knows it too.
    pub(super) fn pieces(&self, rows: usize, tag: Tag) -> Pieces {
        let wire = &self.link.wire;
        let full_len = wire.fit(if wire.is_stream() { STAGED_BYTES } else { BODY_PIECE_BYTES });
        Pieces::new(rows, full_len, self.sized_tags(rows, tag).unwrap_or([tag.into(); 2]))
    }

    /// Two tags that only the bodies of this length and tag have, if MPI has enough.
    ///
    /// The user's tags with the same number of bits share one of 17 equal ranges, so the small tags
    /// that most programs use have room for the most lengths.
    fn sized_tags(&self, rows: usize, tag: Tag) -> Option<[i32; 2]> {
        let range_len = self.greatest_tag.checked_sub(FIRST_SIZED_TAG)? / 17;
        let range = (Tag::BITS - tag.leading_zeros()) as usize;
        let least_tag = (1 << range) / 2;
        let lengths = range_len / 2 / least_tag.max(1);
        let index = (usize::from(tag) - least_tag) * lengths + rows;
        let first = FIRST_SIZED_TAG + range * range_len + 2 * index;
        (rows < lengths).then(|| [first as i32, first as i32 + 1])
    }
}

/// The sender and the tag of a header.
#[inline]
pub(super) fn sender_of(header: Status) -> Address {
    Address { rank: header.source(), tag: header.tag() as Tag }
}
