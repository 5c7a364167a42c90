//! Transactions, cursors, COPY, logins and TLS.
