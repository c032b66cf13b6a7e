//! The conversions that copy or combine chosen fields between the records of two ranks.
#![forbid(unsafe_code)]

use super::conversion::Conversion;
use crate::convert::{Class, Format, Operation};
use crate::error::Result;
use crate::layout::{Layout, Paths, digest};

/// What a transfer does to its target, by the number that stands for it in a key. `None` replaces.
pub(crate) const OPERATIONS: [Option<Operation>; 5] = [
    None,
    Some(Operation::Sum),
    Some(Operation::Min),
    Some(Operation::Max),
    Some(Operation::Product),
];

/// One operation on one choice of fields.
pub(crate) struct Transfer {
    /// Identifies the transfer on every rank: the index in [`OPERATIONS`], and then a 1 or a 0 for
    /// whether each member is chosen, depth first. Trailing ones are left off.
    pub(crate) key: Vec<u8>,
    /// A hash of the key.
    pub(crate) digest: u64,
    /// From records to records.
    pub(crate) direct: Conversion,
    /// From records to a message, and from a message to records.
    pub(crate) pack: Conversion,
    pub(crate) unpack: Conversion,
}

/// The transfers of one type, each made when it is first used.
pub(crate) struct Transfers {
    layout: &'static Layout,
    /// Whether a message may hold whole records as they lie in memory, padding included.
    sends_records: bool,
    all: Vec<Transfer>,
    /// The index in `all` for the arguments of each call so far.
    calls: Vec<(Option<Operation>, Paths, usize)>,
}

impl Transfer {
    /// Whether it replaces every stored field.
    pub(crate) fn replaces_all(&self) -> bool {
        self.key == [0]
    }
}

impl Transfers {
    /// `may_send_padding` needs all ranks to lay the type out alike.
    pub(crate) fn new(layout: &'static Layout, may_send_padding: bool) -> Self {
        let sends_records = may_send_padding && layout.is_plain_data();
        Self { layout, sends_records, all: Vec::new(), calls: Vec::new() }
    }

    /// The most bytes that a record takes in a message.
    pub(crate) fn record_size(&self) -> usize {
        if self.sends_records { self.layout.size() } else { self.layout.packed_size() }
    }

    /// The index of the transfer for a call on this rank.
    #[inline]
    pub(crate) fn find(&mut self, operation: Option<Operation>, fields: Paths) -> Result<usize> {
        let is_same = |paths: Paths| std::ptr::eq(paths, fields) || paths == fields;
        match self.calls.iter().find(|call| call.0 == operation && is_same(call.1)) {
            Some(call) => Ok(call.2),
            None => self.add_call(operation, fields),
        }
    }

    #[cold]
    fn add_call(&mut self, operation: Option<Operation>, fields: Paths) -> Result<usize> {
        let code = OPERATIONS.iter().position(|&known| known == operation);
        let mut key = vec![code.expect("every operation is listed") as u8];
        let all = Format::memory(self.layout);
        mark(&all, &all.clone().selected(fields), &mut key);
        key.truncate(key[1..].iter().rposition(|&chosen| chosen == 0).map_or(1, |last| last + 2));
        let index = self.find_key(&key)?;
        self.calls.push((operation, fields, index));
        Ok(index)
    }

    /// The index of the transfer that some rank has named by its key.
    pub(crate) fn find_key(&mut self, key: &[u8]) -> Result<usize> {
        if let Some(index) = self.all.iter().position(|transfer| transfer.key == key) {
            return Ok(index);
        }
        let (layout, operation) = (self.layout, OPERATIONS[usize::from(key[0])]);
        let mut memory = Format::memory(layout);
        keep_marked(&mut memory, &mut key[1..].iter());
        let direct = |operation| Conversion::direct(layout, &memory, operation);
        let (pack, unpack) = match self.sends_records && key.len() == 1 {
            true => (direct(None)?, direct(operation)?),
            false => Conversion::through_rows(layout, &memory, operation)?,
        };
        let direct = direct(operation)?;
        let digest = digest(&format!("{key:?}"));
        self.all.push(Transfer { key: key.to_vec(), digest, direct, pack, unpack });
        Ok(self.all.len() - 1)
    }
}

impl std::ops::Index<usize> for Transfers {
    type Output = Transfer;

    #[inline]
    fn index(&self, index: usize) -> &Transfer {
        &self.all[index]
    }
}

/// The names of the chosen fields on one line, for ranks to compare.
pub(crate) fn chosen_fields(layout: &Layout, fields: Paths) -> String {
    fn names(format: &Format) -> String {
        let members = format.members().iter();
        let names = members.map(|member| format!("{:?}{}", member.name, names(&member.format)));
        let names = Vec::from_iter(names).join(", ");
        if names.is_empty() { names } else { format!(" ({names})") }
    }
    format!("the fields{}", names(&Format::memory(layout).selected(fields)))
}

fn mark(all: &Format, chosen: &Format, marks: &mut Vec<u8>) {
    for member in all.members() {
        let twin = chosen.member(&member.name);
        marks.push(twin.is_some().into());
        if let Some(twin) = twin {
            mark(&member.format, &twin.format, marks);
        }
    }
}

fn keep_marked(format: &mut Format, marks: &mut std::slice::Iter<'_, u8>) {
    if let Class::Struct { members, .. } = &mut format.class {
        members.retain_mut(|member| {
            let is_chosen = marks.next() != Some(&0);
            if is_chosen {
                keep_marked(&mut member.format, marks);
            }
            is_chosen
        });
    }
}
