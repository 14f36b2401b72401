//! Whole-matrix operations, each with its adjoint.

/// A dense column-major matrix.
#[derive(Clone, Copy, Debug, Default)]
pub struct Matrix<'a> {
    pub data: &'a [f64],
    pub rows: usize,
    pub columns: usize,
}

#[derive(Debug, Default)]
pub struct MatrixMut<'a> {
    pub data: &'a mut [f64],
    pub rows: usize,
    pub columns: usize,
}

/// Working memory that one thread reuses between calls.
#[derive(Default)]
pub struct Scratch {}

/// Takes one or two matrices and fills a third, which overlaps neither. Callers have checked the shapes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Routine {
    Multiply,
}

impl Routine {
    pub fn from_name(name: &str) -> Option<Self> {
        (name == "multiply").then_some(Self::Multiply)
    }

    pub fn name(self) -> &'static str {
        "multiply"
    }

    /// Rough nanoseconds a call, from the inputs' rows and columns.
    pub fn cost(self, shapes: &[(usize, usize)]) -> f64 {
        20.0 + 0.1 * (shapes[0].0 * shapes[0].1 * shapes[1].1) as f64
    }

    /// Fills `output` with NaN where the inputs are outside the routine's domain.
    pub fn apply(self, inputs: &[Matrix], output: MatrixMut, _scratch: &mut Scratch) {
        let (a, b) = (inputs[0], inputs[1]);
        for (cell, value) in output.data.iter_mut().enumerate() {
            let (row, column) = (cell % a.rows, cell / a.rows);
            *value = (0..a.columns).map(|k| a.data[row + k * a.rows] * b.data[k + column * b.rows]).sum();
        }
    }

    /// Whether the adjoint of input `which` reads each input, and the output. The others may hold anything.
    pub fn adjoint_reads(self, which: usize) -> ([bool; 2], bool) {
        ([which == 1, which == 0], false)
    }

    /// Adds the adjoint of input `which` to `adjoint`.
    pub fn add_adjoint(
        self,
        which: usize,
        inputs: &[Matrix],
        _output: Matrix,
        output_adjoint: Matrix,
        adjoint: MatrixMut,
        _scratch: &mut Scratch,
    ) {
        let (a, b) = (inputs[0], inputs[1]);
        for (cell, weight) in output_adjoint.data.iter().enumerate() {
            let (row, column) = (cell % a.rows, cell / a.rows);
            for k in 0..a.columns {
                let (left, right) = (row + k * a.rows, k + column * b.rows);
                match which {
                    0 => adjoint.data[left] += weight * b.data[right],
                    _ => adjoint.data[right] += weight * a.data[left],
                }
            }
        }
    }
}
