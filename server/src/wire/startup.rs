//! The opening of a connection, up to the point where it has a session.

use std::sync::Arc;

use kiri_common::{Error, Result, SqlState, options};
use pgwire::messages::response::{GssEncResponse, SslResponse};
use pgwire::messages::startup::{Authentication, NegotiateProtocolVersion};

use super::frontend::Reader;
use super::input::Input;
use super::output::Output;
use super::violation;
use crate::session::{Engine, Identity, Session};

const PROTOCOL_3_0: i32 = 3 << 16;

/// Requests that pose as protocol versions.
const CANCEL_REQUEST: (u16, u16) = (1234, 5678);
const SSL_REQUEST: (u16, u16) = (1234, 5679);
const GSSENC_REQUEST: (u16, u16) = (1234, 5680);

pub enum Opening {
    Login(Login),
    Cancel { pid: i32, secret: i32 },
}

#[derive(Default)]
pub struct Login {
    user: String,
    database: String,
    settings: Vec<(String, String)>,
}

/// Declines encryption until the client says what it came for.
pub async fn negotiate(input: &mut Input, output: &mut Output) -> Result<Opening> {
    loop {
        let bytes = input.opening().await?;
        let mut body = Reader::new(&bytes);
        match (body.u16()?, body.u16()?) {
            SSL_REQUEST => output.send(SslResponse::Refuse),
            GSSENC_REQUEST => output.send(GssEncResponse::Refuse),
            CANCEL_REQUEST => return Ok(Opening::Cancel { pid: body.i32()?, secret: body.i32()? }),
            (3, minor) => {
                let (login, extensions) = Login::decode(body)?;
                if minor > 0 || !extensions.is_empty() {
                    output.send(NegotiateProtocolVersion::new(PROTOCOL_3_0, extensions));
                }
                return Ok(Opening::Login(login));
            }
            (major, minor) => {
                let error = Error::unsupported(format_args!("frontend protocol {major}.{minor}"));
                return Err(error.detail("Kiri speaks protocol 3.0."));
            }
        }
        output.flush().await?;
    }
}

impl Login {
    /// Also gives the names of the protocol extensions asked for, of which Kiri has none.
    fn decode(mut body: Reader) -> Result<(Self, Vec<String>)> {
        let (mut login, mut extensions) = (Self::default(), Vec::new());
        loop {
            let name = body.string()?;
            if name.is_empty() {
                break;
            }
            match (name, body.string()?) {
                ("user", user) => login.user = user.into(),
                ("database", database) => login.database = database.into(),
                // In front, so that a parameter of its own wins, as in PostgreSQL.
                ("options", line) => _ = login.settings.splice(..0, command_line_settings(line)?),
                ("replication", "false" | "off" | "no" | "0") => {}
                ("replication", _) => return Err(Error::unsupported("replication")),
                _ if name.starts_with("_pq_.") => extensions.push(name.into()),
                (_, value) => login.settings.push((name.into(), value.into())),
            }
        }
        body.finish()?;
        if login.user.is_empty() {
            return Err(violation("no user name specified in startup packet"));
        }
        Ok((login, extensions))
    }

    /// Lets the client in. Everyone is trusted, which is why only loopback is served.
    pub fn admit(
        self,
        engine: &Arc<Engine>,
        client: Option<std::net::SocketAddr>,
        output: &mut Output,
    ) -> Result<Session> {
        let Self { user, database, settings } = self;
        output.send(Authentication::Ok);
        let database = if database.is_empty() { user.clone() } else { database };
        let mut session =
            Session::new(Arc::clone(engine), Identity { user, database, admin: true, client });
        session.set_at_startup(&settings)?;
        Ok(session)
    }
}

/// The settings in `options`, each written `-c name=value`, `-cname=value` or `--name=value`.
fn command_line_settings(line: &str) -> Result<Vec<(String, String)>> {
    let mut words = split_words(line).into_iter();
    let mut settings = Vec::new();
    while let Some(word) = words.next() {
        let setting = match word.strip_prefix("-c").or_else(|| word.strip_prefix("--")) {
            Some("") => words.next(),
            attached => attached.map(str::to_owned),
        };
        let Some((name, value)) = setting.as_deref().and_then(|setting| setting.split_once('='))
        else {
            let message = format!("invalid command-line argument for server process: {word}");
            return Err(Error::new(SqlState::SYNTAX_ERROR, message).hint("Write -c name=value."));
        };
        // PostgreSQL reads a dash as an underscore, but some of Drill's names have real ones.
        let name = if options::find(name).is_ok() { name.into() } else { name.replace('-', "_") };
        settings.push((name, value.into()));
    }
    Ok(settings)
}

/// Splits at white space that no backslash protects.
fn split_words(line: &str) -> Vec<String> {
    let (mut words, mut word) = (Vec::new(), String::new());
    let mut chars = line.chars();
    while let Some(next) = chars.next() {
        match next {
            '\\' => word.extend(chars.next()),
            _ if next.is_ascii_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(next),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}
