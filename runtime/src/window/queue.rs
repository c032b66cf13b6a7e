//! Calls that wait for the end of the fence, when each target gets them all at once.

use std::collections::BTreeMap;

use mpi::Rank;

use super::recipe::{Action, Recipe, Recipes};
use crate::error::Result;
use crate::geometry::{Axes, Region, Strided};

const NUMBER: usize = size_of::<usize>();

#[derive(Default)]
pub(super) struct Queue {
    pub(super) outboxes: BTreeMap<Rank, Outbox>,
    bytes: usize,
}

/// What waits for one target.
#[derive(Default)]
pub(super) struct Outbox {
    /// In order. One is the length of a recipe's key, the key, the start and the shape of a region,
    /// and for a change the packed fields.
    pub(super) calls: Vec<u8>,
    /// Room for the packed fields of the gets, in order.
    pub(super) answer: Vec<u8>,
    /// The caller's records for each get, and its recipe.
    gets: Vec<(Strided, usize)>,
}

/// A call, with its packed fields in an outbox or a message, or with room for them in an answer.
pub(super) struct Call<'a> {
    pub(super) recipe: &'a Recipe,
    pub(super) region: Region,
    values: Strided,
}

impl Queue {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn has(&self, rank: Rank) -> bool {
        self.outboxes.get(&rank).is_some_and(|outbox| !outbox.calls.is_empty())
    }

    /// # Safety
    ///
    /// `here` must be records in the shape of `region`. For a get, they are the outbox's to change
    /// until it is cleared or dropped.
    pub(super) unsafe fn push(
        &mut self,
        rank: Rank,
        region: &Region,
        here: &Strided,
        number: usize,
        recipes: &Recipes,
    ) -> Result<()> {
        let (outbox, recipe) = (self.outboxes.entry(rank).or_default(), &recipes[number]);
        let (before, size) = (outbox.bytes(), recipe.pack.target_size());
        let (start, len, calls) = (outbox.calls.len(), region.cells() * size, &mut outbox.calls);
        calls.extend(recipe.key.len().to_ne_bytes());
        calls.extend(&recipe.key);
        calls.extend(bytemuck::cast_slice(&region.start));
        calls.extend(bytemuck::cast_slice(&region.shape));
        let mut packed = Ok(());
        if recipe.action == Action::Get {
            outbox.answer.resize(outbox.answer.len() + len, 0);
            outbox.gets.push((*here, number));
        } else {
            calls.reserve(len);
            // SAFETY: the room is reserved, and packed fields leave no gaps in it.
            unsafe {
                let values =
                    Strided::packed(calls.as_mut_ptr().add(calls.len()), region.shape, size);
                packed = here.transfer(&recipe.pack, &values, region.start);
                calls.set_len(if packed.is_ok() { calls.len() + len } else { start });
            }
        }
        self.bytes += outbox.bytes() - before;
        packed
    }

    /// Takes out the calls for one rank.
    pub(super) fn take(&mut self, rank: Rank) -> Outbox {
        let outbox = self.outboxes.remove(&rank).unwrap_or_default();
        self.bytes -= outbox.bytes();
        outbox
    }

    /// Empties the outboxes but keeps the room that they used, since the next fence is often alike
    /// and fresh pages cost as much as sending them.
    pub(super) fn clear(&mut self) {
        self.bytes = 0;
        self.outboxes.retain(|_, Outbox { calls, answer, gets }| {
            let was_used = !calls.is_empty();
            empty(calls);
            empty(answer);
            empty(gets);
            was_used
        });
    }

    /// The ranks with the most waiting for them: together, at least half of it.
    pub(super) fn fullest(&self) -> Vec<Rank> {
        let is_full = |outbox: &Outbox| 2 * outbox.bytes() * self.outboxes.len() >= self.bytes;
        self.outboxes.iter().filter(|(_, outbox)| is_full(outbox)).map(|(rank, _)| *rank).collect()
    }
}

impl Outbox {
    fn bytes(&self) -> usize {
        self.calls.len() + self.answer.len() + size_of_val(&self.gets[..])
    }

    /// Hands the answer to the gets.
    ///
    /// # Safety
    ///
    /// Every call must have been made, with this answer.
    pub(super) unsafe fn finish(&mut self, recipes: &Recipes) -> Result<()> {
        let mut rest = &mut self.answer[..];
        self.gets.iter().try_for_each(|(here, number)| {
            let (recipe, whole) = (&recipes[*number], Region::whole(here.shape));
            let values = next_room(&mut rest, &whole, recipe);
            // SAFETY: the values were packed from valid records, and `push` was lent `here`.
            unsafe { values.transfer(&recipe.unpack, here, whole.start) }
        })
    }
}

impl Call<'_> {
    /// Makes as much of the call as falls within `piece`.
    ///
    /// # Safety
    ///
    /// `cells` must be the records of the piece, and ours to read and change.
    pub(super) unsafe fn make_within(&self, piece: &Region, cells: &Strided) -> Result<()> {
        let region = self.region.intersection(piece);
        if region.cells() == 0 {
            return Ok(());
        }
        let values = self.values.part(&region.relative_to(self.region.start));
        // SAFETY: passed on from the caller.
        unsafe {
            Self { region, values, ..*self }.make(&cells.part(&region.relative_to(piece.start)))
        }
    }

    /// # Safety
    ///
    /// `cells` must be the records of the region, and ours to read and change.
    pub(super) unsafe fn make(&self, cells: &Strided) -> Result<()> {
        let Self { recipe, region, values } = self;
        // SAFETY: a change's values were packed from valid records with this recipe, and a get's
        // are room in an answer that `each_call` has borrowed.
        unsafe {
            match recipe.action {
                Action::Get => cells.transfer(&recipe.pack, values, region.start),
                _ => values.transfer(&recipe.unpack, cells, region.start),
            }
        }
    }
}

/// Visits the calls of an outbox, which are for records with so many axes.
pub(super) fn each_call(
    mut calls: &[u8],
    mut answer: &mut [u8],
    axes: usize,
    recipes: &mut Recipes,
    mut visit: impl FnMut(Call) -> Result<()>,
) -> Result<()> {
    while !calls.is_empty() {
        let mut take = |len: usize| calls.split_off(..len).expect("whole calls");
        let number = |bytes: &[u8]| bytemuck::pod_read_unaligned::<usize>(bytes);
        let key_len = number(take(NUMBER));
        let recipe = recipes.for_key(take(key_len))?;
        let [start, shape] = [(); 2].map(|()| Axes::from_fn(axes, |_| number(take(NUMBER))));
        let (region, recipe) = (Region { start, shape }, &recipes[recipe]);
        let size = recipe.pack.target_size();
        let values = match recipe.action {
            Action::Get => next_room(&mut answer, &region, recipe),
            _ => Strided::packed(take(region.cells() * size).as_ptr().cast_mut(), shape, size),
        };
        visit(Call { recipe, region, values })?;
    }
    Ok(())
}

fn empty<T>(items: &mut Vec<T>) {
    items.shrink_to_fit();
    items.clear();
}

fn next_room(answer: &mut &mut [u8], region: &Region, recipe: &Recipe) -> Strided {
    let size = recipe.pack.target_size();
    let room = answer.split_off_mut(..region.cells() * size).expect("room for every get");
    Strided::packed(room.as_mut_ptr(), region.shape, size)
}
