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
        let (mut columns, mut tile) =
            (ReadBuffers::new(widths(&store.elements())), Scratch::default());
        let row_size = columns.widths.iter().sum();
        self.iter().try_for_each(|round| {
            if let ([_], Some(span)) = (&columns.widths[..], round.only_span())
                && let Some(mut rows) = sink.as_rows()
            {
                return store.read(0, &round, rows.slice(span)).map(drop);
            }
            let loaded = columns.load(store, &round)?;
            tiles(&round, loaded.len(), row_size).try_for_each(|(positions, staged)| {
                let rows = match &loaded[..] {
                    [only] => only.rows().slice(staged),
                    _ => Loaded::interleave(&loaded, staged, tile.room(positions.len(), row_size)?),
                };
                sink.unpack(positions, rows)
            })
        })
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
        let mut old = keeps_rest.then(|| ReadBuffers::new(widths(&elements)));
        let mut new = WriteBuffers::new(widths(&elements));
        self.iter().try_for_each(|round| {
            if let ([_], Some(span), false) = (&new.widths[..], round.only_span(), keeps_rest)
                && let Some(rows) = source.as_rows()
            {
                return store.write(0, &round, rows.slice(span));
            }
            let old = old.as_mut().map(|old| old.load(store, &round)).transpose()?;
            let packed = new.pack(&round, &mut |positions, staged, mut rows| {
                if let Some(old) = &old {
                    Loaded::interleave(old, staged, rows.reborrow());
                }
                source.pack(positions, rows)
            })?;
            packed.into_iter().enumerate().try_for_each(|(column, mut values)| {
                if let element @ Element::WithPointers(..) = elements[column] {
                    if old.is_none() {
                        let rows = source.as_rows().expect("rows that hold the pointers");
                        rows.element().check_same(Element::row(elements.iter().copied()));
                    }
                    // SAFETY: the pointers are copies of those in the old rows or in the source's,
                    // which are still alive. No conversion for an update writes to a pointer.
                    values = unsafe { Records::from_raw(values.as_ptr(), values.len(), element) };
                }
                store.write(column, &round, values)
            })
        })
    }
}

/// The pieces in which a round is converted: their positions, and their place in the buffers.
fn tiles(
    round: &Round,
    columns: usize,
    row_size: usize,
) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
    let most = if columns > 1 { (TILE_BYTES / row_size).max(MIN_TILE_ROWS) } else { round.count };
    let tiles = round.spans().flat_map(move |span| {
        span.clone().step_by(most).map(move |first| first..span.end.min(first + most))
    });
    tiles.scan(0, |done, positions| {
        *done += positions.len();
        Some((positions.clone(), *done - positions.len()..*done))
    })
}

fn widths(elements: &[Element]) -> Vec<usize> {
    elements.iter().map(|element| element.size()).collect()
}

struct ReadBuffers {
    widths: Vec<usize>,
    columns: Vec<Scratch>,
}

impl ReadBuffers {
    fn new(widths: Vec<usize>) -> Self {
        Self { columns: widths.iter().map(|_| Scratch::default()).collect(), widths }
    }

    fn load<'a>(&'a mut self, store: &'a dyn Store, round: &Round) -> Result<Vec<Loaded<'a>>> {
        let columns = self.columns.iter_mut().zip(&self.widths).enumerate();
        let read = |(column, (buffer, &width)): (_, (&'a mut Scratch, _))| {
            store.read(column, round, buffer.room(round.count, width)?)
        };
        columns.map(read).collect()
    }
}

/// Is given positions, their place in the round, and the rows to fill.
type Fill<'a> = &'a mut dyn FnMut(Range<usize>, Range<usize>, RecordsMut) -> Result<()>;

struct WriteBuffers {
    widths: Vec<usize>,
    columns: Vec<Vec<u8>>,
    tile: Vec<u8>,
}

impl WriteBuffers {
    fn new(widths: Vec<usize>) -> Self {
        Self { columns: vec![Vec::new(); widths.len()], widths, tile: Vec::new() }
    }

    /// Gives the values of each column.
    fn pack(&mut self, round: &Round, fill: Fill) -> Result<Vec<Records<'_>>> {
        let Self { widths, columns, tile } = self;
        let (row_size, count) = (widths.iter().sum(), round.count);
        let bytes = |rows: &Range<usize>, width: usize| rows.start * width..rows.end * width;
        for (column, &width) in columns.iter_mut().zip(&*widths) {
            grow(column, count, width)?;
        }
        for (positions, staged) in tiles(round, widths.len(), row_size) {
            if let [only] = &mut columns[..] {
                let rows = RecordsMut::bytes(&mut only[bytes(&staged, row_size)], row_size);
                fill(positions, staged, rows)?;
                continue;
            }
            let (rows, mut offset) = (grow(tile, staged.len(), row_size)?, 0);
            fill(positions, staged.clone(), RecordsMut::bytes(rows, row_size))?;
            for (column, &width) in columns.iter_mut().zip(&*widths) {
                extract_column(rows, row_size, offset, &mut column[bytes(&staged, width)]);
                offset += width;
            }
        }
        let columns = columns.iter().zip(&*widths);
        Ok(columns
            .map(move |(column, &width)| Records::bytes(&column[..count * width], width))
            .collect())
    }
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
