//! The bar that the shell shows while a long statement runs.

use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use kiri_common::Activity;
use tokio_util::task::AbortOnDropHandle;

/// A quicker statement would only make the bar flicker.
const DELAY: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);

const WAITING: &str = "{spinner} {elapsed}";
const READING: &str = "{spinner} {elapsed} [{bar:30}] {bytes} of {total_bytes}";

/// Dropping it clears the bar.
pub struct Progress {
    bar: ProgressBar,
    _ticker: AbortOnDropHandle<()>,
}

impl Progress {
    pub fn start(activity: &Arc<Activity>) -> Self {
        let bar = ProgressBar::hidden();
        let ticker = tokio::spawn(follow(bar.clone(), Arc::clone(activity)));
        Self { bar, _ticker: AbortOnDropHandle::new(ticker) }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

async fn follow(bar: ProgressBar, activity: Arc<Activity>) {
    tokio::time::sleep(DELAY).await;
    bar.set_draw_target(ProgressDrawTarget::stderr());
    loop {
        let (read, planned) = activity.progress();
        if let Ok(style) =
            ProgressStyle::with_template(if planned == 0 { WAITING } else { READING })
        {
            bar.set_style(style.progress_chars("=> "));
        }
        bar.update(|state| {
            state.set_len(planned.max(read));
            state.set_pos(read);
        });
        tokio::time::sleep(TICK).await;
    }
}
