//! Calls that wait for the end of the fence, when each target gets them in one message.
#![forbid(unsafe_code)]

use super::access::Access;
use crate::error::Result;
use crate::geometry::{Axes, Region};
use crate::records::{Cells, CellsMut, Conversion, Records, RecordsMut, Transfer, Transfers};

const NUMBER_BYTES: usize = size_of::<usize>();

/// What waits for one target.
#[derive(Default)]
pub(super) struct Outbox {
    /// In order. One is whether it is a change, the length of its transfer's key, the key, the start
    /// and the shape of a region, and for a change the packed fields.
    pub(super) calls: Vec<u8>,
    /// Room for the packed fields of the gets, in order.
    pub(super) answer: Vec<u8>,
    gets: Vec<PendingGet>,
}

/// Where the answer to a get goes.
pub(super) struct PendingGet {
    /// An index among the slices that `get_later` has borrowed, and a region of that one.
    pub(super) result: usize,
    pub(super) region: Region,
    pub(super) transfer: usize,
}

/// A call as its target sees it. The origin's side is packed, in a message or in an answer.
pub(super) struct QueuedCall<'a> {
    pub(super) region: Region,
    pub(super) access: Access<'a>,
    pub(super) by: &'a Conversion,
}

impl Outbox {
    pub(super) fn bytes(&self) -> usize {
        self.calls.len() + self.answer.len() + size_of_val(&self.gets[..])
    }

    pub(super) fn push_change(
        &mut self,
        region: &Region,
        values: Cells,
        by: &Transfer,
    ) -> Result<()> {
        let (start, size) = (self.calls.len(), by.pack.target().size());
        self.push_header(true, region, by);
        let header_end = self.calls.len();
        self.calls.resize(header_end + region.cells() * size, 0);
        let room = RecordsMut::bytes(&mut self.calls[header_end..], size);
        let packed =
            by.pack.run_cells(values, CellsMut::row_major(room, region.shape), region.start);
        packed.inspect_err(|_| self.calls.truncate(start))
    }

    pub(super) fn push_get(&mut self, region: &Region, get: PendingGet, by: &Transfer) {
        self.push_header(false, region, by);
        self.answer.resize(self.answer.len() + region.cells() * by.pack.target().size(), 0);
        self.gets.push(get);
    }

    fn push_header(&mut self, is_change: bool, region: &Region, by: &Transfer) {
        self.calls.push(is_change.into());
        self.calls.extend(by.key.len().to_ne_bytes());
        self.calls.extend(&by.key);
        self.calls.extend(bytemuck::cast_slice(&region.start));
        self.calls.extend(bytemuck::cast_slice(&region.shape));
    }

    /// Hands the answer to the gets, and empties the outbox. It keeps the memory that was used, since
    /// the next fence is often alike, and fresh pages cost as much as sending them.
    pub(super) fn finish(&mut self, transfers: &Transfers, results: &mut [CellsMut]) -> Result<()> {
        let mut rest = &self.answer[..];
        let delivered = self.gets.iter().try_for_each(|PendingGet { result, region, transfer }| {
            let by = &transfers[*transfer].unpack;
            let rows = take_cells(&mut rest, region, by);
            by.run_cells(rows, results[*result].part(region), region.start)
        });
        fn empty<T>(items: &mut Vec<T>) {
            items.shrink_to_fit();
            items.clear();
        }
        empty(&mut self.calls);
        empty(&mut self.answer);
        empty(&mut self.gets);
        delivered
    }
}

impl QueuedCall<'_> {
    /// Makes as much of the call as falls within `piece`, whose records are `cells`.
    pub(super) fn run_within(&mut self, piece: &Region, cells: &mut CellsMut) -> Result<()> {
        let common = self.region.intersection(piece);
        if common.cells() == 0 {
            return Ok(());
        }
        let access = self.access.part(&common.relative_to(self.region.start));
        access.run(self.by, cells.part(&common.relative_to(piece.start)))
    }
}

/// Visits the calls of an outbox, which are for records with so many axes.
pub(super) fn each_call(
    mut calls: &[u8],
    mut answer: &mut [u8],
    axes: usize,
    transfers: &mut Transfers,
    mut visit: impl FnMut(QueuedCall) -> Result<()>,
) -> Result<()> {
    while let Some(&is_change) = calls.split_off_first() {
        let mut take = |len: usize| calls.split_off(..len).expect("whole calls");
        let number = |bytes: &[u8]| bytemuck::pod_read_unaligned::<usize>(bytes);
        let key_len = number(take(NUMBER_BYTES));
        let transfer = transfers.find_key(take(key_len))?;
        let [start, shape] = [(); 2].map(|()| Axes::from_fn(axes, |_| number(take(NUMBER_BYTES))));
        let (region, Transfer { pack, unpack, .. }) =
            (Region { start, shape }, &transfers[transfer]);
        let (access, by) = if is_change == 1 {
            (Access::Change(take_cells(&mut calls, &region, unpack)), unpack)
        } else {
            let size = pack.target().size();
            let room = answer.split_off_mut(..region.cells() * size).expect("room for every get");
            (Access::Get(CellsMut::row_major(RecordsMut::bytes(room, size), shape)), pack)
        };
        visit(QueuedCall { region, access, by })?;
    }
    Ok(())
}

/// Takes the packed rows of a region from the front of `bytes`.
fn take_cells<'a>(bytes: &mut &'a [u8], region: &Region, unpack: &Conversion) -> Cells<'a> {
    let size = unpack.source().size();
    let rows = bytes.split_off(..region.cells() * size).expect("a row for each cell");
    Cells::row_major(Records::bytes(rows, size), region.shape)
}
