//! The cheapest possible peer, and the protocol that it happens to speak.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use shiftwork::Timer;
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

/// Gives each connection to `echo`. Answers each line of input with its port, until the input ends.
pub(crate) fn serve(echo: fn(TcpStream) -> io::Result<()>) -> Result<(), BoxError> {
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
pub(crate) fn at_once(mut socket: TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut buffer = vec![0; 64 << 10];
    while let len @ 1.. = socket.read(&mut buffer)? {
        socket.write_all(&buffer[..len])?;
    }
    Ok(())
}

/// Writes each frame back after 100 to 200 µs, which is about the worst that convoys can meet.
pub(crate) fn unevenly(socket: TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let (socket, timer) = (Arc::new(socket), Timer::new());
    let mut input = io::BufReader::new(&*socket);
    loop {
        let (mut frame, socket) = ([0; ID + BODY], socket.clone());
        input.read_exact(&mut frame)?;
        let delay = Duration::from_micros(fastrand::u64(100..=200));
        let set = timer.after(delay, move || drop((&*socket).write_all(&frame)));
        set.map_err(|_| io::Error::other("the timer has stopped"))?;
    }
}
