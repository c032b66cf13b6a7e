//! Values that have been read from a file and are not yet converted.

use std::marker::PhantomData;
use std::ptr::with_exposed_provenance;

use super::fault::{Fault, Outcome};
use super::items::Slots;
use super::positions::Positions;
use crate::convert::{Buffer, Container, Format, Matcher, Member, Plan};
use crate::error::{Error, ErrorKind, Result};
use crate::layout::Layout;
use crate::records::element::Element;
use crate::records::slice::Records;

/// The bytes of converted values that are passed on together, in the first-level cache.
const BATCH_BYTES: usize = 16 << 10;

/// Invariant: each address is that of `size` initialised bytes that live for `'a`, as does whatever
/// HDF5's pointers among them lead to.
#[derive(Clone)]
pub(crate) struct StoredValues<'a> {
    addresses: Positions,
    size: usize,
    borrow: PhantomData<&'a [u8]>,
}

impl<'a> StoredValues<'a> {
    /// The `chosen` ones of `rows`, whose first has the number `first_row`.
    pub(crate) fn among(rows: Records<'a>, first_row: usize, chosen: &Positions) -> Self {
        assert!(!matches!(rows.element(), Element::Record(_)));
        let size = rows.element().size();
        let mut addresses = Positions::new(size);
        for (first, count) in chosen.runs() {
            let run = rows.slice(first - first_row..first - first_row + count);
            addresses.push(run.as_ptr().expose_provenance(), count);
        }
        Self { addresses, size, borrow: PhantomData }
    }

    pub(crate) fn take(&mut self, count: usize) -> Self {
        Self { addresses: self.addresses.take(count), ..*self }
    }

    pub(crate) fn filter(&self, keep: impl Fn(usize) -> bool) -> Self {
        Self { addresses: self.addresses.filter(keep), ..*self }
    }

    /// One member of each value.
    pub(crate) fn member(&self, member: &Member) -> Self {
        let size = member.format.size;
        assert!(member.offset + size <= self.size);
        let mut addresses = Positions::new(self.addresses.stride());
        self.addresses
            .runs()
            .for_each(|(first, count)| addresses.push(first + member.offset, count));
        Self { addresses, size, ..*self }
    }

    /// The length of each value, and all their items. `sequence` must be made for their format.
    pub(crate) fn items(&self, sequence: &Sequence) -> Outcome<(Vec<u64>, Self)> {
        assert_eq!(sequence.size, self.size);
        let size = sequence.item.size;
        let (mut lens, mut addresses) =
            (Vec::with_capacity(self.addresses.len()), Positions::new(size));
        for place in self.addresses.each() {
            // SAFETY: the place holds a value of the format that the container describes.
            let items = unsafe { sequence.container.items_at(with_exposed_provenance(place)) };
            let (first, len) = items
                .map_err(|problem| Fault::at(lens.len(), Error::new(ErrorKind::Value, problem)))?;
            addresses.push(first.expose_provenance(), len);
            lens.push(len as u64);
        }
        Ok((lens, Self { addresses, size, ..*self }))
    }
}

/// A stored string, array or sequence of any kind, seen as a list.
pub(crate) struct Sequence {
    container: Container,
    size: usize,
    pub(crate) item: Format,
}

impl Sequence {
    pub(crate) fn of(format: &Format) -> Option<Self> {
        Container::of(format).map(|(container, item)| Self { container, size: format.size, item })
    }
}

/// Converts stored values to values of a fixed size, and validates them.
pub(crate) struct Unpacker {
    plan: Plan,
    layout: &'static Layout,
}

impl Unpacker {
    /// `ours` says how a value of `layout` is seen. It must not run unless `matcher` then finishes.
    pub(crate) fn new(
        matcher: &mut Matcher,
        (stored, ours): (&Format, &Format),
        layout: &'static Layout,
        (path, lossy): (&str, bool),
    ) -> Result<Self> {
        assert_eq!(ours.size, layout.size());
        Ok(Self { plan: matcher.element(stored, ours, path, lossy)?, layout })
    }

    /// A fault has the index of the slot.
    pub(crate) fn fill(&self, from: &StoredValues, slots: &mut dyn Slots) -> Outcome {
        assert_eq!(from.size, self.plan.source_size());
        let (size, stride, element) =
            (self.layout.size(), from.addresses.stride(), Element::Record(self.layout));
        if self.plan.is_verbatim() && stride == size {
            return from.addresses.runs().try_for_each(|(first, count)| {
                // SAFETY: the plan copies these bytes as they are, so they are valid values already.
                slots.fill(unsafe {
                    Records::from_raw(with_exposed_provenance(first), count, element)
                })
            });
        }
        let mut rest = from.addresses.clone();
        let most = BATCH_BYTES.div_ceil(size).min(rest.len());
        let mut batch = Buffer::uninit(most, size)?;
        while rest.len() > 0 {
            let mut done = 0;
            for (first, count) in rest.take(most).runs() {
                let (from, to) =
                    (with_exposed_provenance(first), batch.as_mut_ptr().wrapping_add(done * size));
                // SAFETY: the run has `count` stored values, and the batch has room for all runs.
                unsafe { self.plan.run_strided(from, stride, to, size, count) }
                    .map_err(|fault| Fault::of_plan(slots.taken() + done, &fault))?;
                done += count;
            }
            // SAFETY: the plan has written every stored field of `done` values.
            slots.fill(unsafe { Records::from_raw(batch.as_ptr(), done, element) })?;
        }
        Ok(())
    }
}
