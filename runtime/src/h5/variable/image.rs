//! Records as the rows that HDF5 takes for its own variable-length types: with pointers in them.

use super::planner::{Direction, plan_value};
use super::steps::{Bounds, FieldStep, Step};
use crate::convert::{Container, Fault, Format, Outcome, fit_text};
use crate::error::{Result, error};
use crate::layout::{Kind, Layout, Places, Shared};
use crate::records::variable::Shape;
use crate::records::{Conversion, Element, Items, Records, RecordsMut, Sequence};

/// Rows of a stored format, and the memory that their pointers lead to.
///
/// Invariant: each pointer in the rows or in the heap is null, or leads to a block of the heap.
pub(crate) struct Image {
    rows: Vec<u8>,
    element: Element,
    heap: Heap,
}

#[derive(Default)]
struct Heap {
    blocks: Vec<Vec<u8>>,
    bytes: usize,
}

/// How values of one layout become those of one format.
pub(crate) struct ImageBuilder {
    root: Step,
    element: Element,
}

impl Image {
    /// One value whose bytes are all zero, which stand for `None`, an empty list and empty text.
    pub(crate) fn zero(format: &Format) -> Self {
        Self { rows: vec![0; format.size], element: Element::stored(format), heap: Heap::default() }
    }

    pub(crate) fn rows(&self) -> Records<'_> {
        let len = self.rows.len() / self.element.size();
        // SAFETY: the rows are initialised, and their pointers lead to the heap, which lives as long.
        unsafe { Records::from_raw(self.rows.as_ptr(), len, self.element) }
    }

    /// The rows as bytes, among which are addresses.
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.rows
    }

    /// At most what the values take in HDF5's heap, whose collections may stay half empty.
    pub(crate) fn heap_bytes(&self) -> usize {
        2 * (self.heap.bytes + 32 * self.heap.blocks.len())
    }
}

impl Heap {
    /// Has `fill` write `len` zeroed items of `size` bytes, and gives their address.
    fn add(
        &mut self,
        len: usize,
        size: usize,
        fill: impl FnOnce(&mut [u8], &mut Self) -> Outcome,
    ) -> Outcome<usize> {
        // HDF5 counts the items of one value in 32 bits.
        let block = u32::try_from(len).ok().and(len.checked_mul(size));
        let block = block.and_then(|bytes| bytemuck::allocation::try_zeroed_vec(bytes).ok());
        let too_long =
            || Fault::of(0, error!(Limit, "{len} items are too many for one HDF5 value"));
        let mut block = block.ok_or_else(too_long)?;
        fill(&mut block, self)?;
        let address = block.as_mut_ptr().expose_provenance();
        self.bytes += block.len();
        self.blocks.push(block);
        Ok(address)
    }
}

impl ImageBuilder {
    /// `stored` must have the members of `layout` and no others. Values convert only exactly.
    pub(crate) fn new(layout: &'static Layout, stored: &Format) -> Result<Self> {
        let root = plan_value(Direction::Write, stored, layout)?;
        Ok(Self { root, element: Element::stored(stored) })
    }

    /// The first of `records`, until they have taken `most_bytes`.
    pub(crate) fn build(&self, records: Records, most_bytes: usize) -> Outcome<Image> {
        let (mut rows, mut heap) = (Vec::new(), Heap::default());
        for (index, record) in records.places().tiles(1) {
            let start = rows.len();
            rows.resize(start + self.element.size(), 0);
            let outcome = self.root.write(record, &mut rows[start..], &mut heap);
            outcome.map_err(|fault| fault.renumbered(|_| index))?;
            if rows.len() + heap.bytes >= most_bytes {
                break;
            }
        }
        Ok(Image { rows, element: self.element, heap })
    }
}

impl Step {
    /// Writes one value at the start of the zeroed bytes `to`. A fault has the index 0.
    fn write(&self, mut from: Places<Shared>, to: &mut [u8], heap: &mut Heap) -> Outcome {
        match (self, Shape::of(from.layout())) {
            (_, Shape::Pointer(_)) => self.write(from.pointees(), to, heap),
            (_, Shape::Converted(_)) => self.write(from.outgoing()?.places(), to, heap),
            (Self::Convert(pack), _) => pack_into(pack, from.into(), to),
            (Self::Member(member, step), _) => step.write(from, &mut to[member.offset()..], heap),
            (Self::Struct(fields), _) => fields.iter().try_for_each(|field| {
                let outcome = field.write(from.field(field.index), to, heap);
                outcome.map_err(|fault| fault.in_field(field.field.name()))
            }),
            (Self::List(Bounds::Inline(sequence), step), _) => match sequence.container {
                Container::Text(_) => write_text(sequence.container, from, to, heap),
                _ => step.write_items(sequence, from.items(), to, heap),
            },
            (Self::Union { tags, variants, .. }, _) => {
                let mut value = from.variants();
                let variant = usize::from(value.tags()[0]);
                match tags {
                    Some(step) => step.write(Records::of(value.tags()).places(), to, heap)?,
                    None if variant == 0 => {
                        return Err(refuse("the stored type cannot hold `None`".into()));
                    }
                    None => {}
                }
                variants[variant].iter().try_for_each(|field| {
                    let outcome = field.write(value.field(variant, field.index), to, heap);
                    outcome.map_err(|fault| value.locate(fault, variant, field.field))
                })
            }
            _ => unreachable!("only a read or a table of columns has such a step"),
        }
    }

    /// Writes one list, whose items this step converts.
    fn write_items(
        &self,
        Sequence { container, item, .. }: &Sequence,
        items: Places<Shared>,
        to: &mut [u8],
        heap: &mut Heap,
    ) -> Outcome {
        let len = items.len();
        let fill = |to: &mut [u8], heap: &mut Heap| {
            let outcome = match self {
                Self::Convert(pack) if items.layout().has_fixed_size() => {
                    pack_into(pack, items.into(), to)
                }
                _ => items.tiles(1).try_for_each(|(index, value)| {
                    let outcome = self.write(value, &mut to[index * item.size..], heap);
                    outcome.map_err(|fault| fault.renumbered(|_| index))
                }),
            };
            outcome.map_err(|fault| fault.in_lists(&[len as u64], false))
        };
        match container {
            Container::Variable if len == 0 => {}
            Container::Variable => write_words(to, &[len, heap.add(len, item.size, fill)?]),
            _ => fill(container.set_len(to, len).map_err(refuse)?, heap)?,
        }
        Ok(())
    }
}

impl FieldStep {
    fn write(&self, from: Places<Shared>, to: &mut [u8], heap: &mut Heap) -> Outcome {
        self.step.as_ref().expect("a write stores every field").write(from, to, heap)
    }
}

fn write_text(
    container: Container,
    from: Places<Shared>,
    to: &mut [u8],
    heap: &mut Heap,
) -> Outcome {
    let is_filled_up = matches!(from.layout().kind(), Kind::Str);
    let mut text = Items::from(from.items()).into_vec::<u8>();
    while text.pop_if(|&mut last| is_filled_up && last == 0).is_some() {}
    if text.contains(&0) {
        return Err(refuse("HDF5's strings cannot hold the NUL in this text".into()));
    }
    let copy = |to: &mut [u8], _: &mut Heap| {
        to[..text.len()].copy_from_slice(&text);
        Ok(())
    };
    if let Container::Text(Some(fixed)) = container {
        to[..fixed.0].fill(fit_text(&text, fixed).map_err(refuse)?);
        return copy(to, heap);
    }
    write_words(to, &[heap.add(text.len() + 1, 1, copy)?]);
    Ok(())
}

fn refuse(problem: String) -> Box<Fault> {
    Fault::new(0, problem)
}

/// Converts adjacent values to the start of `to`.
fn pack_into(pack: &Conversion, from: Items, to: &mut [u8]) -> Outcome {
    let (from, size) = (from.as_records().expect("one run"), pack.target().size());
    pack.try_run(from, RecordsMut::bytes(&mut to[..from.len() * size], size))
}

fn write_words(to: &mut [u8], words: &[usize]) {
    to[..size_of_val(words)].copy_from_slice(bytemuck::cast_slice(words));
}
