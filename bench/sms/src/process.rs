//! A contender's process, which listens on loopback and is killed when dropped.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::wait;

pub struct Process {
    pub address: SocketAddr,
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Runs `command` in `folder`, and waits until it listens on `address`.
    pub fn start(command: &mut Command, folder: &Path, address: SocketAddr) -> Self {
        let log = folder.join(format!("{}.log", address.port()));
        command.current_dir(folder).stdout(Stdio::null());
        command.stderr(File::create(&log).expect("the scratch folder has room"));
        let child = command.spawn().expect("it starts");
        let mut this = Self {
            address,
            child,
            log,
        };
        wait::until(Duration::from_millis(10), || {
            let status = this.child.try_wait().expect("it can be waited for");
            assert!(status.is_none(), "{command:?} has ended");
            TcpStream::connect(address).map_err(|error| format!("{command:?}: {error}"))
        });
        this
    }

    /// What all its threads have used so far, in user code and in the kernel.
    pub fn processor_time(&self) -> Duration {
        let clock = clock_getcpuclockid(Pid::from_raw(self.child.id() as i32));
        clock.and_then(|clock| clock.now()).expect("it runs").into()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Either call fails only if the process has already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
        // The log is about to be deleted, and may say why a check failed.
        if std::thread::panicking() {
            let log = fs::read_to_string(&self.log).unwrap_or_default();
            for line in log.lines().skip(log.lines().count().saturating_sub(10)) {
                eprintln!("{}: {line}", self.address);
            }
        }
    }
}

/// An address for a process to be told, since Kannel cannot choose its own ports.
pub fn free_address() -> SocketAddr {
    let address = TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr());
    address.expect("a loopback port is free")
}

pub fn scratch_folder() -> TempDir {
    TempDir::new().expect("a scratch folder can be made")
}

pub fn write(folder: &Path, name: &str, text: &str) {
    fs::write(folder.join(name), text).expect("the scratch folder has room");
}
