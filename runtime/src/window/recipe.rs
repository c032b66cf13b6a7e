//! The plans for each kind of call, made on first use.

use crate::convert::{Class, Format, Operation, Plan};
use crate::error::Result;
use crate::layout::{Layout, Paths};

/// What a call does to its target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    Get,
    Put,
    Combine(Operation),
}

/// An action travels as its place in this list.
const ACTIONS: [Action; 5] = [
    Action::Get,
    Action::Put,
    Action::Combine(Operation::Sum),
    Action::Combine(Operation::Min),
    Action::Combine(Operation::Max),
];

/// How to do one action on one choice of fields.
pub(super) struct Recipe {
    /// The action, and then whether each member is chosen, up to the last that is not. It means
    /// the same to every rank.
    pub(super) key: Vec<u8>,
    pub(super) action: Action,
    /// From record to record.
    pub(super) direct: Plan,
    /// From a record to its chosen fields, packed, and from those to a record.
    pub(super) pack: Plan,
    pub(super) unpack: Plan,
}

pub(super) struct Recipes {
    layout: &'static Layout,
    all: Vec<Recipe>,
    /// Where the recipe for each of this rank's own calls is.
    calls: Vec<(Action, Paths, usize)>,
}

impl Recipe {
    /// Whether records are copied whole, so that MPI can do it.
    pub(super) fn copies_all(&self) -> bool {
        self.key.len() == 1 && !matches!(self.action, Action::Combine(_))
    }

    fn new(layout: &Layout, key: &[u8]) -> Result<Self> {
        let (action, mut memory) = (ACTIONS[usize::from(key[0])], Format::memory(layout));
        keep_marked(&mut memory, &mut key[1..].iter());
        let packed = memory.clone().packed();
        let to_memory = |from| match action {
            Action::Combine(operation) => Plan::combine(from, &memory, operation),
            Action::Get | Action::Put => Plan::write(from, &memory),
        };
        let mut recipe = Self {
            key: key.to_vec(),
            action,
            direct: to_memory(&memory)?,
            pack: Plan::write(&memory, &packed)?,
            unpack: to_memory(&packed)?,
        };
        if recipe.copies_all() {
            recipe.direct = Plan::copy(layout)?;
        }
        Ok(recipe)
    }
}

impl Recipes {
    pub(super) fn new(layout: &'static Layout) -> Self {
        Self { layout, all: Vec::new(), calls: Vec::new() }
    }

    /// The number of the recipe for a call of this rank's.
    #[inline]
    pub(super) fn for_call(&mut self, action: Action, paths: Paths) -> Result<usize> {
        let known = |call: &&(Action, Paths, _)| call.0 == action && std::ptr::eq(call.1, paths);
        self.calls
            .iter()
            .find(known)
            .map(|call| call.2)
            .map_or_else(|| self.learn(action, paths), Ok)
    }

    #[cold]
    fn learn(&mut self, action: Action, paths: Paths) -> Result<usize> {
        let mut key = vec![ACTIONS.iter().take_while(|known| **known != action).count() as u8];
        let all = Format::memory(self.layout);
        mark(&all, &all.clone().selected(paths), &mut key);
        key.truncate(key[1..].iter().rposition(|&chosen| chosen == 0).map_or(1, |last| last + 2));
        let number = self.for_key(&key)?;
        self.calls.push((action, paths, number));
        Ok(number)
    }

    /// The number of the recipe that some rank has named.
    pub(super) fn for_key(&mut self, key: &[u8]) -> Result<usize> {
        if let Some(number) = self.all.iter().position(|recipe| recipe.key == key) {
            return Ok(number);
        }
        self.all.push(Recipe::new(self.layout, key)?);
        Ok(self.all.len() - 1)
    }
}

impl std::ops::Index<usize> for Recipes {
    type Output = Recipe;

    fn index(&self, number: usize) -> &Recipe {
        &self.all[number]
    }
}

fn mark(all: &Format, chosen: &Format, marks: &mut Vec<u8>) {
    for member in all.members() {
        let twin = chosen.member(&member.name);
        marks.push(twin.is_some().into());
        if let Some(twin) = twin {
            mark(&member.format, &twin.format, marks);
        }
    }
}

fn keep_marked(format: &mut Format, marks: &mut std::slice::Iter<'_, u8>) {
    if let Class::Struct { members, .. } = &mut format.class {
        members.retain_mut(|member| {
            let is_chosen = marks.next() != Some(&0);
            if is_chosen {
                keep_marked(&mut member.format, marks);
            }
            is_chosen
        });
    }
}
