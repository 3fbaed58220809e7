//! A non-blocking socket, with or without TLS.
//!
//! The I/O thread may read while a caller writes, so everything here takes `&self`.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use mio::net::TcpStream;
use mio::{Interest, Registry, Token};

use crate::os::Registration;
use crate::settings::Settings;

pub(crate) struct Transport {
    socket: TcpStream,
    /// Present if a caller may read in the I/O thread's place.
    registration: Option<Registration>,
    #[cfg(feature = "tls")]
    tls: Option<crate::tls::Channel>,
}

impl Transport {
    /// Starts to connect. The socket leaves the registry when it is dropped.
    pub(crate) fn dial(
        address: SocketAddr,
        settings: &Settings,
        registry: &Arc<Registry>,
        token: Token,
    ) -> io::Result<Self> {
        let mut socket = TcpStream::connect(address)?;
        registry.register(&mut socket, token, Interest::READABLE | Interest::WRITABLE)?;
        Ok(Self {
            socket,
            // TLS may hold bytes that the socket's readiness does not show.
            registration: Registration::new(registry, token).filter(|_| !settings.uses_tls()),
            #[cfg(feature = "tls")]
            tls: (settings.tls.as_ref().zip(settings.host()))
                .map(|(tls, host)| tls.open(host))
                .transpose()?,
        })
    }

    /// Carries connecting forward. `WouldBlock` until frames can be written.
    pub(crate) fn establish(&self) -> io::Result<()> {
        if let Some(error) = self.socket.take_error()? {
            return Err(error);
        }
        let peer = self
            .socket
            .peer_addr()
            .map_err(|error| match error.kind() {
                ErrorKind::NotConnected => ErrorKind::WouldBlock.into(),
                _ => error,
            })?;
        // Dialling a free local port for long enough ends in a socket connected to itself.
        if peer == self.socket.local_addr()? {
            return Err(ErrorKind::ConnectionRefused.into());
        }
        self.socket.set_nodelay(true)?;
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.tls {
            return tls.handshake(&self.socket);
        }
        Ok(())
    }

    pub(crate) fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.tls {
            return tls.read(&self.socket, buffer);
        }
        (&self.socket).read(buffer)
    }

    /// Whether a read that did not fill its buffer shows that nothing is left, which saves the
    /// system call that would only say `WouldBlock`.
    pub(crate) fn short_read_drains(&self) -> bool {
        #[cfg(feature = "tls")]
        if self.tls.is_some() {
            return false;
        }
        cfg!(target_os = "linux")
    }

    /// Writes `bytes[*written..]` to the socket. After `WouldBlock`, call it again when writable.
    pub(crate) fn write(&self, bytes: &[u8], written: &mut usize) -> io::Result<()> {
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.tls {
            return tls.write(&self.socket, bytes, written);
        }
        let mut write_rest = || {
            while *written < bytes.len() {
                *written += (&self.socket).write(&bytes[*written..])?;
            }
            Ok(())
        };
        let result = write_rest();
        if let Some(registration) = &self.registration {
            registration.note_write(&self.socket, result.is_err());
        }
        result
    }

    pub(crate) fn allows_direct_reads(&self) -> bool {
        self.registration.is_some()
    }

    /// Keeps the I/O thread from hearing that there is something to read.
    pub(crate) fn pause_events(&self) {
        self.registration
            .iter()
            .for_each(|it| it.pause_events(&self.socket));
    }

    pub(crate) fn resume_events(&self) {
        self.registration
            .iter()
            .for_each(|it| it.resume_events(&self.socket));
    }

    /// Whether something came within `wait`, with no error for a read to use up. The end of the
    /// stream counts too.
    pub(crate) fn wait_readable(&self, wait: Duration) -> bool {
        (self.registration.as_ref()).is_some_and(|it| it.wait_readable(&self.socket, wait))
    }

    /// Ends the connection now, even if a writer still holds the socket.
    pub(crate) fn shut_down(&self) {
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.tls {
            tls.close(&self.socket);
        }
        self.registration
            .iter()
            .for_each(|it| it.forget(&self.socket));
        // This fails only if the connection has ended already.
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}
