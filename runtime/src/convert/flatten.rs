//! A record seen as a flat list of plain numbers, for readers that know no other types.
#![forbid(unsafe_code)]

use super::format::{Class, Format, Member, Role};
use crate::layout::Scalar;

impl Format {
    /// The same bytes as a struct whose members are numbers, or one-dimensional arrays of them.
    ///
    /// Each is named by its path, such as `spin.z` or `corners.2.x`. An enum, a `bool` or a `char` is
    /// its integer. Text and lists are left out.
    pub(crate) fn flattened(&self) -> Self {
        let mut members = Vec::new();
        self.add_numbers("", 0, &mut members);
        Self { size: self.size, class: Class::Struct { members, role: Role::Plain } }
    }

    fn add_numbers(&self, path: &str, offset: usize, members: &mut Vec<Member>) {
        let within =
            |name: &str| if path.is_empty() { name.into() } else { format!("{path}.{name}") };
        match (self.as_numbers(), &self.class) {
            (Some(format), _) => {
                members.push(Member { name: path.into(), offset, format, field: None })
            }
            (_, Class::Array { element, .. }) => {
                for index in 0..self.size / element.size.max(1) {
                    element.add_numbers(
                        &within(&index.to_string()),
                        offset + index * element.size,
                        members,
                    );
                }
            }
            (_, Class::Struct { members: own, role: Role::Plain | Role::Complex }) => {
                for Member { name, offset: inner, format, .. } in own {
                    format.add_numbers(&within(name), offset + inner, members);
                }
            }
            _ => {}
        }
    }

    fn as_numbers(&self) -> Option<Self> {
        let class = match self.class {
            Class::Scalar(Scalar::Bool, order) => Class::Scalar(Scalar::U8, order),
            Class::Scalar(Scalar::Char, order) => Class::Scalar(Scalar::U32, order),
            Class::Scalar(repr, order) | Class::Enum { repr, order, .. } => {
                Class::Scalar(repr, order)
            }
            Class::Array { ref dims, ref element } => {
                return Some(Self::array(&[dims.iter().product()], element.as_numbers()?));
            }
            _ => return None,
        };
        Some(Self { size: self.size, class })
    }
}
