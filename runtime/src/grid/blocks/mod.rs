//! Separately allocated arrays of different shapes, any number of them on each rank.
#![forbid(unsafe_code)]

pub(crate) mod block;
pub(crate) mod entry;
#[cfg(feature = "mpi")]
pub(crate) mod redistribute;

use std::collections::{BTreeMap, btree_map};
use std::fmt;
use std::ops::RangeInclusive;

pub use block::Block;
#[cfg(feature = "hdf5")]
pub(crate) use entry::BlockEntry;

/// A block's id, and a number that tells apart blocks that wrongly share one.
type Key = (u64, usize);

/// One rank's blocks of a mesh, in the order of their ids. `M` is the type of their metadata.
///
/// Ids must differ among all ranks, and need not be consecutive. Adding a block never fails: a
/// collective call that meets an id twice says so, on every rank.
///
/// ```
/// use h5mpi::{Block, Blocks};
///
/// let mut mesh = Blocks::new();
/// mesh.push(Block::from_fn(7, [4, 6], [1, 1], |[x, y]| (10 * x + y) as f64)?);
/// mesh.push(Block::new(3, [8, 2], [0, 0])?);
/// for block in &mut mesh {
///     block[[0, 1]] += 0.5;
/// }
/// assert_eq!(mesh.get(7).unwrap()[[0, 1]], 1.5);
/// # Ok::<(), h5mpi::Error>(())
/// ```
#[derive(Clone, PartialEq)]
pub struct Blocks<T, const D: usize, M = ()> {
    blocks: BTreeMap<Key, Block<T, D, M>>,
}

impl<T, const D: usize, M> Blocks<T, D, M> {
    /// No blocks.
    pub fn new() -> Self {
        Self { blocks: BTreeMap::new() }
    }

    /// The number of blocks on this rank.
    pub fn len(&self) -> usize {
        self.blocks.len()
    }

    /// Whether this rank has no blocks.
    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    /// Adds a block.
    pub fn push(&mut self, block: Block<T, D, M>) {
        let last_twin = self.blocks.range(keys(block.id())).next_back();
        self.blocks.insert((block.id(), last_twin.map_or(0, |((_, twin), _)| twin + 1)), block);
    }

    /// Takes out the block with this id, if this rank has it.
    pub fn remove(&mut self, id: u64) -> Option<Block<T, D, M>> {
        let (&key, _) = self.blocks.range(keys(id)).next()?;
        self.blocks.remove(&key)
    }

    /// The block with this id, if this rank has it.
    pub fn get(&self, id: u64) -> Option<&Block<T, D, M>> {
        self.blocks.range(keys(id)).next().map(|(_, block)| block)
    }

    /// [`get`](Self::get), to change the block. To give it another id, remove it and push the new one.
    pub fn get_mut(&mut self, id: u64) -> Option<&mut Block<T, D, M>> {
        self.blocks.range_mut(keys(id)).next().map(|(_, block)| block)
    }

    /// The blocks, in the order of their ids.
    pub fn iter(&self) -> <&Self as IntoIterator>::IntoIter {
        self.blocks.values()
    }

    /// [`iter`](Self::iter), to change the blocks.
    pub fn iter_mut(&mut self) -> <&mut Self as IntoIterator>::IntoIter {
        self.blocks.values_mut()
    }
}

fn keys(id: u64) -> RangeInclusive<Key> {
    (id, 0)..=(id, usize::MAX)
}

impl<T, const D: usize, M> Default for Blocks<T, D, M> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const D: usize, M> Extend<Block<T, D, M>> for Blocks<T, D, M> {
    fn extend<I: IntoIterator<Item = Block<T, D, M>>>(&mut self, blocks: I) {
        blocks.into_iter().for_each(|block| self.push(block));
    }
}

impl<T, const D: usize, M> FromIterator<Block<T, D, M>> for Blocks<T, D, M> {
    fn from_iter<I: IntoIterator<Item = Block<T, D, M>>>(blocks: I) -> Self {
        let mut all = Self::new();
        all.extend(blocks);
        all
    }
}

impl<T, const D: usize, M> IntoIterator for Blocks<T, D, M> {
    type Item = Block<T, D, M>;
    type IntoIter = btree_map::IntoValues<Key, Block<T, D, M>>;

    fn into_iter(self) -> Self::IntoIter {
        self.blocks.into_values()
    }
}

impl<'a, T, const D: usize, M> IntoIterator for &'a Blocks<T, D, M> {
    type Item = &'a Block<T, D, M>;
    type IntoIter = btree_map::Values<'a, Key, Block<T, D, M>>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, T, const D: usize, M> IntoIterator for &'a mut Blocks<T, D, M> {
    type Item = &'a mut Block<T, D, M>;
    type IntoIter = btree_map::ValuesMut<'a, Key, Block<T, D, M>>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}

impl<T, const D: usize, M: fmt::Debug> fmt::Debug for Blocks<T, D, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self).finish()
    }
}
