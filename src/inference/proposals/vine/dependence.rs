//! Measures of dependence between two columns of scores.

use super::lanes::Column;

/// The correlation that maximises a Gaussian copula's likelihood, with that log likelihood.
pub fn gaussian_fit(a: &Column, b: &Column) -> (f64, f64) {
    const MOST: f64 = 1.0 - 1e-9;
    let count = a.count as f64;
    let (product, squares) = (a.sum_with(b, |a, b| a * b) / count, a.sum_with(b, |a, b| a * a + b * b) / count);
    let mut rho = (2.0 * product / squares).clamp(-MOST, MOST);
    // The score equation is a cubic, whose root is close to the plain estimate if the scores are near normal.
    for _ in 0..4 {
        let slope = 1.0 - 3.0 * rho * rho + 2.0 * product * rho - squares;
        if slope < -0.1 {
            rho = (rho - (rho * (1.0 - rho * rho) + product * (1.0 + rho * rho) - squares * rho) / slope)
                .clamp(-MOST, MOST);
        }
    }
    let unexplained = 1.0 - rho * rho;
    (rho, -0.5 * count * (unexplained.ln() + (rho * rho * squares - 2.0 * rho * product) / unexplained))
}

/// The log likelihood that a 5 by 5 table finds beyond a Gaussian copula of correlation `rho`, less what chance
/// gives. Unlike Kendall's tau, it sees bananas and funnels.
pub fn nonlinear_information(a: &Column, b: &Column, rho: f64) -> f64 {
    const CUTS: [f64; 4] = [-1.2, -0.4, 0.4, 1.2];
    let precision = (1.0 - rho * rho).sqrt().recip();
    let class = |score: f64| CUTS.iter().map(|&cut| usize::from(score > cut)).sum::<usize>();
    let mut table = [[0u32; 5]; 5];
    for (a, b) in a.values().zip(b.values()) {
        table[class((a - rho * b) * precision)][class(b)] += 1;
    }
    let entropy = |count: u32| f64::from(count) * f64::from(count.max(1)).ln();
    let cells: f64 = table.iter().flatten().map(|&count| entropy(count)).sum();
    let sides = (0..5).map(|k| entropy(table[k].iter().sum()) + entropy(table.iter().map(|row| row[k]).sum()));
    (cells - sides.sum::<f64>() + entropy(a.count as u32) - 8.0).max(0.0)
}

/// A column's order, kept so that each pairing costs no sort.
pub struct Ranks {
    order: Vec<u32>,
    ranks: Vec<u32>,
}

impl Ranks {
    pub fn of(column: &Column) -> Self {
        let mut pairs: Vec<(f64, u32)> = column.values().zip(0..).collect();
        pairs.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let order: Vec<u32> = pairs.iter().map(|pair| pair.1).collect();
        let mut ranks = vec![0; order.len()];
        order.iter().zip(0..).for_each(|(&point, rank)| ranks[point as usize] = rank);
        Self { order, ranks }
    }

    /// Kendall's tau, counting concordant pairs with a bit for each rank seen and a Fenwick tree over the words.
    pub fn tau(&self, other: &Self) -> f64 {
        let count = self.order.len();
        let mut seen = vec![0u64; count.div_ceil(64)];
        let mut tree = vec![0u32; seen.len()];
        let mut concordant = 0u64;
        for &point in &self.order {
            let rank = other.ranks[point as usize] as usize;
            let (word, bit) = (rank / 64, 1u64 << (rank % 64));
            concordant += u64::from((seen[word] & (bit - 1)).count_ones());
            seen[word] |= bit;
            let (mut below, mut above) = (word, word);
            while below > 0 {
                concordant += u64::from(tree[below - 1]);
                below &= below - 1;
            }
            while above < tree.len() {
                tree[above] += 1;
                above |= above + 1;
            }
        }
        4.0 * concordant as f64 / (count * (count - 1)) as f64 - 1.0
    }
}
