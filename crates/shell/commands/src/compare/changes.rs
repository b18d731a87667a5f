//! A shortest edit between two sequences, by Myers's algorithm in linear space.
//!
//! It is written here since it must stop at the shell's limits, and place a change where `diff` would.

use std::ops::Range;

use strands_shell_kit::{Budget, Result};

/// After this many steps a search settles for a longer edit, which bounds the time for unlike files.
const PATIENCE: isize = 1024;

/// The lines of the first file that give way to these of the second.
pub(super) type Change = [Range<usize>; 2];

/// Equal lines have the same number, which is below `classes`.
pub(super) fn changes(
    files: [&[u32]; 2],
    classes: usize,
    is_minimal: bool,
    budget: &Budget,
) -> Result<Vec<Change>> {
    let mut seen = vec![0_u8; classes];
    for (side, file) in files.iter().enumerate() {
        file.iter().for_each(|&class| seen[class as usize] |= 1 << side);
    }
    // A line that only one file has cannot be kept, so the search need not see it.
    let kept =
        files.map(|file| (0..file.len()).filter(|&at| seen[file[at] as usize] == 3).collect::<Vec<_>>());
    let [a, b] = [0, 1].map(|side| kept[side].iter().map(|&at| files[side][at]).collect::<Vec<_>>());
    let mut changed =
        files.map(|file| file.iter().map(|&class| seen[class as usize] != 3).collect::<Vec<_>>());
    let mut frontiers = [(); 2].map(|()| vec![0; a.len() + b.len() + 3]);
    let mut pending = vec![[0..a.len(), 0..b.len()]];
    while let Some([mut x, mut y]) = pending.pop() {
        while !x.is_empty() && !y.is_empty() && a[x.start] == b[y.start] {
            (x.start, y.start) = (x.start + 1, y.start + 1);
        }
        while !x.is_empty() && !y.is_empty() && a[x.end - 1] == b[y.end - 1] {
            (x.end, y.end) = (x.end - 1, y.end - 1);
        }
        if x.is_empty() || y.is_empty() {
            x.for_each(|at| changed[0][kept[0][at]] = true);
            y.for_each(|at| changed[1][kept[1][at]] = true);
            continue;
        }
        let (i, j) = midpoint(&a[x.clone()], &b[y.clone()], &mut frontiers, is_minimal, budget)?;
        pending
            .extend([[x.start + i..x.end, y.start + j..y.end], [x.start..x.start + i, y.start..y.start + j]]);
    }
    let [old, new] = &mut changed;
    slide(files[0], old, new);
    slide(files[1], new, old);

    let (mut changes, mut i, mut j) = (Vec::new(), 0, 0);
    while i < old.len() || j < new.len() {
        let change = [i..run_end(old, i), j..run_end(new, j)];
        (i, j) = (change[0].end + 1, change[1].end + 1);
        changes.extend(Some(change).filter(|[x, y]| x.len() + y.len() > 0));
    }
    Ok(changes)
}

/// A point on a shortest path, found by searching from both ends. Diagonal `k` has `x - y == k`.
fn midpoint(
    a: &[u32],
    b: &[u32],
    [ahead, behind]: &mut [Vec<isize>; 2],
    is_minimal: bool,
    budget: &Budget,
) -> Result<(usize, usize)> {
    let (n, m) = (a.len() as isize, b.len() as isize);
    let (slot, point) =
        (|k: isize| (k + m + 1) as usize, |x: isize, k: isize| (x as usize, (x - k) as usize));
    let widen = |(low, high): (isize, isize), frontier: &mut [isize], outside: isize| {
        let wider = (if low > -m { low - 1 } else { low + 1 }, if high < n { high + 1 } else { high - 1 });
        if wider.0 < low {
            frontier[slot(wider.0 - 1)] = outside;
        }
        if wider.1 > high {
            frontier[slot(wider.1 + 1)] = outside;
        }
        wider
    };
    let (mut forward, mut backward, is_odd) = ((0, 0), (n - m, n - m), (n - m) % 2 != 0);
    (ahead[slot(0)], behind[slot(n - m)]) = (0, n);
    for step in 1.. {
        budget.check()?;
        forward = widen(forward, ahead, -1);
        for k in (forward.0..=forward.1).rev().step_by(2) {
            let mut x = (ahead[slot(k - 1)] + 1).max(ahead[slot(k + 1)]);
            while x < n && x - k < m && a[x as usize] == b[(x - k) as usize] {
                x += 1;
            }
            ahead[slot(k)] = x;
            if is_odd && (backward.0..=backward.1).contains(&k) && behind[slot(k)] <= x {
                return Ok(point(x, k));
            }
        }
        backward = widen(backward, behind, isize::MAX);
        for k in (backward.0..=backward.1).rev().step_by(2) {
            let mut x = behind[slot(k - 1)].min(behind[slot(k + 1)] - 1);
            while x > 0 && x - k > 0 && a[x as usize - 1] == b[(x - k) as usize - 1] {
                x -= 1;
            }
            behind[slot(k)] = x;
            if !is_odd && (forward.0..=forward.1).contains(&k) && x <= ahead[slot(k)] {
                return Ok(point(x, k));
            }
        }
        if step >= PATIENCE && !is_minimal {
            break;
        }
    }
    let reached = (forward.0..=forward.1).step_by(2).map(|k| point(ahead[slot(k)].min(n).min(m + k), k));
    Ok(reached.filter(|&end| end != (a.len(), b.len())).max_by_key(|(x, y)| x + y).unwrap_or((1, 0)))
}

/// Where a run of changes could lie in several places, joins it to its neighbours, and then puts it as far
/// down as it goes, or else opposite a run in the other file.
fn slide(lines: &[u32], changed: &mut [bool], other: &[bool]) {
    // For each gap between unchanged lines, whether the other file has changes there.
    let opposite: Vec<_> = other.split(|is_changed| !is_changed).map(|run| !run.is_empty()).collect();
    let (mut end, mut gap) = (0, 0);
    while end < lines.len() {
        if !changed[end] {
            (end, gap) = (end + 1, gap + 1);
            continue;
        }
        let (mut start, mut length, mut aligned) = (end, 0, None);
        end = run_end(changed, end);
        while std::mem::replace(&mut length, end - start) != end - start {
            while start > 0 && lines[start - 1] == lines[end - 1] {
                (start, end, gap) = (start - 1, end - 1, gap - 1);
                changed.swap(start, end);
                start -= changed[..start].iter().rev().take_while(|it| **it).count();
            }
            aligned = opposite[gap].then_some(end);
            while end < lines.len() && lines[start] == lines[end] {
                changed.swap(start, end);
                (start, end, gap) = (start + 1, run_end(changed, end), gap + 1);
                aligned = opposite[gap].then_some(end).or(aligned);
            }
        }
        while aligned.is_some_and(|aligned| aligned < end) {
            (start, end, gap) = (start - 1, end - 1, gap - 1);
            changed.swap(start, end);
        }
    }
}

fn run_end(changed: &[bool], start: usize) -> usize {
    start + changed.iter().skip(start).take_while(|it| **it).count()
}
