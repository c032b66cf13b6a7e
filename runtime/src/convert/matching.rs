//! Matching two formats by name, which gives a plan or every reason why there is none.

use std::fmt::Display;

use super::combine::Fold;
use super::mismatch::{MAX_ROWS, Mismatch, list, nearest, report};
use super::plan::{Action, Step};
use super::rules::{Purpose, reinterpreted};
use super::sequence::{Container, Resequence};
use super::{Buffer, Class, Format, Member, Operation, Plan, Role};
use crate::error::{Result, error};
use crate::layout::{Field, Layout, Scalar};

impl Plan {
    /// From outside bytes to (some of) a Rust type. Every value is validated, members that `ours`
    /// lacks are passed over, and `alias`, `default` and `lossy` apply.
    pub(crate) fn read(stored: &Format, ours: &Format) -> Result<Self> {
        Matcher::plan(Purpose::Read, stored, ours)
    }

    /// [`read`](Self::read) into whole records, whose padding may be overwritten if that is quicker.
    pub(crate) fn read_records(stored: &Format, layout: &Layout) -> Result<Self> {
        let plan = Self::read(stored, &Format::memory(layout))?.with_cached_source();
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

/// Makes plans, and collects every mismatch on the way.
pub(crate) struct Matcher {
    purpose: Purpose,
    steps: Vec<Step>,
    mismatches: Vec<Mismatch>,
    notes: Vec<String>,
}

impl Matcher {
    fn plan(purpose: Purpose, from: &Format, to: &Format) -> Result<Plan> {
        let mut matcher = Self::new(purpose);
        let plan = matcher.element(from, to, "", false)?;
        matcher.finish().map(|()| plan)
    }

    fn new(purpose: Purpose) -> Self {
        Self { purpose, steps: Vec::new(), mismatches: Vec::new(), notes: Vec::new() }
    }

    /// For the parts of a type that has no fixed size, by the rules of [`Plan::read`].
    pub(crate) fn reading() -> Self {
        Self::new(Purpose::Read)
    }

    /// The same by the rules of [`Plan::write`].
    pub(crate) fn writing() -> Self {
        Self::new(Purpose::Write)
    }

    /// An error if anything did not match. Its plans are then incomplete, and must not run.
    pub(crate) fn finish(&self) -> Result<()> {
        match (self.purpose, &self.mismatches[..]) {
            (_, []) => Ok(()),
            (Purpose::Combine(operation), [Mismatch { path, ours, .. }, ..]) => {
                let field = path.trim_start_matches('.');
                Err(error!(Input, "cannot take the {operation} of field `{field}`, of type {ours}")
                    .with_field(field))
            }
            (_, mismatches) => Err(report(mismatches, &self.notes)),
        }
    }

    /// The plan for a whole record, or for one element of an array or a sequence.
    pub(crate) fn element(
        &mut self,
        from: &Format,
        to: &Format,
        path: &str,
        lossy: bool,
    ) -> Result<Plan> {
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
        if let Some(from) = pair.from.with_elements_as(pair.to) {
            return self.value(Pair { from: &from, ..pair });
        } else if let Some(to) = pair.to.with_elements_as(pair.from) {
            return self.value(Pair { to: &to, ..pair });
        }
        if self.purpose == Purpose::Read
            && let Some(from) = reinterpreted(pair.from, pair.to)
        {
            return self.value(Pair { from: &from, ..pair });
        }
        let (ours, _) = self.sides(pair.from, pair.to);
        let action = match (self.purpose, &ours.class) {
            (Purpose::Combine(operation), &Class::Scalar(scalar, _)) if scalar.is_number() => {
                Some(Action::Combine(Fold { operation, scalar, is_complex: false, len: 1 }))
            }
            (
                Purpose::Combine(operation @ Operation::Product),
                Class::Struct { role: Role::Complex, members },
            ) if members.len() == 2 => match members[0].format.class {
                Class::Scalar(scalar, _) => {
                    Some(Action::Combine(Fold { operation, scalar, is_complex: true, len: 1 }))
                }
                _ => None,
            },
            (
                Purpose::Combine(Operation::Min | Operation::Max),
                Class::Struct { role: Role::Complex, .. },
            )
            | (
                Purpose::Combine(_),
                Class::Scalar(..)
                | Class::Enum { .. }
                | Class::Text(_)
                | Class::Struct { role: Role::Sequence | Role::WideInteger, .. },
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
                    Some(match element.as_fold() {
                        Some(fold) => Action::Combine(fold.repeated(dims.iter().product())),
                        None if element.is_verbatim() => Action::Copy(pair.to.size),
                        None => Action::Each { dims: dims.clone(), element },
                    })
                }
                _ => self.purpose.leaf(pair.from, pair.to, pair.lossy),
            },
        };
        match action {
            Some(action) => self.push(pair, action),
            None => self.refuse(pair),
        }
        Ok(())
    }

    fn sequence(&mut self, pair: Pair<'_>) -> Result<Option<Action>> {
        let (Some((from, from_item)), Some((Container::Bounded(to), to_item))) =
            (Container::of(pair.from), Container::of(pair.to))
        else {
            return Ok(None);
        };
        let is_bytes = matches!(to_item.class, Class::Scalar(Scalar::U8, _));
        if matches!(from, Container::Text(_)) && !is_bytes {
            return Ok(None);
        }
        let item = self.element(&from_item, &to_item, &format!("{}[]", pair.path), pair.lossy)?;
        Ok(Some(Action::Resequence(Resequence { from, to, item_size: to_item.size }, item)))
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

    /// The stored member for each stored field. One that has none must have a default.
    pub(crate) fn pair<'a>(
        &mut self,
        fields: &'static [Field],
        stored: &'a [Member],
        path: &str,
    ) -> Vec<Option<&'a Member>> {
        let by_name = std::collections::HashMap::<_, _>::from_iter(
            stored.iter().enumerate().map(|(index, member)| (member.name.as_str(), index)),
        );
        let ours = fields.iter().filter_map(|field| {
            let class = Class::Unsupported(field.stored()?.type_name());
            Some(Member::of(field, Format { size: 0, class }))
        });
        let (ours, mut spare) = (Vec::from_iter(ours), Vec::from_iter(stored.iter().map(Some)));
        let mut missing = Vec::new();
        let partners = Vec::from_iter(ours.iter().map(|member| {
            let index = member.names().find_map(|name| by_name.get(name).copied());
            match index {
                Some(index) => spare[index] = None,
                None if self.purpose == Purpose::Read
                    && member.field.is_some_and(Field::has_default) => {}
                None => missing.push((format!("{path}.{}", member.name), member)),
            }
            index.map(|index| &stored[index])
        }));
        self.report_unmatched(path, &missing, &Vec::from_iter(spare.into_iter().flatten()), stored);
        partners
    }

    /// Notes that a value of `layout` does not match what is `stored`.
    pub(crate) fn refuse_type(
        &mut self,
        path: &str,
        layout: &Layout,
        stored: &dyn Display,
        advice: &str,
    ) {
        let (ours, stored) = (layout.type_name(), stored.to_string());
        self.mismatches.push(Mismatch { path: path.into(), ours, stored, advice: advice.into() });
    }

    fn report_unmatched(
        &mut self,
        path: &str,
        missing: &[(String, &Member)],
        spare: &[&Member],
        stored: &[Member],
    ) {
        for (path, member) in missing {
            // Comparing every name with every other is slow, so only a row that is shown does it.
            let candidates = if self.mismatches.len() < MAX_ROWS { spare } else { &[] };
            let near = nearest(&member.name, candidates.iter().map(|member| member.name.as_str()));
            // A member that was asked for by name has no field to put an attribute on.
            let advice = match (near, member.field) {
                (Some(near), Some(_)) => {
                    format!("did you mean `{near}`? add #[h5mpi(alias = {near:?})]")
                }
                (Some(near), None) => format!("did you mean `{near}`?"),
                (None, _) if self.purpose != Purpose::Read => "it would be lost".to_owned(),
                (None, Some(_)) => "add #[h5mpi(default)] to do without it".to_owned(),
                (None, None) => String::new(),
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
        let advice = self.purpose.advice(ours, stored);
        let (ours, stored) = (ours.to_string(), stored.to_string());
        self.mismatches.push(Mismatch { path: pair.path.to_owned(), ours, stored, advice });
    }
}
