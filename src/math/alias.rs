//! Walker's alias method, which samples from any number of weighted outcomes with one random word.

/// One of the equally likely columns of an alias table. It selects its own index if a random word
/// is below `threshold`, and `alias` otherwise.
#[derive(Clone, Copy, Debug)]
pub struct AliasColumn {
    pub threshold: u64,
    pub alias: usize,
}

/// Builds the alias table for `weights`, which must be positive.
pub fn build_alias_table(weights: &[f64]) -> Vec<AliasColumn> {
    let scale = weights.len() as f64 / weights.iter().sum::<f64>();
    let mut scaled_weights: Vec<f64> = weights.iter().map(|weight| weight * scale).collect();
    let mut columns: Vec<_> =
        (0..weights.len()).map(|alias| AliasColumn { threshold: u64::MAX, alias }).collect();
    let (mut underfull, mut overfull): (Vec<usize>, Vec<usize>) =
        (0..weights.len()).partition(|&index| scaled_weights[index] < 1.0);
    while let (Some(recipient), Some(&donor)) = (underfull.pop(), overfull.last()) {
        let threshold = (scaled_weights[recipient] * (u64::MAX as f64)) as u64;
        columns[recipient] = AliasColumn { threshold, alias: donor };
        scaled_weights[donor] = (scaled_weights[donor] + scaled_weights[recipient]) - 1.0;
        if scaled_weights[donor] < 1.0 {
            underfull.extend(overfull.pop());
        }
    }
    columns
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn alias_table_reproduces_weights() {
        let weights = [0.5, 1e-12, 0.001, 0.3, 0.199 - 1e-12];
        let mut mass = [0.0; 5];
        for (index, column) in build_alias_table(&weights).into_iter().enumerate() {
            let unaliased_fraction = column.threshold as f64 / u64::MAX as f64;
            mass[index] += unaliased_fraction / 5.0;
            mass[column.alias] += (1.0 - unaliased_fraction) / 5.0;
        }
        for (mass, weight) in mass.into_iter().zip(weights) {
            assert!((mass / weight - 1.0).abs() < 1e-6, "{mass} for {weight}");
        }
    }
}
