//! What the stored values ask of a Rust type, beyond what their format says.

use crate::convert::{Class, Format};
use crate::layout::Scalar;
use crate::records::{Content, Value};

/// The findings for one part of a format, over all the values seen so far.
pub(crate) struct Usage {
    /// Whether the usual Rust type would refuse or change some value: text that is not UTF-8, an
    /// enum's number without a name, or a `{len, items}` that has data past its length.
    pub(super) is_irregular: bool,
    /// One for each member of a struct, or one for all the items of an array or a sequence.
    pub(super) parts: Vec<Usage>,
    /// An enum's numbers, sorted.
    named: Vec<i128>,
    depends_on_values: bool,
}

impl Usage {
    /// The findings before any value is seen.
    pub(crate) fn new(format: &Format) -> Self {
        let (mut named, mut parts) = (Vec::new(), Vec::new());
        match &format.class {
            Class::Enum { labels, .. } => named.extend(labels.iter().map(|label| label.value)),
            Class::Array { element, .. } | Class::VarSequence(element) => {
                parts.push(Self::new(element))
            }
            _ => parts.extend(format.members().iter().map(|member| Self::new(&member.format))),
        }
        named.sort_unstable();
        let depends_on_values =
            matches!(format.class, Class::Enum { .. } | Class::Text(_) | Class::VarText)
                || is_bounded_sequence(format)
                || parts.iter().any(|part| part.depends_on_values);
        Self { is_irregular: false, parts, named, depends_on_values }
    }

    /// Whether the values need to be seen at all.
    pub(crate) fn depends_on_values(&self) -> bool {
        self.depends_on_values
    }

    pub(crate) fn observe(&mut self, value: Value<'_>) {
        if !self.depends_on_values {
            return;
        }
        match value.content() {
            Content::Integer(number) => {
                self.is_irregular |= self.named.binary_search(&number).is_err()
            }
            Content::Text(text) => self.is_irregular |= str::from_utf8(text).is_err(),
            Content::Items(items) => self.parts[0].observe_all(items.iter()),
            Content::Struct => {
                if !self.is_irregular && is_bounded_sequence(value.format()) {
                    match items_in_use(value) {
                        Some(items) => return self.parts[1].parts[0].observe_all(items),
                        None => self.is_irregular = true,
                    }
                }
                for (part, (_, member)) in self.parts.iter_mut().zip(value.members()) {
                    part.observe(member);
                }
            }
            Content::Float(_) | Content::Unsupported => {}
        }
    }

    fn observe_all<'a>(&mut self, values: impl Iterator<Item = Value<'a>>) {
        if self.depends_on_values {
            values.for_each(|value| self.observe(value));
        }
    }
}

/// Whether this is how a `FixedVec` is stored.
pub(super) fn is_bounded_sequence(format: &Format) -> bool {
    matches!(format.members(), [len, items]
        if len.name == "len" && matches!(len.format.class, Class::Scalar(Scalar::U32, _))
            && items.name == "items" && matches!(items.format.class, Class::Array { .. }))
}

/// The elements that the length covers, if it is in range and the others are zero.
fn items_in_use(sequence: Value<'_>) -> Option<impl Iterator<Item = Value<'_>>> {
    let mut members = sequence.members().map(|(_, value)| value);
    let (len, items) = (members.next()?, members.next()?);
    let (Content::Integer(len), Content::Items(elements), Class::Array { dims, .. }) =
        (len.content(), items.content(), &items.format().class)
    else {
        return None;
    };
    let len = usize::try_from(len).ok().filter(|&len| len <= dims[0])?;
    let used = len * (elements.len() / dims[0]);
    elements.iter().skip(used).all(is_zero).then(|| elements.iter().take(used))
}

fn is_zero(value: Value<'_>) -> bool {
    match value.content() {
        Content::Integer(number) => number == 0,
        Content::Float(number) => number.to_bits() == 0,
        Content::Text(text) => text.is_empty(),
        Content::Items(items) => items.iter().all(is_zero),
        Content::Struct => value.members().all(|(_, member)| is_zero(member)),
        Content::Unsupported => true,
    }
}
