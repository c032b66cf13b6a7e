//! Matching two formats by name, which gives a plan or every reason why there is none.
#![forbid(unsafe_code)]

use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use super::mismatch::{MAX_ROWS, Mismatch, list, nearest, report};
use super::plan::{Action, Step};
use super::rules::{Purpose, reinterpreted};
use super::sequence::{Container, Resequence};
use super::{Class, Format, Member, Operation, Plan, Role};
use crate::error::{Result, error};
use crate::layout::{DefaultValue, Field, Layout, Scalar};

impl Plan {
    /// From outside bytes to (some of) a Rust type. Every value is validated, members that `ours`
    /// lacks are passed over, and `alias`, `default` and `lossy` apply.
    pub(crate) fn read(stored: &Format, ours: &Format) -> Result<Self> {
        Matcher::plan(Purpose::Read, stored, ours)
    }

    /// [`read`](Self::read) into whole records, whose padding may be overwritten if that is quicker.
    pub(crate) fn read_records(stored: &Format, layout: &Layout) -> Result<Self> {
        let plan = Self::read(stored, &Format::memory(layout))?.with_cached_source();
        Ok(if layout.is_plain_data() { plan.across_padding() } else { plan })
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
        if layout.is_plain_data() {
            return Ok(Self::verbatim(layout.size()));
        }
        let memory = Format::memory(layout);
        Self::write(&memory, &memory)
    }

    /// Folds each member of `from` into the member of that name in `to`. Both are arrangements of one Rust type.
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
        let action = match (&pair.from.class, &pair.to.class) {
            _ if self.purpose.is_indivisible(ours) => {
                self.purpose.leaf(pair.from, pair.to, pair.lossy)
            }
            _ if matches!(ours.class, Class::Struct { role: Role::Sequence, .. }) => {
                self.sequence(pair)?
            }
            (Class::Struct { .. }, Class::Struct { .. }) => return self.members(pair),
            (Class::Array { dims, element: from }, Class::Array { dims: to_dims, element: to })
                if dims == to_dims =>
            {
                let element = self.element(from, to, &format!("{}[]", pair.path), pair.lossy)?;
                Some(match element.as_fold() {
                    Some(fold) => Action::Combine(fold.repeated(dims.iter().product())),
                    None if element.is_verbatim() => Action::Copy(pair.to.size),
                    None => Action::Each { dims: dims.clone(), element },
                })
            }
            _ => self.purpose.leaf(pair.from, pair.to, pair.lossy),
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
        let (partners, mut missing) = (partners(ours, stored), Vec::new());
        for (member, &partner) in ours.iter().zip(&partners) {
            let Some(partner) = partner else {
                if self.purpose != Purpose::Read || !self.fill_default(pair, member)? {
                    missing.push(member);
                }
                continue;
            };
            let (from, to) = self.sides(member, partner);
            let lossy = self.purpose == Purpose::Read && member.field.is_some_and(Field::is_lossy);
            self.value(Pair {
                from: &from.format,
                to: &to.format,
                from_offset: pair.from_offset + from.offset,
                to_offset: pair.to_offset + to.offset,
                path: &format!("{}.{}", pair.path, member.name),
                lossy: pair.lossy || lossy,
                ..pair
            })?;
        }
        self.report_unmatched(pair.path, &missing, &partners, stored);
        Ok(())
    }

    /// The stored member for each stored field. One that has none must have a default.
    pub(crate) fn pair<'a>(
        &mut self,
        fields: &'static [Field],
        stored: &'a [Member],
        path: &str,
    ) -> Vec<Option<&'a Member>> {
        let ours = Vec::from_iter(fields.iter().filter_map(|field| {
            let class = Class::Unsupported(field.stored()?.type_name());
            Some(Member::of(field, Format { size: 0, class }))
        }));
        let (partners, is_read) = (partners(&ours, stored), self.purpose == Purpose::Read);
        let missing = ours.iter().zip(&partners).filter_map(|(member, partner)| {
            let has_default = is_read && member.field.is_some_and(Field::has_default);
            (partner.is_none() && !has_default).then_some(member)
        });
        self.report_unmatched(path, &Vec::from_iter(missing), &partners, stored);
        partners
    }

    /// Whether everything so far has matched.
    pub(crate) fn is_complete(&self) -> bool {
        self.mismatches.is_empty()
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
        missing: &[&Member],
        partners: &[Option<&Member>],
        stored: &[Member],
    ) {
        if missing.is_empty() && self.purpose != Purpose::Write {
            return;
        }
        let taken = HashSet::<_>::from_iter(partners.iter().flatten().map(|member| &member.name));
        let spare =
            &Vec::from_iter(stored.iter().filter(|member| !taken.contains(&member.name)))[..];
        for member in missing {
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
            self.mismatches.push(Mismatch {
                path: format!("{path}.{}", member.name),
                ours,
                stored,
                advice,
            });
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

    /// Makes the member's default once, and plans to copy its stored fields into every record.
    fn fill_default(&mut self, pair: Pair<'_>, member: &Member) -> Result<bool> {
        let Some((layout, value)) =
            member.field.and_then(|field| field.layout().zip(DefaultValue::of(field)))
        else {
            return Ok(false);
        };
        let copy = Plan::read(&Format::memory(layout), &member.format)?;
        let pair = Pair { to_offset: pair.to_offset + member.offset, from_offset: 0, ..pair };
        self.push(pair, Action::Fill { value, copy });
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

/// For each of our members, the stored one that has its name or else one of its aliases.
fn partners<'a>(ours: &[Member], stored: &'a [Member]) -> Vec<Option<&'a Member>> {
    let by_name = HashMap::<_, _>::from_iter(stored.iter().map(|member| (&*member.name, member)));
    ours.iter().map(|member| member.names().find_map(|name| by_name.get(name).copied())).collect()
}
