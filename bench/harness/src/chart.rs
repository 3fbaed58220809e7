//! Draws each target as a bar that starts at its goal: to the right if met, to the left if missed.

use crate::series::figure;
use crate::target::{Goal, Target};

const WIDTH: f64 = 980.0;
const LINE: f64 = 20.0;
const TOP: f64 = 64.0;
const NAMES_END: f64 = 470.0;
const GOAL_X: f64 = 660.0;
/// The axis is logarithmic, and ends this many doublings from the goal.
const DOUBLINGS: i32 = 3;
const DOUBLING_WIDTH: f64 = 56.0;
const FIGURES_START: f64 = 850.0;

pub(crate) fn draw(targets: &[Target]) -> String {
    let bottom = TOP + LINE * targets.len() as f64;
    let height = bottom + LINE / 2.0;
    let axis: String = (-DOUBLINGS..=DOUBLINGS)
        .map(|step| grid_line(step, bottom))
        .collect();
    let middles = (0..).map(|line| TOP + LINE * (f64::from(line) + 0.5));
    let bars: String = targets
        .iter()
        .zip(middles)
        .map(|(target, y)| bar(target, y))
        .collect();
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12" fill="#1f2328">
<title>Each result against its goal</title>
<rect width="100%" height="100%" fill="#fff"/>
<text x="{GOAL_X}" y="24" text-anchor="middle" font-size="14">Times worse or better than the goal: median and extremes</text>
<text x="{FIGURES_START}" y="54">measured (goal)</text>
{axis}{bars}</svg>
"##
    )
}

fn grid_line(step: i32, bottom: f64) -> String {
    let x = position(2f64.powi(step));
    let times = 1 << step.abs();
    let (label, colour) = match step {
        0 => ("goal".to_owned(), "#1f2328"),
        1.. => (format!("×{times}"), "#d1d9e0"),
        _ => (format!("÷{times}"), "#d1d9e0"),
    };
    format!(
        r#"<path d="M{x} {TOP}V{bottom}" stroke="{colour}"/><text x="{x}" y="54" text-anchor="middle">{label}</text>
"#
    )
}

fn bar(target: &Target, y: f64) -> String {
    let Target { name, series, goal } = target;
    let margins = series.map(|value| match *goal {
        Goal::AtLeast(bound) | Goal::AtMost(bound) if value == bound => 1.0,
        Goal::AtLeast(bound) => value / bound,
        Goal::AtMost(bound) => bound / value,
    });
    let [median, min, max] = [margins.median(), margins.min(), margins.max()].map(position);
    let colour = if target.is_met() {
        "#54aeff"
    } else {
        "#fb8f44"
    };
    let name = name.replace('&', "&amp;").replace('<', "&lt;");
    let measured = figure(series.median());
    let baseline = y + 4.0;
    format!(
        r##"<text x="{NAMES_END}" y="{baseline}" text-anchor="end">{name}</text>
<path d="M{GOAL_X} {y}H{median}" stroke="{colour}" stroke-width="12"/><path d="M{min} {y}H{max}" stroke="#1f2328"/>
<text x="{FIGURES_START}" y="{baseline}">{measured} ({goal})</text>
"##
    )
}

fn position(margin: f64) -> f64 {
    let end = f64::from(DOUBLINGS);
    (GOAL_X + margin.log2().clamp(-end, end) * DOUBLING_WIDTH).round()
}
