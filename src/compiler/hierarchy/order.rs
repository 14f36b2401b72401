//! Orders links so that each one's location and scale need only coordinates that are placed before it.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::{FxHashMap, FxHashSet};

use super::links::Link;
use super::pool::{Pool, UNKNOWN};
use crate::compiler::ir::Value;

/// The most operations in one link's expressions.
const LARGEST_LINK: usize = 1000;
/// The most operations in the first links of all runs.
const LARGEST_MAP: usize = 5000;

/// A link that is yet to be placed.
struct Waiting {
    link: Link,
    /// Links of one kind can share a loop.
    kind: usize,
    operations: usize,
    needs: usize,
}

/// Runs of links of one form. A link in a cycle is left out, as is one that is unknown or too large.
pub fn runs(pool: &Pool, links: &[Link], dimension: usize) -> Vec<Vec<Link>> {
    let mut waiting: Vec<Option<Waiting>> = (0..dimension).map(|_| None).collect();
    let (mut kinds, mut needed, mut seen) = (FxHashMap::default(), Vec::new(), FxHashSet::default());
    let mut sizes: FxHashMap<Value, usize> = FxHashMap::default();
    links.iter().for_each(|link| *sizes.entry(link.scale).or_default() += 1);
    for &link in links {
        seen.clear();
        let Some(parents) = coordinates(pool, &[link.location, link.precision], &mut seen) else { continue };
        if parents.contains(&link.coordinate) || coordinates(pool, &[link.kernel], &mut seen).is_none() {
            continue;
        }
        // A loop of its own lets a large group compute its scale once.
        let scale = (sizes[&link.scale] >= 8.max(links.len() / 8)).then_some(link.scale);
        let next = kinds.len();
        let forms = [link.location, link.precision, link.kernel].map(|value| pool.form(value));
        let kind = *kinds.entry((forms, scale)).or_insert(next);
        waiting[link.coordinate] = Some(Waiting { link, kind, operations: seen.len(), needs: 0 });
        needed.extend(parents.into_iter().map(|parent| (parent, link.coordinate)));
    }
    needed.retain(|&(parent, _)| waiting[parent].is_some());
    needed.sort_unstable();
    needed.iter().for_each(|&(_, child)| waiting[child].iter_mut().for_each(|child| child.needs += 1));

    let mut ready: BTreeMap<usize, VecDeque<usize>> = BTreeMap::new();
    for one in waiting.iter().flatten().filter(|one| one.needs == 0) {
        ready.entry(one.kind).or_default().push_back(one.link.coordinate);
    }
    let (mut runs, mut operations, mut unplaced) = (Vec::<Vec<Link>>::new(), 0, 0..dimension);
    let mut open_kind = None;
    loop {
        let kind = open_kind.filter(|kind| ready.contains_key(kind)).or(ready.keys().next().copied());
        let next = kind.and_then(|kind| take_first(&mut ready, kind));
        // When none is ready there is a cycle, so one is left as it is written.
        let Some(coordinate) = next.or_else(|| unplaced.find(|&at| waiting[at].is_some())) else { return runs };
        if let Some(placed) = waiting[coordinate].take().filter(|_| next.is_some()) {
            if open_kind != kind {
                operations += placed.operations;
                if operations > LARGEST_MAP {
                    return runs;
                }
                runs.push(Vec::new());
                open_kind = kind;
            }
            runs.last_mut().expect("a run is open").push(placed.link);
        }
        let children = &needed[needed.partition_point(|&(parent, _)| parent < coordinate)..];
        for &(_, child) in children.iter().take_while(|&&(parent, _)| parent == coordinate) {
            let Some(one) = &mut waiting[child] else { continue };
            one.needs -= 1;
            if one.needs == 0 {
                ready.entry(one.kind).or_default().push_back(child);
            }
        }
    }
}

/// The coordinates that are neither in the runs nor in their scales.
pub fn bystanders(pool: &Pool, runs: &[Vec<Link>], dimension: usize) -> Vec<usize> {
    let (mut is_involved, mut scales) = (vec![false; dimension], FxHashSet::default());
    for link in runs.iter().flatten() {
        let is_new = scales.insert(link.scale);
        let parents = is_new.then(|| coordinates(pool, &[link.scale], &mut FxHashSet::default())).flatten();
        parents.into_iter().flatten().chain([link.coordinate]).for_each(|coordinate| is_involved[coordinate] = true);
    }
    (0..dimension).filter(|&coordinate| !is_involved[coordinate]).collect()
}

fn take_first(queues: &mut BTreeMap<usize, VecDeque<usize>>, kind: usize) -> Option<usize> {
    let queue = queues.get_mut(&kind)?;
    let first = queue.pop_front();
    if queue.is_empty() {
        queues.remove(&kind);
    }
    first
}

/// The coordinates in some expressions, apart from what has been `seen`. `None` if they are unknown or too large.
fn coordinates(pool: &Pool, roots: &[Value], seen: &mut FxHashSet<Value>) -> Option<Vec<usize>> {
    let (mut found, mut pending) = (Vec::new(), roots.to_vec());
    while let Some(value) = pending.pop() {
        if value == UNKNOWN || seen.len() > LARGEST_LINK {
            return None;
        }
        if seen.insert(value) {
            match pool.as_coordinate(value) {
                Some(coordinate) => found.push(coordinate),
                None => pending.extend(pool.op(value).operands()),
            }
        }
    }
    Some(found)
}
