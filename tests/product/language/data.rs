//! Binding data to declarations.

use vinemc::interface::data::{Values, Variable};

use super::*;

#[test]
fn bad_data() {
    let cases = [
        ("data { int N; vector[2] sigma; }", r#"{"Sigma": [1, 2]}"#),
        ("data { array[2, 2] int n; }", r#"{"n": [[1, 2], [2.5, 4]]}"#),
        ("data { matrix[3, 2] x; }", r#"{"x": [[1, 2, 3], [4, 5, 6]]}"#),
        ("data { int N; vector[N] x; vector[N] y; }", r#"{"x": [1, 2], "y": [1, 2, 3]}"#),
        ("data { int N; vector[N] x; }", r#"{"N": -1, "x": []}"#),
        ("data { int K; array[3] int<lower=1, upper=K> g; }", r#"{"K": 2, "g": [1, 2, 3]}"#),
        ("data { matrix<lower=0>[2, 2] x; }", r#"{"x": [[1, -2], [3, 4]]}"#),
        ("data { array[2] simplex[2] p; }", r#"{"p": [[0.5, 0.5], [0.5, 0.6]]}"#),
        ("data { real x; } transformed data { real<upper=0> y = x; }", r#"{"x": 1}"#),
        ("data { int K; } parameters { simplex[K] p; }", r#"{"K": 0}"#),
    ];
    let text = transcript(cases.map(|(text, data)| (data, failure(text, data))));
    insta::assert_snapshot!(text);
}

#[test]
fn sizes_are_inferred_and_loose_shapes_accepted() {
    let text = "data { int N; int K; int G; matrix[N, K] x; array[N - 1] int<upper=G> g; real one; vector[1] single;
        array[2] int counts; vector[sum(counts)] y; matrix[0, K] empty; vector[0] absent; }
        generated quantities { array[5] real r = {N, K, G, x[1, 2], one + single[1] + y[3]}; }";
    let mut data = json(
        r#"{"x": [[1, 2], [3, 4], [5, 6]], "one": [1], "single": 2, "counts": [1.0, 2], "y": [0, 0, 4], "empty": []}"#,
    );
    let values = Values::Labelled { codes: vec![1, 2], labels: ["a", "b", "c", "d"].map(String::from).into() };
    data.insert("g".into(), Variable { shape: vec![2], values, origin: "data.csv".into() });
    let model = Model::new(define(text).unwrap(), data, 1).unwrap();
    assert_eq!(rows(&model.outputs(None).unwrap(), &[], 1)[0], [3.0, 2.0, 4.0, 2.0, 7.0]);
}
