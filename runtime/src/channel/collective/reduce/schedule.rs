//! Who sends which records to whom in a reduction.
//!
//! Each step joins two runs of adjacent ranks, so records are combined in rank order. A reduction
//! and an all-reduce group them in the same way whatever their length, which gives the same bits.
#![forbid(unsafe_code)]

use std::ops::Range;

use mpi::Rank;

/// Who gets which result.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    AllReduce,
    Reduce(Rank),
    Scan,
    ExclusiveScan,
}

impl Goal {
    /// The ranks whose records make up the result of `rank`.
    pub(super) fn ranks(self, rank: Rank, size: Rank) -> Range<Rank> {
        match self {
            Self::AllReduce | Self::Reduce(_) => 0..size,
            Self::Scan => 0..rank + 1,
            Self::ExclusiveScan => 0..rank,
        }
    }

    /// Where the two runs meet that [`steps`] joins to make `ranks`.
    pub(super) fn middle(self, ranks: &Range<Rank>, size: Rank) -> Rank {
        if ranks.len() == 2 || matches!(self, Self::Scan | Self::ExclusiveScan) {
            return ranks.end - (1 << (ranks.len() - 1).ilog2());
        }
        let extra = size - (1 << size.ilog2());
        let middle = number(ranks.start, extra).midpoint(number(ranks.end, extra));
        middle + middle.min(extra)
    }

    pub(super) fn has_result_on(self, rank: Rank) -> bool {
        match self {
            Self::Reduce(root) => rank == root,
            Self::ExclusiveScan => rank > 0,
            Self::AllReduce | Self::Scan => true,
        }
    }
}

/// Some records, and the rank that they go to or come from.
type Transfer = Option<(Range<usize>, Rank)>;

/// A send and a receive that are made at once.
pub(super) struct Step {
    pub(super) send: Transfer,
    pub(super) receive: Transfer,
    /// Whether the records that come are combined with this rank's, or replace them.
    pub(super) combines: bool,
}

impl Step {
    /// The records that are sent, and those that are received.
    pub(super) fn rows(&self) -> [Range<usize>; 2] {
        [&self.send, &self.receive].map(|part| part.clone().map_or(0..0, |(rows, _)| rows))
    }

    /// Whether the records that come to `rank` stand for lower ranks than its own.
    pub(super) fn receives_from_below(&self, rank: Rank) -> bool {
        self.receive.as_ref().is_some_and(|&(_, from)| from < rank)
    }
}

/// The steps of `rank` for `len` records.
///
/// With `halves` a reduction uses Rabenseifner's algorithm, a reduce-scatter by recursive halving
/// and then a gather, which moves each record about twice. Without, it uses recursive doubling or a
/// binomial tree, which take half as many steps. Scans use the algorithm of Hillis and Steele.
pub(super) fn steps(goal: Goal, rank: Rank, size: Rank, len: usize, halves: bool) -> Vec<Step> {
    let whole = |peer: Rank| (0..size).contains(&peer).then_some((0..len, peer));
    if let Goal::Scan | Goal::ExclusiveScan = goal {
        let shift = |by: Rank, combines| Step {
            send: whole(rank + by),
            receive: whole(rank - by),
            combines,
        };
        let distances = (0..31).map(|round| 1 << round).take_while(|&distance| distance < size);
        let last = (goal == Goal::ExclusiveScan).then(|| shift(1, false));
        return distances.map(|distance| shift(distance, true)).chain(last).collect();
    }

    // As many ranks as are past a power of two first send their records to the next rank, which
    // acts for both. Those that are left get new numbers.
    let (rounds, extra) = (size.ilog2(), size - (1 << size.ilog2()));
    let number = |rank: Rank| number(rank, extra);
    let rank_of = |number: Rank| if number < extra { 2 * number + 1 } else { number + extra };
    let (mut reduce, mut gather) = (Vec::new(), Vec::new());
    if rank < 2 * extra {
        let (pair, result) =
            (whole(rank ^ 1), whole(rank ^ 1).filter(|_| goal.has_result_on(rank & !1)));
        if rank % 2 == 0 {
            let back = Step { send: None, receive: result, combines: false };
            return vec![Step { send: pair, receive: None, combines: true }, back];
        }
        reduce.push(Step { send: None, receive: pair, combines: true });
        gather.push(Step { send: result, receive: None, combines: false });
    }

    // A bit for each round in which this rank and the root are on different sides.
    let apart =
        if let Goal::Reduce(root) = goal { Some(number(rank) ^ number(root)) } else { None };
    let mut kept = 0..len;
    for round in 0..rounds {
        let partner = rank_of(number(rank) ^ (1 << round));
        let part =
            |rows: &Range<usize>, is_wanted: bool| is_wanted.then(|| (rows.clone(), partner));
        if halves {
            let middle = kept.start.midpoint(kept.end);
            let (lower, upper) = (kept.start..middle, middle..kept.end);
            let given;
            (kept, given) = if rank < partner { (lower, upper) } else { (upper, lower) };
            reduce.push(Step {
                send: part(&given, true),
                receive: part(&kept, true),
                combines: true,
            });
            let is_at = |side| apart.is_none_or(|apart| apart >> round == side);
            gather.push(Step {
                send: part(&kept, is_at(1)),
                receive: part(&given, is_at(0)),
                combines: false,
            });
        } else {
            let is_at =
                |side: Rank| apart.is_none_or(|apart| apart % (2 << round) == side << round);
            reduce.push(Step {
                send: part(&kept, is_at(1)),
                receive: part(&kept, is_at(0)),
                combines: true,
            });
        }
    }
    reduce.extend(gather.into_iter().rev());
    reduce
}

/// A rank's place among those that are left once the first `extra` pairs have become one each.
fn number(rank: Rank, extra: Rank) -> Rank {
    if rank < 2 * extra { rank / 2 } else { rank - extra }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs all ranks' steps on texts, which show the order and the grouping.
    fn simulate(goal: Goal, size: Rank, halves: bool) -> Vec<Vec<String>> {
        let mut records = Vec::from_iter((0..size).map(|rank| vec![rank.to_string(); 11]));
        let mut steps = Vec::from_iter((0..size).map(|rank| steps(goal, rank, size, 11, halves)));
        steps.iter_mut().for_each(|steps| steps.reverse());
        let mut mail = Vec::new();
        for rank in (0..size).cycle().take(40 * size as usize) {
            let (own, steps) = (&mut records[rank as usize], &mut steps[rank as usize]);
            let Some(step) = steps.last_mut() else { continue };
            mail.extend(
                step.send.take().map(|(rows, to)| (rank, to, rows.clone(), own[rows].to_vec())),
            );
            if let Some((rows, from)) = step.receive.clone() {
                let Some(at) = mail.iter().position(|mail| (mail.0, mail.1) == (from, rank)) else {
                    continue;
                };
                let (.., sent_rows, theirs) = mail.remove(at);
                assert_eq!(sent_rows, rows);
                for (own, theirs) in own[rows].iter_mut().zip(theirs) {
                    *own = match (step.combines, from < rank) {
                        (false, _) => theirs,
                        (true, true) => format!("({theirs} {own})"),
                        (true, false) => format!("({own} {theirs})"),
                    };
                }
            }
            steps.pop();
        }
        assert!(mail.is_empty() && steps.iter().all(Vec::is_empty));
        records
    }

    fn has_ranks(text: &str, end: Rank) -> bool {
        text.replace(['(', ')'], "").split(' ').eq((0..end).map(|rank| rank.to_string()))
    }

    fn grouped(goal: Goal, ranks: Range<Rank>, size: Rank) -> String {
        if ranks.len() == 1 {
            return ranks.start.to_string();
        }
        let middle = goal.middle(&ranks, size);
        let halves = [ranks.start..middle, middle..ranks.end].map(|half| grouped(goal, half, size));
        format!("({})", halves.join(" "))
    }

    #[test]
    fn one_rank_alone_groups_the_records_as_the_steps_do() {
        for size in 1..=35 {
            for goal in [Goal::AllReduce, Goal::Scan, Goal::ExclusiveScan] {
                let results = simulate(goal, size, false);
                for rank in (0..size).filter(|&rank| goal.has_result_on(rank)) {
                    assert_eq!(
                        grouped(goal, goal.ranks(rank, size), size),
                        results[rank as usize][0]
                    );
                }
            }
        }
    }

    #[test]
    fn every_algorithm_combines_in_rank_order_and_reductions_group_alike() {
        for size in 1..=35 {
            let total = simulate(Goal::AllReduce, size, false)[0][0].clone();
            assert!(has_ranks(&total, size), "{total}");
            for halves in [false, true] {
                assert!(
                    simulate(Goal::AllReduce, size, halves)
                        .concat()
                        .iter()
                        .all(|all| *all == total)
                );
                for root in [0, 1 % size, size / 2, size - 1] {
                    let results = simulate(Goal::Reduce(root), size, halves);
                    assert!(results[root as usize].iter().all(|all| *all == total));
                }
            }
            let scans = [Goal::Scan, Goal::ExclusiveScan].map(|goal| simulate(goal, size, false));
            assert!((0..size).all(|rank| has_ranks(&scans[0][rank as usize][0], rank + 1)));
            assert!((1..size).all(|rank| has_ranks(&scans[1][rank as usize][0], rank)));
        }
    }
}
