//! Pairs the items of two lists by the Hungarian method.

/// A partner for each item of the shorter list, such that the sum of the likenesses is greatest. Each pair is the
/// place on the left, that on the right and the likeness. `may_spend` is asked for the steps as they come, and
/// if it says no there are no pairs.
pub(super) fn best(
    left: usize,
    right: usize,
    likeness: &dyn Fn(usize, usize) -> f64,
    may_spend: &dyn Fn(usize) -> bool,
) -> Vec<(usize, usize, f64)> {
    let (rows, columns) = (left.min(right), left.max(right));
    let places = |row, column| if left <= right { (row, column) } else { (column, row) };
    let cells = (0..rows * columns).map(|cell| places(cell / columns, cell % columns));
    let gains: Vec<_> = cells.map(|(a, b)| likeness(a, b)).collect();

    // Each row starts in a spare last column, and the cheapest chain of moves makes room for it.
    let (mut row_price, mut column_price) = (vec![0.0; rows], vec![0.0; columns + 1]);
    let (mut holder, mut came_from) = (vec![None; columns + 1], vec![columns; columns]);
    for row in 0..rows {
        let (mut slack, mut seen) = (vec![f64::INFINITY; columns], vec![false; columns + 1]);
        let mut at = columns;
        holder[at] = Some(row);
        while let Some(row) = holder[at] {
            if !may_spend(columns) {
                return Vec::new();
            }
            seen[at] = true;
            let (mut least, mut next) = (f64::INFINITY, at);
            for column in (0..columns).filter(|&column| !seen[column]) {
                let cost = 1.0 - gains[row * columns + column] - row_price[row] - column_price[column];
                if cost < slack[column] {
                    (slack[column], came_from[column]) = (cost, at);
                }
                // Among equals a free column ends the search, which keeps long lists of unlike items quick.
                if slack[column] < least || slack[column] == least && holder[next].is_some() {
                    (least, next) = (slack[column], column);
                }
            }
            for (column, held) in holder.iter().enumerate() {
                match held.filter(|_| seen[column]) {
                    Some(row) => {
                        row_price[row] += least;
                        column_price[column] -= least;
                    }
                    None => slack[column] -= least,
                }
            }
            at = next;
        }
        while at != columns {
            holder[at] = holder[came_from[at]];
            at = came_from[at];
        }
    }
    let held = holder[..columns].iter().enumerate().filter_map(|(column, row)| Some(((*row)?, column)));
    held.map(|(row, column)| {
        let (a, b) = places(row, column);
        (a, b, gains[row * columns + column])
    })
    .collect()
}
