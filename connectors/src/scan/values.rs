//! What a scan gets from the reader of a format.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt32Array};
use arrow::compute::{concat, take};
use kiri_common::{Error, Result};

/// Reads a morsel in chunks of rows. A column is asked for only when it is needed, and only for
/// the rows that the filters have left by then.
pub(crate) trait Reader: Send {
    /// Goes on to the next chunk, and gives its number of rows.
    fn advance(&mut self) -> Result<Option<usize>>;

    /// The chunk's column at `index` of the [`Request`](super::Request), at most once. `picks`
    /// ascend and are not empty.
    fn column(&mut self, index: usize, picks: Option<&[u32]>) -> Result<Values>;
}

/// Some rows of the columns of a [`Request`](super::Request).
#[derive(Default)]
pub(crate) struct Chunk {
    pub columns: Vec<ArrayRef>,
    pub rows: usize,
}

pub(crate) type Chunks = Box<dyn Iterator<Item = Result<Chunk>> + Send>;

/// The [`Reader`] for a format that decodes all columns of a chunk together.
pub(super) struct Eager(Chunks, Chunk);

impl Eager {
    pub fn reader(chunks: Chunks) -> Box<dyn Reader> {
        Box::new(Self(chunks, Chunk::default()))
    }
}

impl Reader for Eager {
    fn advance(&mut self) -> Result<Option<usize>> {
        self.1 = Chunk::default();
        let Some(chunk) = self.0.next().transpose()? else { return Ok(None) };
        self.1 = chunk;
        Ok(Some(self.1.rows))
    }

    fn column(&mut self, index: usize, picks: Option<&[u32]>) -> Result<Values> {
        let values = self.1.columns.get(index).ok_or_else(|| Error::internal("no such column"))?;
        Values::Plain(Arc::clone(values)).picked(picks)
    }
}

#[derive(Clone)]
pub(crate) enum Values {
    Plain(ArrayRef),
    /// Every key lies within the dictionary, even that of a NULL.
    Coded {
        dictionary: ArrayRef,
        keys: UInt32Array,
    },
}

impl Values {
    pub fn picked(self, picks: Option<&[u32]>) -> Result<Self> {
        match picks {
            Some(picks) => self.take(&picks.to_vec().into()),
            None => Ok(self),
        }
    }

    pub fn take(&self, picks: &UInt32Array) -> Result<Self> {
        Ok(match self {
            Self::Plain(values) => Self::Plain(take(values, picks, None)?),
            Self::Coded { dictionary, keys } => Self::Coded {
                dictionary: Arc::clone(dictionary),
                keys: take(keys, picks, None)?.as_primitive().clone(),
            },
        })
    }

    pub fn array(&self) -> Result<ArrayRef> {
        Ok(match self {
            Self::Plain(values) => Arc::clone(values),
            Self::Coded { dictionary, keys } => take(dictionary, keys, None)?,
        })
    }

    pub fn concat(pieces: Vec<Self>) -> Result<Self> {
        let joined = |arrays: Vec<ArrayRef>| {
            concat(&arrays.iter().map(|array| array.as_ref()).collect::<Vec<_>>())
        };
        if let [only] = &pieces[..] {
            return Ok(only.clone());
        }
        if let Some(Self::Coded { dictionary, .. }) = pieces.first() {
            let keys = |piece: &Self| match piece {
                Self::Coded { dictionary: own, keys } if Arc::ptr_eq(own, dictionary) => {
                    Some(Arc::new(keys.clone()) as ArrayRef)
                }
                _ => None,
            };
            if let Some(keys) = pieces.iter().map(keys).collect() {
                let keys = joined(keys)?.as_primitive().clone();
                return Ok(Self::Coded { dictionary: Arc::clone(dictionary), keys });
            }
        }
        Ok(Self::Plain(joined(pieces.iter().map(Self::array).collect::<Result<_>>()?)?))
    }
}
