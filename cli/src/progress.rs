//! Progress on standard error, shown only on a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub fn bar(task: &'static str, steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg:10} {wide_bar} {pos}/{len}, {eta} left")
        .expect("the template is valid");
    ProgressBar::new(steps as u64).with_style(style).with_message(task).with_finish(ProgressFinish::AndClear)
}

/// For steps whose number is not known.
pub fn counter(task: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg:10} {pos}, {per_sec}").expect("the template is valid");
    ProgressBar::no_length().with_style(style).with_message(task).with_finish(ProgressFinish::AndClear)
}
