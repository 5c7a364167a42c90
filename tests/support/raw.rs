//! A client that sends any message and shows each reply, for what drivers hide or never do.

use std::io::{BufReader, Read, Write};
use std::net::TcpStream;

use bytes::{Buf, BufMut};

use super::{PATIENCE, Server};

pub struct Raw {
    socket: BufReader<TcpStream>,
    port: u16,
    /// The process id and secret that cancel this connection's statements.
    pub key: [u8; 8],
}

impl Raw {
    /// Connects and says nothing.
    pub fn open(server: &Server) -> Self {
        Self::dial(server.port())
    }

    pub fn connect(server: &Server) -> Self {
        let mut raw = Self::open(server);
        raw.startup(3 << 16, &["user", "tester"]).until_ready();
        raw
    }

    fn dial(port: u16) -> Self {
        let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_nodelay(true).unwrap();
        Self { socket: BufReader::new(socket), port, key: [0; 8] }
    }

    pub fn write(&mut self, bytes: &[u8]) -> &mut Self {
        self.socket.get_mut().write_all(bytes).unwrap();
        self
    }

    /// A message with no type byte.
    pub fn opening(&mut self, code: u32, body: &[u8]) -> &mut Self {
        self.write(&[&(body.len() as u32 + 8).to_be_bytes(), &code.to_be_bytes(), body].concat())
    }

    /// `parameters` are names and values in turn.
    pub fn startup(&mut self, version: u32, parameters: &[&str]) -> &mut Self {
        self.opening(version, &[strings(parameters), vec![0]].concat())
    }

    pub fn send(&mut self, kind: u8, body: &[u8]) -> &mut Self {
        self.write(&[&[kind][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat())
    }

    pub fn query(&mut self, sql: &str) -> &mut Self {
        self.send(b'Q', &strings(&[sql]))
    }

    pub fn parse(&mut self, name: &str, sql: &str, oids: &[u32]) -> &mut Self {
        let mut body = strings(&[name, sql]);
        body.put_u16(oids.len() as u16);
        oids.iter().for_each(|oid| body.put_u32(*oid));
        self.send(b'P', &body)
    }

    /// Each parameter comes with its format code.
    pub fn bind(
        &mut self,
        portal: &str,
        statement: &str,
        parameters: &[(u16, &[u8])],
        formats: &[u16],
    ) -> &mut Self {
        let mut body = strings(&[portal, statement]);
        body.put_u16(parameters.len() as u16);
        parameters.iter().for_each(|(format, _)| body.put_u16(*format));
        body.put_u16(parameters.len() as u16);
        for (_, value) in parameters {
            body.put_u32(value.len() as u32);
            body.put_slice(value);
        }
        body.put_u16(formats.len() as u16);
        formats.iter().for_each(|format| body.put_u16(*format));
        self.send(b'B', &body)
    }

    /// `target` is `S` for a statement or `P` for a portal, and then its name.
    pub fn describe(&mut self, target: &str) -> &mut Self {
        self.send(b'D', &strings(&[target]))
    }

    pub fn close(&mut self, target: &str) -> &mut Self {
        self.send(b'C', &strings(&[target]))
    }

    pub fn execute(&mut self, portal: &str, max_rows: u32) -> &mut Self {
        self.send(b'E', &[strings(&[portal]), max_rows.to_be_bytes().into()].concat())
    }

    /// Sends Sync and gives the replies.
    pub fn sync(&mut self) -> String {
        self.send(b'S', &[]).until_ready()
    }

    /// Sends a cancel request with this connection's key, and waits until it has been read.
    pub fn cancel(&self) {
        assert_eq!(Self::dial(self.port).opening(80_877_102, &self.key).reply(), "EOF");
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.socket.by_ref().bytes().next().transpose().unwrap()
    }

    /// The replies up to ReadyForQuery or the end of the stream, joined by `; `.
    pub fn until_ready(&mut self) -> String {
        let mut replies = vec![self.reply()];
        while replies.last().is_some_and(|last| !last.starts_with("Ready") && last != "EOF") {
            replies.push(self.reply());
        }
        replies.join("; ")
    }

    /// The next message in short. A column is `name:oid:format`, with any modifier behind.
    pub fn reply(&mut self) -> String {
        let Some(kind) = self.byte() else { return "EOF".into() };
        let mut length = [0; 4];
        self.socket.read_exact(&mut length).unwrap();
        let mut body = vec![0; u32::from_be_bytes(length) as usize - 4];
        self.socket.read_exact(&mut body).unwrap();
        let body = &mut &body[..];
        match kind {
            b'1' => "Parsed".into(),
            b'2' => "Bound".into(),
            b'3' => "Closed".into(),
            b'n' => "NoData".into(),
            b's' => "Suspended".into(),
            b'G' => "CopyIn".into(),
            b'H' => "CopyOut".into(),
            b'd' => format!("Data {}", hex(body)),
            b'c' => "Done".into(),
            b'I' => "Empty".into(),
            b'C' => string(body),
            b'R' => format!("Authentication {}", body.get_u32()),
            b'Z' => format!("Ready {}", char::from(body.get_u8())),
            b'S' => format!("{}={}", string(body), string(body)),
            b'v' => format!("Version {:#x} without {}", body.get_u32(), body.get_u32()),
            b't' => format!("Parameters {}", list(body, |body| body.get_u32().to_string())),
            b'T' => format!("Columns {}", list(body, column)),
            b'D' => format!("Row {}", list(body, value)),
            b'K' => {
                body.copy_to_slice(&mut self.key);
                "Key".into()
            }
            b'E' | b'N' => {
                let fields = body
                    .split(|byte| *byte == 0)
                    .filter(|field| matches!(field, [b'S' | b'C', ..]));
                fields
                    .map(|field| String::from_utf8_lossy(&field[1..]))
                    .collect::<Vec<_>>()
                    .join(" ")
            }
            other => panic!("unexpected message {:?}", char::from(other)),
        }
    }
}

fn strings(texts: &[&str]) -> Vec<u8> {
    texts.iter().flat_map(|text| text.bytes().chain([0])).collect()
}

fn string(body: &mut &[u8]) -> String {
    let text = body.split_off(..body.iter().position(|byte| *byte == 0).unwrap()).unwrap();
    body.advance(1);
    String::from_utf8(text.into()).unwrap()
}

fn list(body: &mut &[u8], item: fn(&mut &[u8]) -> String) -> String {
    (0..body.get_u16()).map(|_| item(body)).collect::<Vec<_>>().join("|")
}

fn column(body: &mut &[u8]) -> String {
    let name = string(body);
    body.advance(6);
    match (body.get_u32(), body.get_i16(), body.get_i32(), body.get_i16()) {
        (oid, _, -1, format) => format!("{name}:{oid}:{format}"),
        (oid, _, modifier, format) => format!("{name}:{oid}:{format}:{modifier:#x}"),
    }
}

/// Text as it is, and anything else in hex.
fn value(body: &mut &[u8]) -> String {
    let Ok(length) = usize::try_from(body.get_i32()) else { return "NULL".into() };
    let bytes = body.split_off(..length).unwrap();
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains(char::is_control) => text.into(),
        _ => hex(bytes),
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
