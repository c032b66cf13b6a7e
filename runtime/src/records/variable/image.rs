//! Records as the rows that HDF5 takes for its own variable-length types: with pointers in them.

use super::formats::{VALUES, VARIANTS, is_writable_array, labels, stored_name, tags, validity};
use super::shape::{Shape, StoredField};
use crate::convert::{Class, Container, Fault, Format, Matcher, Member, Outcome, fit_text};
use crate::error::{Result, error};
use crate::layout::{Field, Form, Kind, Layout, Places, Shared, Variant};
use crate::records::conversion::Conversion;
use crate::records::element::Element;
use crate::records::items::{Items, Sequence};
use crate::records::slice::{Records, RecordsMut};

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

enum Step {
    Fixed(Conversion),
    Struct(Vec<Part>),
    Text(Container),
    List(Sequence, Box<Step>),
    /// The tag goes to an offset. An option that is stored as a plain value has none.
    Union {
        tag: Option<(usize, Conversion)>,
        variants: Vec<Vec<Part>>,
    },
    /// Through a pointer or a conversion.
    Inner(Box<Step>),
}

/// A field of a struct or a variant, and where and how it is stored.
struct Part {
    index: usize,
    field: &'static Field,
    offset: usize,
    step: Step,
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
        let mut matcher = Matcher::writing();
        let root = Step::new(&mut matcher, layout, stored, "")?;
        matcher.finish().map(|()| Self { root, element: Element::stored(stored) })
    }

    /// The first of `records`, until they have taken `most_bytes`.
    pub(crate) fn build(&self, records: Records, most_bytes: usize) -> Outcome<Image> {
        let (mut rows, mut heap) = (Vec::new(), Heap::default());
        for (index, record) in records.places().tiles(1) {
            let start = rows.len();
            rows.resize(start + self.element.size(), 0);
            let outcome = self.root.run(record, &mut rows[start..], &mut heap);
            outcome.map_err(|fault| fault.renumbered(|_| index))?;
            if rows.len() + heap.bytes >= most_bytes {
                break;
            }
        }
        Ok(Image { rows, element: self.element, heap })
    }
}

impl Step {
    fn new(
        matcher: &mut Matcher,
        layout: &'static Layout,
        stored: &Format,
        path: &str,
    ) -> Result<Self> {
        if layout.has_fixed_size() && !stored.has_pointers() {
            return Conversion::pack_part(matcher, layout, stored, path).map(Self::Fixed);
        }
        let mut advice = "";
        match (layout.form(), layout.kind(), Sequence::of(stored)) {
            _ if !is_writable_array(stored) => advice = "HDF5 would lose data in such an array",
            (Some(Form::Pointer(inner) | Form::Converted { outgoing: inner, .. }), ..) => {
                return Ok(Self::Inner(Box::new(Self::new(matcher, inner, stored, path)?)));
            }
            (Some(Form::Union { variants, is_option: true, .. }), ..) => {
                return Self::option(matcher, layout, &variants[1].fields()[0], stored, path);
            }
            (Some(Form::Union { variants, .. }), ..) => {
                return Self::union(matcher, layout, variants, stored, path);
            }
            (_, Kind::Struct(fields), _) if matches!(stored.class, Class::Struct { .. }) => {
                return parts(matcher, fields, stored.members(), 0, path).map(Self::Struct);
            }
            (.., Some(Sequence { container, .. })) if container.is_text() && layout.is_text() => {
                return Ok(Self::Text(container));
            }
            (.., Some(sequence)) if !sequence.container.is_text() && !layout.is_text() => {
                if let Some(item) = layout.item() {
                    let step = Self::new(matcher, item, &sequence.item, &format!("{path}[]"))?;
                    return Ok(Self::List(sequence, Box::new(step)));
                }
            }
            _ => {}
        }
        matcher.refuse_type(path, layout, stored, advice);
        Ok(Self::Struct(Vec::new()))
    }

    fn option(
        matcher: &mut Matcher,
        layout: &'static Layout,
        field: &'static Field,
        stored: &Format,
        path: &str,
    ) -> Result<Self> {
        let (mut tag, mut value, mut some) = (None, Some((0, stored)), Vec::new());
        if let Some(valid) = validity(stored) {
            tag =
                Some((valid.offset, Conversion::pack_part(matcher, layout, &valid.format, path)?));
            value = stored.member(VALUES).map(|member| (member.offset, &member.format));
        }
        match (field.stored(), value) {
            (Some(inner), Some((offset, stored))) => {
                let step = Self::new(matcher, inner, stored, path)?;
                some.push(Part { index: 0, field, offset, step });
            }
            (None, None) => {}
            _ => matcher.refuse_type(path, layout, stored, ""),
        }
        Ok(Self::Union { tag, variants: vec![Vec::new(), some] })
    }

    fn union(
        matcher: &mut Matcher,
        layout: &'static Layout,
        variants: &[Variant],
        stored: &Format,
        path: &str,
    ) -> Result<Self> {
        let (offset, tags) = tags(stored).map_or((0, stored), |tags| (tags.offset, &tags.format));
        let tag = Some((offset, Conversion::pack_part(matcher, layout, tags, path)?));
        let (all, labels) = (stored.member(VARIANTS), labels(tags));
        let variants = variants.iter().map(|variant| {
            let Some(name) = stored_name(variant, &labels) else { return Ok(Vec::new()) };
            let data = all.and_then(|all| Some((all.offset, all.format.member(name)?)));
            let (offset, members) = data.map_or((0, &[][..]), |(offset, data)| {
                (offset + data.offset, data.format.members())
            });
            parts(matcher, variant.fields(), members, offset, &format!("{path}.{}", variant.name()))
        });
        Ok(Self::Union { tag, variants: variants.collect::<Result<_>>()? })
    }

    /// Writes one value at the start of the zeroed bytes `to`. A fault has the index 0.
    fn run(&self, mut from: Places<Shared>, to: &mut [u8], heap: &mut Heap) -> Outcome {
        let refuse = |problem: String| Fault::new(0, problem);
        match self {
            Self::Fixed(pack) => pack_into(pack, from.into(), to),
            Self::Struct(parts) => parts.iter().try_for_each(|part| {
                let outcome = part.step.run(from.field(part.index), &mut to[part.offset..], heap);
                outcome.map_err(|fault| fault.in_field(part.field.name()))
            }),
            Self::Text(container) => {
                let is_filled_up = matches!(from.layout().kind(), Kind::Str);
                let mut text = Items::from(from.items()).into_vec::<u8>();
                while text.pop_if(|&mut last| is_filled_up && last == 0).is_some() {}
                if text.contains(&0) {
                    return Err(refuse("HDF5's strings cannot hold the NUL in this text".into()));
                }
                let copy = |to: &mut [u8]| to[..text.len()].copy_from_slice(&text);
                if let &Container::Text(Some(fixed)) = container {
                    to[..fixed.0].fill(fit_text(&text, fixed).map_err(refuse)?);
                    copy(to);
                } else {
                    let address = heap.add(text.len() + 1, 1, |to, _| {
                        copy(to);
                        Ok(())
                    })?;
                    write_words(to, &[address]);
                }
                Ok(())
            }
            Self::List(Sequence { container, item, .. }, step) => {
                let items = from.items();
                let len = items.len();
                let fill = |to: &mut [u8], heap: &mut Heap| {
                    let outcome = match &**step {
                        Self::Fixed(pack) => pack_into(pack, items.into(), to),
                        _ => items.tiles(1).try_for_each(|(index, value)| {
                            let outcome = step.run(value, &mut to[index * item.size..], heap);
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
            Self::Union { tag, variants } => {
                let mut value = from.variants();
                let variant = usize::from(value.tags()[0]);
                match tag {
                    Some((offset, pack)) => {
                        pack_into(pack, Records::of(value.tags()).into(), &mut to[*offset..])?;
                    }
                    None if variant == 0 => {
                        return Err(refuse("the stored type cannot hold `None`".into()));
                    }
                    None => {}
                }
                variants[variant].iter().try_for_each(|Part { index, field, offset, step }| {
                    let outcome = step.run(value.field(variant, *index), &mut to[*offset..], heap);
                    outcome.map_err(|fault| value.locate(fault, variant, field))
                })
            }
            Self::Inner(step) => match Shape::of(from.layout()) {
                Shape::Pointer(_) => step.run(from.pointees(), to, heap),
                _ => step.run(from.outgoing()?.places(), to, heap),
            },
        }
    }
}

/// Converts adjacent values to the start of `to`.
fn pack_into(pack: &Conversion, from: Items, to: &mut [u8]) -> Outcome {
    let (from, size) = (from.as_records().expect("one run"), pack.target().size());
    pack.try_run(from, RecordsMut::bytes(&mut to[..from.len() * size], size))
}

fn write_words(to: &mut [u8], words: &[usize]) {
    to[..size_of_val(words)].copy_from_slice(bytemuck::cast_slice(words));
}

fn parts(
    matcher: &mut Matcher,
    fields: &'static [Field],
    members: &[Member],
    base: usize,
    path: &str,
) -> Result<Vec<Part>> {
    let (members, mut parts) = (matcher.pair(fields, members, path), Vec::new());
    for (StoredField { index, field, layout, .. }, member) in
        Shape::stored(fields, &mut 0).zip(members)
    {
        let Some(member) = member else { continue };
        let step = Step::new(matcher, layout, &member.format, &format!("{path}.{}", field.name()))?;
        parts.push(Part { index, field, offset: base + member.offset, step });
    }
    Ok(parts)
}
