//! Plots as inline SVG. Shapes stretch to the page's width, while labels are placed by percent and keep their size.

use std::collections::BTreeSet;

use maud::{Html, html};

use super::format::{format_date, format_number};
use crate::domain::decay::DECAYING_THRESHOLD;
use crate::domain::report::StateCounts;
use crate::util::time::{Time, Zone};

const SAMPLE_COUNT: u32 = 160;
/// The plotted area, in pixels from the top of the figure.
const PLOT_TOP: f64 = 24.0;
const PLOT_HEIGHT: f64 = 150.0;

/// The time range of the horizontal axis.
#[derive(Clone, Copy)]
pub(super) struct TimeAxis {
    start: Time,
    end: Time,
}

impl TimeAxis {
    /// Moves `start` back if the range is shorter than a week.
    pub(super) fn new(start: Time, end: Time) -> Self {
        Self { start: start.min(end.add_days(-7.0)), end }
    }

    fn compute_percent(self, at: Time) -> f64 {
        (100.0 * at.days_since(self.start) / self.end.days_since(self.start).max(1.0)).min(100.0)
    }

    fn format_x_coordinate(self, at: Time) -> String {
        format!("{:.1}%", self.compute_percent(at))
    }

    fn interpolate_time(self, fraction: f64) -> Time {
        self.start.add_days(fraction * self.end.days_since(self.start))
    }

    fn sample_times(self) -> impl Iterator<Item = Time> {
        (0..SAMPLE_COUNT)
            .map(move |step| self.interpolate_time(f64::from(step) / f64::from(SAMPLE_COUNT)))
            .chain([self.end])
    }

    /// Returns the first of `times` in each half percent of the axis.
    fn downsample_times(self, times: &[Time]) -> Vec<Time> {
        let mut seen_buckets = BTreeSet::new();
        let mut samples = Vec::new();
        for &at in times {
            let bucket = (2.0 * self.compute_percent(at)) as u32;
            if seen_buckets.insert(bucket) {
                samples.push(at);
            }
        }
        samples
    }

    /// `depth` is 0 at the top and 1 at the bottom.
    fn format_points(self, points: impl Iterator<Item = (Time, f64)>) -> String {
        points.map(|(at, depth)| format!("{:.2},{:.1} ", self.compute_percent(at), 100.0 * depth)).collect()
    }

    fn render_figure(self, label: &str, shapes: &Html, marks: &Html, zone: &Zone) -> Html {
        let baseline = PLOT_TOP + PLOT_HEIGHT;
        html! {
            svg.plot role="img" aria-label=(label) height=(baseline + 24.0) {
                svg y=(PLOT_TOP) height=(PLOT_HEIGHT) viewBox="0 0 100 100" preserveAspectRatio="none" { (shapes) }
                line.axis x1="0" x2="100%" y1=(baseline) y2=(baseline) {}
                @for (fraction, anchor) in [(0.0, "start"), (0.5, "middle"), (1.0, "end")] {
                    text x=(self.format_x_coordinate(self.interpolate_time(fraction))) y=(baseline + 18.0) text-anchor=(anchor) { (format_date(self.interpolate_time(fraction), zone)) }
                }
                (marks)
            }
        }
    }
}

/// Stacked areas. `history` is oldest first.
pub(super) fn render_state_history(history: &[(Time, StateCounts)], now: Time, zone: &Zone) -> Html {
    let axis = TimeAxis::new(history.first().map_or(now, |(first, _)| *first).max(now.add_days(-3.0 * 365.0)), now);
    let stack_counts = |at: Time| {
        let latest_entry = history[..history.partition_point(|(day, _)| *day <= at)].last();
        let StateCounts { active, decaying, archived } = latest_entry.map(|(_, counts)| *counts).unwrap_or_default();
        [active + decaying + archived, active + decaying, active]
    };
    // The total never decreases, so its maximum is at `now`.
    let total = stack_counts(now)[0];
    let depth = |at, layer: usize| 1.0 - stack_counts(at)[layer] as f64 / total.max(1) as f64;
    let shapes = html! {
        @for (layer, state) in ["archived", "decaying", "active"].into_iter().enumerate() {
            @let tops = axis.sample_times().map(|at| (at, depth(at, layer)));
            // Extend today's value to the right, or the last cycle's changes would have zero width.
            polygon class=(state) transform="scale(0.98 1)"
                points={ "0,100 " (axis.format_points(tops)) "102," (100.0 * depth(now, layer)) " 102,100" } {}
        }
    };
    let marks = html! {
        line.guide x1="0" x2="100%" y1=(PLOT_TOP) y2=(PLOT_TOP) {}
        text y=(PLOT_TOP - 7.0) { (format_number(total)) " in all" }
    };
    axis.render_figure("Active, decaying and archived memories over time", &shapes, &marks, zone)
}

/// `compute_score` returns the decay score at any time. The curve is dashed after `now`.
pub(super) fn render_decay_curve(
    axis: TimeAxis,
    now: Time,
    zone: &Zone,
    uses: &[Time],
    compute_score: impl Fn(Time) -> f64,
) -> Html {
    let uses = axis.downsample_times(uses);
    let jumps = uses.iter().flat_map(|at| [Time::from_seconds(at.to_seconds() - 1), *at]);
    let times: BTreeSet<Time> = axis.sample_times().chain(jumps).chain([now]).collect();
    let shapes = html! {
        polyline.curve points=(axis.format_points(times.range(..=now).map(|at| (*at, compute_score(*at))))) {}
        polyline.curve.ahead points=(axis.format_points(times.range(now..).map(|at| (*at, compute_score(*at))))) {}
    };
    let y = |depth: f64| format!("{:.1}", PLOT_TOP + PLOT_HEIGHT * depth);
    let marks = html! {
        text y=(PLOT_TOP - 9.0) { "fresh" }
        line.guide x1="0" x2="100%" y1=(y(DECAYING_THRESHOLD)) y2=(y(DECAYING_THRESHOLD)) {}
        text y=(y(DECAYING_THRESHOLD + 0.11)) { "decaying" }
        circle.today cx=(axis.format_x_coordinate(now)) cy=(y(compute_score(now))) r="6" { title { "Today" } }
        @for at in &uses {
            circle.dot cx=(axis.format_x_coordinate(*at)) cy=(y(compute_score(*at))) r="4" { title { "Used on " (format_date(*at, zone)) } }
        }
    };
    axis.render_figure("This memory's decay curve, with a dot for each use", &shapes, &marks, zone)
}

/// A dot for each of `times`, on a line from the first to the last.
pub(super) fn render_strip_plot(axis: TimeAxis, times: &[Time]) -> Html {
    html! {
        svg.plot.strip aria-hidden="true" height="20" {
            line.guide x1="0" x2="100%" y1="10" y2="10" {}
            @if let Some((first, last)) = times.iter().min().zip(times.iter().max()) {
                line.curve x1=(axis.format_x_coordinate(*first)) x2=(axis.format_x_coordinate(*last)) y1="10" y2="10" {}
            }
            @for at in axis.downsample_times(times) { circle.dot cx=(axis.format_x_coordinate(at)) cy="10" r="4.5" {} }
        }
    }
}
