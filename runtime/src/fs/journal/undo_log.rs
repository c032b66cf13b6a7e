//! The journal as it lies in the file: `contents, a hole, entries, a hole, footer`.
//!
//! An entry is an offset, a length, a CRC-32 and so many old bytes. The footer starts a page and ends
//! the file. It is written first, by one small write, so a reader finds it whenever the writer stops.
//! The entries end at the first that fails its checksum, whose bytes were then not yet overwritten.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// The largest page size in use. NFS writes whole pages, so the footer must share none with data.
const PAGE: u64 = 64 << 10;
const MAGIC: u64 = u64::from_le_bytes(*b"h5mpiRJ1");
/// The magic number, the footer's own offset, the committed length, the first entry, a checksum.
const FOOTER_BYTES: u64 = 40;
const ENTRY_HEADER_BYTES: u64 = 16;
/// The most old bytes in one entry, and about the most in one write.
const MAX_ENTRY_BYTES: u64 = 1 << 20;

pub(super) struct UndoLog {
    committed_len: u64,
    entries: Range<u64>,
    footer: u64,
}

impl UndoLog {
    /// An empty log that will lie past `offset` and past the present end of the file.
    pub(super) fn new(file: &File, committed_len: u64, offset: u64) -> io::Result<Self> {
        let start = offset.max(file.metadata()?.len());
        Ok(Self { committed_len, entries: start..start, footer: 0 })
    }

    pub(super) fn entries(&self) -> Range<u64> {
        self.entries.clone()
    }

    /// Adds the present bytes of `ranges`, and waits until they are in storage.
    pub(super) fn append(&mut self, file: &File, ranges: &[Range<u64>]) -> io::Result<()> {
        let entries = || ranges.iter().cloned().flat_map(pieces);
        let bytes: u64 = entries().map(|(_, len)| ENTRY_HEADER_BYTES + len as u64).sum();
        self.write_footer(file, self.entries.end + bytes)?;
        let (mut batch, mut entries) = (Vec::new(), entries().peekable());
        while let Some((offset, len)) = entries.next() {
            let mut old = vec![0; len];
            file.read_exact_at(&mut old, offset)?;
            batch.extend(entry_header(offset, &old));
            batch.append(&mut old);
            if batch.len() as u64 >= MAX_ENTRY_BYTES || entries.peek().is_none() {
                file.write_all_at(&batch, self.entries.end)?;
                self.entries.end += batch.len() as u64;
                batch.clear();
            }
        }
        file.sync_data()
    }

    /// Moves the log past `offset`, and leaves zeros where it was.
    pub(super) fn move_past(&mut self, file: &File, offset: u64) -> io::Result<()> {
        let (old, old_footer) = (self.entries(), self.footer);
        let start = offset.max(old_footer + FOOTER_BYTES);
        let new = start..start + (old.end - old.start);
        // The new footer names the old entries until the copy is in storage.
        self.write_footer(file, new.end)?;
        for (offset, len) in pieces(old.clone()) {
            let mut bytes = vec![0; len];
            file.read_exact_at(&mut bytes, offset)?;
            file.write_all_at(&bytes, offset - old.start + new.start)?;
        }
        file.sync_data()?;
        self.entries = new;
        self.write_footer(file, self.entries.end)?;
        file.sync_data()?;
        pieces(old.start..old_footer + FOOTER_BYTES)
            .try_for_each(|(offset, len)| file.write_all_at(&vec![0; len], offset))?;
        // Other nodes may write there next, and must not be overtaken by the zeros.
        file.sync_data()
    }

    /// Writes a footer that leaves room for entries up to `end`.
    fn write_footer(&mut self, file: &File, end: u64) -> io::Result<()> {
        let offset = end.next_multiple_of(PAGE).max(self.footer);
        file.write_all_at(&footer(offset, self.committed_len, self.entries.start), offset)?;
        self.footer = offset;
        Ok(())
    }

    /// The log that `file` ends in. Where its entries end is not known.
    fn find(file: &File) -> io::Result<Option<Self>> {
        let len = file.metadata()?.len();
        if len % PAGE != FOOTER_BYTES {
            return Ok(None);
        }
        let (offset, mut bytes) = (len - FOOTER_BYTES, [0; FOOTER_BYTES as usize]);
        match file.read_exact_at(&mut bytes, offset) {
            // A live writer has just committed.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
            read => read?,
        }
        let (committed_len, start) = (word(&bytes, 2), word(&bytes, 3));
        let is_ours = bytes[..] == footer(offset, committed_len, start);
        let log = Self { committed_len, entries: start..offset, footer: offset };
        Ok((is_ours && committed_len <= start && start <= offset).then_some(log))
    }

    /// The offset and the old bytes of the entry at `at`, if there is a whole one.
    fn read_entry(&self, file: &File, at: u64) -> io::Result<Option<(u64, Vec<u8>)>> {
        let Some(room) = self.footer.checked_sub(at + ENTRY_HEADER_BYTES) else { return Ok(None) };
        let mut header = [0; ENTRY_HEADER_BYTES as usize];
        file.read_exact_at(&mut header, at)?;
        let (offset, len) = (word(&header, 0), word(&header, 1) & u64::from(u32::MAX));
        if len == 0
            || len > room.min(MAX_ENTRY_BYTES).min(self.committed_len.saturating_sub(offset))
        {
            return Ok(None);
        }
        let mut old = vec![0; len as usize];
        file.read_exact_at(&mut old, at + ENTRY_HEADER_BYTES)?;
        Ok((header[..] == entry_header(offset, &old)).then_some((offset, old)))
    }
}

/// The length of `file` at its last commit, if it has a journal. Its writer may still be at work.
pub(crate) fn committed_len(file: &File) -> io::Result<Option<u64>> {
    Ok(UndoLog::find(file)?.map(|log| log.committed_len))
}

/// Protects a file of `committed_len` bytes that will only grow, up to `end`, against a kill. Gives
/// its length with the journal. Truncating it commits.
pub(crate) fn begin_append(file: &File, committed_len: u64, end: u64) -> io::Result<u64> {
    crate::fs::system::check_size_limit(end.next_multiple_of(PAGE) + FOOTER_BYTES)?;
    let mut log = UndoLog { committed_len, entries: end..end, footer: 0 };
    log.write_footer(file, end).map(|()| log.footer + FOOTER_BYTES)
}

/// Takes `file` back to its last commit if it has a journal, and tells whether it had. The caller
/// must be its only writer. If this is interrupted, the next call starts again.
pub(crate) fn recover(file: &File) -> io::Result<bool> {
    let Some(log) = UndoLog::find(file)? else { return Ok(false) };
    let mut at = log.entries.start;
    while let Some((offset, old)) = log.read_entry(file, at)? {
        file.write_all_at(&old, offset)?;
        at += ENTRY_HEADER_BYTES + old.len() as u64;
    }
    file.sync_data()?;
    file.set_len(log.committed_len)?;
    file.sync_data().map(|()| true)
}

fn footer(offset: u64, committed_len: u64, first_entry: u64) -> Vec<u8> {
    let mut bytes = [MAGIC, offset, committed_len, first_entry].map(u64::to_le_bytes).concat();
    bytes.extend(u64::from(crc32fast::hash(&bytes)).to_le_bytes());
    bytes
}

fn entry_header(offset: u64, old: &[u8]) -> Vec<u8> {
    let mut header = [&offset.to_le_bytes()[..], &(old.len() as u32).to_le_bytes()].concat();
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(&header);
    checksum.update(old);
    header.extend(checksum.finalize().to_le_bytes());
    header
}

fn word(bytes: &[u8], index: usize) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|byte| bytes[8 * index + byte]))
}

/// Splits `range` into the offsets and lengths of pieces that fit in an entry.
fn pieces(range: Range<u64>) -> impl Iterator<Item = (u64, usize)> {
    let len = move |start: u64| (range.end - start).min(MAX_ENTRY_BYTES) as usize;
    range.step_by(MAX_ENTRY_BYTES as usize).map(move |start| (start, len(start)))
}
