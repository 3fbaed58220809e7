//! TLS, by rustls.

use std::fmt;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use mio::net::TcpStream;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, ClientConnection};
use shiftwork_tls::Verifier;

use crate::error::ConfigError;

/// Whom a client trusts over TLS 1.2 or 1.3, and who it says it is. Needs the feature `tls`.
///
/// The server's certificate and name are always checked.
///
/// ```no_run
/// let tls = shiftwork_call::Tls::with_roots(&std::fs::read("ca.pem")?)?.server_name("rpc.example");
/// # Ok::<(), shiftwork_call::BoxError>(())
/// ```
#[derive(Clone)]
pub struct Tls {
    verifier: Arc<Verifier>,
    config: Arc<ClientConfig>,
    server_name: Option<String>,
}

// rustls's settings lack these only for their trait objects. Without them, any crate in a program
// that turned on `tls` would take them from every client.
impl std::panic::UnwindSafe for Tls {}
impl std::panic::RefUnwindSafe for Tls {}

type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

impl Tls {
    /// Trusts the authorities that the operating system trusts.
    pub fn system_roots() -> Result<Self, ConfigError> {
        let none = || ConfigError("this system has no trusted certificates".to_owned());
        Self::trusting(Verifier::system().ok_or_else(none)?)
    }

    /// Trusts only the certificates in this PEM text: as authorities, or as the server's own. In
    /// the second case the common name counts too, if the certificate has no other names.
    pub fn with_roots(pem: &[u8]) -> Result<Self, ConfigError> {
        Self::trusting(Verifier::listed(certificates(pem)?).map_err(unusable("certificate"))?)
    }

    /// The name that the server's certificate must bear. The default is the address's host.
    #[must_use]
    pub fn server_name(mut self, name: impl Into<String>) -> Self {
        self.server_name = Some(name.into());
        self
    }

    /// Presents this certificate chain to servers that ask for one. Both arguments are PEM text.
    pub fn identity(mut self, chain: &[u8], key: &[u8]) -> Result<Self, ConfigError> {
        let key = PrivateKeyDer::from_pem_slice(key).map_err(unusable("private key"))?;
        self.config = config(&self.verifier, Some((certificates(chain)?, key)))?;
        Ok(self)
    }

    fn trusting(verifier: Verifier) -> Result<Self, ConfigError> {
        Ok(Self {
            config: config(&verifier, None)?,
            verifier: Arc::new(verifier),
            server_name: None,
        })
    }

    pub(crate) fn name_for(&self, host: &str) -> Result<ServerName<'static>, ConfigError> {
        let name = self.server_name.as_deref().unwrap_or(host);
        ServerName::try_from(name.to_owned())
            .map_err(|_| ConfigError(format!("{name:?} is not a valid TLS server name")))
    }

    pub(crate) fn open(&self, host: &str) -> io::Result<Channel> {
        let name = self.name_for(host).map_err(io::Error::other)?;
        let tls = ClientConnection::new(self.config.clone(), name).map_err(io::Error::other)?;
        Ok(Channel(Mutex::new(tls)))
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tls")
            .field("server_name", &self.server_name)
            .finish_non_exhaustive()
    }
}

fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, ConfigError> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem)
        .collect::<Result<_, _>>()
        .map_err(unusable("certificate"))?;
    if found.is_empty() {
        return Err(ConfigError("no PEM certificate was found".to_owned()));
    }
    Ok(found)
}

fn config(
    verifier: &Verifier,
    identity: Option<Identity>,
) -> Result<Arc<ClientConfig>, ConfigError> {
    let builder = verifier.clone().client(rustls::DEFAULT_VERSIONS);
    let builder = builder.map_err(unusable("TLS version"))?;
    Ok(Arc::new(match identity {
        Some((chain, key)) => builder
            .with_client_auth_cert(chain, key)
            .map_err(unusable("identity"))?,
        None => builder.with_no_client_auth(),
    }))
}

fn unusable<E: fmt::Display>(what: &'static str) -> impl Fn(E) -> ConfigError {
    move |error| ConfigError(format!("unusable {what}: {error}"))
}

/// The TLS half of one connection. Its methods mean what the transport's do.
pub(crate) struct Channel(Mutex<ClientConnection>);

impl Channel {
    pub(crate) fn handshake(&self, socket: &TcpStream) -> io::Result<()> {
        let mut tls = self.lock();
        loop {
            send(&mut tls, socket)?;
            if !tls.is_handshaking() {
                return Ok(());
            }
            if receive(&mut tls, socket)? == 0 {
                return Err(io::Error::other(
                    "the peer hung up during the TLS handshake",
                ));
            }
        }
    }

    pub(crate) fn read(&self, socket: &TcpStream, buffer: &mut [u8]) -> io::Result<usize> {
        let mut tls = self.lock();
        loop {
            match tls.reader().read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => receive(&mut tls, socket)?,
                // Frames carry their own length, so a hang-up without notice cuts none unseen.
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(0),
                result => return result,
            };
        }
    }

    pub(crate) fn write(
        &self,
        socket: &TcpStream,
        bytes: &[u8],
        written: &mut usize,
    ) -> io::Result<()> {
        let mut tls = self.lock();
        loop {
            send(&mut tls, socket)?;
            if *written == bytes.len() {
                return Ok(());
            }
            *written += tls.writer().write(&bytes[*written..])?;
        }
    }

    pub(crate) fn close(&self, socket: &TcpStream) {
        let mut tls = self.lock();
        tls.send_close_notify();
        // The notice is a courtesy: the socket closes whether or not it fits.
        let _ = send(&mut tls, socket);
    }

    fn lock(&self) -> MutexGuard<'_, ClientConnection> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn send(tls: &mut ClientConnection, mut socket: &TcpStream) -> io::Result<()> {
    while tls.wants_write() {
        tls.write_tls(&mut socket)?;
    }
    Ok(())
}

fn receive(tls: &mut ClientConnection, mut socket: &TcpStream) -> io::Result<usize> {
    let received = tls.read_tls(&mut socket)?;
    tls.process_new_packets()
        .map_err(|error| io::Error::new(ErrorKind::InvalidData, error))?;
    Ok(received)
}
