//! The cheapest possible peer, and the protocol that it happens to speak.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use shiftwork_call::{BoxError, Frame, Protocol};

pub(crate) const BODY: usize = 56;
const ID: usize = 8;

/// Frames of 64 bytes: an id, then the body.
pub(crate) struct Echo;

impl Protocol for Echo {
    type Outgoing = [u8; BODY];
    type Incoming = Vec<u8>;

    fn frame_len(&self, _: &[u8]) -> Result<Option<usize>, BoxError> {
        Ok(Some(ID + BODY))
    }

    fn classify(&self, frame: &[u8]) -> Frame {
        frame
            .first_chunk()
            .map_or(Frame::Ignore, |&id| Frame::Reply(u64::from_be_bytes(id)))
    }

    fn encode(&self, id: u64, body: &[u8; BODY]) -> Result<Vec<u8>, BoxError> {
        Ok([&id.to_be_bytes()[..], body].concat())
    }

    fn decode(&self, frame: &[u8]) -> Result<Vec<u8>, BoxError> {
        Ok(frame[ID..].to_vec())
    }
}

/// Echoes on each connection. Answers each line of input with its port, until the input ends.
pub(crate) fn serve() -> Result<(), BoxError> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let port = listener.local_addr()?.port();
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            thread::spawn(move || echo(socket));
        }
    });
    io::stdin().lines().for_each(|_| println!("{port}"));
    Ok(())
}

/// Writes back whatever it reads.
fn echo(mut socket: TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut buffer = vec![0; 64 << 10];
    while let len @ 1.. = socket.read(&mut buffer)? {
        socket.write_all(&buffer[..len])?;
    }
    Ok(())
}
