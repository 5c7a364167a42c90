//! One session's view of the stored tables: its temporary ones, and what its transaction has
//! written and not yet committed.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use kiri_common::{Activity, Error, Options, Result, SqlState, options};
use parking_lot::Mutex;

use super::draft::Locks;
use super::{Draft, Intent, META_FOLDER, Manifest, Snapshot, Target};
use crate::files::{Address, Place, is_glob, is_hidden};
use crate::remote::to_the_end;
use crate::view::already_exists;
use crate::{Storage, Table, TableRef, Workspace};

/// How a [`TableRef`]'s path begins if it means a temporary table.
pub const TEMPORARY_PREFIX: &str = "pg_temp.";

#[derive(Clone, Debug)]
pub struct Writes {
    storage: Arc<Storage>,
    state: Arc<Mutex<State>>,
    /// What this statement has read, so that it sees one version of a table however often it
    /// names it.
    pins: Arc<Mutex<HashMap<Address, Weak<Snapshot>>>>,
}

#[derive(Debug, Default)]
struct State {
    now: Mark,
    transaction: Option<Transaction>,
}

#[derive(Debug)]
struct Transaction {
    /// Whether it was opened with BEGIN.
    is_block: bool,
    before: Mark,
    /// What it has read, if its reads are repeatable.
    pins: HashMap<Address, Arc<Snapshot>>,
}

/// All that a session has written and not committed, at one moment.
#[derive(Clone, Debug, Default)]
pub struct Mark {
    temporary: BTreeMap<String, Draft>,
    pending: Option<Pending>,
}

/// The one lasting table that a transaction has changed.
#[derive(Clone, Debug)]
struct Pending {
    place: Place,
    dropped: Option<Arc<Snapshot>>,
    draft: Option<Draft>,
}

/// What a folder is to a session.
pub(crate) enum Seen {
    Table(Arc<Snapshot>),
    Dropped,
    /// Not a stored table.
    Other,
}

fn is_repeatable(options: &Options) -> bool {
    matches!(options.text(options::TRANSACTION_ISOLATION), "repeatable read" | "serializable")
}

impl Pending {
    fn commit(self, storage: &Storage, activity: &Activity) -> Result<()> {
        match (self.dropped, self.draft) {
            (Some(old), new) => storage.drop_table(old, new.as_ref(), activity),
            (None, Some(mut draft)) => draft.commit(activity),
            (None, None) => Ok(()),
        }?;
        storage.hook().inspect(|hook| hook.changed(self.place.key()));
        Ok(())
    }
}

impl Writes {
    pub fn new(storage: &Arc<Storage>) -> Self {
        Self { storage: Arc::clone(storage), state: Arc::default(), pins: Arc::default() }
    }

    /// The handle for one statement.
    pub fn for_statement(&self) -> Self {
        Self { pins: Arc::default(), ..self.clone() }
    }

    /// Holds writes back until [`Self::commit`]. `is_block` is false for the transaction around
    /// statements that were merely sent together.
    pub fn begin(&self, is_block: bool) {
        let State { now, transaction } = &mut *self.state.lock();
        let opened = || Transaction { is_block, before: now.clone(), pins: HashMap::new() };
        transaction.get_or_insert_with(opened).is_block |= is_block;
        // Nobody waits for a transaction that lasts as long as its client likes.
        if is_block && let Some(Pending { draft: Some(draft), .. }) = &mut now.pending {
            draft.locks = Locks::default();
        }
    }

    fn in_block(&self) -> bool {
        self.state.lock().transaction.as_ref().is_some_and(|transaction| transaction.is_block)
    }

    /// Whether a commit would write anything.
    pub fn is_pending(&self) -> bool {
        self.state.lock().now.pending.is_some()
    }

    /// Ends the transaction. If that fails, all of it is rolled back.
    pub fn commit(&self, activity: &Activity) -> Result<()> {
        self.state.lock().transaction.iter_mut().for_each(|transaction| transaction.pins.clear());
        self.flush(activity).inspect_err(|_| self.rollback())?;
        self.state.lock().transaction = None;
        Ok(())
    }

    /// Commits the lasting table that has been written, if any.
    pub fn flush(&self, activity: &Activity) -> Result<()> {
        let pending = self.state.lock().now.pending.take();
        self.pins.lock().clear();
        pending.map_or(Ok(()), |pending| to_the_end(|| pending.commit(&self.storage, activity)))
    }

    pub fn rollback(&self) {
        let mut state = self.state.lock();
        if let Some(transaction) = state.transaction.take() {
            state.now = transaction.before;
        }
    }

    pub fn mark(&self) -> Mark {
        self.state.lock().now.clone()
    }

    pub fn rollback_to(&self, mark: &Mark) {
        self.state.lock().now = mark.clone();
    }

    pub fn discard_temporary(&self) {
        self.state.lock().now.temporary.clear();
    }

    pub fn temporary_names(&self) -> Vec<String> {
        self.state.lock().now.temporary.keys().cloned().collect()
    }

    pub fn has_temporary(&self, name: &str) -> bool {
        self.state.lock().now.temporary.contains_key(name)
    }

    /// The table that the transaction has made or dropped, and whether it now exists.
    pub fn made_or_dropped(&self) -> Option<(String, bool)> {
        let state = self.state.lock();
        let Pending { place, draft, .. } = state.now.pending.as_ref()?;
        let is_changed = draft.as_ref().is_none_or(|draft| draft.base.is_none());
        is_changed.then(|| (place.path.clone(), draft.is_some()))
    }

    fn pending_at(&self, place: &Place) -> Option<Pending> {
        self.state
            .lock()
            .now
            .pending
            .clone()
            .filter(|pending| pending.place.address == place.address)
    }

    pub(crate) fn see(&self, folder: &Place, options: &Options) -> Result<Seen> {
        if let Some(pinned) = self.pins.lock().get(&folder.address).and_then(Weak::upgrade) {
            return Ok(Seen::Table(pinned));
        }
        let kept = self
            .state
            .lock()
            .transaction
            .as_ref()
            .and_then(|transaction| transaction.pins.get(&folder.address).cloned());
        let snapshot = match (self.pending_at(folder), kept) {
            (Some(Pending { draft: Some(mut draft), .. }), _) => {
                if !is_repeatable(options) {
                    draft.rebase()?;
                }
                draft.view
            }
            (Some(_), _) => return Ok(Seen::Dropped),
            (None, Some(kept)) => kept,
            (None, None) => {
                let newest = match Snapshot::see(&self.storage, folder)? {
                    Seen::Table(newest) => newest,
                    other => return Ok(other),
                };
                if let Some(transaction) = &mut self.state.lock().transaction
                    && transaction.is_block
                    && is_repeatable(options)
                {
                    transaction.pins.insert(folder.address.clone(), Arc::clone(&newest));
                }
                newest
            }
        };
        self.pins.lock().insert(folder.address.clone(), Arc::downgrade(&snapshot));
        Ok(Seen::Table(snapshot))
    }

    /// [`Storage::open_table`] as this session sees it.
    pub fn open_table(
        &self,
        reference: &TableRef,
        options: &Options,
        activity: &Activity,
    ) -> Result<Option<Table>> {
        let temporary = reference.path.strip_prefix(TEMPORARY_PREFIX).and_then(|name| {
            self.state.lock().now.temporary.get(name).map(|draft| Arc::clone(&draft.view))
        });
        match temporary {
            Some(view) => self.storage.table_at(&view, reference, options, activity).map(Some),
            None => self.storage.open_seen(
                reference,
                &|folder| self.see(folder, options),
                options,
                activity,
            ),
        }
    }

    /// The stored table of this name. `None` if there is nothing of that name, and an error if
    /// it is not Kiri's to change.
    pub fn find(&self, target: &Target, options: &Options) -> Result<Option<Arc<Snapshot>>> {
        let (workspace, name) = match target {
            Target::Lasting(workspace, name) => (*workspace, name),
            Target::Temporary(name) => {
                return Ok(self
                    .state
                    .lock()
                    .now
                    .temporary
                    .get(name)
                    .map(|draft| Arc::clone(&draft.view)));
            }
        };
        let folder = self.storage.place(workspace, name)?;
        let refusal =
            |what| Error::new(SqlState::WRONG_OBJECT_TYPE, format!("\"{name}\" is {what}"));
        match self.see(&folder, options)? {
            Seen::Table(snapshot) if !workspace.segments(name)?.is_empty() => Ok(Some(snapshot)),
            Seen::Dropped => Ok(None),
            _ if self.storage.view(workspace, name)?.is_some() => {
                Err(refusal("not a table").hint("It is a view, which DROP VIEW removes."))
            }
            _ if self.holds_anything(&folder)? => Err(refusal("not a table that Kiri wrote")
                .detail("Kiri changes and deletes only what it wrote.")),
            _ => Ok(None),
        }
    }

    /// A remote folder is there only for what it holds, which may be no more than a stage.
    fn holds_anything(&self, folder: &Place) -> Result<bool> {
        match folder.address {
            Address::Local(_) => Ok(folder.metadata()?.is_some()),
            Address::Remote(_) => self.storage.is_occupied(folder),
        }
    }

    /// [`Self::find`], for a table that must exist.
    pub fn get(&self, target: &Target, options: &Options) -> Result<Arc<Snapshot>> {
        self.find(target, options)?.ok_or_else(|| {
            let TableRef { workspace, path, .. } = target.reference();
            self.storage.not_found(workspace, &path)
        })
    }

    /// Whether a table, view or file has this name.
    pub fn is_taken(&self, target: &Target) -> Result<bool> {
        let Target::Lasting(workspace, name) = target else {
            return Ok(self.has_temporary(target.name()));
        };
        match self.pending_at(&self.storage.place(*workspace, name)?) {
            Some(pending) => Ok(pending.draft.is_some()),
            None => self.storage.is_taken(*workspace, name),
        }
    }

    /// Makes `target` the one lasting table that the transaction writes. Gives its place.
    fn claim(&self, target: &Target, activity: &Activity) -> Result<Option<Place>> {
        let Target::Lasting(workspace, name) = target else { return Ok(None) };
        let place = self.storage.place(*workspace, name)?;
        let other = self.state.lock().now.pending.as_ref().map(|pending| pending.place.clone());
        match other.filter(|other| other.address != place.address) {
            Some(other) if self.in_block() => {
                let detail = format!(
                    "A commit is atomic for one table, and \"{}\" has been written.",
                    other.path
                );
                Err(Error::unsupported("writing a second table in one transaction")
                    .detail(detail)
                    .hint("Commit first, or use a temporary table."))
            }
            Some(_) => self.flush(activity).map(|()| Some(place)),
            None => Ok(Some(place)),
        }
    }

    /// A draft of a new table. Nothing is written yet.
    pub fn create(
        &self,
        target: Target,
        manifest: Manifest,
        options: &Options,
        activity: &Activity,
    ) -> Result<Draft> {
        if let Target::Lasting(workspace, name) = &target {
            check_name(*workspace, name)?;
        }
        if self.is_taken(&target)? {
            return Err(already_exists(target.name()));
        }
        let place = self.claim(&target, activity)?;
        place.as_ref().map_or(Ok(()), |place| self.check_place(place, target.name()))?;
        Ok(Draft::of_new(&self.storage, target, place, manifest, options))
    }

    fn check_place(&self, place: &Place, name: &str) -> Result<()> {
        if self.storage.place(Workspace::Tmp, "").is_ok_and(|tmp| tmp.address == place.address) {
            return Err(already_exists(name).detail("It is the folder of the workspace dfs.tmp."));
        }
        let mut above =
            std::iter::successors(place.address.parent(), Address::parent).take_while(|folder| {
                folder.local().is_none_or(|real| real.starts_with(self.storage.root()))
            });
        match above.any(|folder| matches!(folder.child(META_FOLDER).metadata(), Ok(Some(_)))) {
            true => Err(Error::new(
                SqlState::INVALID_NAME,
                format!("\"{name}\" would lie inside another table"),
            )),
            false => Ok(()),
        }
    }

    /// A draft of an existing table, with what the transaction has written so far.
    pub fn open(
        &self,
        target: Target,
        intent: Intent,
        options: &Options,
        activity: &Activity,
    ) -> Result<Draft> {
        let found = self.get(&target, options)?;
        let place = self.claim(&target, activity)?;
        let held = match &place {
            Some(place) => self.pending_at(place).and_then(|pending| pending.draft),
            None => self.state.lock().now.temporary.get(target.name()).cloned(),
        };
        let mut draft = match held {
            Some(draft) => Draft { options: options.clone(), ..draft },
            None => Draft::of_committed(&self.storage, target, found, options),
        };
        let in_block = self.in_block();
        if !in_block {
            draft.wait_for(intent, activity)?;
        } else if intent > Intent::Append && draft.base.is_some() {
            draft.stage.mark_replacing().map_err(|error| draft.failed(&error))?;
        }
        if !(in_block && is_repeatable(options)) {
            draft.rebase()?;
        }
        if let Some(place) = place {
            self.pins.lock().insert(place.address, Arc::downgrade(&draft.view));
        }
        Ok(draft)
    }

    /// Makes `draft` the session's table. Outside a transaction, that commits it.
    pub fn keep(&self, draft: Draft, activity: &Activity) -> Result<()> {
        if let Target::Temporary(name) = &draft.target {
            self.state.lock().now.temporary.insert(name.clone(), draft);
            return Ok(());
        }
        let place = draft.view.folder.clone();
        let dropped = self.pending_at(&place).and_then(|pending| pending.dropped);
        self.hold(Pending { place, dropped, draft: Some(draft) }, activity)
    }

    pub fn drop_table(
        &self,
        target: &Target,
        options: &Options,
        activity: &Activity,
    ) -> Result<()> {
        let Some(table) = self.find(target, options)? else { return Ok(()) };
        let Some(place) = self.claim(target, activity)? else {
            self.state.lock().now.temporary.remove(target.name());
            return Ok(());
        };
        let dropped = match self.pending_at(&place) {
            Some(Pending { dropped, draft, .. }) => dropped.or(draft.and_then(|draft| draft.base)),
            None => Some(Arc::clone(&table)),
        };
        drop(table);
        self.hold(Pending { place, dropped, draft: None }, activity)
    }

    fn hold(&self, pending: Pending, activity: &Activity) -> Result<()> {
        let mut state = self.state.lock();
        state.now.pending = Some(pending);
        let waits = state.transaction.is_some();
        drop(state);
        self.pins.lock().clear();
        if waits { Ok(()) } else { self.flush(activity) }
    }
}

fn check_name(workspace: Workspace, name: &str) -> Result<()> {
    let segments = workspace.segments(name)?;
    if segments.is_empty() || segments.iter().any(|segment| is_hidden(segment) || is_glob(segment))
    {
        return Err(Error::new(
            SqlState::INVALID_NAME,
            format!("\"{name}\" is not a name for a table"),
        )
        .detail("A name cannot be empty, begin with a dot or an underscore, or hold a glob."));
    }
    Ok(())
}
