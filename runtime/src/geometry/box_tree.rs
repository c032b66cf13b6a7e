//! Finding the boxes that overlap a region.
#![forbid(unsafe_code)]

use super::region::Region;

/// A bounding volume hierarchy. The items of a subtree are adjacent, with its root in the middle.
pub(crate) struct BoxTree<T> {
    nodes: Vec<TreeNode<T>>,
}

struct TreeNode<T> {
    region: Region,
    item: T,
    /// The hull of the subtree of which this is the root.
    hull: Region,
}

impl<T> BoxTree<T> {
    /// It takes O(n log n) time.
    pub(crate) fn new(boxes: impl Iterator<Item = (Region, T)>) -> Self {
        let mut nodes =
            Vec::from_iter(boxes.map(|(region, item)| TreeNode { region, item, hull: region }));
        arrange(&mut nodes);
        Self { nodes }
    }

    /// Visits each item whose box has cells in `region`, with those cells.
    pub(crate) fn overlaps(&self, region: &Region, visit: &mut impl FnMut(&T, Region)) {
        search(&self.nodes, region, visit);
    }
}

/// Splits at the median, along the axis on which the boxes' starts are furthest apart.
fn arrange<T>(nodes: &mut [TreeNode<T>]) {
    let Some(hull) = nodes.iter().map(|node| node.region).reduce(|all, one| all.hull(&one)) else {
        return;
    };
    let spread =
        |&axis: &usize| nodes.iter().map(|node| node.region.start[axis] - hull.start[axis]).max();
    let axis = (0..hull.axes()).max_by_key(spread).unwrap_or(0);
    let (low, root, high) =
        nodes.select_nth_unstable_by_key(nodes.len() / 2, |node| node.region.start[axis]);
    root.hull = hull;
    arrange(low);
    arrange(high);
}

fn search<T>(nodes: &[TreeNode<T>], region: &Region, visit: &mut impl FnMut(&T, Region)) {
    let (low, rest) = nodes.split_at(nodes.len() / 2);
    let Some((root, high)) = rest.split_first() else { return };
    if root.hull.intersection(region).cells() > 0 {
        search(low, region, visit);
        let common = root.region.intersection(region);
        if common.cells() > 0 {
            visit(&root.item, common);
        }
        search(high, region, visit);
    }
}
