//! The linear assignment problem.

/// For each of `rows`, its column in the one-to-one matching with the highest total score.
///
/// There must be at least as many columns as rows. A score that is not finite counts as a very poor one.
pub fn best_assignment(rows: usize, columns: usize, score: impl Fn(usize, usize) -> f64) -> Vec<usize> {
    const POOR: f64 = -1e9;
    assert!(rows <= columns, "{rows} rows cannot each have one of {columns} columns");
    let finite = |value: f64| if value.is_finite() { value } else { POOR };
    if (rows, columns) == (2, 2) {
        // Asked for every bin of a spectrum, where the solver's set-up would take most of the time.
        let crossed = finite(score(0, 1)) + finite(score(1, 0)) > finite(score(0, 0)) + finite(score(1, 1));
        return vec![usize::from(crossed), usize::from(!crossed)];
    }
    let scores = (0..rows * columns).map(|i| finite(score(i / columns, i % columns))).collect();
    lsap::solve(rows, columns, &scores, true).expect("finite scores always have a matching").1
}

/// The index of the greatest of `values`, the first if several are.
pub(crate) fn greatest(values: &[f32]) -> usize {
    (0..values.len()).min_by(|&a, &b| values[b].total_cmp(&values[a])).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn beats_the_greedy_choice_and_avoids_nan() {
        let scores = [[9.0, 8.0, f64::NAN], [8.0, 1.0, 2.0]];
        assert_eq!(best_assignment(2, 3, |r, c| scores[r][c]), [1, 0]);
    }
}
