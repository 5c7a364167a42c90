//! A real driver, with results cut down to strings that are easy to compare.

use std::future::poll_fn;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_postgres::error::DbError;
use tokio_postgres::{AsyncMessage, Config, NoTls, SimpleQueryMessage};

pub struct Client {
    inner: tokio_postgres::Client,
    notices: Arc<Mutex<Vec<String>>>,
}

impl Client {
    pub(super) async fn connect(
        port: u16,
        user: &str,
        password: &str,
    ) -> Result<Self, tokio_postgres::Error> {
        let mut config = Config::new();
        config.host("127.0.0.1").port(port).user(user).password(password);
        let (inner, mut connection) = config.connect(NoTls).await?;
        let notices = Arc::new(Mutex::new(Vec::new()));
        let received = Arc::clone(&notices);
        tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await
            {
                if let AsyncMessage::Notice(notice) = message {
                    received.lock().push(notice.message().to_owned());
                }
            }
        });
        Ok(Self { inner, notices })
    }

    /// Each row's values joined by `|`, with NULL as `NULL`.
    pub async fn rows(&self, sql: &str) -> Vec<String> {
        let messages =
            self.simple_query(sql).await.unwrap_or_else(|error| panic!("{sql}\n{error:?}"));
        let rows = messages.iter().filter_map(|message| {
            let SimpleQueryMessage::Row(row) = message else { return None };
            let values: Vec<_> =
                (0..row.len()).map(|column| row.get(column).unwrap_or("NULL")).collect();
            Some(values.join("|"))
        });
        rows.collect()
    }

    pub async fn run(&self, sql: &str) {
        self.rows(sql).await;
    }

    pub async fn error(&self, sql: &str) -> DbError {
        let Err(error) = self.simple_query(sql).await else { panic!("{sql}\ndid not fail") };
        error.as_db_error().unwrap_or_else(|| panic!("{sql}\n{error:?}")).clone()
    }

    /// The messages of the notices that came since the last call.
    pub fn notices(&self) -> Vec<String> {
        std::mem::take(&mut self.notices.lock())
    }
}

impl Deref for Client {
    type Target = tokio_postgres::Client;

    fn deref(&self) -> &Self::Target {
        &self.inner
    }
}

impl DerefMut for Client {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.inner
    }
}
