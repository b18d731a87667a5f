//! Causal attention over a key-value cache that can be cut back to any length.
//!
//! Each head's keys lie together, so that they are read in order, and each head is one job on the pool that
//! candle's matrix products use. candle's own attention is slower: it strides across heads, one token at a time.

use std::sync::Mutex;

use strands_core::lock;

/// The keys and values of one head of one layer, a row for each token.
#[derive(Default)]
pub(super) struct Head {
    keys: Vec<f32>,
    values: Vec<f32>,
}

/// New tokens' projections, each laid out as head, token, value.
pub(super) struct Projections<'a> {
    pub(super) queries: &'a [f32],
    pub(super) keys: &'a [f32],
    pub(super) values: &'a [f32],
}

/// Puts the new tokens after the first `past` in `heads`, and attends. The result is laid out like the queries.
pub(super) fn attend(heads: &mut [Head], past: usize, width: usize, new: Projections<'_>) -> Vec<f32> {
    let (per_head, per_group) = (new.keys.len() / heads.len(), new.queries.len() / heads.len());
    let (tokens, rows) = (per_head / width, per_group / width);
    let (length, scale) = (past + tokens, (width as f32).sqrt().recip());
    let mut output = vec![0.0; new.queries.len()];
    let jobs: Vec<_> = heads.iter_mut().zip(output.chunks_mut(per_group)).map(Mutex::new).collect();
    candle_core::utils::barrier_pool().execute_chunked(jobs.len(), |indices| {
        let mut scores = vec![0.0; rows * length];
        for index in indices {
            let (head, output) = &mut *lock(&jobs[index]);
            for (cached, added) in [(&mut head.keys, new.keys), (&mut head.values, new.values)] {
                cached.truncate(past * width);
                cached.extend_from_slice(&added[index * per_head..][..per_head]);
            }
            let queries = &new.queries[index * per_group..][..per_group];
            multiply(&mut scores, queries, &head.keys, (rows, width, length), (1, width), scale);
            for (row, scores) in scores.chunks_mut(length).enumerate() {
                let (seen, unseen) = scores.split_at_mut(past + row % tokens + 1);
                softmax(seen);
                unseen.fill(0.0);
            }
            multiply(output, &scores, &head.values, (rows, length, width), (width, 1), 1.0);
        }
    });
    drop(jobs);
    output
}

fn softmax(scores: &mut [f32]) {
    let largest = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    // The floor keeps weights out of the subnormal range, where arithmetic is a hundred times slower.
    scores.iter_mut().for_each(|score| *score = (*score - largest).max(-60.0).exp());
    let share = scores.iter().sum::<f32>().recip();
    scores.iter_mut().for_each(|score| *score *= share);
}

/// `product = scale * left * right`, for `m` by `k` and `k` by `n`. Only `right` has strides of its own.
fn multiply(
    product: &mut [f32],
    left: &[f32],
    right: &[f32],
    (m, k, n): (usize, usize, usize),
    (row_stride, column_stride): (usize, usize),
    scale: f32,
) {
    let last = (k - 1) * row_stride + (n - 1) * column_stride;
    assert!(product.len() == m * n && left.len() == m * k && last < right.len());
    let (product, left, right) = (product.as_mut_ptr(), left.as_ptr(), right.as_ptr());
    let (down, across) = (row_stride as isize, column_stride as isize);
    // SAFETY: the assertion shows that every element that these sizes and strides reach is in its slice.
    #[rustfmt::skip]
    unsafe {
        gemm::gemm(
            m, n, k,
            product, 1, n as isize, false,
            left, 1, k as isize,
            right, across, down,
            0.0, scale, false, false, false, gemm::Parallelism::None,
        );
    };
}
