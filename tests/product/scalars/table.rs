//! Values and derivatives against the table that `make_table.py` writes.

use super::{compile, evaluate, generate, is_close};

struct Row<'a> {
    name: &'a str,
    arguments: Vec<&'a str>,
    /// The value, then the derivative in each real argument.
    exact: Vec<f64>,
}

impl Row<'_> {
    fn is_integer(&self) -> Vec<bool> {
        self.arguments.iter().map(|text| text.parse::<i64>().is_ok()).collect()
    }

    /// Errors are relative, except that a density's log is only as precise as the terms that it sums.
    fn value_floor(&self) -> f64 {
        let is_density = self.name.ends_with("_lpdf") || self.name.ends_with("_lpmf");
        if is_density { 1.0 } else { f64::MIN_POSITIVE }
    }
}

/// Compiles one loop over rows that share a signature, with integers as data and reals as parameters.
fn mismatches(rows: &[Row]) -> Vec<String> {
    let (name, is_integer, count) = (rows[0].name, rows[0].is_integer(), rows.len());
    let (mut declared_data, mut parameters) = (String::new(), String::new());
    let (mut data, mut point) = (Vec::new(), Vec::new());
    for (k, &is_integer) in is_integer.iter().enumerate() {
        let column: Vec<_> = rows.iter().map(|row| row.arguments[k]).collect();
        if is_integer {
            declared_data += &format!("array[{count}] int x{k};");
            data.push(format!("\"x{k}\": [{}]", column.join(",")));
        } else {
            parameters += &format!("vector[{count}] x{k};");
            point.extend(column.iter().map(|text| text.parse::<f64>().unwrap()));
        }
    }
    let mut arguments = (0..is_integer.len()).map(|k| format!("x{k}[i]")).collect::<Vec<_>>().join(", ");
    if ["pdf", "pmf", "cdf"].iter().any(|suffix| name.ends_with(suffix)) {
        arguments = arguments.replacen(',', " |", 1);
    }
    let text = format!(
        "data {{ {declared_data} }} parameters {{ {parameters} }}
         model {{ for (i in 1:{count}) target += {name}({arguments}); }}
         generated quantities {{ vector[{count}] value; for (i in 1:{count}) value[i] = {name}({arguments}); }}"
    );
    let model = compile(&text, &format!("{{{}}}", data.join(",")));
    let (values, (total, gradient)) = (generate(&model, &point), evaluate(&model, &point));

    let mut mismatches = Vec::new();
    let size = values.iter().map(|value| value.abs()).sum();
    if !is_close(total, values.iter().sum(), size) {
        mismatches.push(format!("{name}: the target {total:e} is not the sum of {values:?}"));
    }
    for (i, row) in rows.iter().enumerate() {
        for (k, &exact) in row.exact.iter().enumerate() {
            let (found, floor) = match k.checked_sub(1).map(|real| real * count + i) {
                None => (values[i], row.value_floor()),
                // A slope near 0 is held to the effect that it has on the value.
                Some(at) => (gradient[at], row.exact[0].abs().clamp(row.value_floor(), 1.0) / point[at].abs().max(1.0)),
            };
            if !is_close(found, exact, floor) {
                mismatches.push(format!("{name}({}), part {k}: {found:e} for {exact:e}", row.arguments.join(", ")));
            }
        }
    }
    mismatches
}

#[test]
fn values_and_derivatives_match_the_table() {
    let rows: Vec<_> = include_str!("table.txt")
        .lines()
        .map(|line| {
            let (call, exact) = line.split_once(" = ").unwrap();
            let (name, arguments) = call.split_once(' ').unwrap();
            let exact = exact.split(' ').map(|text| text.parse().unwrap()).collect();
            Row { name, arguments: arguments.split(' ').collect(), exact }
        })
        .collect();
    let groups = rows.chunk_by(|a, b| a.name == b.name && a.is_integer() == b.is_integer());
    let mismatches: Vec<_> = groups.flat_map(mismatches).collect();
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}
