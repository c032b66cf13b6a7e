//! Matching two formats by name, which gives a plan or every reason why there is none.

use super::labels::{Numbering, Relabel};
use super::mismatch::{Mismatch, list, nearest, report};
use super::number::Cast;
use super::plan::{Action, Step};
use super::sequence::{Resequence, Storage};
use super::text::Retext;
use super::{Buffer, Class, Format, Label, Member, Operation, Order, Plan, Role};
use crate::error::{Result, error};
use crate::layout::{Layout, Scalar};

impl Plan {
    /// From outside bytes to (some of) a Rust type. Every value is validated, members that `ours`
    /// lacks are passed over, and `alias`, `default` and `lossy` apply.
    pub(crate) fn read(stored: &Format, ours: &Format) -> Result<Self> {
        Matcher::plan(Purpose::Read, stored, ours)
    }

    /// [`read`](Self::read) into whole records, whose padding may be overwritten if that is quicker.
    pub(crate) fn read_records(stored: &Format, layout: &Layout) -> Result<Self> {
        let plan = Self::read(stored, &Format::memory(layout))?;
        Ok(if layout.has_skipped() { plan } else { plan.across_padding() })
    }

    /// From values that came out of Rust records, and so are valid, to a format with the same
    /// members. Values convert only exactly.
    pub(crate) fn write(ours: &Format, stored: &Format) -> Result<Self> {
        Matcher::plan(Purpose::Write, ours, stored)
    }

    /// [`write`](Self::write) to a format that may have more members, which keep their values.
    pub(crate) fn update(ours: &Format, stored: &Format) -> Result<Self> {
        Matcher::plan(Purpose::Update, ours, stored)
    }

    /// From records to records of the same type, leaving skipped fields alone.
    pub(crate) fn copy(layout: &Layout) -> Result<Self> {
        if layout.has_skipped() {
            let memory = Format::memory(layout);
            Self::write(&memory, &memory)
        } else {
            Ok(Self::verbatim(layout.size()))
        }
    }

    /// Folds each member of `from` into its twin in `to`. Both are arrangements of one Rust type.
    pub(crate) fn combine(from: &Format, to: &Format, operation: Operation) -> Result<Self> {
        Matcher::plan(Purpose::Combine(operation), from, to)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Read,
    Write,
    Update,
    Combine(Operation),
}

/// A value on both sides: its formats, where it is, and what it is called.
#[derive(Clone, Copy)]
struct Pair<'a> {
    from: &'a Format,
    to: &'a Format,
    from_offset: usize,
    to_offset: usize,
    /// From the start of the record, for mismatches.
    path: &'a str,
    /// How much of `path` leads to the array element being planned; faults add that part later.
    outer_len: usize,
    lossy: bool,
}

struct Matcher {
    purpose: Purpose,
    steps: Vec<Step>,
    mismatches: Vec<Mismatch>,
    notes: Vec<String>,
}

impl Matcher {
    fn plan(purpose: Purpose, from: &Format, to: &Format) -> Result<Plan> {
        let mut matcher =
            Self { purpose, steps: Vec::new(), mismatches: Vec::new(), notes: Vec::new() };
        let plan = matcher.element(from, to, "", false)?;
        match (purpose, &matcher.mismatches[..]) {
            (_, []) => Ok(plan),
            (Purpose::Combine(operation), [Mismatch { path, ours, .. }, ..]) => {
                let field = path.trim_start_matches('.');
                Err(error!(Input, "cannot take the {operation} of field `{field}`, of type {ours}"))
            }
            (_, mismatches) => Err(report(mismatches, &matcher.notes)),
        }
    }

    /// The plan for a whole record, or for one element of an array or a sequence.
    fn element(&mut self, from: &Format, to: &Format, path: &str, lossy: bool) -> Result<Plan> {
        let outer_steps = std::mem::take(&mut self.steps);
        self.value(Pair {
            from,
            to,
            from_offset: 0,
            to_offset: 0,
            path,
            outer_len: path.len(),
            lossy,
        })?;
        Ok(Plan::new(std::mem::replace(&mut self.steps, outer_steps), from.size, to.size))
    }

    fn value(&mut self, pair: Pair<'_>) -> Result<()> {
        let (ours, _) = self.sides(pair.from, pair.to);
        let action = match (self.purpose, &ours.class) {
            (Purpose::Combine(operation), &Class::Scalar(scalar, _)) if scalar.is_number() => {
                Some(Action::Combine(operation, scalar))
            }
            (
                Purpose::Combine(Operation::Min | Operation::Max),
                Class::Struct { role: Role::Complex, .. },
            )
            | (
                Purpose::Combine(_),
                Class::Scalar(..)
                | Class::Enum { .. }
                | Class::Text(_)
                | Class::Struct { role: Role::Sequence, .. },
            ) => None,
            (_, Class::Struct { role: Role::Sequence, .. }) => self.sequence(pair)?,
            _ => match (&pair.from.class, &pair.to.class) {
                (Class::Struct { .. }, Class::Struct { .. }) => return self.members(pair),
                (
                    Class::Array { dims, element: from },
                    Class::Array { dims: to_dims, element: to },
                ) if dims == to_dims => {
                    let element =
                        self.element(from, to, &format!("{}[]", pair.path), pair.lossy)?;
                    Some(match element.is_verbatim() {
                        true => Action::Copy(pair.to.size),
                        false => Action::Each { dims: dims.clone(), element },
                    })
                }
                _ => self.leaf(pair),
            },
        };
        match action {
            Some(action) => self.push(pair, action),
            None => self.refuse(pair),
        }
        Ok(())
    }

    fn leaf(&self, Pair { from, to, lossy, .. }: Pair<'_>) -> Option<Action> {
        let reading = self.purpose == Purpose::Read;
        match (&from.class, &to.class) {
            (&Class::Scalar(from, from_order), &Class::Scalar(to, to_order)) => {
                self.scalar((from, from_order), (to, to_order), lossy)
            }
            (Class::Enum { .. }, Class::Enum { .. }) => {
                self.relabel(numbering(from)?, numbering(to)?)
            }
            (Class::Enum { repr, order, labels }, &Class::Scalar(scalar, to_order)) if reading => {
                match (scalar, truth_labels(labels)) {
                    (Scalar::Bool, Some(truth)) => self.relabel(
                        numbering(from)?,
                        Numbering { repr: Scalar::U8, order: to_order, labels: &truth },
                    ),
                    _ if scalar.is_float() || scalar == Scalar::Char => None,
                    _ => self.scalar((*repr, *order), (scalar, to_order), false),
                }
            }
            (&Class::Scalar(Scalar::Bool, order), Class::Enum { labels, .. }) if !reading => self
                .relabel(
                    Numbering { repr: Scalar::U8, order, labels: &truth_labels(labels)? },
                    numbering(to)?,
                ),
            (&Class::Text(from_padding), &Class::Text(to_padding)) => {
                let (from, to) = ((from.size, from_padding), (to.size, to_padding));
                Some(match !reading && from == to {
                    true => Action::Copy(to.0),
                    false => Action::Retext(Retext { from: Some(from), to }),
                })
            }
            (Class::VarText, &Class::Text(padding)) => {
                Some(Action::Retext(Retext { from: None, to: (to.size, padding) }))
            }
            _ => None,
        }
    }

    fn scalar(&self, from: (Scalar, Order), to: (Scalar, Order), lossy: bool) -> Option<Action> {
        let size = to.0.size();
        let holds_bits = !from.0.is_number() && Scalar::integer(from.0.size(), false) == Some(to.0);
        let same_bits =
            holds_bits || from.0 == to.0 && (to.0.is_number() || self.purpose != Purpose::Read);
        let float_and_not_number = |a: Scalar, b: Scalar| a.is_float() && !b.is_number();
        if float_and_not_number(from.0, to.0) || float_and_not_number(to.0, from.0) {
            None
        } else if !same_bits {
            Some(Action::Cast(Cast::new(from, to, lossy)))
        } else if size == 1 || from.1 == to.1 {
            Some(Action::Copy(size))
        } else {
            Some(Action::Swap(size))
        }
    }

    fn relabel(&self, from: Numbering<'_>, to: Numbering<'_>) -> Option<Action> {
        let relabel = Relabel::new(from, to);
        if relabel.is_empty() {
            None
        } else if self.purpose != Purpose::Read && relabel.changes_nothing() {
            Some(Action::Copy(to.repr.size()))
        } else {
            Some(Action::Relabel(relabel))
        }
    }

    fn sequence(&mut self, pair: Pair<'_>) -> Result<Option<Action>> {
        let (Some((from, from_item)), Some((Storage::Bounded(to), to_item))) =
            (Storage::of(pair.from), Storage::of(pair.to))
        else {
            return Ok(None);
        };
        let item = self.element(&from_item, &to_item, &format!("{}[]", pair.path), pair.lossy)?;
        Ok(Some(Action::Resequence(Resequence { from, to, item })))
    }

    fn members(&mut self, pair: Pair<'_>) -> Result<()> {
        let (ours, stored) = self.sides(pair.from.members(), pair.to.members());
        let by_name: std::collections::HashMap<_, _> = stored
            .iter()
            .enumerate()
            .map(|(index, member)| (member.name.as_str(), index))
            .collect();
        let mut spare: Vec<_> = stored.iter().map(Some).collect();
        let mut missing = Vec::new();
        for member in ours {
            let path = format!("{}.{}", pair.path, member.name);
            let Some(&index) = member.names().find_map(|name| by_name.get(name)) else {
                if self.purpose != Purpose::Read || !self.fill_default(pair, member)? {
                    missing.push((path, member));
                }
                continue;
            };
            spare[index] = None;
            let (from, to) = self.sides(member, &stored[index]);
            let lossy =
                self.purpose == Purpose::Read && member.field.is_some_and(|field| field.is_lossy());
            self.value(Pair {
                from: &from.format,
                to: &to.format,
                from_offset: pair.from_offset + from.offset,
                to_offset: pair.to_offset + to.offset,
                path: &path,
                lossy: pair.lossy || lossy,
                ..pair
            })?;
        }
        let spare: Vec<_> = spare.into_iter().flatten().collect();
        self.report_unmatched(pair.path, &missing, &spare, stored);
        Ok(())
    }

    fn report_unmatched(
        &mut self,
        path: &str,
        missing: &[(String, &Member)],
        spare: &[&Member],
        stored: &[Member],
    ) {
        for (path, member) in missing {
            let advice =
                match nearest(&member.name, spare.iter().map(|member| member.name.as_str())) {
                    Some(near) => format!("did you mean `{near}`? add #[h5mpi(alias = {near:?})]"),
                    None if self.purpose == Purpose::Read => {
                        "add #[h5mpi(default)] to do without it".to_owned()
                    }
                    None => "it would be lost".to_owned(),
                };
            let (ours, stored) = (member.format.to_string(), "(missing)".to_owned());
            self.mismatches.push(Mismatch { path: path.clone(), ours, stored, advice });
        }
        if !missing.is_empty() {
            let names = list(stored.iter().map(|member| member.name.as_str()));
            self.notes.push(match path.strip_prefix('.').unwrap_or(path) {
                "" => format!("the stored members are {names}"),
                path => format!("the stored members of `{path}` are {names}"),
            });
        }
        if self.purpose == Purpose::Write {
            self.mismatches.extend(spare.iter().map(|member| Mismatch {
                path: format!("{path}.{}", member.name),
                ours: "(missing)".to_owned(),
                stored: member.format.to_string(),
                advice: "a new row needs a value for it".to_owned(),
            }));
        }
    }

    /// Makes the member's default once, and plans to copy its stored bytes into every record.
    fn fill_default(&mut self, pair: Pair<'_>, member: &Member) -> Result<bool> {
        let Some((field, maker)) = member.field.and_then(|field| Some((field, field.default()?)))
        else {
            return Ok(false);
        };
        let Some(layout) = field.layout() else { return Ok(false) };
        let stored = Format::stored(layout);
        let pack = Plan::write(&Format::memory(layout), &stored)?;
        let unpack = Plan::read(&stored, &member.format)?;
        let mut value = Buffer::zeroed(1, field.size())?;
        let mut bytes = vec![0; pack.target_size()];
        // SAFETY: `value` has the field's size and `bytes` the packed size, and the value is
        // made before it is read and not used once it is discarded.
        let packed = unsafe {
            maker.fill(value.as_mut_ptr(), 0, 1);
            let packed = pack.run(value.as_ptr(), bytes.as_mut_ptr(), 1);
            maker.discard(value.as_mut_ptr());
            packed
        };
        packed.map_err(|fault| fault.at("the default"))?;
        self.push(
            Pair { to_offset: pair.to_offset + member.offset, from_offset: 0, ..pair },
            Action::Fill { bytes, unpack },
        );
        Ok(true)
    }

    /// The Rust side and the stored side, from the source and the destination, or the reverse.
    fn sides<T>(&self, first: T, second: T) -> (T, T) {
        if self.purpose == Purpose::Read { (second, first) } else { (first, second) }
    }

    fn push(&mut self, pair: Pair<'_>, action: Action) {
        let path = pair.path[pair.outer_len..].to_owned();
        self.steps.push(Step { from: pair.from_offset, to: pair.to_offset, action, path });
    }

    fn refuse(&mut self, pair: Pair<'_>) {
        let (ours, stored) = self.sides(pair.from, pair.to);
        let advice = match (&ours.class, &stored.class) {
            (_, Class::Unsupported(_)) => "no Rust field can hold it: leave it out".to_owned(),
            (Class::Enum { .. }, Class::Enum { labels, .. }) => {
                format!(
                    "no names in common: it has {}",
                    list(labels.iter().map(|label| label.name.as_str()))
                )
            }
            (Class::Enum { .. }, Class::Scalar(..)) => {
                "a number has no name to match: use a number".to_owned()
            }
            (_, Class::VarText | Class::VarSequence(_)) if self.purpose != Purpose::Read => {
                "variable-length members can be read, but not written".to_owned()
            }
            (Class::Array { .. }, Class::Array { .. }) => "the shapes differ".to_owned(),
            (_, Class::Text(_) | Class::VarText) => "use a FixedStr".to_owned(),
            (_, Class::VarSequence(_)) => "use a FixedVec".to_owned(),
            _ => String::new(),
        };
        let (ours, stored) = (ours.to_string(), stored.to_string());
        self.mismatches.push(Mismatch { path: pair.path.to_owned(), ours, stored, advice });
    }
}

fn numbering(format: &Format) -> Option<Numbering<'_>> {
    let Class::Enum { repr, order, labels } = &format.class else { return None };
    Some(Numbering { repr: *repr, order: *order, labels })
}

/// A `bool` under the enum's own spelling of "false" and "true", if it has those names.
fn truth_labels(labels: &[Label]) -> Option<[Label; 2]> {
    let label = |name: &str, value| {
        let spelled = labels.iter().find(|label| label.name.eq_ignore_ascii_case(name))?;
        Some(Label { value, ..spelled.clone() })
    };
    Some([label("false", 0)?, label("true", 1)?])
}
