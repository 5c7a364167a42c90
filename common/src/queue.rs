//! A queue that lets a set number of statements run at once, in the order in which they came.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Debug, Default)]
pub struct Queue {
    tickets: Mutex<Tickets>,
    changed: Notify,
}

#[derive(Debug, Default)]
struct Tickets {
    /// Those that run come first.
    held: VecDeque<u64>,
    next: u64,
}

/// A place in a [`Queue`]. Dropping it, before or after its turn, lets the others move up.
#[derive(Debug)]
pub struct Ticket(Arc<Queue>, u64);

impl Queue {
    /// How many run or wait.
    pub fn count(&self) -> usize {
        self.tickets.lock().held.len()
    }

    /// Waits until fewer than `width` earlier tickets are left.
    pub async fn enter(self: &Arc<Self>, width: usize) -> Ticket {
        let ticket = {
            let Tickets { held, next } = &mut *self.tickets.lock();
            *next += 1;
            held.push_back(*next);
            Ticket(Arc::clone(self), *next)
        };
        loop {
            let mut changed = pin!(self.changed.notified());
            changed.as_mut().enable();
            if self.tickets.lock().held.iter().take(width).any(|held| *held == ticket.1) {
                return ticket;
            }
            changed.await;
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.0.tickets.lock().held.retain(|held| *held != self.1);
        self.0.changed.notify_waiters();
    }
}
