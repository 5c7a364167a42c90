//! The keys with which one connection cancels the statement of another.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::watch::Canceller;

#[derive(Default)]
pub struct Keys(Mutex<Table>);

#[derive(Default)]
struct Table {
    last_pid: i32,
    by_pid: HashMap<i32, (i32, Arc<Canceller>)>,
}

/// A connection's key, which is valid until it is dropped.
pub struct Key<'a> {
    keys: &'a Keys,
    pub pid: i32,
    pub secret: i32,
    pub canceller: Arc<Canceller>,
}

impl Keys {
    pub fn issue(&self) -> Key<'_> {
        let (secret, canceller) = (rand::random(), Arc::default());
        let mut table = self.0.lock();
        loop {
            let pid = table.last_pid.checked_add(1).unwrap_or(1);
            table.last_pid = pid;
            if let Entry::Vacant(free) = table.by_pid.entry(pid) {
                free.insert((secret, Arc::clone(&canceller)));
                return Key { keys: self, pid, secret, canceller };
            }
        }
    }

    /// A wrong key is ignored in silence, as in PostgreSQL.
    pub fn cancel(&self, pid: i32, secret: i32) {
        if let Some((_, canceller)) =
            self.0.lock().by_pid.get(&pid).filter(|(own, _)| *own == secret)
        {
            canceller.cancel();
        }
    }
}

impl Drop for Key<'_> {
    fn drop(&mut self) {
        self.keys.0.lock().by_pid.remove(&self.pid);
    }
}
