//! Who may come in: the users of the data directory, their passwords, and TLS.

pub mod scram;
mod tls;
mod users;

use std::net::IpAddr;
use std::sync::Arc;

use kiri_common::{Error, Result, SqlState};
use rustls::ServerConfig;
pub use tls::{Tls, tls_acceptor};
pub use users::Users;

use self::scram::Verifier;

/// What a user may do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Role {
    pub admin: bool,
    /// Changes with the password, and tells nothing about it.
    pub stamp: String,
}

/// The rules of entry that every port of a server shares. The users are read at each login, so
/// that `kiri user` needs no restart.
pub struct Gate {
    users: Users,
    tls: Option<Tls>,
    is_loopback_only: bool,
}

impl Gate {
    /// For a server that is to listen on `address`.
    pub fn open(users: Users, tls: Option<Tls>, address: IpAddr) -> Result<Self> {
        let is_loopback_only = is_loopback(address);
        if users.load()?.is_empty() && !is_loopback_only {
            let message =
                format!("host \"{address}\" is not a loopback address, and there are no users");
            return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
                .detail("Without users Kiri asks for no password, so anyone who could connect could read the files.")
                .hint("Add one with: kiri user add NAME --admin"));
        }
        if tls.is_none() && !is_loopback_only {
            tracing::warn!("queries and results travel unencrypted; give --tls-cert and --tls-key");
        }
        Ok(Self { users, tls, is_loopback_only })
    }

    /// Whether `peer` is let in as an admin, under any name and with no password. A server that
    /// others can reach trusts nobody, even once its last user is removed.
    pub fn trusts(&self, peer: IpAddr) -> Result<bool> {
        Ok(self.is_loopback_only && is_loopback(peer) && self.users.load()?.is_empty())
    }

    pub fn role(&self, name: &str) -> Result<Option<Role>> {
        self.challenge(name).map(|(_, role)| role)
    }

    /// What a password for `name` is checked against, and the role that it then gives. An unknown
    /// name gets a verifier too, so that nobody can tell it from a wrong password.
    pub fn challenge(&self, name: &str) -> Result<(Verifier, Option<Role>)> {
        let users = self.users.load()?;
        let Some(user) = users.get(name) else { return Ok((users.decoy(name), None)) };
        let role = Role { admin: user.admin, stamp: user.verifier.stamp() };
        Ok((user.verifier.clone(), Some(role)))
    }

    /// Takes some milliseconds, by design.
    pub fn check_password(&self, name: &str, password: &str) -> Result<Role> {
        let (verifier, role) = self.challenge(name)?;
        let is_right = verifier.accepts(password);
        role.filter(|_| is_right).ok_or_else(|| wrong_password(name))
    }

    pub fn tls(&self) -> Option<Arc<ServerConfig>> {
        self.tls.as_ref().map(|tls| Arc::clone(&tls.config))
    }

    /// With a certificate, nothing that leaves the machine is plain text.
    pub fn requires_tls(&self, peer: IpAddr) -> bool {
        self.tls.is_some() && !is_loopback(peer)
    }

    /// What ties a SCRAM exchange to this server's certificate.
    pub fn channel_binding(&self) -> Option<&[u8]> {
        self.tls.as_ref()?.end_point.as_deref()
    }
}

pub fn wrong_password(name: &str) -> Error {
    Error::new(
        SqlState::INVALID_PASSWORD,
        format!("password authentication failed for user \"{name}\""),
    )
}

fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    #[test]
    fn only_a_loopback_server_without_users_trusts() {
        let folder = tempfile::tempdir().unwrap();
        let users = Users::new(folder.path());
        let (local, anywhere) = (Ipv4Addr::LOCALHOST.into(), Ipv4Addr::UNSPECIFIED.into());
        assert!(Gate::open(users.clone(), None, anywhere).is_err());
        let private = Gate::open(users.clone(), None, local).unwrap();
        assert!(private.trusts(local).unwrap());
        assert!(!private.trusts(anywhere).unwrap());

        users.add("ann", "pencil", true, false).unwrap();
        let public = Gate::open(users.clone(), None, anywhere).unwrap();
        assert!(!private.trusts(local).unwrap());
        assert!(public.check_password("ann", "pencil").unwrap().admin);
        assert!(public.check_password("ann", "pen").is_err());
        assert!(public.check_password("bob", "pencil").is_err());

        users.remove("ann").unwrap();
        assert!(private.trusts(local).unwrap());
        assert!(!public.trusts(local).unwrap());
    }
}
