//! Plans that know what they convert, and so are safe to run.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::cells::{Cells, CellsMut};
use super::element::Element;
use super::slice::{Records, RecordsMut};
use crate::convert::{Buffer, Format, Matcher, Operation, Outcome, Plan, Scattered};
use crate::error::Result;
use crate::geometry::Axes;
use crate::layout::{H5MpiType, Layout, Paths, Scalar, Tag};
use crate::split::pieces;

/// The bytes of elements that are converted together, in the first-level cache.
pub(crate) const BATCH_BYTES: usize = 16 << 10;

/// A [`Plan`] with the elements that it reads and writes. Running it on others is a bug, and panics.
///
/// Invariant: given valid `from` elements, the plan writes only valid parts of `to` elements.
#[derive(Debug)]
pub(crate) struct Conversion {
    plan: Plan,
    from: Expected,
    to: Expected,
    reads_target: bool,
    /// Whether it is known to write every stored field.
    fills_target: bool,
}

#[derive(Debug)]
struct Expected {
    element: Element,
    /// The address of the last layout that was found equal, since a constant may have several.
    equal_layout: AtomicUsize,
}

impl Conversion {
    /// The choice of fields that is the whole record.
    pub(crate) const ALL: Paths = &[""];

    /// From the chosen fields of records to rows with the same members. Values convert only exactly.
    /// For an option or an enum with data, it converts the tags.
    pub(crate) fn pack(layout: &'static Layout, fields: Paths, stored: &Format) -> Result<Self> {
        let (memory, record) = in_memory(layout);
        let plan = Plan::write(&memory.selected(fields), stored)?;
        let plan = if layout.is_plain_data() { plan.reading_gaps() } else { plan };
        Ok(Self::new(plan, record, Element::Bytes(stored.size)))
    }

    /// [`pack`](Self::pack) for the part of a record at `path`, whose mismatches `matcher` collects.
    pub(crate) fn pack_part(
        matcher: &mut Matcher,
        layout: &'static Layout,
        stored: &Format,
        path: &str,
    ) -> Result<Self> {
        let (memory, record) = in_memory(layout);
        let plan = matcher.element(&memory, stored, path, false)?;
        let plan = if layout.is_plain_data() { plan.reading_gaps() } else { plan };
        Ok(Self::new(plan, record, Element::Bytes(stored.size)))
    }

    /// [`pack`](Self::pack) to rows that may have more members, which keep their values.
    pub(crate) fn update(layout: &'static Layout, fields: Paths, stored: &Format) -> Result<Self> {
        let plan = Plan::update(&Format::memory(layout).selected(fields), stored)?;
        Ok(Self::new(plan, Element::Record(layout), Element::Bytes(stored.size)))
    }

    /// From rows to every stored field of records. Each value is validated.
    pub(crate) fn unpack(stored: &Format, layout: &'static Layout) -> Result<Self> {
        let plan = Plan::read_records(stored, layout)?;
        let conversion = Self::new(plan, Element::stored(stored), Element::Record(layout));
        Ok(Self { fills_target: true, ..conversion })
    }

    /// [`unpack`](Self::unpack) as [`pack_part`](Self::pack_part) packs. With `lossy`, it may round.
    pub(crate) fn unpack_part(
        matcher: &mut Matcher,
        stored: &Format,
        layout: &'static Layout,
        path: &str,
        lossy: bool,
    ) -> Result<Self> {
        let (memory, record) = in_memory(layout);
        let plan = matcher.element(stored, &memory, path, lossy)?;
        let conversion = Self::new(plan, Element::stored(stored), record);
        Ok(Self { fills_target: matcher.is_complete(), ..conversion })
    }

    /// [`unpack`](Self::unpack) from the one member of each row that `path` leads to.
    pub(crate) fn unpack_member(
        stored: &Format,
        path: &[&str],
        layout: &'static Layout,
    ) -> Result<Self> {
        let plan = Plan::read(stored, &Format::memory(layout).nested_in(path))?;
        Ok(Self::new(plan, Element::stored(stored), Element::Record(layout)))
    }

    /// From rows of one format to rows of another. Each value is validated.
    pub(crate) fn between(from: &Format, to: &Format) -> Result<Self> {
        Ok(Self::new(Plan::read(from, to)?, Element::stored(from), Element::Bytes(to.size)))
    }

    /// From records to rows whose members are some of those of [`Format::flattened`].
    #[cfg(feature = "hdf5")]
    pub(crate) fn pack_flattened(layout: &'static Layout, to: &Format) -> Result<Self> {
        let plan = Plan::read(&Format::memory(layout).flattened(), to)?;
        Ok(Self::new(plan, Element::Record(layout), Element::Bytes(to.size)))
    }

    /// [`pack_flattened`](Self::pack_flattened) from rows.
    #[cfg(feature = "hdf5")]
    pub(crate) fn between_flattened(from: &Format, to: &Format) -> Result<Self> {
        let plan = Plan::read(&from.flattened(), to)?;
        Ok(Self::new(plan, Element::stored(from), Element::Bytes(to.size)))
    }

    /// Rows of `size` bytes, as they are.
    pub(crate) fn verbatim(size: usize) -> Self {
        Self::new(Plan::verbatim(size), Element::Bytes(size), Element::Bytes(size))
    }

    /// The chosen fields from records to records. The others keep their values.
    pub(crate) fn copy(layout: &'static Layout, fields: Paths) -> Result<Self> {
        Self::direct(layout, &Format::memory(layout).selected(fields), None)
    }

    /// Combines the chosen fields of records with those of the target's records.
    pub(crate) fn combine(
        layout: &'static Layout,
        fields: Paths,
        operation: Operation,
    ) -> Result<Self> {
        Self::direct(layout, &Format::memory(layout).selected(fields), Some(operation))
    }

    /// [`combine`](Self::combine) among rows that hold whole records, packed.
    pub(crate) fn combine_rows(layout: &Layout, operation: Operation) -> Result<Self> {
        let packed = Format::stored(layout);
        let (plan, row) =
            (Plan::combine(&packed, &packed, operation)?, Element::Bytes(packed.size));
        Ok(Self { reads_target: true, ..Self::new(plan, row, row) })
    }

    /// Copies or combines the members of `memory`, which are some of the layout's, between records.
    pub(super) fn direct(
        layout: &'static Layout,
        memory: &Format,
        operation: Option<Operation>,
    ) -> Result<Self> {
        let plan = match operation {
            Some(operation) => Plan::combine(memory, memory, operation),
            None if memory.clone().packed().size == layout.packed_size() => Plan::copy(layout),
            None => Plan::write(memory, memory),
        }?;
        let record = Element::Record(layout);
        Ok(Self { reads_target: operation.is_some(), ..Self::new(plan, record, record) })
    }

    /// [`direct`](Self::direct) in two halves: into packed rows, and out of those.
    pub(super) fn through_rows(
        layout: &'static Layout,
        memory: &Format,
        operation: Option<Operation>,
    ) -> Result<(Self, Self)> {
        let packed = memory.clone().packed();
        let (record, row) = (Element::Record(layout), Element::Bytes(packed.size));
        let unpack = match operation {
            Some(operation) => Plan::combine(&packed, memory, operation),
            None => Plan::read(&packed, memory),
        }?;
        let unpack = Self { reads_target: operation.is_some(), ..Self::new(unpack, row, record) };
        Ok((Self::new(Plan::write(memory, &packed)?, record, row), unpack))
    }

    fn new(plan: Plan, from: Element, to: Element) -> Self {
        let [from, to] = [from, to].map(|element| Expected { element, equal_layout: 0.into() });
        Self { plan, from, to, reads_target: false, fills_target: false }
    }

    #[inline]
    pub(crate) fn source(&self) -> Element {
        self.from.element
    }

    #[inline]
    pub(crate) fn target(&self) -> Element {
        self.to.element
    }

    /// Whether the bytes need neither change nor check, so that I/O can use them in place.
    #[inline]
    pub(crate) fn is_verbatim(&self) -> bool {
        self.plan.is_verbatim()
    }

    /// Whether some value could be refused.
    pub(crate) fn can_fail(&self) -> bool {
        self.plan.can_fail()
    }

    /// Converts each record to the one at the same index. Errors count rows from `first_row`.
    ///
    /// After an error the rows before it are complete, and each later field holds its old value or
    /// its new one.
    #[inline]
    pub(crate) fn run(&self, from: Records, to: RecordsMut, first_row: usize) -> Result<()> {
        self.try_run(from, to).map_err(|fault| fault.at_row(first_row))
    }

    /// [`run`](Self::run) for a caller that names the place of a fault itself.
    #[inline]
    pub(crate) fn try_run(&self, from: Records, mut to: RecordsMut) -> Outcome {
        assert_eq!(from.len(), to.len());
        self.check(from.element(), to.element(), to.is_initialized());
        let (from_size, to_size) = (from.element().size(), to.element().size());
        // SAFETY: both slices hold `len` of the plan's elements, and the exclusive borrow of the
        // target keeps them apart.
        unsafe { self.plan.run(from.as_ptr(), from_size, to.as_mut_ptr(), to_size, from.len()) }
    }

    /// Whether a run that succeeds leaves valid elements in room that was uninitialised.
    pub(super) fn fills_target(&self) -> bool {
        self.fills_target
    }

    /// Converts each cell to the one at the same position. Errors count positions from `origin`.
    #[inline]
    pub(crate) fn run_cells(&self, from: Cells, to: CellsMut, origin: Axes) -> Result<()> {
        assert_eq!(from.shape(), to.shape());
        self.check(from.element(), to.element(), to.is_initialized());
        // SAFETY: both arrays have one shape and the plan's elements, and the exclusive borrow of
        // the target keeps them apart.
        unsafe { from.raw().transfer(&self.plan, to.raw(), origin) }
    }

    /// Converts the rows of `from` at some indices to the rows of `to` at others, in order. `None`
    /// stands for every row. Panics unless both arrays have one axis, which holds their indices.
    pub(crate) fn run_indexed(
        &self,
        (from, from_rows): (Cells, Option<&[usize]>),
        (to, to_rows): (CellsMut, Option<&[usize]>),
    ) -> Result<()> {
        self.check(from.element(), to.element(), to.is_initialized());
        let sides = [(from.raw(), from_rows), (to.raw(), to_rows)];
        let [(from, count), (to, to_count)] = sides.map(|(array, indices)| {
            let &[len] = &array.shape[..] else { unreachable!() };
            // An index out of range sets the sign, and this form of the check vectorises.
            let check =
                |bits, &index: &usize| bits | index | len.wrapping_sub(1).wrapping_sub(index);
            assert!(indices.unwrap_or(&[]).iter().fold(0, check).cast_signed() >= 0);
            let side = Scattered { first: array.first, stride: array.strides[0], indices };
            (side, indices.map_or(len, <[_]>::len))
        });
        assert_eq!(count, to_count);
        let span = sides.iter().map(|(array, _)| array.shape[0] * array.strides[0]).sum();
        // SAFETY: each index is checked, so each pair is a row of both arrays, which the exclusive
        // borrow of the target keeps apart.
        unsafe { self.plan.run_scattered(from, to, count, span) }
    }

    /// Converts the records at some positions to as many adjacent ones.
    pub(crate) fn gather(&self, from: Records, positions: &[u32], to: RecordsMut) -> Result<()> {
        let rows = Vec::from_iter(positions.iter().map(|&position| position as usize));
        let [from_shape, to_shape] = [from.len(), to.len()].map(|len| Axes::from_fn(1, |_| len));
        let (from, to) = (Cells::row_major(from, from_shape), CellsMut::row_major(to, to_shape));
        self.run_indexed((from, Some(&rows)), (to, None))
    }

    /// Finds the error that [`run`](Self::run) would, and writes nothing.
    pub(crate) fn validate(&self, from: Records, first_row: usize) -> Result<()> {
        self.try_validate(from).map_err(|fault| fault.at_row(first_row))
    }

    /// [`validate`](Self::validate) for a caller that names the place of a fault itself.
    pub(crate) fn try_validate(&self, from: Records) -> Outcome {
        self.from.check(from.element());
        if !self.can_fail() {
            return Ok(());
        }
        let rows = BATCH_BYTES.div_ceil(self.target().size()).min(from.len().max(1));
        let mut sink = Buffer::uninit(rows, self.target().size())?;
        pieces(from.len(), rows).try_for_each(|batch| {
            let room = RecordsMut::within(sink.bytes(), batch.len(), self.target());
            let outcome = self.try_run(from.slice(batch.clone()), room);
            outcome.map_err(|fault| fault.renumbered(|row| batch.start + row))
        })
    }

    /// Panics unless it converts from `element`.
    pub(super) fn check_source(&self, element: Element) {
        self.from.check(element);
    }

    /// Panics unless it converts to `element`.
    pub(super) fn check_target(&self, element: Element) {
        self.to.check(element);
    }

    #[inline]
    fn check(&self, from: Element, to: Element, is_target_initialized: bool) {
        self.from.check(from);
        self.to.check(to);
        assert!(is_target_initialized || !self.reads_target);
    }
}

impl Expected {
    #[inline]
    fn check(&self, found: Element) {
        let (Element::Record(expected), Element::Record(layout)) = (self.element, found) else {
            return self.element.check_same(found);
        };
        let address = std::ptr::from_ref(layout).addr();
        if !std::ptr::eq(expected, layout) && self.equal_layout.load(Relaxed) != address {
            self.element.check_same(found);
            self.equal_layout.store(address, Relaxed);
        }
    }
}

/// How a value of a fixed size lies in memory. An option or an enum with data stands for its tag.
fn in_memory(layout: &'static Layout) -> (Format, Element) {
    match Format::tags(layout, Scalar::U16) {
        Some(tags) => (tags, Element::Record(Tag::LAYOUT)),
        None => (Format::memory(layout), Element::Record(layout)),
    }
}
