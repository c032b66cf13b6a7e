//! The staging loop. It involves no other rank, and stops at the first error.

use std::ops::Range;

use super::endpoints::{Sink, Source};
use super::selection::{Round, Selection};
use crate::error::{Result, error};
use crate::records::{Element, Loaded, Records, RecordsMut, Scratch, extract_column};

/// Columns become rows, and rows columns, in tiles that stay in the first-level cache.
const TILE_BYTES: usize = 16 << 10;
const MIN_TILE_ROWS: usize = 64;

/// The file side of a transfer: columns whose values, laid side by side, make a row.
///
/// Each round calls it once for every column, in order.
pub(crate) trait Store {
    /// What a value in each column is.
    fn elements(&self) -> Vec<Element>;

    /// Fills `room`, which has a value for each row of the round.
    fn read<'a>(&'a self, column: usize, round: &Round, room: RecordsMut<'a>)
    -> Result<Loaded<'a>>;

    fn write(&self, column: usize, round: &Round, values: Records) -> Result<()>;
}

/// A selection, and how it is cut into rounds.
pub(crate) struct Rounds<'a> {
    pub(crate) selection: &'a Selection,
    /// The shape of a box that a round should not split, such as a chunk.
    pub(crate) unit: Vec<usize>,
    /// The most rows in a round, unless one unit has more.
    pub(crate) limit: usize,
}

impl Rounds<'_> {
    pub(crate) fn iter(&self) -> impl Iterator<Item = Round> {
        self.selection.rounds(&self.unit, self.limit)
    }

    /// Gives each selected row to `sink` once.
    pub(crate) fn read(&self, store: &dyn Store, sink: &mut dyn Sink) -> Result<()> {
        let elements = store.elements();
        let size = row_size(&elements);
        let (mut buffers, mut tile) = (Vec::new(), Scratch::default());
        for round in self.iter() {
            if let ([_], Some(span)) = (&elements[..], round.only_span())
                && let Some(mut rows) = sink.as_rows()
            {
                store.read(0, &round, rows.slice(span))?;
                continue;
            }
            let columns = load(store, &elements, &round, &mut buffers)?;
            for (positions, staged) in tiles(&round, &elements) {
                let rows = match &columns[..] {
                    [only] => only.rows().slice(staged),
                    _ => Loaded::interleave(&columns, staged, tile.room(positions.len(), size)?),
                };
                sink.unpack(positions, rows)?;
            }
        }
        Ok(())
    }

    /// Takes each selected row from `source` once. Bytes that it leaves alone are zero.
    pub(crate) fn write(&self, store: &dyn Store, source: &mut dyn Source) -> Result<()> {
        self.change(store, source, false)
    }

    /// [`write`](Self::write), or with `keeps_rest` one in which those bytes keep their values.
    pub(crate) fn change(
        &self,
        store: &dyn Store,
        source: &mut dyn Source,
        keeps_rest: bool,
    ) -> Result<()> {
        let elements = store.elements();
        let (mut buffers, mut tile) = (vec![Vec::new(); elements.len()], Vec::new());
        let mut old_buffers = Vec::new();
        for round in self.iter() {
            if let ([_], Some(span), false) = (&elements[..], round.only_span(), keeps_rest)
                && let Some(rows) = source.as_rows()
            {
                store.write(0, &round, rows.slice(span))?;
                continue;
            }
            let old = keeps_rest.then(|| load(store, &elements, &round, &mut old_buffers));
            let old = old.transpose()?;
            pack(source, old.as_deref(), &elements, &round, &mut buffers, &mut tile)?;
            for (column, &element) in elements.iter().enumerate() {
                let width = element.size();
                let mut values = Records::bytes(&buffers[column][..round.count * width], width);
                if let Element::WithPointers(..) = element {
                    if !keeps_rest {
                        let rows = source.as_rows().expect("rows that hold the pointers");
                        rows.element().check_same(Element::row(elements.iter().copied()));
                    }
                    // SAFETY: the pointers are copies of those in the old rows or in the source's,
                    // which are still alive. No conversion for an update writes to a pointer.
                    values = unsafe { Records::from_raw(values.as_ptr(), values.len(), element) };
                }
                store.write(column, &round, values)?;
            }
        }
        Ok(())
    }
}

/// The pieces in which a round is converted: their positions, and their place in the buffers.
fn tiles(round: &Round, columns: &[Element]) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
    let most = match columns {
        [] | [_] => round.count,
        _ => (TILE_BYTES / row_size(columns)).max(MIN_TILE_ROWS),
    };
    let tiles = round.spans().flat_map(move |span| {
        span.clone().step_by(most).map(move |first| first..span.end.min(first + most))
    });
    tiles.scan(0, |done, positions| {
        *done += positions.len();
        Some((positions.clone(), *done - positions.len()..*done))
    })
}

fn row_size(columns: &[Element]) -> usize {
    columns.iter().map(|element| element.size()).sum()
}

/// Reads a round of each column into a buffer of its own.
fn load<'a>(
    store: &'a dyn Store,
    columns: &[Element],
    round: &Round,
    buffers: &'a mut Vec<Scratch>,
) -> Result<Vec<Loaded<'a>>> {
    buffers.resize_with(columns.len(), Scratch::default);
    let loaded = buffers.iter_mut().enumerate().map(|(column, buffer)| {
        store.read(column, round, buffer.room(round.count, columns[column].size())?)
    });
    loaded.collect()
}

/// Fills a buffer for each column with a round from `source`, which writes over any `old` values.
fn pack(
    source: &mut dyn Source,
    old: Option<&[Loaded]>,
    columns: &[Element],
    round: &Round,
    buffers: &mut [Vec<u8>],
    tile: &mut Vec<u8>,
) -> Result<()> {
    let size = row_size(columns);
    for (buffer, column) in buffers.iter_mut().zip(columns) {
        grow(buffer, round.count, column.size())?;
    }
    for (positions, staged) in tiles(round, columns) {
        let bytes = |width: usize| staged.start * width..staged.end * width;
        let rows = match buffers {
            [only] => &mut only[bytes(size)],
            _ => grow(tile, staged.len(), size)?,
        };
        if let Some(old) = old {
            Loaded::interleave(old, staged.clone(), RecordsMut::bytes(rows, size));
        }
        source.pack(positions, RecordsMut::bytes(rows, size))?;
        if columns.len() > 1 {
            let (rows, mut offset) = (&tile[..staged.len() * size], 0);
            for (buffer, column) in buffers.iter_mut().zip(columns) {
                extract_column(rows, size, offset, &mut buffer[bytes(column.size())]);
                offset += column.size();
            }
        }
    }
    Ok(())
}

/// The first `count` rows of `buffer`, which is replaced if it has fewer.
fn grow(buffer: &mut Vec<u8>, count: usize, size: usize) -> Result<&mut [u8]> {
    if buffer.len() < count.saturating_mul(size) {
        *buffer = Vec::new();
        *buffer = zeroed_rows(count, size)?;
    }
    Ok(&mut buffer[..count * size])
}

/// The bytes of `count` rows, or an error if there is no memory for them.
pub(crate) fn zeroed_rows(count: usize, size: usize) -> Result<Vec<u8>> {
    bytemuck::allocation::try_zeroed_vec(count.saturating_mul(size))
        .map_err(|()| error!(Limit, "not enough memory for {count} records of {size} bytes"))
}
