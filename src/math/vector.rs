//! Arithmetic on dense vectors.

/// Returns the dot product. It uses four independent accumulators, so that the loop is vectorized.
#[inline]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let sums = a
        .iter()
        .zip(b)
        .fold([0.0; 4], |sums, (a, b)| std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]));
    let rest = a_rest.iter().zip(b_rest).map(|(a, b)| a * b);
    rest.chain(sums).sum()
}

/// Computes `target += scale * vector`.
#[inline]
pub fn add_scaled(target: &mut [f64], scale: f64, vector: &[f64]) {
    for (target, entry) in target.iter_mut().zip(vector) {
        *target += scale * entry;
    }
}
