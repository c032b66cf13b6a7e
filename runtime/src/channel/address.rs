//! Whom a message is for, and whom it came from.
#![forbid(unsafe_code)]

use std::fmt;

use mpi::Rank;

/// Tells apart the kinds of message between two ranks. It is 0 where none is given.
pub type Tag = u16;

/// Where a message goes: a `rank`, a `(rank, tag)`, or an [`Envelope`] to answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub(super) rank: Rank,
    pub(super) tag: Tag,
}

/// Which messages a receive accepts: those of a `rank`, of a `(rank, tag)`, of an [`Envelope`], or
/// of one of the wildcards here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    pub(super) rank: Option<Rank>,
    pub(super) tag: Option<Tag>,
}

/// The sender, the tag and the length of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Envelope {
    /// The rank that sent it.
    pub rank: Rank,
    /// The tag that it was sent with.
    pub tag: Tag,
    /// The number of records in it.
    pub len: usize,
}

impl Origin {
    /// Any rank, with any tag.
    pub const ANY: Self = Self { rank: None, tag: None };

    /// Any rank, with this tag.
    pub const fn any_rank(tag: Tag) -> Self {
        Self { rank: None, tag: Some(tag) }
    }

    /// This rank, with any tag.
    pub const fn any_tag(rank: Rank) -> Self {
        Self { rank: Some(rank), tag: None }
    }

    #[inline]
    pub(super) fn accepts(self, sender: impl Into<Address>) -> bool {
        let Address { rank, tag } = sender.into();
        self.rank.is_none_or(|wanted| wanted == rank) && self.tag.is_none_or(|wanted| wanted == tag)
    }
}

impl From<Rank> for Address {
    fn from(rank: Rank) -> Self {
        Self { rank, tag: 0 }
    }
}

impl From<(Rank, Tag)> for Address {
    fn from((rank, tag): (Rank, Tag)) -> Self {
        Self { rank, tag }
    }
}

impl From<Envelope> for Address {
    fn from(Envelope { rank, tag, .. }: Envelope) -> Self {
        Self { rank, tag }
    }
}

impl<A: Into<Address>> From<A> for Origin {
    fn from(address: A) -> Self {
        let Address { rank, tag } = address.into();
        Self { rank: Some(rank), tag: Some(tag) }
    }
}

impl fmt::Display for Envelope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the message from rank {}", self.rank)?;
        if self.tag != 0 { write!(f, " with tag {}", self.tag) } else { Ok(()) }
    }
}
