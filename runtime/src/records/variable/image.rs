//! Records as the rows that HDF5 takes for its own variable-length types: with pointers in them.

use std::iter::once;

use super::fault::{Fault, Outcome};
use super::formats::{
    VALUES, VARIANTS, is_writable_array, labels, stored_name, tag_format, tags, validity,
};
use super::places::layout_of;
use super::shape::{Shape, Tag};
use crate::convert::{Class, Container, Format, Matcher, Member, Plan};
use crate::error::{Error, ErrorKind, Result, error};
use crate::layout::{Field, Form, H5MpiType, Kind, Layout};
use crate::records::element::Element;
use crate::records::slice::Records;

/// Rows of a stored format, and the memory that their pointers lead to.
pub(crate) struct Image {
    /// The first block is the rows.
    blocks: Vec<Vec<u8>>,
    element: Element,
}

/// How values of one layout become those of one format.
pub(crate) struct Imager {
    root: Step,
    layout: &'static Layout,
    element: Element,
}

enum Step {
    Fixed(Plan),
    /// Each field's position, and where and how it is stored.
    Struct(Vec<Part>),
    /// The plan leads from a pointer to a C string to a string of fixed width, if it is stored so.
    Text(Option<Plan>),
    List {
        container: Container,
        item_size: usize,
        item: Box<Step>,
    },
    /// The plan leads from a [`Tag`] to the stored tag, at an offset. An option that is stored as a
    /// plain value has none.
    Union {
        tag: Option<(usize, Plan)>,
        variants: Vec<Vec<Part>>,
    },
    /// A pointer or a conversion.
    Inner(Box<Step>),
}

struct Part {
    index: usize,
    offset: usize,
    step: Step,
}

impl Imager {
    /// `stored` must have the members of `layout` and no others. Values convert only exactly.
    pub(crate) fn new(layout: &'static Layout, stored: &Format) -> Result<Self> {
        let mut matcher = Matcher::writing();
        let root = Step::new(&mut matcher, layout, stored, "")?;
        matcher.finish().map(|()| Self { root, layout, element: Element::stored(stored) })
    }

    /// The first of `records`, until they have taken `most_bytes`. Errors count from `first_row`.
    pub(crate) fn image(
        &self,
        records: Records,
        first_row: usize,
        most_bytes: usize,
    ) -> Result<Image> {
        let layout = layout_of(records.element());
        assert_eq!(layout.memory_fingerprint(), self.layout.memory_fingerprint());
        let (size, mut heap, mut rows) = (self.element.size(), Heap::default(), Vec::new());
        for index in 0..records.len() {
            rows.resize(rows.len() + size, 0);
            let (from, to) =
                (records.slice(index..index + 1).as_ptr(), rows[index * size..].as_mut_ptr());
            // SAFETY: the record has the layout that the steps are for, and the row is zeroed room.
            unsafe { self.root.run(layout, from, to, &mut heap) }
                .map_err(|fault| fault.into_error(first_row + index))?;
            if rows.len() + heap.bytes >= most_bytes {
                break;
            }
        }
        Ok(Image { blocks: once(rows).chain(heap.blocks).collect(), element: self.element })
    }
}

impl Image {
    pub(crate) fn rows(&self) -> Records<'_> {
        let rows = &self.blocks[0];
        // SAFETY: the rows are initialised, and their pointers lead to the other blocks.
        unsafe { Records::from_raw(rows.as_ptr(), rows.len() / self.element.size(), self.element) }
    }

    /// The rows as bytes, among which are addresses.
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.blocks[0]
    }

    /// At most what the values take in HDF5's heap, whose collections may stay half empty.
    pub(crate) fn heap_bytes(&self) -> usize {
        self.blocks[1..].iter().map(|block| 2 * (block.len() + 32)).sum()
    }
}

#[derive(Default)]
struct Heap {
    blocks: Vec<Vec<u8>>,
    bytes: usize,
}

impl Heap {
    fn zeroed(&mut self, len: usize, size: usize) -> Outcome<*mut u8> {
        // HDF5 counts the items of one value in 32 bits.
        let block = u32::try_from(len).ok().and(len.checked_mul(size));
        let block = block.and_then(|bytes| bytemuck::allocation::try_zeroed_vec(bytes).ok());
        let too_long =
            || Fault::at(0, error!(Limit, "{len} items are too many for one HDF5 value"));
        let mut block = block.ok_or_else(too_long)?;
        let first = block.as_mut_ptr();
        self.bytes += block.len();
        self.blocks.push(block);
        Ok(first)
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
            return Ok(Self::Fixed(matcher.element(
                &Format::memory(layout),
                stored,
                path,
                false,
            )?));
        }
        if !is_writable_array(stored) {
            matcher.refuse_type(path, layout, stored, "HDF5 would lose data in such an array");
            return Ok(Self::Struct(Vec::new()));
        }
        let list = |item| (item, Container::of(stored).filter(|(kind, _)| !kind.is_text()));
        let (item, container) = match (Shape::parts_of(layout), &stored.class) {
            (Shape::Pointer(_) | Shape::Converted(_), _) => {
                let inner = outgoing(layout);
                return Ok(Self::Inner(Box::new(Self::new(matcher, inner, stored, path)?)));
            }
            (Shape::Struct(fields), Class::Struct { .. }) => {
                return Ok(Self::Struct(parts(matcher, fields, stored.members(), 0, path)?));
            }
            (Shape::Union { .. }, _) => return Self::union(matcher, layout, stored, path),
            (_, Class::VarText) if layout.is_text() => return Ok(Self::Text(None)),
            (_, Class::Text(_)) if layout.is_text() => {
                let pointer = Format { size: size_of::<usize>(), class: Class::VarText };
                return Ok(Self::Text(Some(matcher.element(&pointer, stored, path, false)?)));
            }
            (Shape::List { item, is_text: false }, _) => list(item),
            _ => layout.elements().map_or((layout, None), |(item, _)| list(item)),
        };
        let Some((container, stored)) = container else {
            matcher.refuse_type(path, layout, stored, "");
            return Ok(Self::Struct(Vec::new()));
        };
        let item = Box::new(Self::new(matcher, item, &stored, &format!("{path}[]"))?);
        Ok(Self::List { container, item_size: stored.size, item })
    }

    fn union(
        matcher: &mut Matcher,
        layout: &'static Layout,
        stored: &Format,
        path: &str,
    ) -> Result<Self> {
        let Shape::Union { variants, is_option } = Shape::of(layout) else { unreachable!() };
        if is_option {
            let (mut tag, mut value) = (None, Some((0, stored)));
            if let Some(valid) = validity(stored) {
                let plan = matcher.element(&tag_format(layout), &valid.format, path, false)?;
                tag = Some((valid.offset, plan));
                value = stored.member(VALUES).map(|member| (member.offset, &member.format));
            }
            let some = match (variants[1].fields()[0].stored(), value) {
                (Some(inner), Some((offset, stored))) => {
                    vec![Part { index: 0, offset, step: Self::new(matcher, inner, stored, path)? }]
                }
                (None, None) => Vec::new(),
                _ => {
                    matcher.refuse_type(path, layout, stored, "");
                    Vec::new()
                }
            };
            return Ok(Self::Union { tag, variants: vec![Vec::new(), some] });
        }
        let (offset, tags) = tags(stored).map_or((0, stored), |tags| (tags.offset, &tags.format));
        let tag = Some((offset, matcher.element(&tag_format(layout), tags, path, false)?));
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

    /// A fault has the index 0.
    ///
    /// # Safety
    ///
    /// `from` must be a value of `layout`, and `to` zeroed room for one of the stored format. They
    /// must be the layout and the format that the step was made for.
    unsafe fn run(
        &self,
        layout: &'static Layout,
        from: *const u8,
        to: *mut u8,
        heap: &mut Heap,
    ) -> Outcome {
        let refuse = |problem: String| Fault::at(0, Error::new(ErrorKind::Value, problem));
        // SAFETY: each part of a value is reached as its layout says, and each part of the room as
        // its format does. `heap` gives zeroed room for the items of a list.
        unsafe {
            match (self, layout.form()) {
                (Self::Fixed(plan), _) => {
                    plan.run(from, to, 1).map_err(|fault| Fault::of_plan(0, &fault))
                }
                (Self::Struct(parts), _) => parts.iter().try_for_each(|part| {
                    let field = &layout.fields()[part.index];
                    part.run(field, from.add(field.offset()), to, heap)
                        .map_err(|fault| fault.in_field(field.name()))
                }),
                (Self::Text(plan), _) => {
                    let (_, first, len) = items_of(layout, from);
                    let text = std::slice::from_raw_parts(first, len);
                    if text.contains(&0) {
                        return Err(refuse(
                            "HDF5's strings cannot hold the NUL in this text".into(),
                        ));
                    }
                    let copy = heap.zeroed(len + 1, 1)?;
                    copy.copy_from_nonoverlapping(first, len);
                    match plan {
                        Some(plan) => (plan.run((&raw const copy).cast(), to, 1))
                            .map_err(|fault| Fault::of_plan(0, &fault))?,
                        None => to.cast::<usize>().write_unaligned(copy.expose_provenance()),
                    }
                    Ok(())
                }
                (Self::List { container, item_size, item: step }, _) => {
                    let (item, first, len) = items_of(layout, from);
                    let room = match container {
                        Container::Variable if len > 0 => heap.zeroed(len, *item_size)?,
                        _ => std::ptr::null_mut(),
                    };
                    let room = container.place_items(to, len, room).map_err(refuse)?;
                    match &**step {
                        Self::Fixed(plan) => {
                            plan.run(first, room, len).map_err(|fault| Fault::of_plan(0, &fault))
                        }
                        _ => (0..len).try_for_each(|index| {
                            step.run(
                                item,
                                first.add(index * item.size()),
                                room.add(index * item_size),
                                heap,
                            )
                            .map_err(|fault| fault.renumbered(|_| index))
                        }),
                    }
                    .map_err(|fault| fault.in_lists(0, [len], false))
                }
                (
                    Self::Union { tag, variants: steps },
                    Some(Form::Union { variants, is_option, access }),
                ) => {
                    let position = access.variant(from);
                    match tag {
                        Some((offset, plan)) => {
                            let tag = position as Tag;
                            (plan.run((&raw const tag).cast(), to.add(*offset), 1))
                                .map_err(|fault| Fault::of_plan(0, &fault))?;
                        }
                        None if position == 0 => {
                            return Err(refuse("the stored type cannot hold `None`".into()));
                        }
                        None => {}
                    }
                    steps[position].iter().try_for_each(|part| {
                        let (variant, from) =
                            (&variants[position], from.add(access.offset(from, part.index)));
                        let field = &variant.fields()[part.index];
                        part.run(field, from, to, heap).map_err(|fault| match is_option {
                            true => fault,
                            false => fault.in_field(field.name()).in_field(variant.name()),
                        })
                    })
                }
                (Self::Inner(step), Some(Form::Pointer(inner))) => {
                    step.run(inner, from.cast::<*const u8>().read(), to, heap)
                }
                (Self::Inner(step), Some(Form::Converted { outgoing, access, .. })) => {
                    let stored =
                        access.split(&mut once(from.cast_mut())).map_err(|(_, why)| refuse(why))?;
                    step.run(outgoing, stored.1, to, heap)
                }
                _ => unreachable!("a step is made for its layout"),
            }
        }
    }
}

impl Part {
    /// # Safety
    ///
    /// As for [`Step::run`], with `to` the room for the struct that holds the part.
    unsafe fn run(&self, field: &Field, from: *const u8, to: *mut u8, heap: &mut Heap) -> Outcome {
        let layout = field.layout().expect("a stored field");
        // SAFETY: the offset is that of the member that the step was made for.
        unsafe { self.step.run(layout, from, to.add(self.offset), heap) }
    }
}

fn parts(
    matcher: &mut Matcher,
    fields: &'static [Field],
    members: &[Member],
    base: usize,
    path: &str,
) -> Result<Vec<Part>> {
    let pairs = Shape::stored(fields).zip(matcher.pair(fields, members, path));
    let pairs = pairs.filter_map(|(field, member)| Some((field, member?)));
    (pairs.map(|((index, field, layout), member)| {
        let step = Step::new(matcher, layout, &member.format, &format!("{path}.{}", field.name()))?;
        Ok(Part { index, offset: base + member.offset, step })
    }))
    .collect()
}

fn outgoing(layout: &'static Layout) -> &'static Layout {
    match layout.form() {
        Some(Form::Pointer(inner) | Form::Converted { outgoing: inner, .. }) => inner,
        _ => layout,
    }
}

/// The item type, the first item and the number of items of any kind of text, list or array.
///
/// # Safety
///
/// `value` must be a value of `layout`.
unsafe fn items_of(layout: &Layout, value: *const u8) -> (&'static Layout, *const u8, usize) {
    // SAFETY: each arm reads the value as its layout says.
    unsafe {
        match (layout.kind(), layout.form(), layout.elements()) {
            (_, Some(Form::List { item, access, .. }), _) => {
                let (first, len) = access.items(value);
                (item, first, len)
            }
            (Kind::Sequence([len, items]), _, Some((item, _))) => {
                let len = value.add(len.offset()).cast::<u32>().read_unaligned();
                (item, value.add(items.offset()), len as usize)
            }
            (_, _, Some((element, len))) => (element, value, len),
            _ => {
                let bytes = std::slice::from_raw_parts(value, layout.size());
                (
                    u8::LAYOUT,
                    value,
                    bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1),
                )
            }
        }
    }
}
