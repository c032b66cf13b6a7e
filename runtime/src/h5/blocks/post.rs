//! Passing plain values between the holders of a file.

use bytemuck::Pod;

#[cfg(feature = "parallel")]
use crate::channel::Channel;
use crate::comm::group::ProcessGroup;
use crate::error::Result;

/// Its methods are collective. A lone process gets its own values back.
#[derive(Default)]
pub(super) struct Post {
    #[cfg(feature = "parallel")]
    channel: Option<Channel<u8>>,
}

/// Values for each rank or from each rank, end to end.
pub(super) struct Mail<P> {
    pub(super) values: Vec<P>,
    /// Where those of each rank end.
    ends: Vec<usize>,
}

impl<P> Mail<P> {
    /// Values whose ranks do not decrease. If they do, some go to a wrong rank, but none is lost.
    pub(super) fn addressed(values: Vec<P>, ranks: usize, rank_of: impl Fn(&P) -> usize) -> Self {
        let ends = (1..ranks).scan(0, |end, next| {
            *end += values[*end..].partition_point(|value| rank_of(value) < next);
            Some(*end)
        });
        Self { ends: ends.chain([values.len()]).collect(), values }
    }

    /// An answer to each value, for the rank that sent it.
    pub(super) fn answered<A>(self, answer: impl FnMut(P) -> Result<A>) -> Result<Mail<A>> {
        let values = self.values.into_iter().map(answer).collect::<Result<_>>()?;
        Ok(Mail { values, ends: self.ends })
    }

    /// The rank of the value at `index`.
    pub(super) fn rank_of(&self, index: usize) -> usize {
        self.ends.partition_point(|&end| end <= index)
    }
}

#[cfg_attr(not(feature = "parallel"), expect(unused_variables))]
impl Post {
    pub(super) fn new(ranks: &ProcessGroup) -> Result<Self> {
        #[cfg(feature = "parallel")]
        if let ProcessGroup::Ranks(comm) = ranks {
            return Ok(Self { channel: Some(Channel::brief(comm)?) });
        }
        Ok(Self::default())
    }

    pub(super) fn deliver<P: Pod>(&self, mail: Mail<P>) -> Result<Mail<P>> {
        #[cfg(feature = "parallel")]
        if let Some(channel) = &self.channel {
            let starts = [0].iter().chain(&mail.ends);
            let parts = starts.zip(&mail.ends).map(|(&start, &end)| &mail.values[start..end]);
            let parts: Vec<&[u8]> = parts.map(bytemuck::cast_slice).collect();
            return Ok(received(&channel.all_to_all(&parts)?));
        }
        Ok(mail)
    }

    /// The few values of each rank, in rank order.
    pub(super) fn all_gather<P: Pod>(&self, values: Vec<P>) -> Result<Vec<P>> {
        #[cfg(feature = "parallel")]
        if let Some(channel) = &self.channel {
            return Ok(received(&channel.all_gather(bytemuck::cast_slice(&values))?).values);
        }
        Ok(values)
    }
}

#[cfg(feature = "parallel")]
fn received<P: Pod>(bytes: &crate::Shares<u8>) -> Mail<P> {
    let ends = bytes.shares().scan(0, |end, share| {
        *end += share.len() / size_of::<P>();
        Some(*end)
    });
    let values = bytes.chunks(size_of::<P>()).map(bytemuck::pod_read_unaligned);
    Mail { values: values.collect(), ends: ends.collect() }
}
