//! Roots by Newton's method, damped by Levenberg and Marquardt's where it makes no progress.

use super::{Failure, Problem, Scratch, System, require, require_uninterrupted};
use crate::math::routines::{self, Matrix, Routine, carve};
use crate::math::simd;

/// Goes on until rounding stops it, and only then compares the residual with the absolute tolerance.
pub fn solve(
    system: &mut dyn System,
    problem: &Problem,
    root: &mut [f64],
    jacobian: Option<&mut [f64]>,
    scratch: &mut Scratch,
) -> Result<(), Failure> {
    let (size, length, matrices) = (problem.states, problem.inputs.len(), &mut scratch.matrices);
    let [argument, residual, trial, step, partials, columns, normal] =
        carve(&mut scratch.numbers, [length, size, size, size, size * length, size * length, size * size]);
    argument.copy_from_slice(problem.inputs);
    let mut steps = 0;
    let squares = loop {
        require_uninterrupted()?;
        root.copy_from_slice(&argument[..size]);
        system.differentiate(argument, residual, partials)?;
        routines::transpose(Matrix::new(partials, length, size), columns);
        let (squares, square) = (simd::dot(residual, residual), &columns[..size * size]);
        require(squares.is_finite(), "the function is not finite at the initial guess")?;
        let close = squares.sqrt() <= problem.absolute_tolerance;
        if squares == 0.0 || steps == problem.most_steps {
            break squares;
        }
        steps += 1;

        solve_linear(square, residual, step, matrices);
        if close && step.iter().zip(&*root).all(|(step, y)| step.abs() <= 1e-14 * y.abs().max(1e-14)) {
            break squares;
        }
        let mut improves = |step: &[f64], scale: f64, trial: &mut [f64]| {
            argument.iter_mut().zip(root.iter().zip(step)).for_each(|(cell, (y, step))| *cell = y - scale * step);
            let finite = argument[..size].iter().all(|y| y.is_finite());
            finite
                && system.evaluate(argument, trial).is_ok()
                && simd::dot(trial, trial) < squares * (1.0 - 1e-4 * scale)
        };
        if (0..if close { 1 } else { 12 }).any(|halvings| improves(step, 0.5f64.powi(halvings), trial)) {
            continue;
        }
        let scale = simd::dot(square, square);
        let descends = |power: i32| {
            simd::transposed_product(square, square, normal, [size; 3], simd::Update::Replace);
            normal.iter_mut().step_by(size + 1).for_each(|cell| *cell += scale * 10f64.powi(power));
            simd::transposed_matrix_vector(square, residual, trial);
            solve_linear(normal, trial, step, matrices);
            improves(step, 1.0, trial)
        };
        if close || !(-10..16).any(descends) {
            break squares;
        }
    };
    require(squares.sqrt() <= problem.absolute_tolerance, "it found no root within its tolerance and number of steps")?;

    // By the implicit function theorem; the guess has no effect.
    let Some(jacobian) = jacobian else { return Ok(()) };
    let (square, by_parameter) = columns.split_at(size * size);
    partials.fill(0.0);
    solve_linear(square, by_parameter, &mut partials[size * size..], matrices);
    partials.iter_mut().for_each(|cell| *cell = -*cell);
    routines::transpose(Matrix::new(partials, size, length), jacobian);
    Ok(())
}

fn solve_linear(a: &[f64], b: &[f64], x: &mut [f64], scratch: &mut routines::Scratch) {
    let rows = a.len().isqrt();
    let (a, b) = (Matrix::new(a, rows, rows), Matrix::new(b, rows, b.len() / rows));
    Routine::Solve.apply(&[a, b], x, scratch);
}
