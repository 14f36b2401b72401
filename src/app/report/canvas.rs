//! A framed plot as inline SVG, and text that is safe in a page.

use std::fmt::Write;

use crate::app::rounding::to_spread;

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;").replace('\0', "")
}

/// The values at the two ends of an axis.
#[derive(Clone, Copy)]
pub struct Axis {
    pub low: f64,
    pub high: f64,
    is_labelled: bool,
}

impl Axis {
    pub fn hidden(low: f64, high: f64) -> Self {
        Axis { low, high, is_labelled: false }
    }

    /// Covers the finite values, but for the share `trimmed` at each end.
    pub fn over(values: impl IntoIterator<Item = f64>, trimmed: f64) -> Self {
        let sorted = sorted_finite(values);
        let cut = (sorted.len() as f64 * trimmed) as usize;
        let (low, high) = sorted.get(cut).map_or((0.0, 0.0), |&low| (low, sorted[sorted.len() - 1 - cut]));
        let padding = if low == high { low.abs().max(1.0) / 2.0 } else { 0.0 };
        Axis { low: low - padding, high: high + padding, is_labelled: true }
    }

    /// From 0 to 1 along the axis.
    pub fn share(self, value: f64) -> f64 {
        (value - self.low) / (self.high - self.low)
    }

    fn label(self, value: f64) -> String {
        if self.is_labelled { to_spread(value, (self.high - self.low) * 3.0) } else { String::new() }
    }
}

pub fn sorted_finite(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut sorted: Vec<f64> = values.into_iter().filter(|value| value.is_finite()).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    sorted
}

pub struct Canvas {
    svg: String,
    x: Axis,
    y: Axis,
    left: f64,
    width: f64,
    height: f64,
}

impl Canvas {
    /// `names` are those of the horizontal and the vertical axis.
    pub fn new([width, height]: [f64; 2], x: Axis, y: Axis, names: [&str; 2]) -> Self {
        let left = if y.is_labelled { 46.0 } else { 1.0 };
        let (inner_width, inner_height) = (width - left - 1.0, height - 17.0);
        let [x_name, y_name] = names.map(escape);
        let (below, middle) = (height - 4.0, left + inner_width / 2.0);
        let svg = format!(
            "<svg width='{width}' height='{height}' viewBox='0 0 {width} {height}' role='img'><title>{y_name} {x_name}</title>\
             <rect x='{left}' y='0.5' width='{inner_width}' height='{inner_height}'/>\
             <text x='{left}' y='{below}'>{}</text><text x='{width}' y='{below}' text-anchor='end'>{}</text>\
             <text x='{middle}' y='{below}' text-anchor='middle'>{x_name}</text>\
             <text x='42' y='10' text-anchor='end'>{}</text><text x='42' y='{inner_height}' text-anchor='end'>{}</text>\
             <text transform='translate(38 {}) rotate(-90)' text-anchor='middle'>{y_name}</text>",
            x.label(x.low),
            x.label(x.high),
            y.label(y.high),
            y.label(y.low),
            inner_height / 2.0,
        );
        Canvas { svg, x, y, left, width: inner_width, height: inner_height }
    }

    /// Draws finite points, each between two SVG path commands. Those off the canvas go to its edge.
    fn path(&mut self, class: &str, points: impl IntoIterator<Item = (f64, f64)>, between: &str, end: &str) {
        let mut commands = String::new();
        for (x, y) in points.into_iter().filter(|(x, y)| x.is_finite() && y.is_finite()) {
            let x = self.left + self.x.share(x).clamp(0.0, 1.0) * self.width;
            let y = (1.0 - self.y.share(y).clamp(0.0, 1.0)) * self.height;
            let _ = write!(commands, "{}{x:.1} {y:.1}", if commands.is_empty() { "M" } else { between });
        }
        if !commands.is_empty() {
            let _ = write!(self.svg, "<path class='{class}' d='{commands}{end}'/>");
        }
    }

    pub fn line(&mut self, class: &str, points: impl IntoIterator<Item = (f64, f64)>) {
        self.path(class, points, " ", "");
    }

    pub fn dots(&mut self, class: &str, points: impl IntoIterator<Item = (f64, f64)>) {
        self.path(class, points, "h0M", "h0");
    }

    /// Bars of equal width across the canvas, standing on `base`.
    pub fn bars(&mut self, class: &str, base: f64, heights: &[f64]) {
        let Axis { low, high, .. } = self.x;
        let edge = |index: usize| low + (high - low) * index as f64 / heights.len() as f64;
        let tops = heights
            .iter()
            .enumerate()
            .flat_map(|(index, height)| [(edge(index), base + height), (edge(index + 1), base + height)]);
        self.path(&format!("{class} bars"), tops.chain([(high, base), (low, base)]), " ", "z");
    }

    pub fn finish(self) -> String {
        self.svg + "</svg>"
    }
}
