//! A whole protocol for `shiftwork-call`, and eight threads that share one connection with it.
//!
//! A frame is one line: an id, a space, and text. The server answers in capitals.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;
use std::time::Duration;

use shiftwork_call::{BoxError, Connector, Frame, Protocol};

struct Lines;

impl Protocol for Lines {
    type Outgoing = str;
    type Incoming = String;

    fn frame_len(&self, buffered: &[u8]) -> Result<Option<usize>, BoxError> {
        Ok(buffered
            .iter()
            .position(|&byte| byte == b'\n')
            .map(|end| end + 1))
    }

    fn classify(&self, frame: &[u8]) -> Frame {
        split(frame).map_or(Frame::Ignore, |(id, _)| Frame::Reply(id))
    }

    fn encode(&self, id: u64, text: &str) -> Result<Vec<u8>, BoxError> {
        if text.contains('\n') {
            return Err("a request must be one line".into());
        }
        Ok(format!("{id} {text}\n").into_bytes())
    }

    fn decode(&self, frame: &[u8]) -> Result<String, BoxError> {
        let (_, text) = split(frame).ok_or("not a reply")?;
        Ok(text.to_owned())
    }
}

fn split(frame: &[u8]) -> Option<(u64, &str)> {
    let (id, text) = str::from_utf8(frame)
        .ok()?
        .strip_suffix('\n')?
        .split_once(' ')?;
    Some((id.parse().ok()?, text))
}

fn main() -> Result<(), BoxError> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    thread::spawn(move || serve(&listener));

    let client = Connector::new()?
        .client(address, Lines)
        .timeout(Duration::from_secs(5))
        .build()?;
    thread::scope(|scope| {
        for caller in 1..=8 {
            let client = &client;
            scope.spawn(
                move || match client.call(&format!("hello from caller {caller}")) {
                    Ok(reply) => println!("{reply}"),
                    Err(error) => eprintln!("caller {caller}: {error}"),
                },
            );
        }
    });
    let stats = client.stats();
    println!(
        "{} replies to {} writes on {} connection",
        stats.replied, stats.writes, stats.connects
    );
    Ok(())
}

fn serve(listener: &TcpListener) -> io::Result<()> {
    let (socket, _) = listener.accept()?;
    for line in BufReader::new(&socket).lines() {
        (&socket).write_all((line?.to_uppercase() + "\n").as_bytes())?;
    }
    Ok(())
}
